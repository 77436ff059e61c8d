"""Gives the value of an expression, where it is an integer one without effects."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from egraph_simp.frontend.parsing.tree import CASTS, Syntax
from egraph_simp.frontend.program import HARDWARE, Variable
from egraph_simp.frontend.semantics import arithmetic, declarations
from egraph_simp.frontend.semantics.arithmetic import Unknown, convert, exact, folded
from egraph_simp.frontend.semantics.helpers import Execution
from egraph_simp.frontend.semantics.state import State, TypedValue, Value
from egraph_simp.terms import c_types, ops
from egraph_simp.terms.c_types import BOOL
from egraph_simp.terms.definedness import conjunction
from egraph_simp.terms.expr import TRUE, Expr, const

_PLACES = ("DeclRefExpr", "MemberRefExpr", "ArraySubscriptExpr")


class Values:
    """Evaluates the parts of one expression, each at most once."""

    def __init__(self, state: State, calls: int = 0) -> None:
        self.state, self.calls = state, calls
        self._known: dict[Syntax, TypedValue | None] = {}

    def anew(self, calls: int) -> Values:
        return Values(self.state, calls)

    def of(self, node: Syntax) -> TypedValue | None:
        if node not in self._known:
            try:
                self._known[node] = self._checked(node, self._evaluate(node))
            except Unknown:
                self._known[node] = None
        return self._known[node]

    def required(self, node: Syntax) -> TypedValue:
        if (value := self.of(node)) is None:
            raise Unknown
        return value

    def as_type(self, node: Syntax, kind: c_types.Integer | None = None) -> TypedValue | None:
        """Returns the exact value, in its own type unless another is given."""
        try:
            value = self.required(node)
            return exact(self.state, convert(self.state, value, kind) if kind else value)
        except Unknown:
            return None

    def implied(self, node: Syntax, outcome: bool) -> Expr:
        """Returns what follows from this outcome of a condition that may be known only in part."""
        if (value := self.as_type(node, BOOL)) is not None:
            return value.term if outcome else folded(ops.NOT, value.term)
        match node.bare:
            case Syntax(sign="!", operands=[operand]):
                return self.implied(operand, not outcome)
            case Syntax(sign=sign, operands=[left, right]) if sign == ("&&" if outcome else "||"):
                first = self.implied(left, outcome)
                with self.state.guarded(first):
                    return conjunction([first, self.implied(right, outcome)])
        return TRUE

    def variable(self, node: Syntax) -> Variable | None:
        """Returns the variable, or the member of one, that the expression names."""
        state = self.state
        match node := node.bare:
            case Syntax(kind="DeclRefExpr", entity=entity) if entity:
                is_built_in = "system" in entity.traits and entity.scope == ""
                return (
                    state.built_ins.get(entity.name) if is_built_in else state.variables.get(entity)
                )
            case Syntax(kind="MemberRefExpr", entity=entity) if entity:
                record = self.pointee(node.operands[0] if node.operands else None)
                # A base class's member may have the name of one of the class's own.
                is_own = record is not None and (entity in record.layout or record.name in HARDWARE)
                return record.fields.get(entity.name) if record and is_own else None
            case Syntax(kind="UnaryOperator", sign="*", operands=[pointer]):
                return self.pointee(pointer) if pointer.type.kind == "Pointer" else None
            case Syntax(kind="ArraySubscriptExpr", operands=[base, index]):
                array = self.variable(base)
                at = self.as_type(index) if array and array.fields else None
                is_fixed = at is not None and at.term.op is ops.CONST
                return array.fields.get(str(at.term.value)) if array and at and is_fixed else None
        return None

    def pointee(self, node: Syntax | None) -> Variable | None:
        """Returns what the expression names or points to. Without one, that is `*this`."""
        if node is None or node.bare.kind == "CXXThisExpr":
            return self.state.this
        if node.bare.sign == "&" and node.bare.kind == "UnaryOperator":
            return self.variable(node.bare.operands[0])
        found = self.variable(node)
        return self.state.pointees.get(found) if found and node.type.kind == "Pointer" else found

    def whole(self, node: Syntax) -> Value:
        """Returns an integer, or what is known of a struct or an array. Raises `Unknown`."""
        kind, inner = node.type, node.bare
        if not (kind.fields or kind.is_array):
            return self.required(node)
        if inner.type.name != kind.name or not declarations.is_plain(kind):
            raise Unknown
        if (variable := self.variable(inner)) is not None and variable.fields:
            return self._members(variable)
        is_trivial = inner.entity is not None and "defaulted" in inner.entity.traits
        if inner.kind == "InitListExpr":
            return self._listed(inner)
        if inner.kind in CASTS or (
            is_trivial and inner.entity and inner.entity.kind != "CXXMethod"
        ):
            if any(operand.type.name != kind.name for operand in inner.operands):
                raise Unknown
            return self.whole(inner.operands[0]) if inner.operands else {}
        return self._pure_call(inner)

    def _members(self, variable: Variable) -> Value:
        if variable.type is not None:
            return self.state.values.get(variable)
        return {key: self._members(member) for key, member in variable.fields.items()}

    def _listed(self, node: Syntax) -> Mapping[str, Value]:
        kinds, found = declarations.members(node.type), dict[str, Value]()
        if len(kinds) != len(node.operands):
            raise Unknown
        for (key, kind), element in zip(kinds.items(), node.operands, strict=True):
            if kind.integer:
                value = exact(self.state, convert(self.state, self.required(element), kind.integer))
                found[key] = replace(value, is_static=False)
            elif kind.name == element.type.name:
                found[key] = self.whole(element)
            else:
                raise Unknown
        return found

    def _checked(self, node: Syntax, value: TypedValue | None) -> TypedValue | None:
        """Only a constant may be of an enumeration, since no new code could have that type."""
        kind = node.type
        if value is None or kind.is_volatile:
            return None
        if kind.kind == "Enum":
            return value if value.is_static else None
        return value if kind.is_dependent or kind.integer == value.type else None

    def _evaluate(self, node: Syntax) -> TypedValue | None:
        state, operands = self.state, node.operands
        if not (node.type.integer or node.type.is_dependent or node.type.kind == "Enum"):
            return None
        if node.value is not None and self.variable(node) is None and self._is_constant(node):
            return self._constant(node)
        if node.is_implicit or (node.kind in (*CASTS, "InitListExpr") and len(operands) == 1):
            return self._converted(node)
        match node.kind, node.sign:
            case "ParenExpr", _:
                return self.of(operands[0])
            case (kind, sign) if kind in _PLACES or (kind, sign) == ("UnaryOperator", "*"):
                variable = self.variable(node)
                return (
                    state.values.get(variable)
                    if variable and variable not in state.changing
                    else None
                )
            case "UnaryOperator", sign:
                return arithmetic.unary(state, sign, self.required(operands[0]))
            case "BinaryOperator", "&&" | "||" as sign:
                return self._logical(sign, *operands)
            case "BinaryOperator", sign if sign not in ("=", ","):
                return arithmetic.binary(state, sign, *map(self.required, operands))
            case "ConditionalOperator", _:
                test = convert(state, self.required(operands[0]), BOOL)
                with state.guarded(test.term):
                    a = self.required(operands[1])
                with state.guarded(folded(ops.NOT, test.term)):
                    b = self.required(operands[2])
                return arithmetic.choice(state, test, a, b)
            case "CallExpr", _:
                return self._call(node)
        return None

    def _is_constant(self, node: Syntax) -> bool:
        """clang also evaluates local variables, and members of an object that has effects."""
        entity = node.entity
        if entity is None or "system" in entity.traits:
            return node.kind not in ("MemberRefExpr", "CallExpr") or not _has_variables(node)
        is_global = "global" in entity.traits and not node.operands
        return is_global or entity.kind in ("EnumConstantDecl", "NonTypeTemplateParameter")

    def _constant(self, node: Syntax) -> TypedValue | None:
        state, entity, configuration = self.state, node.entity, self.state.configuration
        kind = (node.type.element or node.type).integer
        if kind is None or node.value is None or configuration.is_configurable(node):
            return None
        if entity and "system" not in entity.traits and entity.scope is not None:
            if not configuration.is_declared_before(entity.extent.file, entity.position):
                return None  # No `static_assert` in the kernel could name it.
            state.constants.setdefault(entity, node)
        # For nvcc, `warpSize` is no constant expression.
        is_static = entity is None or entity.name != "warpSize"
        return TypedValue(const(bool(node.value) if kind is BOOL else node.value), kind, is_static)

    def _converted(self, node: Syntax) -> TypedValue | None:
        operand = node.operands[0]
        value, kind = self.required(operand), (node.type.element or node.type).integer
        if kind is None:
            return None
        if node.kind in CASTS:
            configuration = self.state.configuration
            words = configuration.words(node.file, node.start, operand.start)
            is_configurable = configuration.has_configurable_macro(words)
            if is_configurable or configuration.is_configurable(*node.parts):
                return None
            if casts_to_reference(node) and kind.bits != value.type.bits:
                return None
        return value if kind == value.type else convert(self.state, value, kind)

    def _logical(self, sign: str, left: Syntax, right: Syntax) -> TypedValue:
        a = convert(self.state, self.required(left), BOOL)
        with self.state.guarded(a.term if sign == "&&" else folded(ops.NOT, a.term)):
            b = convert(self.state, self.required(right), BOOL)
        term = folded(ops.AND if sign == "&&" else ops.OR, a.term, b.term)
        return TypedValue(term, BOOL, a.is_static and b.is_static)

    def _call(self, node: Syntax) -> TypedValue | None:
        function, state = node.entity, self.state
        if function is None or "system" not in function.traits:
            result = self._pure_call(node)
            return result if isinstance(result, TypedValue) else None
        if function.scope is None or function.kind != "FunctionDecl":
            return None
        if state.configuration.is_configurable(*node.parts):
            return None
        operands, kind = [*map(self.required, node.operands)], node.type.integer
        match function.name, operands:
            case "min" | "max" as sign, [a, b] if kind:
                return convert(state, arithmetic.binary(state, sign, a, b), kind)
            case "abs" | "labs" | "llabs", [a]:
                return arithmetic.unary(state, "abs", a)
        return None

    def _pure_call(self, node: Syntax) -> Value:
        outcome = Execution(self).call(node)
        if outcome.changed:
            raise Unknown
        return outcome.result


def casts_to_reference(cast: Syntax) -> bool:
    """The cast's own type does not show that, but a cast to a value first reads its operand."""
    operand = cast.operands[0]
    return not operand.is_load and cast.type.kind != "Void" and may_be_lvalue(operand.bare)


def may_be_lvalue(node: Syntax) -> bool:
    entity = node.entity
    if node.kind == "CallExpr":
        return entity is None or entity.result.is_reference or entity.result.kind == "Invalid"
    if node.kind == "DeclRefExpr":
        return entity is None or entity.kind not in ("EnumConstantDecl", "NonTypeTemplateParameter")
    if node.kind in (*CASTS, "CXXReinterpretCastExpr", "CXXConstCastExpr"):
        return bool(node.operands) and casts_to_reference(node)
    if node.kind == "ConditionalOperator":
        return not any(arm.is_load for arm in node.operands[1:])
    if node.kind == "UnaryOperator":
        return node.sign in ("*", "++", "--")
    return node.kind in _PLACES or node.is_assignment or node.sign == ","


def _has_variables(node: Syntax) -> bool:
    return any(
        inner.entity and inner.entity.kind.endswith(("VarDecl", "ParmDecl"))
        for inner in node.walk()
    )
