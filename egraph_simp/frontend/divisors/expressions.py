"""Evaluates the expressions of a kernel, as far as the host could."""

from __future__ import annotations

import abc
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from egraph_simp.frontend.divisors import known as integers
from egraph_simp.frontend.divisors.frames import Activation
from egraph_simp.frontend.divisors.known import Known, Subscript
from egraph_simp.frontend.divisors.store import (
    Aggregate,
    Argument,
    Changes,
    Lvalue,
    Pointer,
    Step,
    Value,
    guessed,
    loosened,
    part,
)
from egraph_simp.frontend.divisors.trust import Trust
from egraph_simp.frontend.parsing.tree import CASTS, DIVISIONS, CxxType, Entity, Syntax
from egraph_simp.terms import c_types
from egraph_simp.terms.c_types import INT

_CONSTANTS = ("IntegerLiteral", "CXXBoolLiteralExpr", "ParenExpr", "DeclRefExpr", "UnaryExpr")
_ELSEWHERE = float("inf")
_MAX_CONSTANT = 80  # No longer text is one constant.


class ExpressionTracer(abc.ABC):
    """The host gets each of the template's `constants` as the argument at the given position."""

    def __init__(
        self, instance: Entity, trust: Trust, changes: Changes, constants: Mapping[str, int]
    ) -> None:
        self._trust, self._changes, self._load = trust, changes, changes.load
        self._frame, self._region, self._constants = Activation(instance), object(), constants
        self._lambdas: list[bool] = []  # Each open lambda tells whether it captures by default.

    @abc.abstractmethod
    def _statement(self, node: Syntax) -> None: ...

    @abc.abstractmethod
    def _call(self, node: Syntax) -> Value: ...

    @abc.abstractmethod
    def _lambda(self, node: Syntax) -> None: ...

    @abc.abstractmethod
    def _divisor(self, node: Syntax) -> Value: ...

    @contextmanager
    def _branch(self) -> Iterator[None]:
        outer, self._region = self._region, object()
        yield
        self._region = outer

    def _fixed(self, value: Value, node: Syntax | None) -> Value:
        is_idle = value is None or isinstance(value, Subscript)
        if is_idle or (node and self._trust.is_fixed(self._frame.function, node)):
            return value
        is_loose = node is not None and self._trust.is_loose(self._frame.function, node)
        return loosened(value) if is_loose else guessed(value)

    def _opaque(self, node: Syntax) -> None:
        """Whatever is not understood may change each variable that it is handed."""
        with self._branch():
            for inner in (*node.operands, *node.parts):
                if not inner.is_expression:
                    self._statement(inner)
                elif not inner.is_load:
                    self._changes.escape(self._value(inner))
                else:
                    self._value(inner)

    def _bound(self, value: Value, kind: CxxType) -> Value:
        """Returns what initialises a variable, a parameter, a member or a result of this type."""
        if kind.is_reference or kind.is_dependent:
            if kind.is_dependent:
                self._changes.escape(value)
            return value if kind.is_reference else None
        value = self._load(value)
        if isinstance(value, Known):
            return integers.converted(value, kind.integer) if kind.integer else None
        return value

    def _integer(self, node: Syntax) -> Known | None:
        value = self._load(self._value(node))
        return value if isinstance(value, Known) else None

    def _value(self, node: Syntax) -> Value:
        if named := self._constant(node):
            return named
        operands = node.operands
        match node.kind:
            case "DeclRefExpr":
                return self._frame.variables.get(node.entity) if node.entity else None
            case "ParenExpr" if operands:
                return self._value(operands[0])
            case "UnexposedExpr" if node.is_implicit:
                return self._implicit(node)
            case "MemberRefExpr" if node.entity and node.entity.kind == "FieldDecl":
                return self._field(self._object(operands), node.entity)
            case "ArraySubscriptExpr" if len(operands) == 2 and operands[0].bare.type.is_array:
                return self._element(self._value(operands[0].bare), operands[1])
            case "ArraySubscriptExpr" if len(operands) == 2:
                pointer = self._load(self._value(operands[0]))
                is_into = isinstance(pointer, Pointer) and pointer.is_into
                return self._element(
                    pointer.place if isinstance(pointer, Pointer) and is_into else None, operands[1]
                )
            case "CXXThisExpr":
                return self._address(self._frame.this)
            case "UnaryOperator" if operands:
                return self._unary(node)
            case "BinaryOperator" | "CompoundAssignOperator" if len(operands) == 2:
                return self._binary(node)
            case "ConditionalOperator" if len(operands) == 3:
                return self._conditional(node)
            case "InitListExpr" if node.braced:
                return self._value(node.braced)
            case "InitListExpr":
                return self._list(node)
            case "CallExpr":
                return self._call(node)
            case "LambdaExpr":
                self._lambda(node)
            case kind if kind in CASTS and operands:
                return self._cast(node)
            case "UnaryExpr":  # The operand of `sizeof` is not evaluated.
                pass
            case _:
                self._opaque(node)
        return None

    def _constant(self, node: Syntax) -> Known | None:
        """A constant keeps its name, so that the host follows if someone edits its value."""
        kind, entity, configuration = node.type.integer, node.entity, self._trust.configuration
        if kind is None or node.is_implicit or entity in self._frame.variables:
            return None
        words = configuration.words(*node.extent) if node.end - node.start < _MAX_CONSTANT else []
        whole = (
            node.operands[0].bare.entity if node.kind == "MemberRefExpr" and node.operands else None
        )
        word = (
            f"{whole.name}.{entity.name}" if whole and entity and "system" in whole.traits else ""
        )
        if word in self._constants:
            text = f"{{{self._constants[word]}}}"
            return Known(text, kind, word.replace("Dim.", "_"), text)
        # With `#define SQUARE(x) x * x`, the product has the very text of the argument.
        words = words if node.kind in _CONSTANTS else []
        position = None if self._frame.caller else self._constants.get("".join(words))
        if position is not None and node.value is not None:
            found = integers.constant(f"{{{position}}}", kind, None, len(words) == 1)
            return replace(found, stem=words[0] if len(words) == 1 else "")
        if len(words) == 1 and configuration.sources.macros.is_constant(words[0]):
            is_sure = not configuration.has_configurable_macro(words)
            return integers.constant(words[0], kind, node.value, is_sure)
        if node.value is None or node.kind == "CallExpr":
            return None
        is_sure = node.kind.endswith(("Literal", "LiteralExpr")) and bool(words)
        is_sure &= not configuration.has_configurable_macro(words)
        if entity and entity.scope is not None and node.kind == "DeclRefExpr":
            is_early = "system" not in entity.traits and not _is_on_device(entity)
            if is_early and configuration.is_declared_before(entity.extent.file, entity.position):
                is_sure = self._trust.is_fixed(self._frame.function, node)
                return integers.constant(
                    f"::{entity.scope}{entity.name}", kind, node.value, is_sure
                )
        return integers.constant(str(node.value), kind, node.value, is_sure)

    def _implicit(self, node: Syntax) -> Value:
        inner, kind = node.operands[0], node.type
        value = self._value(inner)
        if inner.type.is_array and kind.kind == "Pointer":
            return self._address(value, is_into=True)
        if not kind.is_scalar or kind.name == inner.type.name:
            return value
        is_same_object = kind.kind == inner.type.kind == "Pointer"
        return (
            self._load(value) if is_same_object or kind.integer is None else self._as(value, kind)
        )

    def _as(self, value: Value, kind: CxxType) -> Value:
        value = self._load(value)
        if isinstance(value, Known) and kind.integer:
            return integers.converted(value, kind.integer)
        is_wide = kind.integer is not None and kind.integer.bits >= INT.bits
        return value if isinstance(value, Subscript) and is_wide else None

    def _cast(self, node: Syntax) -> Value:
        inner = node.operands[-1]
        value = self._value(inner)
        if not inner.is_load and node.type.kind != "Void":  # It may be a cast to a reference.
            self._changes.escape(value)
        if node.type.kind == "Record" and isinstance(value, Aggregate | Argument):
            return value if node.type.name == inner.type.name else None
        return self._as(value, node.type)

    def _address(self, value: Value, is_into: bool = False) -> Value:
        """Pointers are not followed everywhere, and any cast may drop a `const`."""
        self._changes.escape(value)
        return Pointer(value, is_into) if isinstance(value, Lvalue) else None

    def _field(self, whole: Value, member: Entity) -> Value:
        configuration = self._trust.configuration
        if not self._trust.is_optional(member):
            return self._step(whole, member, not configuration.is_configurable_entity(member))
        self._changes.escape(whole)  # Another build lacks it, so the host must not name it.
        return None

    def _object(self, operands: Sequence[Syntax]) -> Value:
        """Returns what a member belongs to. libclang leaves out an implicit `this`."""
        if not operands or operands[0].bare.kind == "CXXThisExpr":
            return self._frame.this
        value = self._value(operands[0])
        if operands[0].type.kind != "Pointer":
            return value
        pointer = self._load(value)
        return pointer.place if isinstance(pointer, Pointer) and not pointer.is_into else None

    def _step(self, whole: Value, step: Step, is_sure: bool = True) -> Value:
        if isinstance(whole, Lvalue) and not (isinstance(step, Entity) and step.type.is_reference):
            return whole.then(step, is_sure)
        found = self._load(whole.then(step)) if isinstance(whole, Lvalue) else part(whole, step)
        return found if is_sure else guessed(found)

    def _element(self, array: Value, index: Syntax) -> Value:
        value, depth = self._load(self._value(index)), len(self._frame.chain) - 1
        if isinstance(value, Known) and value.value is not None:
            return self._step(array, value)
        is_passed = isinstance(value, Subscript) and value.depth == depth - 1
        outer = value if isinstance(value, Subscript) and is_passed else None
        return self._step(array, Subscript(depth, index, outer))

    def _unary(self, node: Syntax) -> Value:
        (operand,), kind = node.operands[:1], node.type.integer
        if node.sign == "*" and operand.type.kind == "Pointer":
            return self._object([operand])
        value = self._value(operand)
        if node.sign == "&":
            return self._address(value)
        if node.is_assignment:
            self._write(value, None, node)
            return value if isinstance(value, Lvalue) else None
        known = self._load(value)
        return integers.unary(node.sign, known, kind) if kind and isinstance(known, Known) else None

    def _binary(self, node: Syntax) -> Value:
        (left, right), sign, kind = node.operands, node.sign, node.type.integer
        first = self._value(left)
        if sign in ("&&", "||"):
            with self._branch():
                second = self._value(right)
        elif sign in DIVISIONS:
            second = self._divisor(node)
        else:
            second = self._value(right)
        if sign == ",":
            return second
        if sign == ".*":
            self._changes.escape(first)
        a, b, found = self._load(first), self._load(second), None
        if kind and isinstance(a, Known) and isinstance(b, Known) and sign != "=":
            if node.is_assignment:
                own = c_types.promoted(kind) if sign[0] in "<>" else c_types.common(kind, b.type)
                found = integers.binary(sign[:-1], integers.converted(a, own), b, own)
                found = found and integers.converted(found, kind)
            else:
                found = integers.binary(sign, a, b, kind)
        if node.is_assignment:
            self._write(first, b if sign == "=" else found, node)
            return first
        return found

    def _write(self, target: Value, value: Value, node: Syntax) -> None:
        if isinstance(target, Lvalue):
            is_direct = node.operands[0].bare.kind == "DeclRefExpr" and not self._lambdas
            variable = node.operands[0].bare.entity
            is_own = is_direct and variable is not None and not variable.type.is_reference
            self._changes.write(target, value, self._region, node.start if is_own else _ELSEWHERE)

    def _conditional(self, node: Syntax) -> Value:
        condition, arms = self._integer(node.operands[0]), []
        for operand in node.operands[1:]:
            with self._branch():
                arms.append(self._value(operand))
            # Without a conversion both arms are lvalues, and so is the choice between them.
            if not operand.is_load and not node.type.is_const:
                self._changes.escape(arms[-1])
        a, b = (self._as(arm, node.type) for arm in arms)
        if condition and isinstance(a, Known) and isinstance(b, Known):
            return integers.selected(condition, a, b)
        return None

    def _list(self, node: Syntax) -> Value:
        kind, values = node.type, [self._value(operand) for operand in node.operands]
        if kind.is_scalar:
            return self._bound(values[0], kind) if len(values) == 1 else None
        slots: list[tuple[Entity | int, CxxType]] = [(f, f.type) for f in kind.fields]
        if kind.is_array and kind.element:
            slots = [(n, kind.element) for n in range(min(kind.length, len(values)))]
        parts: dict[Entity | int, Value] = {}
        is_in_order = len(values) <= len(slots)
        for (name, own), operand, value in zip(slots, node.operands, values, strict=False):
            # A designator or an elided brace shifts the values against the members.
            is_in_order &= operand.kind != "UnexposedExpr" or operand.is_implicit
            is_in_order &= own.is_scalar or own.is_reference or own.name == operand.type.name
            parts[name] = self._member(value, own)
        if not (is_in_order and (kind.is_plain or kind.is_array)):
            for value in values:
                self._changes.escape(value)
            return guessed(Aggregate(parts)) if is_in_order else None
        return Aggregate(parts)

    def _member(self, value: Value, kind: CxxType) -> Value:
        if kind.is_reference and not (kind.element and kind.element.is_const):
            self._changes.escape(value)
        return self._bound(value, kind)


def _is_on_device(constant: Entity) -> bool:
    return (
        any(part.kind.startswith("attribute(") for part in constant.tree.parts)
        if constant.tree
        else False
    )
