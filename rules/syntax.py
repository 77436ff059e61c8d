"""Reads the text of a `.rules` file. Nothing is proved here.

A statement starts a line, and goes on until the next one:

    NAME[(VARIABLE: TYPE, ...)]: LEFT (=> | <=>) RIGHT [if GUARD] [within N bits]
        [under PERMISSION, ...] [trusted]
    operator NAME(PARAMETER[: TYPE], ...) = DEFINITION cost NUMBER [cuda SPELLING]
"""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from egraph_simp.errors import Error, ParseError
from egraph_simp.rules.patterns import matchable
from egraph_simp.rules.rule import Rule
from egraph_simp.terms import ops
from egraph_simp.terms.custom import Primitive, UserOp, check_spelling, declare_operator, expand
from egraph_simp.terms.definedness import conjunction, definedness
from egraph_simp.terms.expr import NAME, TRUE, Expr, make, postorder, variable, variables_of
from egraph_simp.terms.floats import PERMISSIONS
from egraph_simp.terms.parser import parse
from egraph_simp.terms.types import BOOL, FLOAT64, FLOATS, INT, TYPES, Type

_WORD = r"[^\W\d]\w*"
_RULE = re.compile(rf"({_WORD})\s*(?:\(([^()]*)\)\s*)?:")
_OPERATOR = re.compile(rf"operator\s+({_WORD})\s*\(([^()]*)\)\s*=(?![=>])")
# No expression has a colon, so indentation is not needed to tell where a statement starts.
_HEAD = re.compile(rf"^[^\S\n]*(?=operator\s|(?!cuda\b){_RULE.pattern})", re.MULTILINE)
_DECLARATION = re.compile(rf"\s*({_WORD})\s*(?::\s*(\w+)\s*)?")
_ARROW = re.compile(r"<=>|=>")
_COST = re.compile(r"[0-9]{1,9}(?:\.[0-9]+)?")
_WIDTH = re.compile(r"([0-9]{1,3})\s+bits?")
_MAX_WIDTH = 64
_ANY_FLOAT = "float"
_MAX_TERMS = 200  # This limits a side, a guard, and a definition with its operators written out.


class _Slice(NamedTuple):
    start: int
    end: int


def read_statements(
    text: str, source: str, group: str, known: Iterable[UserOp | Primitive] = ()
) -> tuple[list[Rule], list[UserOp]]:
    """Returns the rules and the operators of `text`, which may also call the `known` operators."""
    reader = _RuleReader(text, source, group, known)
    reader.read()
    return reader.rules, reader.declared


def unknown(kind: str, name: str, choices: Sequence[str]) -> str:
    close = difflib.get_close_matches(name, choices, n=1)
    listed = ", ".join([*choices[:20], *["..."] * (len(choices) > 20)])
    hint = f"did you mean {close[0]}?" if close else f"known: {listed}"
    return f"unknown {kind} '{name}'; {hint}"


