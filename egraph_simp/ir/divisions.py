"""Removes divisions from a group of terms, and leaves the rest as its author wrote it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from egraph_simp.fuel import QUICK_FUEL
from egraph_simp.ir.groups import TermGroup, outermost
from egraph_simp.terms import ops
from egraph_simp.terms.definedness import divisions
from egraph_simp.terms.expr import Expr, const, make, postorder, substitute, variable
from egraph_simp.terms.types import BOOL, INT

_MAX_TRIES = 200  # At most this many subterms of one group are changed.
_MAX_FACTORS = 8
_EQUALITIES = (ops.EQ, ops.NE)
_SUMS = (ops.ADD, ops.SUB)
_CHOICES = (ops.MIN, ops.MAX, ops.ABS, ops.BITAND)


def reduce_divisions(group: TermGroup) -> None:
    """Changes only divisions, words that are put together from bits, and what the ranges decide."""
    if words := outermost(group.roots, _joins_bits):
        paid = group.companions(words, _joins_bits)
        found = group.simplified([*words, *paid])[: len(words)]
        if group.cost([*found, *paid]) < group.cost([*words, *paid]):
            group.replace(dict(zip(words, found, strict=True)))
    for _ in range(_MAX_FACTORS):
        if not (image := chained(group)):
            break
        group.replace(image)
    _cancel(group)
    if parts := _outer_divisions(group.roots):
        group.replace(dict(zip(parts, group.respelt(parts), strict=True)))
    if parts := _outer_divisions(group.roots):
        # They are simplified jointly, so that one quotient may come from another.
        paid = group.companions(parts, _is_division)
        found = group.simplified([*parts, *paid])[: len(parts)]
        found = group.respelt(found, group.roots)
        if group.cost([*found, *paid]) < group.cost([*parts, *paid]):
            group.replace(dict(zip(parts, found, strict=True)))


def _joins_bits(node: Expr) -> bool:
    return node.op is ops.XOR or node.op is ops.BITOR


def _is_division(node: Expr) -> bool:
    return node.op in ops.DIVISIONS


def _outer_divisions(roots: Sequence[Expr]) -> list[Expr]:
    return outermost(roots, _is_division)


def chained(group: TermGroup) -> dict[Expr, Expr]:
    """Writes `x / (a * b)` as `x / a / b`, wherever `x / a % b` is there to share its work."""

    def is_truncating(node: Expr) -> bool:
        return node.op is ops.TDIV or (node.op is ops.DIV and group.ranges.natural(*node.args))

    def factors(quotient: Expr) -> tuple[Expr, frozenset[tuple[Expr, int]]]:
        found: Counter[Expr] = Counter()
        while is_truncating(quotient):
            quotient, stack = quotient.args[0], [quotient.args[1]]
            while stack and found.total() < _MAX_FACTORS:
                factor = stack.pop()
                stack += factor.args if factor.op is ops.MUL else ()
                found.update(() if factor.op is ops.MUL else (factor,))
            found.update(stack)
        return quotient, frozenset(found.items())

    nodes = divisions(group.roots)
    quotients = [make(ops.QUOTIENT[n.op], *n.args) for n in nodes if n.op in ops.QUOTIENT]
    nested = [quotient for quotient in quotients if is_truncating(quotient.args[0])]
    shared = {factors(quotient): quotient for quotient in nested}
    flat = [node for node in nodes if node.args[1].op is ops.MUL and node not in nested]
    pairs = [(node, shared.get(factors(node), node)) for node in flat if is_truncating(node)]
    return {old: new for old, new in pairs if new is not old}


def _cancel(group: TermGroup) -> None:
    """Simplifies single nodes from the leaves up, so that each change stays as small as it can."""
    seen, computed = set[Expr](), _outer_divisions(group.computed)
    for _ in range(_MAX_TRIES):
        for node in postorder(group.roots):
            if node not in seen:
                seen.add(node)
                if (new := _shrunk(group, node)) is not node:
                    break
        else:
            return
        if new.args and new.args != node.args:
            (new,) = group.respelt([new], [node])
        if new.args and new not in postorder([node]) and not _is_division(node):
            before, after = group.roots, substitute(group.roots, {node: new})
            if not _is_plainer(new, node):
                continue
            if group.cost([*after, *computed]) >= group.cost([*before, *computed]):
                continue
        seen.add(new)
        group.replace({node: new})


def _shrunk(group: TermGroup, node: Expr) -> Expr:
    if _is_division(node):
        return _undivided(group, node)
    if node.op in (ops.AND, ops.OR, ops.NOT, ops.WHERE):
        return _decided(node)
    if (node.op in ops.MIRROR or node.op in _EQUALITIES) and node.args[0].type is INT:
        is_slow = group.ranges.shapes.is_hard(node) or divisions([node])
        if is_slow and not any(map(_is_division, node.args)):
            # Where no division can go, bounds decide as much as is worth the time.
            low, high = group.ranges.interval(node.args[0] - node.args[1])
            if low <= 0 <= high and node.op in _EQUALITIES:
                return node
            outcomes = {node.op.apply(low, 0), node.op.apply(high, 0)}
            return const(outcomes.pop()) if len(outcomes) == 1 else node
    return group.simplified([node], QUICK_FUEL)[0] if _may_shrink(node) else node


def _undivided(group: TermGroup, node: Expr) -> Expr:
    """Returns the value of a division, if that needs no new one.

    The divisions within it stand in as variables, so they come back as the author wrote them.
    """
    ranges, stand_ins, ceilings = group.ranges, {}, []
    for n, inner in enumerate(_outer_divisions(node.args[:1])):
        stand_ins[inner] = variable(f"digit[{n}][0]", INT, *ranges.bounds(inner))
        if (ceiling := ranges.ceiling(inner)) is not None:
            ceilings.append(stand_ins[inner] < group.simplified([ceiling], QUICK_FUEL)[0])
    x, d, *known = substitute([*node.args, *ranges.facts_about([node])], stand_ins)
    op = ops.FLOORED.get(node.op, node.op) if ranges.natural(*node.args) else node.op
    # The quick prover takes few steps, so it first gets only the facts on these variables.
    variables, every = ranges.shapes.variables, (*known, *ceilings)
    own = tuple(fact for fact in every if variables(fact) <= variables(x) | variables(d))
    for facts in dict.fromkeys((own, every)):
        (new,) = group.simplified([make(ops.QUOTIENT.get(op, op), x, d)], QUICK_FUEL, facts)
        if not divisions([new]):
            break
    else:
        return make(op, *node.args)
    if op in ops.QUOTIENT:
        (new,) = group.simplified([x - new * d], QUICK_FUEL, facts)
    return substitute([new], {var: inner for inner, var in stand_ins.items()})[0]


def _decided(node: Expr) -> Expr:
    """Returns a connective or a choice, without the operands that are constants."""
    first, last = node.args[0], node.args[-1]
    if node.op is ops.WHERE:
        return node.args[2 - first.value] if first.op is ops.CONST else node
    if node.op is ops.NOT:
        return const(not first.value) if first.op is ops.CONST else node
    for own, other in ((first, last), (last, first)):
        if own.op is ops.CONST:
            return other if own.value == (node.op is ops.AND) else own
    return node


def _may_shrink(node: Expr) -> bool:
    if node.op is ops.MUL or node.op in _SUMS:
        if any(arg.op is ops.CONST and arg.value in (0, node.op is ops.MUL) for arg in node.args):
            return True
        return node.op in _SUMS and all(divisions([arg]) for arg in node.args)
    return bool(node.args) and (node.type is BOOL or node.op in _CHOICES)


def _is_plainer(new: Expr, old: Expr) -> bool:
    """Returns whether `new` has fewer divisions, without a trick such as `x*64 - x/7*63`."""

    def subtractions(term: Expr) -> int:
        nodes = postorder([term])
        return sum(n.op is ops.SUB or (n.op is ops.CONST and n.value < 0) for n in nodes)

    return len(divisions([new])) < len(divisions([old])) and subtractions(new) <= subtractions(old)
