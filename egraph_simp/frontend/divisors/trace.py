"""Follows a kernel's arguments through its variables and calls, to each division."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace

from egraph_simp.frontend.divisors import known as integers
from egraph_simp.frontend.divisors.expressions import ExpressionTracer
from egraph_simp.frontend.divisors.frames import LAMBDA, Activation, KernelTrace, Quotient
from egraph_simp.frontend.divisors.known import Known, Subscript
from egraph_simp.frontend.divisors.results import lifted, through_accessor
from egraph_simp.frontend.divisors.store import (
    Aggregate,
    Argument,
    Changes,
    Lvalue,
    Storage,
    Value,
    argument,
    guessed,
    is_standard_array,
    loosened,
)
from egraph_simp.frontend.divisors.trust import Trust
from egraph_simp.frontend.effects import Reach, is_pure, reach_of
from egraph_simp.frontend.parsing.configuration import Configuration
from egraph_simp.frontend.parsing.tree import DIVISIONS, FUNCTIONS, Entity, Syntax
from egraph_simp.terms import c_types

_MAX_CALL_DEPTH = 10
_HEAD = 40
_MAX_CALLS = 400
_BRANCHING = ("IfStmt", "ForStmt", "WhileStmt", "DoStmt", "SwitchStmt")


def trace(
    instance: Entity, trust: Trust, given: Container[int], constants: Mapping[str, int]
) -> KernelTrace:
    """The host has the arguments at the positions in `given`, and the template's `constants`."""
    changes, size = Changes(), -1
    while size != (size := changes.size()):
        found = _Tracer(instance, trust, changes, constants).run(given)
    return found