class _RuleReader:
    def __init__(
        self, text: str, source: str, group: str, known: Iterable[UserOp | Primitive]
    ) -> None:
        # Files that were joined have a byte-order mark in the middle too.
        self.original = text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")
        # Comments become blanks, so that every offset still holds in the original.
        self.text = re.sub(r"#.*", lambda match: " " * len(match[0]), self.original)
        self.source, self.group = source, group
        self.functions = {op.name: op for op in known}
        self.rules: list[Rule] = []
        self.declared: list[UserOp] = []
        self.names: dict[str, int] = {}

    def read(self) -> None:
        heads = [match.end() for match in _HEAD.finditer(self.text)]
        first = self._trim(0, len(self.text))
        if first.end > first.start and first.start not in heads:
            heads.insert(0, first.start)
        for span in map(_Slice, heads, [*heads[1:], len(self.text)]):
            if head := _OPERATOR.match(self.text, *span):
                self._operator(head, span.end)
            elif head := _RULE.match(self.text, *span):
                self._rule(head, span.end)
            elif re.compile(r"operator\b").match(self.text, *span):
                raise self._error("expected 'operator name(parameters) = definition'", span.start)
            else:
                cause = (
                    "expected a rule, as in 'name: left => right', with an identifier for a name"
                )
                raise self._error(cause, span.start)

    def _error(self, cause: str, offset: int) -> ParseError:
        return ParseError(cause, self.original, offset, self.source)

    @contextmanager
    def _blaming(self, offset: int, context: str = "") -> Iterator[None]:
        try:
            yield
        except ParseError:
            raise
        except Error as error:
            raise self._error(f"{context}{error}", offset) from None

    def _claim(self, name: str, offset: int, statement: _Slice) -> Rule:
        """Reserves a name, and returns a rule that has no sides yet."""
        here = self._error("", offset)
        if name in self.names:
            raise self._error(f"the name {name} is already used on line {self.names[name]}", offset)
        self.names[name] = here.line
        place = f"{self.source}:{here.line}:{here.column}"
        lines = map(str.strip, self.text[statement.start : statement.end].split("\n"))
        text = "\n    ".join(line for line in lines if line)
        return Rule(name, TRUE, TRUE, group=self.group, place=place, text=text)

    def _trim(self, start: int, end: int) -> _Slice:
        piece = self.text[start:end]
        if not piece.strip():
            return _Slice(start, start)
        return _Slice(end - len(piece.lstrip()), start + len(piece.rstrip()))

    def _clauses(self, start: int, end: int, keywords: str) -> dict[str, _Slice]:
        """Maps each keyword to the text after it, and "" to the text before the first."""
        clauses, keyword = {}, ""
        for match in re.compile(rf"(?<![\w.:])(?:{keywords})\b").finditer(self.text, start, end):
            clauses[keyword] = self._trim(start, match.start())
            keyword, start = match[0], match.end()
            if keyword in clauses:
                hint = "; join the guards with 'and'" * (keyword == "if")
                raise self._error(f"a second '{keyword}' in one statement{hint}", match.start())
        return clauses | {keyword: self._trim(start, end)}

    def _items(self, span: _Slice) -> Iterator[tuple[str, int]]:
        """Yields the comma-separated items, each with its offset."""
        start = span.start
        for item in self.text[span.start : span.end].split(","):
            yield item.strip(), self._trim(start, start + len(item)).start
            start += len(item) + 1

    def _declarations(self, span: _Slice, kinds: Sequence[str]) -> dict[str, tuple[str, int]]:
        """Returns each variable's type and offset."""
        found: dict[str, tuple[str, int]] = {}
        for item, offset in self._items(span):
            if not (match := _DECLARATION.fullmatch(item)):
                raise self._error("expected a variable, as in 'x' or 'p: bool'", offset)
            name, kind = match[1], match[2] or INT.name
            if kind not in kinds:
                raise self._error(unknown("type", kind, kinds), offset + match.start(2))
            if name in found:
                raise self._error(f"{name} is declared twice", offset)
            with self._blaming(offset):
                variable(name)
            found[name] = kind, offset
        return found

    def _term(self, span: _Slice, names: Mapping[str, Expr], floating: Type = FLOAT64) -> Expr:
        try:
            term = parse(self.text[span.start : span.end], names, self.functions, floating)
        except ParseError as error:
            cause = error.cause
            if cause.startswith("a number is used as a boolean"):
                cause += ", or declare it, as in name(p: bool)"
            elif "nothing is converted" in cause:
                cause += ", or declare the variable, as in name(a: float)"
            elif cause.startswith("'**' takes"):
                cause += ", and 1 << C for a power of two"
            raise self._error(cause, span.start + error.offset) from None
        self._check_size(term, span)
        return term

    def _check_size(self, term: Expr, span: _Slice) -> None:
        if len(postorder([term])) > _MAX_TERMS:
            raise self._error(
                f"this has over {_MAX_TERMS} subterms, which is the limit", span.start
            )

    def _check_bound(self, term: Expr, span: _Slice, bound: Iterable[Expr], why: str) -> None:
        known = set(bound)
        for var in variables_of([term]):
            if var not in known:
                uses = (m.start() for m in NAME.finditer(self.text, *span) if m[0] == var.value)
                raise self._error(f"{var.value} is unbound: {why}", next(uses, span.start))

    def _rule(self, head: re.Match[str], end: int) -> None:
        blank = self._claim(head[1], head.start(), _Slice(head.start(), end))
        declared = {}
        if head[2] is not None:
            declared = self._declarations(_Slice(*head.span(2)), [*TYPES, _ANY_FLOAT])
        clauses = self._clauses(head.end(), end, r"if|under|trusted|within(?=\s+[0-9])")
        if (rest := clauses.get("trusted")) and rest.end > rest.start:
            raise self._error("'trusted' takes nothing after it", rest.start)
        permissions = list(self._items(clauses["under"])) if "under" in clauses else []
        for name, offset in permissions:
            if name not in PERMISSIONS:
                raise self._error(unknown("permission", name, PERMISSIONS), offset)
        blank = replace(
            blank, permissions=frozenset(n for n, _ in permissions), trusted="trusted" in clauses
        )
        generic = any(kind == _ANY_FLOAT for kind, _ in declared.values())
        rules: list[Rule] = []
        errors: list[ParseError] = []
        # `float` stands for each type that has the rule's operations: a packed pair has no `<`.
        for choice in FLOATS if generic else [INT]:
            names = {n: variable(n, TYPES.get(kind, choice)) for n, (kind, _) in declared.items()}
            try:
                rules += self._directions(blank, clauses, names)
            except ParseError as error:
                errors.append(error)
        if not rules:
            raise errors[0]
        used = {var.value for var in rules[0].variables}
        for name, (_, offset) in declared.items():
            if name not in used:
                raise self._error(f"{name} is declared, but the left side does not use it", offset)
        self.rules += rules

    def _directions(
        self, blank: Rule, clauses: Mapping[str, _Slice], names: Mapping[str, Expr]
    ) -> Iterable[Rule]:
        body = clauses[""]
        arrows = list(_ARROW.finditer(self.text, *body))
        if not arrows and "if" in clauses and _ARROW.search(self.text, *clauses["if"]):
            cause = "a guard follows the right side; for a choice write where(p, a, b)"
            raise self._error(cause, clauses["if"].start)
        if len(arrows) != 1:
            offset = arrows[1].start() if arrows else body.start
            raise self._error("a rule has one '=>' or '<=>' between its sides", offset)
        (arrow,) = arrows
        spans = self._trim(body.start, arrow.start()), self._trim(arrow.end(), body.end)
        left = self._term(spans[0], names)
        right = self._term(spans[1], names, left.type if left.type.is_float else FLOAT64)
        sides = [(left, spans[0]), (right, spans[1])]
        if left.type is not right.type:
            cause = f"the left side is {left.type}, but the right side is {right.type}"
            raise self._error(cause, spans[1].start)
        if left is right:
            raise self._error("the two sides are the same", spans[1].start)
        guard = self._term(clauses["if"], names) if "if" in clauses else None
        if guard is not None and guard.type is not BOOL:
            raise self._error(f"the guard is {guard.type}, not bool", clauses["if"].start)
        if "within" in clauses:
            guard = TRUE if guard is None else guard
            guard = conjunction(
                [*self._width_limits(clauses["within"], [left, right, guard]), guard]
            )
        rules: list[Rule] = []
        for (lhs, at), (rhs, span) in (sides, sides[::-1])[: 1 + (arrow[0] == "<=>")]:
            context = "'<=>' matches the right side too, but " if rules else ""
            why = f"{context}the {'right' if rules else 'left'} side does not mention it"
            self._check_bound(rhs, span, variables_of([lhs]), why)
            if guard is not None and "if" in clauses:
                self._check_bound(guard, clauses["if"], variables_of([lhs]), why)
            with self._blaming(at.start, context):
                rules.append(matchable(replace(blank, lhs=lhs, rhs=rhs, guard=guard)))
        return rules

    def _width_limits(self, span: _Slice, terms: Sequence[Expr]) -> list[Expr]:
        """Says that each integer fits the width, signed or not, and that no shift is longer."""
        match = _WIDTH.fullmatch(self.text, *span)
        if not match or not 1 <= (width := int(match[1])) <= _MAX_WIDTH:
            raise self._error(
                f"a width is 1 to {_MAX_WIDTH} bits, as in 'within 32 bits'", span.start
            )
        nodes = postorder(expand(terms))
        integers = [node for node in nodes if node.op is ops.VAR and node.type is INT]
        counts = [node.args[1] for node in nodes if node.op in (ops.SHL, ops.SHR)]
        return [
            *((var >= -(1 << width - 1)) & (var < 1 << width) for var in integers),
            *(count <= width for count in counts if count.op is not ops.CONST),
        ]

    def _operator(self, head: re.Match[str], end: int) -> None:
        name = head[1]
        if name in self.functions:
            raise self._error(f"the operator {name} is already declared", head.start(1))
        declared = self._declarations(_Slice(*head.span(2)), list(TYPES))
        names = {n: variable(n, TYPES[kind]) for n, (kind, _) in declared.items()}
        clauses = self._clauses(head.end(), end, "cost|cuda")
        definition = self._term(clauses[""], names)
        self._check_size(expand([definition])[0], clauses[""])
        self._check_bound(definition, clauses[""], names.values(), "it is not a parameter")
        used = {var.value for var in variables_of([definition])}
        for parameter, (_, offset) in declared.items():
            if parameter not in used:
                raise self._error(f"the definition does not use {parameter}", offset)
        if "cost" not in clauses:
            raise self._error(f"{name} needs a cost, as in 'cost 2'", head.start(1))
        if not (cost := _COST.fullmatch(self.text, *clauses["cost"])):
            raise self._error("a cost is a number, 0 or more", clauses["cost"].start)
        cuda = None
        if span := clauses.get("cuda"):
            cuda = " ".join(self.text[span.start : span.end].split())
            cuda = cuda[1:-1] if re.fullmatch(r'".*"', cuda) else cuda
            with self._blaming(span.start):
                check_spelling(cuda, list(names))
        with self._blaming(head.start(1)):
            variable(name)
            op = declare_operator(name, tuple(names.values()), definition, float(cost[0]), cuda)
        call, safe = make(op, *op.parameters), definedness(definition)
        at = head.start(1), _Slice(head.start(), end)
        unfold = replace(self._claim(f"unfold_{name}", *at), lhs=call, rhs=definition)
        fold = replace(self._claim(f"fold_{name}", *at), lhs=definition, rhs=call)
        with self._blaming(clauses[""].start, "the definition is matched as a pattern, but "):
            # The guard keeps a call total, as `UserOp` promises.
            self.rules += [unfold, matchable(replace(fold, guard=None if safe is TRUE else safe))]
        self.functions[name] = op
        self.declared.append(op)
