"""Operators that users declare. Each names a definition, and has a cost and a CUDA spelling."""

from __future__ import annotations

import re
import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from egraph_simp.errors import Error
from egraph_simp.terms import ops
from egraph_simp.terms.definedness import requirement, total_value
from egraph_simp.terms.expr import TRUE, Expr, Operand, const, make, postorder, substitute
from egraph_simp.terms.ops import Op
from egraph_simp.terms.types import Type

_MAX_NESTING = 16
_PLACEHOLDER = re.compile(r"\{(\w+)\}")
# No statement, block, string, comment, directive or side effect can be spelt with these.
_SIDE_EFFECT = re.compile(r"//|/\*|\+\+|--|<<=|>>=|<%|%>|<:|:>|%:|\?\?|->|\b(?:__)?asm(?:__)?\b")
_FOREIGN = re.compile(r"[^A-Za-z0-9_ +\-*/%&|^~!<>=?:(),.]|(?<![<>=!])=(?!=)")


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class UserOp(Op):
    """A pure operator. Build one with `declare_operator`, so that equal ones are one object.

    A call stands in a term only where its definition cannot be undefined, so the rest of the
    pipeline may treat the operator as total.
    """

    parameters: tuple[Expr, ...]
    definition: Expr  # It is written over the parameters, and may call earlier operators.
    cost: float
    cuda: str | None  # This C expression has a `{parameter}` for each operand.
    # Evaluation recurses this deep. It is 1 if the definition calls no other operator.
    nesting: int

    def __call__(self, *operands: Operand) -> Expr:
        """Returns a call of the operator, or its definition if that might divide by zero here."""
        args = [const(operand) for operand in operands]
        if self.typing(*[a.type for a in args]) is None:
            wanted, found = (", ".join(a.type.name for a in row) for row in (self.parameters, args))
            raise Error(f"{self.name} takes ({wanted}), not ({found})")
        partial = [node for node in postorder([self.definition]) if node.op.defined]
        partial = substitute(partial, dict(zip(self.parameters, args, strict=True)))
        safe = all(requirement(node) is TRUE for node in partial)
        return make(self, *args) if safe else self.instantiate(args)

    def instantiate(self, args: Sequence[Expr]) -> Expr:
        """Returns the definition with these operands in place of its parameters."""
        return substitute([self.definition], dict(zip(self.parameters, args, strict=True)))[0]

    def spell(self, operands: Sequence[str]) -> str:
        """Returns the CUDA spelling, with brackets around it and around each operand."""
        assert self.cuda is not None
        texts = {p.value: text for p, text in zip(self.parameters, operands, strict=True)}
        return f"({_PLACEHOLDER.sub(lambda match: f'({texts[match[1]]})', self.cuda)})"

    def __reduce__(self) -> tuple[object, ...]:
        return declare_operator, (self.name, self.parameters, self.definition, self.cost, self.cuda)


class Primitive(Op):
    """An operator that only the machine's rules may call. The prover knows its laws."""

    def __call__(self, *operands: Operand) -> Expr:
        return make(self, *map(const, operands))


BIT_LENGTH = Primitive("bit_length", "bit_length", 1, ops.NEG.typing, int.bit_length)

_DECLARED: weakref.WeakValueDictionary[tuple[object, ...], UserOp] = weakref.WeakValueDictionary()
_LOCK = threading.Lock()


def declare_operator(
    name: str, parameters: tuple[Expr, ...], definition: Expr, cost: float, cuda: str | None = None
) -> UserOp:
    if name in ops.OPERATORS or any(name == op.symbol for op in ops.OPERATORS.values()):
        raise Error(f"'{name}' is the name of a built-in operator")
    inner = [node.op.nesting for node in postorder([definition]) if isinstance(node.op, UserOp)]
    if (nesting := max(inner, default=0) + 1) > _MAX_NESTING:
        raise Error(f"operators are defined by one another at most {_MAX_NESTING} deep")
    names = [p.value for p in parameters]
    if cuda is not None:
        check_spelling(cuda, names)
    kinds = tuple(p.type for p in parameters)

    def typing(*operands: Type) -> Type | None:
        return definition.type if operands == kinds else None

    def apply(*values: Any) -> Any:
        return total_value(definition, dict(zip(names, values, strict=True)))

    op = UserOp(
        name,
        name,
        len(parameters),
        typing,
        apply,
        # Code that knows a family such as `fdiv` or `pack` must not take this operator for one.
        family=f"{name}()" if any(name == op.family for op in ops.OPERATORS.values()) else name,
        parameters=parameters,
        definition=definition,
        cost=cost,
        cuda=cuda,
        nesting=nesting,
    )
    with _LOCK:
        return _DECLARED.setdefault((name, parameters, definition, cost, cuda), op)


def check_spelling(cuda: str, parameters: Sequence[str]) -> None:
    """Admits one C expression, and nothing that could reach beyond it."""
    for name in _PLACEHOLDER.findall(cuda):
        if name not in parameters:
            raise Error(f"{{{name}}} in the CUDA spelling is not a parameter")
    plain = _PLACEHOLDER.sub("(0)", cuda)
    if found := _FOREIGN.search(plain) or _SIDE_EFFECT.search(plain):
        raise Error(f"a CUDA spelling is one pure expression, and cannot contain {found[0]!r}")
    for name in parameters:
        if f"{{{name}}}" not in cuda:
            raise Error(f"the CUDA spelling does not use the parameter {name}; write {{{name}}}")
    depth = 0
    for sign in plain:
        depth += (sign == "(") - (sign == ")")
        if depth < 0:
            break
    if depth:
        raise Error("the brackets of the CUDA spelling do not balance")


def expand(roots: Sequence[Expr]) -> list[Expr]:
    """Returns the roots with every user's operator replaced by its definition."""
    roots = list(roots)
    while any(isinstance(node.op, UserOp) for node in postorder(roots)):
        roots = substitute(roots, {}, _inlined)
    return roots


def _inlined(op: Op, *args: Expr) -> Expr:
    return op.instantiate(args) if isinstance(op, UserOp) else make(op, *args)
