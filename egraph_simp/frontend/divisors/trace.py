"""Follows a kernel's arguments through its variables and calls, to each division."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from egraph_simp.frontend.divisors import known as integers
from egraph_simp.frontend.divisors.known import Known, Subscript
from egraph_simp.frontend.divisors.store import (
    Aggregate,
    Argument,
    Changes,
    Lvalue,
    Pointer,
    Step,
    Storage,
    Value,
    argument,
    guessed,
    part,
)
from egraph_simp.frontend.divisors.trust import Trust, is_pure
from egraph_simp.frontend.parsing.tree import CASTS, CxxType, Entity, Extent, Syntax
from egraph_simp.terms import c_types

_MAX_CALL_DEPTH = 10
_MAX_CALLS = 2000
_BRANCHING = ("IfStmt", "ForStmt", "WhileStmt", "DoStmt", "SwitchStmt", "CXXForRangeStmt")
_ELSEWHERE = float("inf")


@dataclass(eq=False)
class Activation:
    """A function, as one chain of calls from the kernel reaches it."""

    function: Entity
    call: Syntax | None = None
    caller: Activation | None = None
    this: Lvalue | None = None
    is_only_callee: bool = True  # The call reaches this text in every build and instance.
    is_shut_in: bool = False  # The call stands in a lambda that would not capture a new variable.
    owner: Activation | None = None  # This constructor built the object of a member function.
    variables: dict[Entity, Lvalue] = field(default_factory=dict)

    @property
    def chain(self) -> tuple[Activation, ...]:
        return (*(self.caller.chain if self.caller else ()), self)

    @property
    def key(self) -> tuple[tuple[Extent | None, Extent], ...]:
        """It is the same for all instances of the kernel."""
        return tuple((f.call.extent if f.call else None, f.function.extent) for f in self.chain)


@dataclass(frozen=True)
class Quotient:
    """A `/`, `%`, `/=` or `%=` of integers, whose divisor is not a constant."""

    frame: Activation
    node: Syntax
    divisor: Known | None


@dataclass
class KernelTrace:
    frames: list[Activation] = field(default_factory=list)
    quotients: list[Quotient] = field(default_factory=list)


def trace(instance: Entity, trust: Trust, given: Container[int]) -> KernelTrace:
    """The host has the arguments at the positions in `given`."""
    changes, size = Changes(), -1
    while size != (size := changes.size()):
        tracer = _Tracer(instance, trust, changes)
        tracer.run(given)
    return tracer.trace


class _Tracer:
    """Visits each statement once. It counts on an earlier trace to know what changes later."""

    def __init__(self, instance: Entity, trust: Trust, changes: Changes) -> None:
        self._trust, self._changes, self._load = trust, changes, changes.load
        self._frame, self._region = Activation(instance), object()
        self._lambdas: list[bool] = []  # Each open lambda tells whether it captures by default.
        self._results: list[tuple[Value, object, Syntax]] = []
        self.trace = KernelTrace([self._frame])

    def run(self, given: Container[int]) -> None:
        kernel = self._frame.function
        for n, parameter in enumerate(kernel.parameters):
            value = argument(Argument(f"{{{n}}}", parameter.type, parameter.name))
            self._declare(parameter, value if n in given else None)
        assert kernel.body is not None
        self._statement(kernel.body)

    @contextmanager
    def _branch(self) -> Iterator[None]:
        outer, self._region = self._region, object()
        yield
        self._region = outer

    def _fixed(self, value: Value, node: Syntax | None) -> Value:
        is_idle = value is None or isinstance(value, Subscript)
        if is_idle or (node and self._trust.is_fixed(self._frame.function, node)):
            return value
        return guessed(value)

    def _statement(self, node: Syntax) -> None:
        if node.is_expression:
            self._value(node)
        elif node.kind == "VarDecl" and node.entity:
            value = self._value(node.operands[0]) if node.operands else None
            if isinstance(value, Known) and (value.is_compound or not value.stem):
                value = replace(value, stem=node.entity.name)
            self._declare(node.entity, value)
        elif node.kind == "ReturnStmt" and node.parts:
            value = self._bound(self._value(node.parts[0]), self._frame.function.result)
            if self._lambdas:
                self._changes.escape(self._value_of_lambda(node.parts[0]))
            else:
                self._results.append((value, self._region, node))
        elif node.kind == "CompoundStmt" or node.kind == "DeclStmt":
            for statement in node.parts:
                self._statement(statement)
        elif node.kind in _BRANCHING and node.kind != "CXXForRangeStmt":
            for statement in node.parts:
                if statement.kind == "DeclStmt":
                    self._statement(statement)
                else:
                    with self._branch():
                        self._statement(statement)
        elif not node.kind.endswith(("Ref", "StructDecl", "ClassDecl", "StaticAssert")):
            self._opaque(node)

    def _value_of_lambda(self, node: Syntax) -> Value:
        """A lambda may return a reference, unless it visibly reads the value."""
        root = node.bare
        while root.kind in ("MemberRefExpr", "ArraySubscriptExpr") and root.operands:
            root = root.operands[0].bare
        is_read = node.is_implicit or root.entity is None
        return None if is_read or not root.entity else self._frame.variables.get(root.entity)

    def _opaque(self, node: Syntax) -> None:
        """Whatever is not understood may change each variable that it is handed."""
        with self._branch():
            for inner in (*node.operands, *node.parts):
                if not inner.is_expression:
                    self._statement(inner)
                elif not (inner.is_implicit and inner.type.is_scalar):
                    self._changes.escape(self._value(inner))
                else:
                    self._value(inner)

    def _declare(self, entity: Entity, value: Value) -> None:
        frame, kind = self._frame, entity.type
        value = self._bound(value, kind)
        if "global" in entity.traits and not kind.is_const:
            return
        if kind.is_reference and isinstance(value, Lvalue):
            place = value
        else:
            is_const = (kind.element or kind).is_const if kind.is_reference else kind.is_const
            place = Lvalue(Storage((frame.key, entity), value, is_const, self._region))
        is_unseen = entity.name in self._trust.doubts(frame.function).unseen
        if is_unseen or kind.is_volatile:
            self._changes.escape(place)
        is_fixed = entity.tree and self._trust.is_fixed(frame.function, entity.tree)
        frame.variables[entity] = (
            place if is_fixed and not is_unseen else replace(place, is_sure=False)
        )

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
                is_sure = not self._trust.configuration.is_configurable_entity(node.entity)
                return self._step(self._object(operands), node.entity, is_sure)
            case "ArraySubscriptExpr" if len(operands) == 2 and operands[0].bare.type.is_array:
                return self._element(self._value(operands[0].bare), operands[1])
            case "ArraySubscriptExpr" if len(operands) == 2:
                self._value(operands[0]), self._value(operands[1])
            case "CXXThisExpr":
                return self._address(self._frame.this, node.type)
            case "UnaryOperator" if operands:
                return self._unary(node)
            case "BinaryOperator" | "CompoundAssignOperator" if len(operands) == 2:
                return self._binary(node)
            case "ConditionalOperator" if len(operands) == 3:
                return self._conditional(node)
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
        words = (
            configuration.words(node.file, node.start, node.end)
            if node.end - node.start < 80
            else []
        )
        if len(words) == 1 and configuration.sources.macros.is_constant(words[0]):
            is_sure = not configuration.has_configurable_macro(words)
            return integers.constant(words[0], kind, node.value, is_sure)
        if node.value is None or node.kind == "CallExpr":
            return None
        is_sure = node.kind.endswith(("Literal", "LiteralExpr")) and bool(words)
        is_sure &= not configuration.has_configurable_macro(words)
        if entity and entity.scope is not None and node.kind == "DeclRefExpr":
            is_early = "system" not in entity.traits
            if is_early and configuration.is_declared_before(entity.extent.file, entity.position):
                is_sure = self._trust.is_fixed(self._frame.function, node)
                return integers.constant(entity.scope + entity.name, kind, node.value, is_sure)
        return integers.constant(str(node.value), kind, node.value, is_sure)

    def _implicit(self, node: Syntax) -> Value:
        inner, kind = node.operands[0], node.type
        value = self._value(inner)
        if inner.type.is_array and kind.kind == "Pointer":
            if not (kind.element and kind.element.is_const):
                self._changes.escape(value)
            return None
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
        return value if isinstance(value, Subscript) and kind.integer else None

    def _cast(self, node: Syntax) -> Value:
        inner = node.operands[-1]
        value = self._value(inner)
        is_read = inner.is_implicit and not inner.type.is_const and inner.type.is_scalar
        if isinstance(value, Pointer):  # The cast may drop a `const`.
            self._changes.escape(value.place)
        elif isinstance(value, Lvalue) and not is_read and node.type.kind != "Void":
            self._changes.escape(value)
        elif isinstance(value, Lvalue) and isinstance(found := self._load(value), Pointer):
            self._changes.escape(found.place)
        if node.type.kind == "Record" and isinstance(value, Aggregate | Argument):
            return value if node.type.name == inner.type.name else None
        return self._as(value, node.type)

    def _address(self, value: Value, kind: CxxType) -> Value:
        if not (kind.element and kind.element.is_const):
            self._changes.escape(value)
        return Pointer(value) if isinstance(value, Lvalue) else None

    def _object(self, operands: Sequence[Syntax]) -> Value:
        """Returns what a member belongs to. libclang leaves out an implicit `this`."""
        if not operands or operands[0].bare.kind == "CXXThisExpr":
            return self._frame.this
        value = self._value(operands[0])
        if operands[0].type.kind != "Pointer":
            return value
        pointer = self._load(value)
        return pointer.place if isinstance(pointer, Pointer) else None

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
            return self._address(value, node.type)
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
        elif sign in ("/", "%", "/=", "%="):
            second = self._divisor(node)
        else:
            second = self._value(right)
        if sign == ",":
            return second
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

    def _divisor(self, node: Syntax) -> Value:
        left, right = node.operands
        written = right.written
        value = self._load(self._value(written))
        known = value if isinstance(value, Known) else None
        is_integer = all(n.type.integer or n.type.is_dependent for n in (left, right))
        if is_integer and written.type.integer and not (known and known.is_constant):
            divisor = known and self._usable(known, written)
            self.trace.quotients.append(Quotient(self._frame, node, divisor))
        return self._as(known, right.type)

    def _usable(self, known: Known, written: Syntax) -> Known | None:
        if known.is_hidden or not all(self._lambdas):
            return None
        is_sure = is_pure(written) and self._trust.is_fixed(self._frame.function, written)
        if subscript := known.subscript:
            chain = self._frame.chain
            if subscript.depth >= len(chain) or not is_pure(subscript.node):
                return None
            is_sure &= self._is_steady(subscript.node, chain[subscript.depth])
        return replace(known, is_sure=known.is_sure and is_sure)

    def _is_steady(self, index: Syntax, frame: Activation) -> bool:
        """Whether the index keeps its value and its meaning for the rest of its scope."""
        for node in index.walk():
            if node.kind in ("CallExpr", "MemberRefExpr", "ArraySubscriptExpr", "UnaryOperator"):
                return False
            if node.kind == "DeclRefExpr" and node.value is None:
                place = frame.variables.get(node.entity) if node.entity else None
                if place is None or not place.is_sure or not node.entity:
                    return False
                later = [v for v in frame.variables if v.position > index.start]
                if node.entity.type.is_reference or node.entity.name in (v.name for v in later):
                    return False
                if any(at > index.start for at in self._changes.offsets[place.storage.key]):
                    return False
        return True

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
            if not operand.is_implicit and not node.type.is_const:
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

    def _lambda(self, node: Syntax) -> None:
        """Its body is traced where it stands, as what it captures is the same at every call."""
        words = self._trust.configuration.words(node.file, node.start, node.end)
        self._lambdas.append(words[1:2] in (["&"], ["="]) and words[2:3] in (["]"], [","]))
        self._opaque(replace(node, parts=tuple(p for p in node.parts if p.kind != "ParmDecl")))
        self._lambdas.pop()

    def _call(self, node: Syntax) -> Value:
        callee, operands = node.entity, list(node.operands)
        if callee is None or not callee.kind.endswith(
            ("FunctionDecl", "Method", "Constructor", "Conversion")
        ):
            self._opaque(node)
            return None
        this: Value = None
        access = next((p.written for p in node.parts if p.written.kind == "MemberRefExpr"), None)
        if callee.kind != "FunctionDecl" and len(operands) > len(callee.parameters):
            this = self._value(operands.pop(0))  # An operator has its object as an operand.
        elif access:
            this = self._object(access.operands)
        values = [self._value(operand) for operand in operands]
        if len(values) != len(callee.parameters):
            for value in (this, *values):
                self._changes.escape(value)
            return None
        if "defaulted" in callee.traits and len(values) <= 1:
            return self._copy(node, this, values)
        chain = self._frame.chain
        is_followed = (
            callee.body and "virtual" not in callee.traits and len(chain) < _MAX_CALL_DEPTH
        )
        is_followed = is_followed and len(self.trace.frames) < _MAX_CALLS
        is_lambda = callee.name == "operator()" and "(lambda at" in node.operands[0].type.name
        if is_followed and not is_lambda and all(f.function is not callee for f in chain):
            return self._enter(node, this, operands, values)
        return self._unfollowed(node, this, values)

    def _copy(self, node: Syntax, this: Value, values: Sequence[Value]) -> Value:
        assert node.entity is not None
        value = self._load(values[0]) if values else None
        if node.entity.kind == "CXXConstructor":
            is_same = node.operands and node.operands[0].bare.type.name == node.type.name
            return value if is_same else guessed(value)
        if node.entity.name == "operator=":
            self._write(this, value, node)
            return this
        return None

    def _unfollowed(self, node: Syntax, this: Value, values: Sequence[Value]) -> Value:
        callee, kind = node.entity, node.type.integer
        assert callee is not None
        if " const" not in callee.type.name.rpartition(")")[2]:
            self._changes.escape(this)
        for value, parameter in zip(values, callee.parameters, strict=True):
            self._member(value, parameter.type)
        if (
            kind
            and "system" in callee.traits
            and callee.name in ("min", "max")
            and len(values) == 2
        ):
            a, b = (self._as(value, node.type) for value in values)
            if isinstance(a, Known) and isinstance(b, Known):
                test = integers.binary("<" if callee.name == "min" else ">", a, b, c_types.BOOL)
                return test and integers.selected(test, a, b)
        return None

    def _enter(
        self, node: Syntax, this: Value, operands: Sequence[Syntax], values: Sequence[Value]
    ) -> Value:
        callee, caller = node.entity, self._frame
        assert callee is not None and callee.body is not None
        is_fixed = not isinstance(this, Lvalue) or this.is_sure
        frame = Activation(callee, node, caller, is_shut_in=not all(self._lambdas))
        frame.is_only_callee = self._trust.is_only_callee(caller.function, node)
        is_settled = frame.is_only_callee and is_fixed
        if callee.kind == "CXXConstructor":
            this = Aggregate(constructor=frame)
        if not isinstance(this, Lvalue):
            this = Lvalue(Storage((frame.key, "this"), this, False, self._region))
        content, depth = this.storage.content, len(caller.chain) - 1
        built = content.constructor if isinstance(content, Aggregate) and not this.path else None
        frame.this, frame.owner = this, built if isinstance(built, Activation) else None
        passed: list[Value] = []
        for operand, value, parameter in zip(operands, values, callee.parameters, strict=True):
            if not is_settled:  # Another callee may take a reference.
                self._changes.escape(value)
            if parameter.type.integer and not isinstance(found := self._load(value), Known):
                value = Subscript(depth, operand, found if isinstance(found, Subscript) else None)
            passed.append(self._fixed(value, operand))
        doubts = self._trust.doubts(callee)
        if doubts.has_other_forms and " const" not in callee.type.name.rpartition(")")[2]:
            self._changes.escape(this)
        self.trace.frames.append(frame)
        saved = self._results, self._lambdas
        self._frame, self._results, self._lambdas = frame, [], []
        for parameter, value in zip(callee.parameters, passed, strict=True):
            self._declare(parameter, value)
        result = self._body(callee, this)
        self._frame, (self._results, self._lambdas) = caller, saved
        result = self._through_accessor(_lifted(result, depth), frame, passed)
        if doubts.has_other_forms:
            self._changes.escape(result)
        return result if is_settled and not doubts.has_other_forms else guessed(result)

    def _body(self, function: Entity, this: Lvalue) -> Value:
        """Returns the function's result, or the object that a constructor has built."""
        assert function.tree is not None and function.body is not None
        member, region = None, self._region
        for node in function.tree.parts if function.kind == "CXXConstructor" else ():
            if node.is_expression:
                value, built = self._fixed(self._value(node), node), this.storage.content
                if member and isinstance(built, Aggregate):
                    parts = {**built.parts, member: self._member(value, member.type)}
                    this.storage.content = replace(built, parts=parts)
            member = node.entity if node.kind == "MemberRef" else None
        self._statement(function.body)
        if function.kind == "CXXConstructor":
            return self._load(this)
        if len(self._results) == 1 and self._results[0][1] is region:
            value, _, statement = self._results[0]
            head = replace(function.tree, end=function.position, operands=(), parts=(), entity=None)
            types = tuple(p for p in function.tree.parts if p.end <= function.position)
            return self._fixed(self._fixed(value, statement), replace(head, parts=types))
        for value, _, _ in self._results:
            if not (function.result.element and function.result.element.is_const):
                self._changes.escape(value)
        return None

    def _through_accessor(self, result: Value, frame: Activation, passed: Sequence[Value]) -> Value:
        """The host reads a member that is not public through the function that returns it."""
        function, known, whole = frame.function, self._load(result), self._load(frame.this)
        if not (isinstance(known, Known) and known.is_hidden and isinstance(whole, Argument)):
            return result
        attributes = {node.kind for node in function.tree.parts} if function.tree else set()
        is_callable = "attribute(host)" in attributes and "hidden" not in function.traits
        if not is_callable or whole.is_hidden or whole.subscript or "/" in known.text:
            return result
        texts = [
            "{i}"
            if known.subscript and len(passed) == 1
            else v.text
            if isinstance(v, Known) and v.value is not None
            else ""
            for v in passed
        ]
        if not all(texts) or bool(known.subscript) != ("{i}" in texts):
            return result
        if not (function.result.element or function.result).is_const:
            self._changes.escape(result)
        call = f".{function.name}({', '.join(texts)})"
        text = whole.text + (f"[{texts[0]}]" if function.name == "operator[]" else call)
        found = Known(text, known.type, known.stem, known.key, known.is_sure)
        if subscript := known.subscript:
            arrays = frozenset((None, length) for _, length in subscript.arrays)
            return replace(found, subscript=replace(subscript, arrays=arrays), is_sure=False)
        return found


def _lifted(result: Value, depth: int) -> Value:
    """An index of the function that returns gives way to the argument that it came from."""

    def lifted(subscript: Subscript) -> Subscript | None:
        if subscript.depth <= depth:
            return subscript
        return subscript.outer and replace(subscript.outer, arrays=subscript.arrays)

    match result:
        case Known() | Argument() if result.subscript:
            return replace(result, subscript=new) if (new := lifted(result.subscript)) else None
        case Lvalue():
            # A place must stay one, as it may be written to. The depth keeps it from being used.
            path = [
                lifted(step) or replace(step, depth=_MAX_CALL_DEPTH)
                if isinstance(step, Subscript)
                else step
                for step in result.path
            ]
            return replace(result, path=tuple(path))
        case Aggregate():
            return replace(result, parts={k: _lifted(v, depth) for k, v in result.parts.items()})
        case Subscript():
            return None
    return result
