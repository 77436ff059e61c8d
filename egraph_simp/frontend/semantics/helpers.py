"""Calls of the file's own device functions, where those only compute integers."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Protocol

from egraph_simp.frontend.program import Variable
from egraph_simp.frontend.semantics import arithmetic
from egraph_simp.frontend.semantics.arithmetic import Unknown, convert, exact, folded
from egraph_simp.frontend.semantics.state import State
from egraph_simp.frontend.semantics.symbols import (
    FunctionSymbol,
    Symbol,
    SymbolTable,
    TypedValue,
    TypeName,
    is_built_in_function,
)
from egraph_simp.frontend.syntax import expressions as c
from egraph_simp.frontend.syntax.tokens import Token
from egraph_simp.frontend.syntax.tree import Tree, declarators, field
from egraph_simp.terms import ops
from egraph_simp.terms.c_types import BOOL, ENUMERATOR, Integer
from egraph_simp.terms.expr import Expr

_MAX_CALLS = 3  # within each other
_MAX_STATEMENTS = 40  # along all paths together
MAX_DEPTH = 60
ASSUME = ("__builtin_assume", "__assume")


class Caller(Protocol):
    """Evaluates the expression in which a call stands. `Values` implements these members."""

    state: State
    calls: int

    def within_call(self) -> Caller: ...
    def parse(self, tokens: Sequence[Token]) -> c.Node: ...
    def required(self, node: c.Node) -> TypedValue: ...
    def as_type(self, node: c.Node, kind: Integer | None = None) -> TypedValue | None: ...
    def variable(self, node: c.Node) -> Variable | None: ...


def inline(
    caller: Caller,
    name: str,
    function: FunctionSymbol,
    operands: Sequence[TypedValue | None],
    explicit: Sequence[Token] = (),
    addresses: Collection[int] = (),
    record: TypeName | None = None,
    promises: list[Expr] | None = None,
) -> tuple[TypedValue | None, dict[int, TypedValue]]:
    """What the call returns, and what it leaves in its reference parameters, by their index.

    An operand is None where it is a variable without a value yet. `explicit` are the template's
    arguments, and `addresses` says which operands are passed as `&x`. The members of a `record`
    that is returned count as further outputs, after the last operand. What the function
    assumes on every path is added to `promises`.
    """
    state, definition = caller.state, function.definition
    if definition is None or caller.calls >= _MAX_CALLS:
        raise Unknown
    parameters = field(field(definition, "declarator"), "parameters").named_children
    if len(parameters) != len(operands):
        raise Unknown
    given = _template_arguments(caller, function, explicit)
    saved = state.scope, state.values
    state.scope, state.values = SymbolTable(function.scope), dict(state.values)
    state.scope.symbols |= given
    try:
        call = Execution(caller)
        may_be_overloaded = (
            is_built_in_function(name) or state.file.preprocessed.has_foreign_headers
        )
        references = call.bind(function, parameters, operands, addresses, may_be_overloaded)
        specifiers = function.result or state.file.specifiers(definition)
        if record and state.scope.type_of(specifiers) is not record:
            raise Unknown
        call.record = record
        call.is_deduced = function.result == ("auto",)
        if not (record or call.is_deduced or "void" in specifiers):
            call.returns = call.integer(specifiers)
        result, *outputs = call.run([field(definition, "body")], list(references.values()))
    finally:
        state.scope, state.values = saved
    if promises is not None:
        promises += call.promises
    if any(value and value.term.depth > MAX_DEPTH for value in (result, *outputs)):
        raise Unknown
    indices = [*references, *range(len(operands), len(operands) + len(outputs) - len(references))]
    return result, {i: value for i, value in zip(indices, outputs, strict=True) if value}


def promised(caller: Caller, name: str, arguments: Sequence[c.Node]) -> list[Expr]:
    """What a call such as `assume_between(n, 1, 64)` assumes."""
    function, found = caller.state.scope.lookup(name), list[Expr]()
    if isinstance(function, FunctionSymbol) and function.copies_arguments:
        with suppress(Unknown):
            inline(caller, name, function, [*map(caller.required, arguments)], promises=found)
    return found


def _template_arguments(
    caller: Caller, function: FunctionSymbol, explicit: Sequence[Token]
) -> dict[str, Symbol]:
    scope, found = caller.state.scope, dict[str, Symbol]()
    for (name, kind), token in zip(function.template_parameters.items(), explicit, strict=False):
        value = caller.as_type(caller.parse([token]), kind) if kind else None
        if kind and not value:
            raise Unknown
        found[name] = value or scope.type_of([token.text])
    return found


class Execution:
    """Follows every path through code that only computes integers, and joins them with `where`."""

    def __init__(self, caller: Caller) -> None:
        self._caller, self._state = caller, caller.state
        self._budget = _MAX_STATEMENTS
        self.returns: Integer | None = None
        self.is_deduced = False  # from the value returned, whose type is the same on every path
        self.promises: list[Expr] = []
        self.record: TypeName | None = None  # returned in place of an integer

    def integer(self, specifiers: Sequence[str]) -> Integer:
        kind = self._state.scope.type_of(specifiers).integer
        if kind is None:
            raise Unknown
        return kind

    def bind(
        self,
        function: FunctionSymbol,
        parameters: Sequence[Tree],
        operands: Sequence[TypedValue | None],
        addresses: Collection[int],
        must_match: bool,
    ) -> dict[int, Variable]:
        """Declares the parameters, and returns those that the function can write through."""
        symbols, references = self._state.scope.symbols, {}
        for index, (parameter, value) in enumerate(zip(parameters, operands, strict=True)):
            specifiers = self._state.file.specifiers(parameter)
            for name in function.template_parameters:
                if name in specifiers and value and name not in symbols:
                    symbols[name] = TypeName(value.type, is_scalar=True)
            kind, found = self.integer(specifiers), list(declarators(parameter))
            shapes = ("pointer",) if index in addresses else ("plain", "reference")
            if not found or found[0].name is None or found[0].shape not in shapes:
                raise Unknown
            if must_match and value and value.type != kind:
                raise Unknown
            variable = self._declare(found[0].name, kind, value)
            if index in addresses:
                symbols[variable.name] = pointer = Variable(variable.name, None)
                self._state.pointees[pointer] = variable
            if found[0].shape != "plain" and "const" not in specifiers:
                references[index] = variable
        if any(name not in symbols for name in function.template_parameters):
            raise Unknown
        return references

    def run(
        self, pending: list[Tree | SymbolTable], outputs: Sequence[Variable]
    ) -> list[TypedValue | None]:
        """The result and the outputs. A scope among the statements is one to go back to."""
        state = self._state
        while pending:
            statement, *pending = pending
            self._budget -= 1
            if isinstance(statement, SymbolTable):
                state.scope = statement
            elif self._budget < 0:
                raise Unknown
            elif statement.type == "compound_statement":
                pending = [*statement.named_children, state.scope, *pending]
                state.scope = SymbolTable(state.scope)
            elif statement.type == "if_statement":
                return self._branch(statement, pending, outputs)
            elif statement.type == "return_statement":
                result = None
                if statement.named_children and (self.returns or self.is_deduced):
                    value = self._value(statement.named_children[0])
                    if (kind := self.returns or value.type) is ENUMERATOR:
                        raise Unknown
                    result = self._as(value, kind)
                members = (
                    self.members(statement.named_children[0], self.record) if self.record else []
                )
                return [result, *[state.values[output] for output in outputs], *members]
            else:
                self.execute(statement)
        if self.returns or self.record:
            raise Unknown
        return [None, *[state.values[output] for output in outputs]]

    def _branch(
        self, statement: Tree, rest: list[Tree | SymbolTable], outputs: Sequence[Variable]
    ) -> list[TypedValue | None]:
        state = self._state
        test = self._as(self._value(field(statement, "condition")), BOOL)
        otherwise = statement.child_by_field_name("alternative")
        arms = [field(statement, "consequence")], otherwise.named_children if otherwise else []
        scope, values, ends = state.scope, state.values, []
        saved = [(outer, dict(outer.symbols)) for outer in _local(scope)]
        for arm, fact in zip(arms, (test.term, folded(ops.NOT, test.term)), strict=True):
            state.scope, state.values = SymbolTable(scope), dict(values)
            for outer, symbols in saved:
                outer.symbols = dict(symbols)
            with state.guarded(fact):
                ends.append(self.run([*arm, scope, *rest], outputs))
        if any((a is None) != (b is None) for a, b in zip(*ends, strict=True)):
            raise Unknown
        return [
            a if a is b or a is None or b is None else arithmetic.choice(state, test, a, b)
            for a, b in zip(*ends, strict=True)
        ]

    def execute(self, statement: Tree) -> None:
        state = self._state
        if statement.type == "declaration":
            specifiers = state.file.specifiers(statement)
            for declarator in declarators(statement):
                if declarator.shape != "plain" or not declarator.name or "static" in specifiers:
                    raise Unknown
                if (record := state.scope.type_of(specifiers)).is_plain_record:
                    self._declare_record(declarator.name, record, declarator.value)
                    continue
                value = declarator.value and self._value(declarator.value)
                kind = value.type if value and "auto" in specifiers else self.integer(specifiers)
                self._declare(declarator.name, kind, value)
            return
        if statement.type != "expression_statement":
            raise Unknown
        self.assign(state.file.within(statement)[:-1])

    def assign(self, tokens: Sequence[Token]) -> None:
        state, values = self._state, self._caller.within_call()
        match values.parse(tokens):
            case c.Assign(sign=sign, target=target, value=source):
                variable, value = values.variable(target), values.required(source)
                if variable is None or variable.type is None or variable not in state.values:
                    raise Unknown
                if sign != "=":
                    value = arithmetic.binary(state, sign[:-1], values.required(target), value)
                state.values[variable] = self._as(value, variable.type)
            case c.FunctionCall(callee=c.Name(text=name), arguments=[fact]) if name in ASSUME:
                term = self._as(values.required(fact), BOOL).term
                self.promises += [] if state.guards else [term]
            case _:
                raise Unknown

    def _declare(self, name: Tree, kind: Integer, value: TypedValue | None) -> Variable:
        variable = Variable(self._state.file.spelling(name), kind)
        self._state.scope.symbols[variable.name] = variable
        self._state.values[variable] = value and self._as(value, kind)
        return variable

    def _declare_record(self, name: Tree, record: TypeName, given: Tree | None) -> None:
        state, spelt = self._state, self._state.file.spelling(name)
        members = self.members(given, record) if given else [None] * len(record.fields)
        fields = {member: Variable(member, kind) for member, kind in record.fields.items()}
        state.scope.symbols[spelt] = Variable(spelt, None, fields=fields)
        state.values |= dict(zip(fields.values(), members, strict=True))

    def members(self, tree: Tree, record: TypeName) -> list[TypedValue | None]:
        """Of a variable, `{a, b}` or `Record{a, b}`."""
        state = self._state
        if tree.type == "identifier":
            symbol = state.scope.lookup(state.file.spelling(tree))
            if isinstance(symbol, Variable) and list(symbol.fields) == list(record.fields):
                return [state.values.get(member) for member in symbol.fields.values()]
        if tree.type == "compound_literal_expression":
            is_same = state.scope.lookup(state.file.spelling(field(tree, "type"))) is record
            tree = field(tree, "value") if is_same else tree
        if tree.type != "initializer_list" or len(tree.named_children) != len(record.fields):
            raise Unknown
        pairs = zip(tree.named_children, record.fields.values(), strict=True)
        return [self._as(self._value(element), kind) for element, kind in pairs]

    def _value(self, tree: Tree) -> TypedValue:
        values = self._caller.within_call()
        return values.required(values.parse(self._state.file.within(tree)))

    def _as(self, value: TypedValue, kind: Integer) -> TypedValue:
        return replace(exact(self._state, convert(self._state, value, kind)), is_static=False)


def _local(scope: SymbolTable) -> list[SymbolTable]:
    """The scopes of a function's own blocks."""
    *own, _ = scope.chain()
    return [s for s in own if any(isinstance(v, Variable) for v in s.symbols.values())]
