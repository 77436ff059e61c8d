"""The value of an expression, where it is an integer one without effects."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from egraph_simp.errors import ParseError
from egraph_simp.frontend.program import Variable
from egraph_simp.frontend.semantics import arithmetic
from egraph_simp.frontend.semantics.arithmetic import Unknown, convert, exact, folded
from egraph_simp.frontend.semantics.helpers import inline
from egraph_simp.frontend.semantics.state import State
from egraph_simp.frontend.semantics.symbols import FunctionSymbol, TypedValue, file_scope
from egraph_simp.frontend.syntax import expressions as c
from egraph_simp.frontend.syntax.macros import MACRO
from egraph_simp.frontend.syntax.tokens import Token
from egraph_simp.terms import c_types, ops
from egraph_simp.terms.c_types import BOOL
from egraph_simp.terms.definedness import conjunction
from egraph_simp.terms.expr import TRUE, Expr, const

_SIZES = {"char": 1, "half": 2, "__half": 2, "float": 4, "double": 8, "float2": 8, "float4": 16}


class Values:
    """Evaluates the parts of one expression, each at most once."""

    def __init__(self, state: State, calls: int = 0) -> None:
        self.state, self.calls = state, calls
        self._known: dict[int, tuple[c.Node, TypedValue | None]] = {}

    def within_call(self) -> Values:
        return Values(self.state, self.calls + 1)

    def parse(self, tokens: Sequence[Token]) -> c.Node:
        if any(token.kind == MACRO for token in tokens):
            raise Unknown
        try:
            return c.parse_expression(self.state.file.text, self.state.scope.role, tokens)
        except ParseError:
            raise Unknown from None

    def of(self, node: c.Node) -> TypedValue | None:
        key = id(node)  # hashing a tree would walk it; the entry keeps the node alive
        if key not in self._known:
            try:
                self._known[key] = node, self._evaluate(node)
            except Unknown:
                self._known[key] = node, None
        return self._known[key][1]

    def required(self, node: c.Node) -> TypedValue:
        if (value := self.of(node)) is None:
            raise Unknown
        return value

    def as_type(self, node: c.Node, kind: c_types.Integer | None = None) -> TypedValue | None:
        """The exact value, in its own type unless another is given."""
        try:
            value = self.required(node)
            return exact(self.state, convert(self.state, value, kind) if kind else value)
        except Unknown:
            return None

    def implied(self, node: c.Node, outcome: bool) -> Expr:
        """What follows when a condition, which may be understood only in part, has this outcome."""
        if (value := self.as_type(node, BOOL)) is not None:
            return value.term if outcome else folded(ops.NOT, value.term)
        match c.ungrouped(node):
            case c.Unary(sign="!", operand=operand):
                return self.implied(operand, not outcome)
            case c.Binary(sign=sign, left=left, right=right) if sign == ("&&" if outcome else "||"):
                first = self.implied(left, outcome)
                with self.state.guarded(first):
                    return conjunction([first, self.implied(right, outcome)])
        return TRUE

    def variable(self, node: c.Node) -> Variable | None:
        """The variable, or the member of one, that the expression names."""
        match c.ungrouped(node):
            case c.Name(text=name):
                symbol = self.state.scope.lookup(name)
                return symbol if isinstance(symbol, Variable) else None
            case c.Member(base=base, sign=".", name=name):
                record = self.variable(base)
                return record.fields.get(name) if record else None
            case c.Unary(sign="*", operand=operand) if pointer := self.variable(operand):
                return self.state.pointees.get(pointer)
            case c.Index(base=base, index=index) if (
                array := self.variable(base)
            ) and array in self.state.cells:
                at = self.of(index)
                is_fixed = at is not None and at.term.op is ops.CONST
                return array.fields.get(str(at.term.value)) if at and is_fixed else None
        return None

    def instance(self, callee: c.Raw) -> tuple[str, FunctionSymbol, list[Token]] | None:
        """The parts of `f<A, 4>`, if `f` is the file's own and takes its arguments by value."""
        tokens = self.state.file.between(callee.start, callee.end)
        function = self.state.scope.lookup(tokens[0].text) if tokens else None
        signs = [token.text for token in tokens[1::2]]
        if not isinstance(function, FunctionSymbol) or not function.copies_arguments:
            return None
        if len(tokens) % 2 or signs != ["<", *"," * (len(signs) - 2), ">"]:
            return None
        types = [
            token.text for token in tokens[2::2] if self.state.scope.role(token.text) == "type"
        ]
        are_plain = all(self.state.scope.type_of([name]).is_scalar for name in types)
        return (tokens[0].text, function, tokens[2::2]) if are_plain else None

    def _evaluate(self, node: c.Node) -> TypedValue | None:
        state = self.state
        match node:
            case c.Group(inner=inner):
                return self.of(inner)
            case c.Number(text=text):
                number = c_types.literal(text)
                return number and TypedValue(const(number[0]), number[1], is_static=True)
            case c.Name(text=name) if isinstance(symbol := state.scope.lookup(name), TypedValue):
                return symbol
            case c.Index(base=base, index=index) if (array := self.variable(base)) in state.tables:
                assert array is not None
                at, elements = exact(state, self.required(index)).term, state.tables[array]
                is_within = at.op is ops.CONST and 0 <= at.value < len(elements)
                return elements[at.value] if is_within else None
            case c.Name() | c.Member() | c.Unary(sign="*") | c.Index():
                variable = self.variable(node)
                return (
                    None
                    if variable is None or variable in state.changing
                    else state.values.get(variable)
                )
            case c.Unevaluated(keyword="sizeof", words=words):
                kind, name = state.scope.type_of(words).integer, " ".join(words)
                is_standard = state.scope.lookup(name) is file_scope().lookup(name)
                size = max(kind.bits // 8, 1) if kind else is_standard and _SIZES.get(name)
                return (
                    TypedValue(const(size), c_types.UNSIGNED_LONG, is_static=True) if size else None
                )
            case c.Cast(words=words, operand=operand):
                kind = state.scope.type_of(words).integer
                return convert(state, self.required(operand), kind) if kind else None
            case c.Unary(sign=sign, operand=operand):
                return arithmetic.unary(state, sign, self.required(operand))
            case c.Binary(sign="&&" | "||" as sign, left=left, right=right):
                return self._logical(sign, left, right)
            case c.Binary(sign=sign, left=left, right=right) if sign != ",":
                return arithmetic.binary(state, sign, self.required(left), self.required(right))
            case c.Conditional(condition=condition, then=then, otherwise=otherwise):
                test = convert(state, self.required(condition), BOOL)
                with state.guarded(test.term):
                    a = self.required(then)
                with state.guarded(folded(ops.NOT, test.term)):
                    b = self.required(otherwise)
                return arithmetic.choice(state, test, a, b)
            case c.FunctionCall(callee=c.Name(text=name), arguments=arguments):
                return self._call(name, arguments)
            case c.FunctionCall(callee=c.Raw() as callee, arguments=arguments):
                if found := self.instance(callee):
                    return inline(self, *found[:2], [*map(self.required, arguments)], found[2])[0]
        return None

    def _logical(self, sign: str, left: c.Node, right: c.Node) -> TypedValue:
        a = convert(self.state, self.required(left), BOOL)
        with self.state.guarded(a.term if sign == "&&" else folded(ops.NOT, a.term)):
            b = convert(self.state, self.required(right), BOOL)
        term = folded(ops.AND if sign == "&&" else ops.OR, a.term, b.term)
        return TypedValue(term, BOOL, a.is_static and b.is_static)

    def _call(self, name: str, arguments: Sequence[c.Node]) -> TypedValue | None:
        symbol = self.state.scope.lookup(name)
        operands = [self.required(argument) for argument in arguments]
        if isinstance(symbol, Variable) and symbol in self.state.lambdas:
            return inline(self, name, self.state.lambdas[symbol], operands)[0]
        if isinstance(symbol, FunctionSymbol) and symbol.copies_arguments:
            result = inline(self, name, symbol, operands)[0]
            # A constexpr function may be called where the compiler needs a constant.
            return result and replace(result, is_static=all(v.is_static for v in operands))
        if symbol is not None or any(value.type.bits < 32 for value in operands):
            return None
        match name.removeprefix("std::").removeprefix("::"), operands:
            case "min" | "max" as sign, [a, b]:
                return arithmetic.binary(self.state, sign, a, b)
            case "abs", [a]:
                return arithmetic.unary(self.state, "abs", a)
        return None
