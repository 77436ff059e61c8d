"""Finds the integer holes in code that stays text, and the variables that such code can change.

An expression is either read for its value, or bound, which means that something may keep its
address. Whatever is not known to be read counts as bound.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from egraph_simp.frontend.parsing.tree import CxxType, Entity, Syntax
from egraph_simp.frontend.program import Hole, Variable
from egraph_simp.frontend.semantics import declarations
from egraph_simp.frontend.semantics.mentions import captures, escape_unresolved, named
from egraph_simp.frontend.semantics.overloads import candidates_of
from egraph_simp.frontend.semantics.references import arguments_of, only_reads
from egraph_simp.frontend.semantics.state import TypedValue
from egraph_simp.frontend.semantics.values import Values, casts_to_reference, may_be_lvalue
from egraph_simp.ir.statements import Lazy
from egraph_simp.ir.structure import ZERO
from egraph_simp.terms import c_types
from egraph_simp.terms.c_precedence import PRECEDENCE, PREFIX, PRIMARY
from egraph_simp.terms.c_types import BOOL, LONG_LONG
from egraph_simp.terms.definedness import conjunction
from egraph_simp.terms.expr import Expr

_DISCARDING = (
    *("CompoundStmt", "ExprStmt", "Sealed", "IfStmt", "ForStmt", "WhileStmt", "DoStmt"),
    *("SwitchStmt", "CaseStmt", "DefaultStmt"),
)


class Pieces(NamedTuple):
    parts: tuple[str | Expr | Lazy, ...]
    holes: tuple[Hole, ...]
    mentions: tuple[Variable, ...]


class _Gap(NamedTuple):
    start: int
    end: int
    hole: Hole
    guards: tuple[Expr, ...]
    is_copied: bool = False  # A reference binds it, so it must not become the name of a variable.


class Scanner:
    """Goes through one piece of code whose value is not an integer term."""

    def __init__(self, values: Values) -> None:
        self.values, self.state = values, values.state
        self.written: dict[Variable, None] = {}
        self.mentions: list[Variable] = []
        self._gaps: list[_Gap] = []
        self._is_kept = False  # The code gets no holes.
        self._runs_later = False

    def pieces(self, start: int, end: int, declared: Collection[int] = ()) -> Pieces:
        """Returns the text between two offsets. Names at the `declared` offsets are no mentions."""
        file, mentions = self.state.file, list(self.mentions)
        gaps = sorted(self._gaps, key=lambda gap: gap.start)
        parts: list[str | Expr | Lazy] = []
        for gap in (*gaps, None):
            stop = gap.start if gap else end
            parts += [file.text[start:stop]] * (start < stop)
            tokens = [token for token in file.between(start, stop) if token.start not in declared]
            mentions += named(self.state, tokens)
            escape_unresolved(self.state, tokens)
            if gap:
                term, start = gap.hole.term, gap.end
                part = Lazy(term, conjunction(gap.guards)) if gap.guards else term
                parts += (
                    [f"static_cast<{gap.hole.type.name}>(", part, ")"] if gap.is_copied else [part]
                )
        for variable in mentions:
            if variable in self.state.cells:  # The text needs the struct or the array itself.
                self.state.escape(variable)
        return Pieces(tuple(parts), tuple(gap.hole for gap in gaps), tuple(dict.fromkeys(mentions)))

    def write(self, target: Variable) -> None:
        self.written[target] = None
        self.state.record_write(target)
        if target.fields or self._runs_later:
            self.state.escape(target)

    @contextmanager
    def _keeping(self, runs_later: bool = False) -> Iterator[None]:
        saved = self._is_kept, self._runs_later
        self._is_kept, self._runs_later = True, self._runs_later or runs_later
        yield
        self._is_kept, self._runs_later = saved

    def keep(self, node: Syntax) -> None:
        """Notes what any statement or expression does to the variables, and makes no hole in it."""
        with self._keeping(runs_later=node.kind == "LambdaExpr"):
            if node.kind == "VarDecl" and node.entity and node.operands:
                self.initialiser(node.entity, node.operands[0])
                return
            is_plain_capture = node.kind == "LambdaExpr" and captures(self.state, node) is not None
            for child in (*node.operands, *node.parts):
                if is_plain_capture and child.kind == "DeclRefExpr":
                    continue  # The body shows what is done with the variable.
                if not child.is_expression:
                    self.keep(child)
                elif node.kind in _DISCARDING:
                    self.read(child)
                elif (
                    "Asm" in node.kind and (output := self._named(child)) and not child.is_implicit
                ):
                    self.write(output)
                else:
                    self.bind(child)

    def initialiser(self, variable: Entity, node: Syntax) -> None:
        if self.state.configuration.may_be_reference(variable):
            self.bind(node if variable.type.is_reference else node.written)
        else:
            (self._operand if variable.type.is_dependent else self.read)(node, 1)

    def condition(self, node: Syntax, precedence: int = 0) -> None:
        if self._is_exposed(node) or not self._hole(node.written, precedence, kind=BOOL):
            self.read(node, precedence)

    def read(self, node: Syntax, precedence: int = 1, keeps_type: bool = True) -> None:
        """Commas bind less tightly than the default precedence."""
        node = node.written
        is_decayed = node.type.is_array and node.kind != "InitListExpr"  # It becomes a pointer.
        if is_decayed or self._is_exposed(node):
            self.bind(node, precedence)
        elif not self._hole(node, precedence, keeps_type):
            self._within(node, keeps_type)

    def _is_exposed(self, node: Syntax) -> bool:
        return node.bare.extent in self.state.exposed

    def _within(self, node: Syntax, keeps_type: bool = True) -> None:
        """Goes through the operands of an expression that is read."""
        match node:
            case Syntax(kind="DeclRefExpr"):
                pass
            case Syntax(kind="ParenExpr", operands=[inner]):
                self.read(inner, 0, keeps_type)
            case Syntax(kind="MemberRefExpr", operands=[base]):
                self.read(base, PRIMARY)
            case Syntax(kind="ArraySubscriptExpr", operands=[_, _]):
                self._subscript(node)
            case _ if node.is_assignment:
                self._assignment(node)
            case Syntax(kind="UnaryOperator", sign=sign, operands=[operand]):
                {"&": self.bind, "!": self.condition}.get(sign, self.read)(operand, PREFIX)
            case Syntax(kind="BinaryOperator", operands=[_, _]) if node.sign in PRECEDENCE:
                self._binary(node)
            case Syntax(kind="ConditionalOperator"):
                self._conditional(node, is_bound=False)
            case Syntax(kind="CallExpr"):
                self._call(node)
            case Syntax(kind="InitListExpr") if _copies_elements(node.type):
                own = {kind.name for kind in declarations.members(node.type).values()}
                for element in node.operands:  # The list does not show a conversion operator.
                    is_converted = element.type.kind == "Record" and element.type.name not in own
                    (self.bind if is_converted else self.read)(element, 1)
            case Syntax(operands=[operand]) if node.kind.endswith("CastExpr"):
                self._cast(node, operand)
            case _:
                self.keep(node)

    def bind(self, node: Syntax, precedence: int = PREFIX) -> None:
        """Something may keep the address of `node`, and write to it at any later time."""
        inner = node.written
        is_named = inner.bare.kind in ("DeclRefExpr", "MemberRefExpr")
        if node.is_load and is_named and not inner.type.is_array:
            self.read(inner, precedence)
            return
        match inner:
            case Syntax(kind="DeclRefExpr"):
                if variable := self._named(inner):
                    self.state.escape(variable)
            case Syntax(kind="ParenExpr", operands=[operand]):
                self.bind(operand, 0)
            case Syntax(braced=Syntax() as operand):
                self.bind(operand, 1)
            case Syntax(kind="MemberRefExpr", operands=[base]) if base.type.kind != "Pointer":
                self.bind(base, PRIMARY)
            case Syntax(kind="ArraySubscriptExpr", operands=[_, _]):
                self._subscript(inner, is_bound=True)
            case Syntax(kind="ConditionalOperator"):
                self._conditional(inner, is_bound=True)
            case Syntax(sign=",", operands=[left, right]):
                self.read(left, 0)
                with self.state.guarded(conjunction([])):
                    self.bind(right, 1)
            case _ if inner.is_assignment:
                self._assignment(inner, is_bound=True)
            case _ if may_be_lvalue(inner) or not self._hole(inner, 1, is_copied=True):
                self._within(inner)

    def _named(self, node: Syntax) -> Variable | None:
        return self.values.variable(node) if node.bare.kind == "DeclRefExpr" else None

    def pointer(self, node: Syntax) -> tuple[Variable, Expr] | None:
        """Returns a pointer expression as a variable and an offset from it."""
        match node := node.bare:
            case Syntax(kind="DeclRefExpr") if (variable := self._named(node)) and variable.element:
                base, offset = self.state.aliases.get(variable, (variable, ZERO))
                is_visible = self.state.visible.get(base.name) is base
                is_visible &= base.name not in self.state.declaring
                return (base, offset) if is_visible else (variable, ZERO)
            case Syntax(kind="BinaryOperator", sign="+" | "-" as sign, operands=[left, right]):
                return self._moved(left, right, sign)
            case Syntax(sign="&", operands=[operand]) if operand.bare.kind == "ArraySubscriptExpr":
                return self._moved(operand.bare.operands[0], operand.bare.operands[1], "+")
        return None

    def _moved(self, pointer: Syntax, by: Syntax, sign: str) -> tuple[Variable, Expr] | None:
        start = None if self._is_kept else self.pointer(pointer)
        step = start and self._offset(by)
        if not start or not step or step.type is BOOL:
            return None
        (base, offset), term = start, step.term
        self.state.limit(term, step.type.low, step.type.high)
        if sign == "+" and offset is ZERO:
            return base, term
        total = offset - term if sign == "-" else offset + term
        self.state.signed_bits[total] = math.inf
        return base, total

    def _offset(self, node: Syntax) -> TypedValue | None:
        """Addresses wrap around as `size_t` does, so the signed value gives the same one."""
        value = self.values.of(node.written)
        if value and value.may_wrap and value.type.bits == LONG_LONG.bits:
            low, high = self.state.bounds(value.term)
            if low < 0 and LONG_LONG.holds((low, high)):
                return TypedValue(value.term, LONG_LONG)
        return self.values.as_type(node.written)

    def _hole(
        self,
        node: Syntax,
        precedence: int,
        keeps_type: bool = True,
        kind: c_types.Integer | None = None,
        is_copied: bool = False,
    ) -> bool:
        """Whether the node is an integer one. A constant keeps its text, and others are holes."""
        is_fixed = self._is_kept or node.kind == "InitListExpr"  # Its braces must stay.
        value = None if is_fixed else self.values.as_type(node, kind)
        if value is None:
            return False
        if not value.is_static and node.file:
            hole = Hole(value.term, value.type, self.state.line, keeps_type, precedence)
            self._gaps.append(_Gap(node.start, node.end, hole, self.state.guards, is_copied))
            self.state.spot(node, hole, not is_copied)
        return True

    def _implied(self, node: Syntax, outcome: bool) -> Expr:
        return conjunction([]) if self._is_kept else self.values.implied(node, outcome)

    def _assignment(self, node: Syntax, is_bound: bool = False) -> None:
        target, *sources = node.operands
        if not is_bound and (variable := self._named(target)):
            self.write(variable)
        else:
            self.bind(target)
        # The value is converted at once, so it may have any type that holds it.
        is_converted = target.type.kind == "Pointer" or (node.sign == "=" and target.type.integer)
        for source in sources:
            is_wide = source.written.type.name in ("long", "unsigned long")
            self._operand(
                source, 1, keeps_type=not (is_converted and (is_wide or node.sign != "="))
            )

    def _operand(self, node: Syntax, precedence: int, keeps_type: bool = True) -> None:
        """In a template, an operator may turn out to be a function that changes it."""
        if node.type.kind == "Record" or node.bare.extent in self.state.bound_in_instances:
            self.bind(node, precedence)
        else:
            self.read(node, precedence, keeps_type)

    def _binary(self, node: Syntax) -> None:
        level, (left, right) = PRECEDENCE[node.sign], node.operands
        if node.sign in ("&&", "||"):
            self.condition(left, level)
            with self.state.guarded(self._implied(left, node.sign == "&&")):
                self.condition(right, level + 1)
            return
        self._operand(left, level)
        if node.sign == ",":  # The left side may never return.
            with self.state.guarded(conjunction([])):
                (self.bind if node.type.is_dependent else self.read)(right, 1)
        elif node.sign == ">>" and left.type.is_dependent:  # It may be a stream.
            self.bind(right, level + 1)
        else:
            is_offset = left.type.kind == "Pointer" or left.type.is_array
            self._operand(right, level + 1, keeps_type=not is_offset)

    def _conditional(self, node: Syntax, is_bound: bool) -> None:
        test, *arms = node.operands
        self.condition(test, PRECEDENCE["||"])
        for arm, outcome in zip(arms, (True, False), strict=True):
            with self.state.guarded(self._implied(test, outcome)):
                (self.bind if is_bound else self.read)(arm, 1)

    def _cast(self, node: Syntax, operand: Syntax) -> None:
        is_reference = casts_to_reference(node)
        if node.type.is_dependent or operand.type.is_dependent:  # clang has converted nothing yet.
            is_reference = "&" in self.state.file.text[node.start : operand.start]
        if is_reference:
            self.bind(operand)
        else:
            self.read(operand, PREFIX, keeps_type=node.type.kind not in ("Float", "Double"))

    def _call(self, node: Syntax) -> None:
        function, configuration = node.entity, self.state.configuration
        bound = self.state.bound_in_instances
        this, arguments = arguments_of(node)
        callees = [part for part in node.parts if part.is_expression]
        candidates = candidates_of(configuration, node)
        if candidates is None:
            candidates, arguments = [], tuple(argument.written for argument in arguments)
        if this is None:
            for callee in callees:
                self.bind(callee, PRIMARY)
        elif this.type.kind == "Pointer" or (
            function and only_reads(configuration, function, None)
        ):
            self.read(this, PRIMARY)
        else:
            self.bind(this, PRIMARY)
        closure = self.state.lambdas.get(self._named(callees[0]) or _NOTHING) if callees else None
        types = [part.entity for part in node.parts if part.kind == "TypeRef" and part.entity]
        is_conversion = not callees and not function and len(types) == len(arguments) == 1
        is_conversion = is_conversion and types[0].kind == "TemplateTypeParameter"
        for index, argument in enumerate(arguments):
            copies = bool(candidates) and all(
                only_reads(configuration, own, index) for own in candidates
            )
            copies &= function in candidates or argument.bare.extent not in bound
            scan = self._operand if is_conversion else self.bind
            (self.read if copies or closure else scan)(argument, self._precedence(argument))

    def _precedence(self, argument: Syntax) -> int:
        """An operator, or a conversion that is not written, has no brackets around its operand."""
        before, after = self.state.file.before(argument.start), self.state.file.after(argument.end)
        return 1 if before.text in "([{,=" and after.text in ")]},;" else PREFIX

    def _subscript(self, node: Syntax, is_bound: bool = False) -> None:
        base, index = node.operands
        array, is_built_in = base.written, base.type.kind == "Pointer" or base.type.is_array
        place = self._moved(base, index, "+")
        # In `(a + 1)[i]`, the array is further in.
        owner = place[0] if place else self._named(array)
        if is_bound and owner and owner.fields:
            self.state.escape(owner)
        value = self._offset(index) if place else None
        if place and value and not (value.is_static and place[1] is value.term):
            kind = value.type if place[1] is value.term else LONG_LONG
            hole = Hole(place[1], kind, self.state.line, keeps_type=False, base=place[0].name)
            self._gaps.append(_Gap(node.start, node.end, hole, self.state.guards))
            self.mentions.append(place[0])
            self.state.spot(index, Hole(value.term, value.type, self.state.line, keeps_type=False))
            return
        if not is_built_in:  # It is an operator of a template's type, or it is written `i[p]`.
            self._operand(base, PRIMARY)
        elif not array.type.is_array:
            self.read(base, PRIMARY)
        elif is_bound and array.bare.kind != "DeclRefExpr":
            self.bind(array, PRIMARY)
        else:
            self._within(array.bare)
        (self.read if is_built_in else self._operand)(index, 0, keeps_type=not is_built_in)


_NOTHING = Variable("", None)


def _copies_elements(kind: CxxType) -> bool:
    if kind.is_array and kind.element:
        return _copies_elements(kind.element) or kind.element.is_dependent
    members = declarations.members(kind).values()
    return kind.is_scalar or (kind.is_plain and all(map(_copies_elements, members)))
