"""Code that stays text: the integer holes in it, and the variables that it can reach."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Sequence
from typing import NamedTuple

from egraph_simp.frontend.program import Hole, Variable
from egraph_simp.frontend.semantics.state import State
from egraph_simp.frontend.semantics.symbols import (
    FunctionSymbol,
    TypedValue,
    is_built_in,
    is_built_in_function,
)
from egraph_simp.frontend.semantics.values import Values
from egraph_simp.frontend.syntax import expressions as c
from egraph_simp.frontend.syntax.macros import MACRO
from egraph_simp.frontend.syntax.tokens import Token, tokenize
from egraph_simp.ir.statements import Lazy
from egraph_simp.ir.structure import ZERO
from egraph_simp.terms import c_types
from egraph_simp.terms.c_precedence import PRECEDENCE, PREFIX, PRIMARY
from egraph_simp.terms.c_types import BOOL, ENUMERATOR, LONG_LONG
from egraph_simp.terms.definedness import conjunction
from egraph_simp.terms.expr import Expr

_KEYWORDS = c.TYPE_WORDS | frozenset(
    [
        "if",
        "else",
        "for",
        "while",
        "do",
        "switch",
        "case",
        "default",
        "break",
        "continue",
        "return",
        "sizeof",
        "alignof",
        "decltype",
        "asm",
        "static_cast",
        "reinterpret_cast",
        "const_cast",
        "auto",
        "constexpr",
        "static",
        "extern",
        "typename",
        "template",
        "static_assert",
        "using",
        "typedef",
    ]
)
_READS = frozenset(("+", "-", "*", "/", "%", "<", ">", "<=", ">=", "==", "!=", "<<", "|", "^"))
_STEPS = ("++", "--")


class Pieces(NamedTuple):
    parts: tuple[str | Expr | Lazy, ...]
    holes: tuple[Hole, ...]
    mentions: tuple[Variable, ...]


class _Extent(NamedTuple):
    start: int
    end: int
    hole: Hole
    guards: tuple[Expr, ...]


def unknown_macro(state: State, tokens: Sequence[Token]) -> Token | None:
    """The first name that may expand to any code at all."""
    for index, token in enumerate(tokens):
        if token.kind == MACRO:
            return token
        before = tokens[index - 1].text if index else ""
        after = tokens[index + 1].text if index + 1 < len(tokens) else ""
        if token.kind != "name" or before in (".", "->", "::") or after == "::":
            continue
        if token.text in _KEYWORDS or is_built_in(token.text) or state.scope.lookup(token.text):
            continue
        is_code = token.text.isupper() and (after == "(" or len(tokens) == 1)
        if is_code or state.file.preprocessed.has_foreign_headers:
            return token
    return None


def named(state: State, tokens: Sequence[Token]) -> list[Variable]:
    """The variables that the tokens name, in a pragma too."""
    found = []
    for index, token in enumerate(tokens):
        if token.kind == "directive":
            found += named(state, tokenize(token.text.replace("#", " ")))
        elif not (index and tokens[index - 1].text in (".", "->")):
            symbol = state.scope.lookup(token.text) if token.kind == "name" else None
            found += [symbol] if isinstance(symbol, Variable) else []
    return found


class Scanner:
    """Goes through one piece of code whose value is not an integer term."""

    def __init__(self, values: Values) -> None:
        self.values, self.state = values, values.state
        self.written: dict[Variable, None] = {}
        self._spans: list[_Extent] = []
        self.mentions: list[Variable] = []

    def pieces(self, start: int, end: int, declared: Collection[int] = ()) -> Pieces:
        """The text between two offsets. Names at the `declared` offsets are not mentions."""
        file, mentions = self.state.file, list(self.mentions)
        spans = sorted(self._spans, key=lambda span: span.start)
        parts: list[str | Expr | Lazy] = []
        for span in (*spans, None):
            stop = span.start if span else end
            parts += [file.text[start:stop]] * (start < stop)
            tokens = [token for token in file.between(start, stop) if token.start not in declared]
            mentions += named(self.state, tokens)
            if span:
                term, start = span.hole.term, span.end
                parts.append(Lazy(term, conjunction(span.guards)) if span.guards else term)
        for variable in mentions:
            if variable in self.state.cells:  # the text needs the array itself
                self.state.escape(variable)
        return Pieces(tuple(parts), tuple(s.hole for s in spans), tuple(dict.fromkeys(mentions)))

    def write(self, target: Variable) -> None:
        self.written[target] = None
        self.state.record_write(target)
        if target.fields:
            self.state.escape(target)

    def reach_everything(self) -> None:
        for variable in self.state.scope.variables():
            self.mentions.append(variable)
            if not variable.is_const:
                self.write(variable)

    def tokens(self, tokens: Sequence[Token], copies: bool = False, is_part: bool = False) -> None:
        """Judges each variable in unparsed code by its neighbours.

        With `copies`, the code as a whole binds no reference. If it `is_part` of an expression,
        the rest of that may run before or after it.
        """
        texts = ["", "", *(token.text for token in tokens), ""]
        pairs = set(itertools.pairwise(texts))
        # A lambda that captures references writes whenever it is called.
        runs_later = is_part or bool(pairs & {("[", "&"), (",", "&")})
        # A call or a constructor within the code may bind one all the same.
        copies &= "(" not in texts and not any(
            b == "{" and (a.isidentifier() or a in (">", ">>")) for a, b in pairs
        )
        for index, token in enumerate(tokens):
            earlier, before, _, after = texts[index : index + 4]
            if before in (".", "->") or token.kind == "directive":
                continue
            for variable in named(self.state, [token]):
                is_operand = (before, after) == ("(", ")") and earlier.endswith('"')  # of asm
                if variable.is_const:
                    continue
                if before == "&" or variable.fields:
                    self.state.escape(variable)
                elif variable.element is not None and after in ("[", "->") and before not in _STEPS:
                    continue
                elif (
                    before in _STEPS
                    or after in _STEPS
                    or after in c.ASSIGNMENTS
                    or (is_operand and earlier[1] in "=+")
                ):
                    (self.state.escape if runs_later else self.write)(variable)
                elif not (
                    is_operand
                    or before in _READS
                    or after in _READS
                    or (before, after) == ("[", "]")
                    or (earlier in ("if", "while", "switch") and after == ")")
                    or copies
                ):
                    self.state.escape(variable)

    def condition(self, node: c.Node, precedence: int = 0) -> None:
        if not self._hole(node, precedence, kind=BOOL):
            self.scan(node, precedence)

    def scan(self, node: c.Node, precedence: int = 1, keeps_type: bool = True) -> None:
        """`node` is read for its value. Commas bind less tightly than the default precedence."""
        if self._hole(node, precedence, keeps_type):
            return
        match node:
            case c.Group(inner=inner):
                self.scan(inner, 0, keeps_type)
            case c.Raw():
                self.tokens(self.state.file.between(node.start, node.end), is_part=True)
            case c.Unary(sign="&", operand=operand):
                self.reference(operand)
            case c.Unary(sign="!", operand=operand):
                self.condition(operand, PREFIX)
            case c.Unary(operand=operand):
                self.scan(operand, PREFIX)
            case c.Cast(words=words, operand=operand):
                is_scalar = self.state.scope.type_of(words).is_scalar
                if is_scalar or words[-1] == "*":
                    self.scan(operand, PREFIX, keeps_type=words[-1] not in ("float", "double"))
                else:
                    self.reference(operand)
            case c.Binary():
                self._binary(node)
            case c.Conditional():
                self._conditional(node)
            case c.Assign(sign=sign, target=target, value=value):
                variable = self.values.variable(target)
                if variable is not None and isinstance(c.ungrouped(target), c.Name):
                    self.write(variable)
                else:
                    self.reference(target)
                self.scan(value, keeps_type=sign == "=" or not self._is_pointer(target))
            case c.FunctionCall():
                self._call(node)
            case c.Index():
                self._subscript(node)
            case c.Member(base=base):
                self.scan(base, PRIMARY)

    def reference(self, node: c.Node, precedence: int = PREFIX) -> None:
        """Something may keep the address of `node`, and write to it at any later time."""
        match node:
            case c.Name():
                if variable := self.values.variable(node):
                    self.state.escape(variable)
            case c.Group(inner=inner):
                self.reference(inner, 0)
            case c.Member(base=base, sign="."):
                self.reference(base, PRIMARY)
            case c.Index(base=base) if (
                self.values.variable(base) in self.state.tables.keys() | self.state.cells.keys()
            ):
                self._subscript(node)
            case c.Conditional() | c.Assign() | c.Binary(sign=","):
                for inner, _ in c.descendants(node):
                    if isinstance(inner, c.Name):
                        self.reference(inner)
            case _:
                self.scan(node, precedence)

    def pointer(self, node: c.Node) -> tuple[Variable, Expr] | None:
        """A pointer expression as a variable and an offset from it."""
        match c.ungrouped(node):
            case c.Name() if (variable := self.values.variable(node)) and variable.element:
                base, offset = self.state.aliases.get(variable, (variable, ZERO))
                is_visible = self.state.scope.lookup(base.name) is base
                return (base, offset) if is_visible else (variable, ZERO)
            case c.Binary(sign="+" | "-" as sign, left=left, right=right):
                return self._moved(left, right, sign)
            case c.Unary(sign="&", operand=c.Index(base=left, index=right)):
                return self._moved(left, right, "+")
        return None

    def _moved(self, pointer: c.Node, by: c.Node, sign: str) -> tuple[Variable, Expr] | None:
        start = self.pointer(pointer)
        step = start and self._offset(by)
        if not start or not step or step.type is BOOL:
            return None
        (base, offset), term = start, step.term
        self.state.limit(term, step.type.low, step.type.high)
        if sign == "+" and offset is ZERO:
            return base, term
        total = offset - term if sign == "-" else offset + term
        self.state.is_int_arithmetic[total] = False
        return base, total

    def _offset(self, node: c.Node) -> TypedValue | None:
        """Addresses wrap around as `size_t` does, so the signed value gives the same one."""
        value = self.values.of(node)
        if value and value.may_wrap and value.type.bits == LONG_LONG.bits:
            low, high = self.state.bounds(value.term)
            if low < 0 and LONG_LONG.holds((low, high)):
                return TypedValue(value.term, LONG_LONG)
        return self.values.as_type(node)

    def _is_pointer(self, node: c.Node) -> bool:
        while isinstance(node := c.ungrouped(node), c.Binary) and node.sign == "+":
            node = node.left
        return bool((variable := self.values.variable(node)) and variable.element)

    def _hole(
        self,
        node: c.Node,
        precedence: int,
        keeps_type: bool = True,
        kind: c_types.Integer | None = None,
    ) -> bool:
        """Whether the node is an integer one. A constant keeps its text; others are holes."""
        value = self.values.as_type(node, kind)
        if value is None:
            return False
        if not value.is_static and value.type is not ENUMERATOR:
            hole = Hole(value.term, value.type, self.state.line, keeps_type, precedence)
            self._spans.append(_Extent(node.start, node.end, hole, self.state.guards))
        return True

    def _binary(self, node: c.Binary) -> None:
        level = PRECEDENCE[node.sign]
        if node.sign in ("&&", "||"):
            self.condition(node.left, level)
            with self.state.guarded(self.values.implied(node.left, node.sign == "&&")):
                self.condition(node.right, level + 1)
            return
        self.scan(node.left, level)
        if node.sign == ",":  # the left side may never return
            with self.state.guarded(conjunction([])):
                self.scan(node.right)
        elif node.sign == ">>" and (left := self.values.variable(node.left)) and not left.type:
            self.reference(node.right, level + 1)  # it may be a stream
        else:
            self.scan(node.right, level + 1, keeps_type=not self._is_pointer(node.left))

    def _conditional(self, node: c.Conditional) -> None:
        self.condition(node.condition, PRECEDENCE["||"])
        for arm, outcome in ((node.then, True), (node.otherwise, False)):
            with self.state.guarded(self.values.implied(node.condition, outcome)):
                self.scan(arm)

    def _call(self, node: c.FunctionCall) -> None:
        copies = False
        match node.callee:
            case c.Name(text="assert"):  # it prints its own text
                self.tokens(self.state.file.between(node.callee.end + 1, node.end - 1), True)
                return
            case c.Name(text=name):
                symbol = self.state.scope.lookup(name)
                copies = symbol is None and is_built_in_function(name)
                copies |= isinstance(symbol, FunctionSymbol) and symbol.copies_arguments
                copies |= isinstance(symbol, Variable) and symbol in self.state.lambdas
            case c.Raw() as callee if self.values.instance(callee):
                copies = True
            case callee:
                self.reference(callee, PRIMARY)
        for argument in node.arguments:
            (self.scan if copies else self.reference)(argument, 1)

    def _subscript(self, node: c.Index) -> None:
        place, index = self._moved(node.base, node.index, "+"), self.values.of(node.index)
        if place is None or index is None or (index.is_static and place[1] is index.term):
            self.scan(node.base, PRIMARY)
            inner = node.base.base if isinstance(node.base, c.Index) else node.base
            array = self.values.variable(inner)
            is_plain = array and array.element and (inner is node.base or array.element[-1] != "1")
            self.scan(node.index, 0, keeps_type=not is_plain)
            return
        base, offset = place
        exact = self._offset(node.index)
        kind = exact.type if exact and offset is exact.term else LONG_LONG
        hole = Hole(offset, kind, self.state.line, keeps_type=False, base=base.name)
        self._spans.append(_Extent(node.start, node.end, hole, self.state.guards))
        self.mentions.append(base)