class _Tracer(ExpressionTracer):
    """Visits each statement once. It counts on an earlier trace to know what changes later."""

    def run(self, given: Container[int]) -> KernelTrace:
        kernel, self._trace = self._frame.function, KernelTrace([self._frame])
        self._results: list[tuple[Value, object, Syntax]] = []
        self._optional = 0  # This many open branches are left out of some instances.
        self._called: dict[Entity, Activation] = {}  # These variables hold lambdas.
        for n, parameter in enumerate(kernel.parameters):
            value = argument(Argument(f"{{{n}}}", parameter.type, parameter.name))
            if isinstance(value, Known) and self._trust.is_generic_argument(n):
                value = replace(value, computed_as=integers.GENERIC)
            self._declare(parameter, value if n in given else None)
        assert kernel.body is not None
        self._statement(kernel.body)
        return self._trace

    def _statement(self, node: Syntax) -> None:
        if node.is_expression:
            self._value(node)
        elif node.kind == "VarDecl" and node.entity and self._is_called_lambda(node):
            self._called[node.entity] = self._frame
        elif node.kind == "VarDecl" and node.entity:
            value = self._value(node.operands[0]) if node.operands else None
            self._hand_over(value, node.entity)
            self._declare(node.entity, self._initial(node, node.entity, value))
        elif node.kind == "ReturnStmt" and node.parts and not self._lambdas:
            value = self._bound(self._value(node.parts[0]), self._frame.function.result)
            self._results.append((value, self._region, node))
        elif node.kind in ("CompoundStmt", "DeclStmt"):
            for statement in node.parts:
                self._statement(statement)
        elif node.kind in _BRANCHING:
            self._branches(node)
        elif node.kind == "UnexposedDecl" and node.entity and node.operands:
            self._bind(node, node.entity)
        elif not node.kind.endswith(("Ref", "StructDecl", "ClassDecl", "StaticAssert")):
            self._opaque(node)

    def _hand_over(self, value: Value, variable: Entity) -> None:
        """Another build may write to the value through a variable that is a copy in this one."""
        if self._trust.configuration.may_be_reference(variable) and not variable.type.is_reference:
            self._changes.escape(value)

    def _initial(self, node: Syntax, variable: Entity, value: Value) -> Value:
        kind, known = variable.type.integer, self._load(value)
        if kind is None or not isinstance(known, Known):
            return value
        known = integers.converted(known, kind)
        is_spelt = "auto" not in self._trust.configuration.words(
            node.file, node.start, variable.position
        )
        if is_spelt and self._trust.is_fixed(self._frame.function, node):
            known = integers.tightened(known)
        is_plain = known.is_constant or known.text.strip("{}").isdigit()
        return known if is_plain and known.stem else replace(known, stem=variable.name)

    def _branches(self, node: Syntax) -> None:
        # In an instance that discards the branch, an argument may lack the members that it names.
        words = self._trust.configuration.words(node.file, node.start, node.start + _HEAD)
        is_optional = words[:2] == ["if", "constexpr"] and self._trust.has_open_argument
        self._optional += is_optional
        for statement in node.parts:
            if statement.kind == "DeclStmt":
                self._statement(statement)
            else:
                with self._branch():
                    self._statement(statement)
        self._optional -= is_optional

    def _bind(self, node: Syntax, whole: Entity) -> None:
        """The names of a structured binding are guessed to be the members, in their order."""
        self._declare(whole, value := self._value(node.operands[0]))
        self._changes.escape(value)
        place, fields = self._frame.variables.get(whole), node.operands[0].type.fields
        names = [part.entity for part in node.parts if part.entity and part.kind == node.kind]
        for name, member in zip(names, fields, strict=False) if place else ():
            if isinstance(found := self._step(place, member, is_sure=False), Lvalue):
                self._frame.variables[name] = found
        self._changes.escape(place)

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
        found = guessed(place) if is_unseen else self._fixed(place, entity.tree)
        assert isinstance(found, Lvalue)
        frame.variables[entity] = found

    def _divisor(self, node: Syntax) -> Value:
        left, right = node.operands
        written = right.written
        value = self._load(self._value(written))
        known = value if isinstance(value, Known) else None
        is_integer = all(n.type.integer or n.type.is_dependent for n in (left, right))
        is_costly = is_integer and bool(written.type.integer) and not (known and known.is_constant)
        is_usable = is_costly and _has_plain_types(node) and not self._optional
        divisor = self._usable(known, written) if known and is_usable else None
        if divisor and divisor.is_sure and divisor.was_loose:
            self._trace.wide_parameters = self._trust.wide_parameters
        self._trace.quotients.append(Quotient(self._frame, node, divisor, is_costly))
        return self._as(known, right.type)

    def _usable(self, known: Known, written: Syntax) -> Known | None:
        is_closed = any(
            member.extent.file != self._trust.sources.unit.name for member in known.hidden
        )
        if is_closed or not all(self._lambdas):
            return None
        fixed = self._fixed(known, written)
        assert isinstance(fixed, Known)
        configuration = self._trust.configuration
        known, is_sure = fixed, is_pure(written, configuration) and not self._frame.is_open
        if subscript := known.subscript:
            chain = self._frame.chain
            if subscript.depth >= len(chain):
                return None
            use = next((f.call for f in chain[subscript.depth + 1 :] if f.call), written)
            if not _can_move(subscript.node, use, configuration):
                return None
            is_sure &= self._is_steady(subscript.node, chain[subscript.depth], use.end)
        return replace(known, is_sure=known.is_sure and is_sure)

    def _is_steady(self, index: Syntax, frame: Activation, end: int) -> bool:
        """Whether the text of an index means the same, and has the same value, up to `end`."""
        tree, file = frame.function.tree, self._trust.sources.files.get(index.file)
        for node in index.walk():
            if node.kind in ("CallExpr", "MemberRefExpr", "ArraySubscriptExpr", "UnaryOperator"):
                return False
            if node.kind != "DeclRefExpr" or node.entity is None:
                continue
            own, place = node.entity, frame.variables.get(node.entity)
            uses = {n.start for n in tree.walk() if n.entity is own} if tree else set()
            tokens = file.between(index.start, end) if file else []
            if any(token.text == own.name and token.start not in uses for token in tokens):
                return False
            writes = self._changes.offsets[place.storage.key] if place else ()
            is_followed = place is not None and place.is_sure and not own.type.is_reference
            if not (is_followed or node.value is not None) or any(
                at > index.start for at in writes
            ):
                return False
        return True

    def _lambda(self, node: Syntax) -> None:
        """Its body is traced where it stands, as what it captures is the same at every call."""
        words = self._trust.configuration.words(node.file, node.start, node.end)
        self._lambdas.append(words[1:2] in (["&"], ["="]) and words[2:3] in (["]"], [","]))
        self._opaque(replace(node, parts=tuple(p for p in node.parts if p.kind != "ParmDecl")))
        self._lambdas.pop()

    def _is_called_lambda(self, variable: Syntax) -> bool:
        """Whether it holds a lambda that divides by a parameter, and that is only ever called."""
        value, tree = (
            variable.operands[0].bare if variable.operands else variable,
            self._frame.function.tree,
        )
        if value.kind != "LambdaExpr" or self._lambdas or tree is None or not variable.entity:
            return False
        own = {node.entity for node in value.parts if node.kind == "ParmDecl"}
        divisors = (n.operands[1] for n in value.walk() if n.sign in DIVISIONS)
        if not any(node.entity in own for divisor in divisors for node in divisor.walk()):
            return False
        nodes = list(tree.walk())
        uses = {
            node for node in nodes if node.kind == "DeclRefExpr" and node.entity is variable.entity
        }
        calls = [node for node in nodes if node.entity and node.entity.name == "operator()"]
        called = {node.operands[0].bare for node in calls if node.kind == "CallExpr"}
        is_seen = variable.entity.name not in self._trust.doubts(self._frame.function).unseen
        words = self._trust.configuration.words(*value.extent)
        # A capture that has a value of its own is evaluated where the lambda stands.
        is_plain = "]" in words and "=" not in words[2 : words.index("]")]
        return is_seen and is_plain and uses <= called

    def _call(self, node: Syntax) -> Value:
        callee, operands = node.entity, list(node.operands)
        if callee is None or callee.kind not in FUNCTIONS[:-1]:
            self._opaque(node)
            return None
        this: Value = None
        access = next((p.written for p in node.parts if p.written.kind == "MemberRefExpr"), None)
        if callee.kind != "FunctionDecl" and len(operands) > len(callee.parameters):
            this = self._value(whole := operands.pop(0))  # An operator has its object first.
            if callee.name == "operator[]" and is_standard_array(whole.type):
                return self._element(self._step(this, whole.type.fields[0]), operands[0])
        elif access:
            this = self._object(access.operands)
        values = [self._value(operand) for operand in operands]
        if len(values) != len(callee.parameters):
            for value in (this, *values):
                self._changes.escape(value)
            return None
        if "defaulted" in callee.traits and len(values) <= 1:
            return self._copy(node, this, values)
        if callee.name == "operator()" and "(lambda at" in node.operands[0].type.name:
            return self._call_lambda(node, operands, values)
        chain = self._frame.chain
        has_room = len(chain) < _MAX_CALL_DEPTH and len(self._trace.frames) < _MAX_CALLS
        is_new = all(frame.function is not callee for frame in chain)
        if callee.runs_in_caller and has_room and is_new:
            return self._enter(self._activation(node, callee, this), operands, values)
        return self._unfollowed(node, this, values)

    def _call_lambda(
        self, node: Syntax, operands: Sequence[Syntax], values: Sequence[Value]
    ) -> Value:
        variable, method = node.operands[0].bare.entity, node.entity
        if variable not in self._called or not (
            variable and variable.tree and method and method.body
        ):
            return self._unfollowed(node, None, values)
        outer, extent = self._called[variable], variable.tree.operands[0].bare.extent
        function = replace(
            method, kind=LAMBDA, name=variable.name, position=variable.position, extent=extent
        )
        frame = Activation(
            function, node, self._frame, outer.this, is_shut_in=not all(self._lambdas)
        )
        frame.is_open = self._frame.is_open
        # What it captures is a guess, so that the text goes on reading it.
        frame.variables = {
            own: replace(place, is_sure=False) for own, place in outer.variables.items()
        }
        if self._trust.doubts(outer.function).generic:
            values = [guessed(value) for value in values]
        with self._branch():
            return self._enter(frame, operands, values)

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
        if not _is_const(callee):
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

    def _activation(self, node: Syntax, callee: Entity, this: Value) -> Activation:
        frame = Activation(callee, node, self._frame, is_shut_in=not all(self._lambdas))
        frame.is_open = self._frame.is_open or self._trust.is_open_call(self._frame.function, node)
        frame.is_only_callee = self._trust.is_only_callee(self._frame.function, node)
        if callee.kind == "CXXConstructor":
            this = Aggregate(constructor=frame)
        if not isinstance(this, Lvalue):
            storage = Storage((frame.key, "this"), this, False, self._region)
            this = Lvalue(storage, is_sure=self._trust.is_fixed(self._frame.function, node))
        content = this.storage.content
        built = content.constructor if isinstance(content, Aggregate) and not this.path else None
        frame.this, frame.owner = this, built if isinstance(built, Activation) else None
        return frame

    def _enter(
        self, frame: Activation, operands: Sequence[Syntax], values: Sequence[Value]
    ) -> Value:
        callee, caller, passed = frame.function, self._frame, list[Value]()
        is_member = callee.kind not in ("FunctionDecl", LAMBDA)
        is_settled = frame.is_only_callee and not (
            is_member and frame.this and not frame.this.is_sure
        )
        depth, has_other_forms = len(caller.chain) - 1, self._trust.doubts(callee).has_other_forms
        is_loose = is_member and frame.this is not None and frame.this.is_loose
        is_varied = is_member and "instance" in callee.traits and (is_loose or not is_settled)
        if is_varied or (callee.class_generics and caller.function in self._trust.varied):
            self._trust.vary(callee)
        for operand, value, parameter in zip(operands, values, callee.parameters, strict=True):
            if not is_settled and self._trust.may_take_reference(callee):
                self._changes.escape(value)
            self._hand_over(value, parameter)
            # Another instance of its class may take a number of another type.
            value = loosened(value) if is_varied and not isinstance(value, Aggregate) else value
            kind, given = parameter.type.integer, operand.written.type.integer
            if kind and not isinstance(found := self._load(value), Known):
                outer = found if isinstance(found, Subscript) else None
                is_kept = given is not None and kind.bits >= max(given.bits, c_types.INT.bits)
                value = Subscript(depth, operand, outer) if is_kept else None
            passed.append(self._fixed(value, operand))
        if (has_other_forms or not is_settled) and not _is_const(callee):
            self._changes.escape(frame.this)
        self._trace.frames.append(frame)
        saved = self._results, self._lambdas
        self._frame, self._results, self._lambdas = frame, [], []
        for parameter, value in zip(callee.parameters, passed, strict=True):
            self._declare(parameter, value)
        result = lifted(self._body(callee), depth)
        self._frame, (self._results, self._lambdas) = caller, saved
        if accessed := through_accessor(
            callee, self._load(result), self._load(frame.this), passed, self._trust.configuration
        ):
            self._member(result, callee.result)
            result = accessed
        if has_other_forms:
            self._member(result, callee.result)
        result = loosened(result) if is_varied else result
        return result if is_settled and not (has_other_forms or frame.is_open) else guessed(result)

    def _body(self, function: Entity) -> Value:
        """Returns the function's result, or the object that a constructor has built."""
        assert function.tree is not None and function.body is not None
        member, region, this = None, self._region, self._frame.this
        for node in function.tree.parts if function.kind == "CXXConstructor" else ():
            if node.is_expression and this:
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
            self._member(value, function.result)
        return None


