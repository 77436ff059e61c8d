"""Simplifies together a group of a kernel's terms that stand under the same facts."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass

from egraph_simp.cost.model import CostModel
from egraph_simp.cost.total import total_cost
from egraph_simp.errors import Error
from egraph_simp.normal.ranges import Ranges
from egraph_simp.simplifier import Simplifier
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, postorder, substitute
from egraph_simp.terms.types import INT
from egraph_simp.terms.widths import INT32, UINT32

_MAX_COMPANIONS = 8


@dataclass
class TermGroup:
    """`roots` have their lets expanded. The methods replace them by equal terms."""

    roots: list[Expr]
    ranges: Ranges
    computed: Sequence[Expr]  # The code before the group has computed these terms.
    stated: list[Expr]  # These facts undergo each replacement too, but cost nothing.
    names: dict[Expr, str]  # A new term inherits the name of the one that it replaces.
    simplifier: Simplifier
    model: CostModel

    def replace(self, image: Mapping[Expr, Expr]) -> None:
        named = [node for node in postorder(self.roots) if node in self.names]
        for old, new in zip(named, substitute(named, image), strict=True):
            if new.args:
                self.names.setdefault(new, self.names[old])
        self.stated = list(substitute(self.stated, image))
        self.roots = list(substitute(self.roots, image))

    def simplified(
        self, terms: list[Expr], fuel: float | None = None, facts: Sequence[Expr] | None = None
    ) -> list[Expr]:
        """No result has a variable that its term lacks, since that might be out of scope."""
        facts = self.ranges.facts_about(terms) if facts is None else facts
        try:
            found = self.simplifier.simplify(terms, assume=facts, fuel=fuel)
        except Error:  # The facts contradict each other, or a divisor is zero: no run gets here.
            return terms
        variables, pairs = self.ranges.shapes.variables, zip(terms, found, strict=True)
        return [new if variables(new) <= variables(old) else old for old, new in pairs]

    def companions(self, parts: list[Expr], is_wanted: Callable[[Expr], bool]) -> list[Expr]:
        """Returns computed terms in the parts' variables, which the parts may use for free."""
        variables = self.ranges.shapes.variables
        own = frozenset().union(*map(variables, parts))
        found = outermost(self.computed, lambda node: is_wanted(node) and variables(node) <= own)
        return [term for term in found if term not in parts][-_MAX_COMPANIONS:]

    def respelt(self, terms: list[Expr], written: Sequence[Expr] = ()) -> list[Expr]:
        """Spells each value as it was computed before, or else as it is in the `written` terms.

        The second gives a value its name back. It is done only if it costs next to nothing.
        """
        key, variables = self.ranges.key, self.ranges.shapes.variables
        own = frozenset().union(*map(variables, terms))
        paid = set(postorder(self.computed))
        spellings: dict[Hashable, Expr] = {}
        divided: set[Expr] = set()
        for node in postorder([*self.computed, *written]):
            if node.op in ops.DIVISIONS or not divided.isdisjoint(node.args):
                divided.add(node)
            is_cheap = node in paid or node not in divided
            if is_cheap and _is_arithmetic(node) and variables(node) <= own:
                spellings.setdefault(key(node), node)
        image = {}
        for node in filter(_is_arithmetic, postorder(terms) if spellings else ()):
            old = spellings.get(key(node), node)
            if old is node or not variables(old) <= variables(node) or not self.ranges.is_safe(old):
                continue
            if old in paid or self.cost([old]) <= self.cost([node]) + 1:
                image[node] = old
        return substitute(terms, image)

    def cost(self, terms: Sequence[Expr]) -> float:
        return total_cost(terms, self.model)


def regroup(group: TermGroup) -> None:
    """Replaces the roots by the cheapest terms, whatever becomes of the author's sums."""
    roots = [r for r in dict.fromkeys(group.roots) if r.args or r.op is ops.VAR]
    if not roots:
        return
    paid = group.companions(roots, _is_arithmetic)
    found = [
        old if _is_wider(new, old, group.ranges) else new
        for old, new in zip(roots, group.simplified([*roots, *paid]), strict=False)
    ]
    # A regrouping that saves an operation here may lose several that were computed already.
    kept = [old if new.args else new for old, new in zip(roots, found, strict=True)]
    found, kept = group.respelt(found), group.respelt(kept)
    if paid and group.cost([*kept, *paid]) < group.cost([*found, *paid]):
        found = kept
    group.replace(dict(zip(roots, found, strict=True)))


def outermost(roots: Sequence[Expr], is_wanted: Callable[[Expr], bool]) -> list[Expr]:
    """Returns the wanted subterms that are used other than within a wanted one."""
    found: list[Expr] = []
    seen, stack = set(), list(roots)[::-1]
    while stack:
        if (node := stack.pop()) not in seen:
            seen.add(node)
            if is_wanted(node):
                found.append(node)
            else:
                stack += node.args[::-1]
    return found


def _is_arithmetic(node: Expr) -> bool:
    return bool(node.args) and node.type is INT


def _is_wider(new: Expr, old: Expr, ranges: Ranges) -> bool:
    """Returns whether `new` divides or compares in more than 32 bits, and `old` does not.

    The simplifier's gate allows that once any value of `old` is wide, or is an unsigned word.
    """

    def has_wide(nodes: list[Expr], is_costly: Callable[[Expr], bool]) -> bool:
        return not all(
            any(all(ranges.fits(a, *word.range) for a in node.args) for word in (UINT32, INT32))
            for node in filter(is_costly, nodes)
        )

    before = postorder([old])
    added = postorder([new], set(before))
    tests = _is_true_division, lambda node: node.op in ops.MIRROR
    return any(has_wide(added, test) and not has_wide(before, test) for test in tests)


def _is_true_division(node: Expr) -> bool:
    """A division by a power of two is only a shift or a mask."""
    if node.op not in ops.DIVISIONS:
        return False
    divisor = node.args[1]
    return not (divisor.op is ops.CONST and divisor.value > 0 and divisor.value.bit_count() == 1)
