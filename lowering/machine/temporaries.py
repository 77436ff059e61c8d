"""Chooses the machine terms that get a name, and makes safe those that thereby leave a guard."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence

from egraph_simp.lowering.machine.builder import MachineBuilder
from egraph_simp.lowering.machine.instructions import CAST, may_trap, meaning_of
from egraph_simp.terms import ops
from egraph_simp.terms.custom import UserOp
from egraph_simp.terms.expr import Expr, postorder
from egraph_simp.terms.laziness import always_evaluated

_LINE = 12  # A statement has about this many operations at most.
_GUARDED_LINE = 100  # It may have this many where a name would take a trap from behind its guard.


def choose(
    builder: MachineBuilder, roots: Sequence[Expr], is_safe: Callable[[Expr], bool]
) -> tuple[list[Expr], set[Expr]]:
    """Returns roots with the same values, and those of their subterms that get a name.

    All names are computed first, in one flat block. So an instruction that was evaluated only
    behind a lazy operator may now run unguarded. It is made total, unless it `is_safe` anyway.
    """
    nodes, certain = postorder(roots), always_evaluated(roots)
    named = _worth_a_name(nodes, roots, certain.keys().__contains__)
    exposed: set[Expr] = set()
    for node in reversed(nodes):
        if node not in certain and (node in named or node in exposed):
            exposed.update((node, *node.args))
    unsafe = {node for node in exposed if may_trap(node) and node not in certain}
    unsafe = {node for node in unsafe if not is_safe(node)}
    if not unsafe:
        return list(roots), named
    # Making a signed division total repeats its operands, so they get names too.
    repeated = [
        n for n in unsafe if meaning_of(n) in ops.DIVISIONS and builder.type_of(n).is_signed
    ]
    named.update(arg for node in repeated for arg in node.args if arg.args)
    image = builder.speculated(roots, unsafe.__contains__)
    return [image[root] for root in roots], {image[node] for node in named}


def worth_a_name(roots: Sequence[Expr]) -> set[Expr]:
    """Returns the subterms that get a name in a language that evaluates every operand."""
    return _worth_a_name(postorder(roots), roots, lambda node: True)


def _worth_a_name(
    nodes: Sequence[Expr], roots: Sequence[Expr], is_certain: Callable[[Expr], bool]
) -> set[Expr]:
    results = set(roots)
    uses = Counter([*roots, *(arg for node in nodes for arg in node.args)])
    for node in reversed(nodes):
        if meaning_of(node) is CAST:  # It is written again at each use, so its operand is shared.
            uses[node.args[0]] += uses[node] - 1
        elif isinstance(node.op, UserOp) and str(node.op.cuda).count("{") > node.op.arity:
            uses.update(node.args)
    named: set[Expr] = set()
    trapping: set[Expr] = set()
    size: dict[Expr, int] = {}
    for node in nodes:
        if may_trap(node) or not trapping.isdisjoint(node.args):
            trapping.add(node)
        is_operation = bool(node.args) and meaning_of(node) is not CAST
        size[node] = is_operation + sum(size[arg] for arg in node.args)
        limit = _GUARDED_LINE if node in trapping and not is_certain(node) else _LINE
        if is_operation and (uses[node] > 1 or (size[node] > limit and node not in results)):
            named.add(node)
            size[node] = 0
    return named