def _can_move(index: Syntax, use: Syntax, configuration: Configuration) -> bool:
    """Whether the index may be evaluated once more, beside the `use`."""
    reach = reach_of(index, configuration)
    divisors = (node.operands[1].bare for node in index.walk() if node.sign in DIVISIONS)
    if reach is Reach.VARIABLES and all(divisor.value for divisor in divisors):
        return True
    # What may be undefined must be evaluated there already.
    lazy = [n for n in use.walk() if n.kind == "ConditionalOperator" or n.sign in ("&&", "||")]
    is_certain = index in use.walk() and not any(index in node.walk() for node in lazy)
    return reach < Reach.EFFECTS and is_certain


def _has_plain_types(division: Syntax) -> bool:
    """A template's parameter sees neither a bit field's promotion nor a class's conversion."""
    left, right = (operand.written for operand in division.operands)
    if any(own.entity and own.entity.kind == "CXXConversion" for own in (left, right)):
        return False
    if any(own.bare.entity and "bits" in own.bare.entity.traits for own in (left, right)):
        return False
    a, b, own = left.type.integer, right.type.integer, division.operands[1].type.integer
    return not (a and b and own) or division.is_assignment or c_types.common(a, b) == own


def _is_const(method: Entity) -> bool:
    return " const" in method.type.name.rpartition(")")[2]
