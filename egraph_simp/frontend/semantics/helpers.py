"""Follows calls of the user's functions, and short loops, where those only compute integers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple, Protocol

from egraph_simp.frontend.effects import is_pure
from egraph_simp.frontend.parsing.tree import CxxType, Entity, Syntax
from egraph_simp.frontend.program import Variable
from egraph_simp.frontend.semantics import arithmetic, declarations
from egraph_simp.frontend.semantics.arithmetic import Unknown, convert, exact, folded
from egraph_simp.frontend.semantics.state import State, TypedValue, Value
from egraph_simp.terms import ops
from egraph_simp.terms.c_types import BOOL, Integer
from egraph_simp.terms.expr import FALSE, TRUE, Expr, variables_of

_MAX_CALLS = 4  # This many calls may stand within each other.
_MAX_STATEMENTS = 100  # They are counted along all paths together.
_MAX_DEPTH = 60
_ASSUME = ("__builtin_assume", "__assume")
ONE = Syntax("IntegerLiteral", "", 0, 0, CxxType("Int", "int"), value=1)
"""This is the step of `++` and `--`."""


class Caller(Protocol):
    """Evaluates the expression in which a call stands. `Values` implements these members."""

    state: State
    calls: int

    def anew(self, calls: int) -> Caller: ...
    def required(self, node: Syntax) -> TypedValue: ...
    def whole(self, node: Syntax) -> Value: ...
    def variable(self, node: Syntax) -> Variable | None: ...
    def pointee(self, node: Syntax | None) -> Variable | None: ...


class CallEffect(NamedTuple):
    result: Value
    changed: Mapping[Variable, TypedValue]  # These variables of the caller's have new values.


class _NextTrip(NamedTuple):
    """Among the pending statements, this marks the end of a loop's body."""

    loop: Syntax
    trips: int


class _Ending(NamedTuple):
    result: Value
    values: Mapping[Variable, TypedValue | None]


def is_assumption(node: Syntax) -> bool:
    function = node.entity if node.kind == "CallExpr" else None
    return function is not None and function.name in _ASSUME and "system" in function.traits


def step_of(assignment: Syntax) -> tuple[str, Syntax]:
    """Returns the operator and the operand of an assignment. That of `=` is empty."""
    if assignment.kind == "UnaryOperator":
        return assignment.sign[0], ONE
    return assignment.sign[:-1], assignment.operands[1]


class Execution:
    """Follows every path through the code, and joins them with `where`. It raises `Unknown`."""

    def __init__(self, caller: Caller) -> None:
        self._caller, self._state = caller, caller.state
        self._calls, self._budget = caller.calls, _MAX_STATEMENTS
        self._before, self._guards = caller.state.values, len(caller.state.guards)
        self._returns: CxxType | None = None  # It is None outside a function.
        self.promises: list[Expr] = []  # The code assumes these on every path.

    def call(self, node: Syntax) -> CallEffect:
        state, caller = self._state, self._caller
        if node.kind != "CallExpr" or self._calls >= _MAX_CALLS:
            raise Unknown
        parameters, arguments, body, this = self._callee(node)
        if len(parameters) != len(arguments):
            raise Unknown
        bound = [self._bind(*pair, caller) for pair in zip(parameters, arguments, strict=True)]
        with self._apart():
            self._calls += 1
            state.this = this
            for parameter, (variable, values) in zip(parameters, bound, strict=True):
                state.variables[parameter] = variable
                state.values |= values
            outcome = self._outcome([body])
        if node.entity and node.entity.body:
            state.inlined[node.entity] = None
        if isinstance(result := outcome.result, TypedValue):
            # A constexpr function may be called where the compiler needs a constant.
            is_static = state.static.issuperset(variables_of([result.term]))
            is_static &= all(map(self._is_static, arguments))
            outcome = outcome._replace(result=replace(result, is_static=is_static))
        return outcome

    def loop(self, node: Syntax) -> Mapping[Variable, TypedValue]:
        """Returns what a loop of a few trips leaves in the variables around it."""
        with self._apart():
            return self._outcome([node]).changed

    @contextmanager
    def _apart(self) -> Iterator[None]:
        state = self._state
        saved = state.variables, state.values, state.this
        state.variables, state.values = dict(state.variables), dict(state.values)
        try:
            yield
        finally:
            state.variables, state.values, state.this = saved

    def _is_static(self, argument: Syntax) -> bool:
        try:
            return self._caller.required(argument).is_static
        except Unknown:
            return False

    def _callee(
        self, node: Syntax
    ) -> tuple[Sequence[Entity], Sequence[Syntax], Syntax, Variable | None]:
        """Returns the parameters, the arguments, the body and the object of a call."""
        state, caller, function, arguments = self._state, self._caller, node.entity, node.operands
        callee = node.parts[0].bare if node.parts else None
        if function is None or callee is None:
            raise Unknown
        if (closure := state.variables.get(function)) in state.lambdas:
            # In a template, clang leaves the call of a lambda unresolved.
            assert closure is not None
            *head, body = state.lambdas[closure].parts
            own = [part.entity for part in head if part.kind == "ParmDecl" and part.entity]
            if state.file.before(body.start).text not in (")", "]"):
                raise Unknown
            self._returns = CxxType("Auto")
            return own, arguments, body, None
        if not (function.body and function.runs_in_caller) or function.kind == "CXXConstructor":
            raise Unknown
        this, named = None, callee.parts
        if function.kind != "FunctionDecl" and "static" not in function.traits:
            if callee.kind == "MemberRefExpr":
                this = caller.pointee(callee.operands[0] if callee.operands else None)
            else:
                this, arguments = caller.variable(arguments[0]), arguments[1:]
            # A lambda's body names the variables that it captures directly.
            if this is None or not (this.layout or this in state.lambdas or function.scope):
                raise Unknown
        elif callee.kind != "DeclRefExpr":
            raise Unknown
        configuration = state.configuration
        if configuration.is_configurable_entity(function) or configuration.is_configurable(*named):
            raise Unknown
        # The types of the object and of the arguments choose the overload and the instance.
        choosing = (*callee.operands, *node.operands)
        if configuration.has_other_text(callee.extent) or any(
            map(configuration.has_open_type, choosing)
        ):
            raise Unknown
        self._returns = function.result
        return function.parameters, arguments, function.body, this

    def _bind(
        self, entity: Entity, given: Syntax | None, values: Caller
    ) -> tuple[Variable, dict[Variable, TypedValue | None]]:
        """Returns the variable that a declaration names, and the values of what is new in it."""
        kind, new = entity.type, Variable(entity.name, None)
        target = kind.element if kind.is_reference or kind.kind == "Pointer" else None
        if given and target and kind.is_reference:
            place = values.variable(given)
            if place and given.bare.type.name == target.name and not target.is_volatile:
                return place, {}
            if not target.is_const:
                raise Unknown
            kind = target
        elif given and target and (place := values.pointee(given)) and not target.is_volatile:
            if (given.bare.type.element or kind).name != target.name:
                raise Unknown
            self._state.pointees[new] = place
            return new, {}
        new = declarations.shaped(new, kind)
        if not declarations.is_plain(kind):
            raise Unknown
        if given and kind.integer:
            return new, {new: self._as(values.required(given), kind.integer)}
        if given and (new.fields or not is_pure(given, self._state.configuration)):
            return new, dict(declarations.assigned(new, values.whole(given)))
        return new, dict.fromkeys(new.leaves())

    def _outcome(self, pending: list[Syntax | _NextTrip]) -> CallEffect:
        result, after = self._run(pending)
        changed = {v: after[v] for v, old in self._before.items() if after[v] is not old}
        known = {variable: value for variable, value in changed.items() if value}
        if len(known) < len(changed) or any(_is_deep(value) for value in (result, *known.values())):
            raise Unknown
        return CallEffect(result, known)

    def _run(self, pending: list[Syntax | _NextTrip]) -> _Ending:
        while pending:
            node, *pending = pending
            self._budget -= 1
            if self._budget < 0:
                raise Unknown
            if isinstance(node, _NextTrip):
                self._execute(node.loop.parts[2])
                pending = [*self._trip(node.loop, node.trips), *pending]
            elif node.kind in ("CompoundStmt", "UnexposedStmt", "ExprStmt"):
                pending = [*node.parts, *pending]
            elif node.kind == "IfStmt" and node.parts[0].is_expression and len(node.parts) < 4:
                return self._branch(node, pending)
            elif node.kind == "ForStmt" and [part.kind for part in node.parts[:-3]] == ["DeclStmt"]:
                self._execute(node.parts[0])
                pending = [*self._trip(node, 0), *pending]
            elif node.kind in ("BreakStmt", "ContinueStmt"):
                ends = [n for n, later in enumerate(pending) if isinstance(later, _NextTrip)]
                pending = pending[ends[0] + (node.kind == "BreakStmt") :]
            elif node.kind == "ReturnStmt":
                return _Ending(self._returned(node), self._state.values)
            else:
                self._execute(node)
        if self._returns and self._returns.kind != "Void":
            raise Unknown
        return _Ending(None, self._state.values)

    def _trip(self, loop: Syntax, trips: int) -> list[Syntax | _NextTrip]:
        test = self._as(self._values().required(loop.parts[1]), BOOL).term
        if test is not FALSE and (test is not TRUE or trips == declarations.MAX_LENGTH):
            raise Unknown
        return [loop.parts[3], _NextTrip(loop, trips + 1)] if test is TRUE else []

    def _returned(self, node: Syntax) -> Value:
        if self._returns is None:
            raise Unknown
        if not node.parts:
            return None
        value = self._values().whole(node.parts[0])
        if isinstance(value, TypedValue):
            return self._as(value, self._returns.integer or value.type)
        return value

    def _branch(self, node: Syntax, rest: list[Syntax | _NextTrip]) -> _Ending:
        state, test = self._state, self._as(self._values().required(node.parts[0]), BOOL)
        arms = node.parts[1:2], node.parts[2:]
        if test.term is TRUE or test.term is FALSE:
            return self._run([*arms[test.term is FALSE], *rest])
        ends = []
        for arm, fact in zip(arms, (test.term, folded(ops.NOT, test.term)), strict=True):
            with self._apart(), state.guarded(fact):
                ends.append(self._run([*arm, *rest]))
        a, b = ends
        values = {v: self._either(test, a.values[v], b.values[v]) for v in self._before}
        return _Ending(self._joined(test, a.result, b.result), values)

    def _either(
        self, test: TypedValue, a: TypedValue | None, b: TypedValue | None
    ) -> TypedValue | None:
        if (a is None) != (b is None) or (a and b and a.type != b.type):
            raise Unknown
        return a if a is b or a is None or b is None else arithmetic.choice(self._state, test, a, b)

    def _joined(self, test: TypedValue, a: Value, b: Value) -> Value:
        if isinstance(a, Mapping) and isinstance(b, Mapping):
            return {key: self._joined(test, a.get(key), b.get(key)) for key in {**a, **b}}
        if isinstance(a, Mapping) or isinstance(b, Mapping):
            raise Unknown
        return self._either(test, a, b)

    def _execute(self, node: Syntax) -> None:
        state, values, inner = self._state, self._values(), node.bare
        if node.kind == "DeclStmt":
            for part in node.parts:
                self._declare(part, node.start)
        elif inner.sign == ",":
            for operand in inner.operands:
                self._execute(operand)
        elif inner.is_assignment:
            self._assign(inner)
        elif is_assumption(inner):
            term = self._as(values.required(inner.operands[0]), BOOL).term
            self.promises += [] if len(state.guards) > self._guards else [term]
        elif inner.kind == "CallExpr":
            call = Execution(values)
            state.values |= call.call(inner).changed
            self.promises += [] if len(state.guards) > self._guards else call.promises
        elif inner.kind != "NullStmt" and not is_pure(inner, state.configuration):
            raise Unknown

    def _declare(self, node: Syntax, start: int) -> None:
        state, entity = self._state, node.entity
        if node.kind in ("StaticAssert", "TypeAliasDecl", "TypedefDecl"):
            return
        if node.kind != "VarDecl" or entity is None or "global" in entity.traits:
            raise Unknown
        if not state.configuration.has_fixed_type(node, start):
            raise Unknown
        given = node.operands[0] if node.operands else None
        state.variables[entity], values = self._bind(entity, given, self._values())
        state.values |= values

    def _assign(self, node: Syntax) -> None:
        state, values = self._state, self._values()
        (sign, source), target = step_of(node), node.operands[0]
        variable, value = values.variable(target), values.required(source)
        if variable is None or variable.type is None or variable.is_const:
            raise Unknown
        if variable not in state.values:
            raise Unknown
        if sign:
            value = arithmetic.binary(state, sign, values.required(target), value)
        state.values[variable] = self._as(value, variable.type)

    def _values(self) -> Caller:
        return self._caller.anew(self._calls)

    def _as(self, value: TypedValue, kind: Integer) -> TypedValue:
        return replace(exact(self._state, convert(self._state, value, kind)), is_static=False)


def _is_deep(value: Value) -> bool:
    if isinstance(value, Mapping):
        return any(map(_is_deep, value.values()))
    return value is not None and value.term.depth > _MAX_DEPTH
