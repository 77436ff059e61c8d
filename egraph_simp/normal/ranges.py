"""Answers questions about the range and the truth of terms, under given facts.

Bounds come from interval arithmetic on a term as it is written, together with the normal form.
Neither is enough alone. The normal form knows the facts, and that `x - x//8*8` is small. But it
spells `x%294*16 + x//294` as `x*16 - x//294*4703`, which may seem to be negative.
"""

from __future__ import annotations

import copy
from collections.abc import Hashable, Iterable, Sequence

from egraph_simp.errors import Contradiction
from egraph_simp.normal import interval
from egraph_simp.normal.analysis import Analysis
from egraph_simp.normal.fact_index import FactIndex, Shapes
from egraph_simp.normal.interval import EVERYTHING, Congruence, Interval
from egraph_simp.terms import ops
from egraph_simp.terms.definedness import requirement
from egraph_simp.terms.expr import TRUE, Expr, leaf, make, postorder
from egraph_simp.terms.types import INT
from egraph_simp.terms.widths import INT32, Bounds

# These limits keep the work linear. To forget something is always sound.
_MAX_BOUNDED_DEPTH = 32  # A deeper operand reaches the normal form as a variable with its bounds.
_MAX_PROVED_DEPTH = 96  # The prover sees a term whole up to this depth.
_MAX_ARM_DEPTH = 16  # A deeper arm of a `where` is bounded without its condition.
_MAX_NESTED_CONDITIONS = 3


class Ranges:
    """The answers hold wherever the facts do. An instance is not for two threads.

    Division is total, so they also hold for a term that has left its guard. With `defined`, they
    hold only where the term is defined, which bounds `x % n` even if `n` may be zero.

    The constructor raises `Contradiction` if `assume` is seen to be false. A caller that has read
    its facts already passes that `analysis` in their place.
    """

    def __init__(
        self, assume: Sequence[Expr] = (), defined: bool = False, analysis: Analysis | None = None
    ) -> None:
        self._given, self._defined = tuple(assume), defined
        self._nesting = 0 if analysis else _MAX_NESTED_CONDITIONS
        self._is_borrowed = analysis is not None
        # The instances that `assuming` makes share these three.
        self.shapes = Shapes()
        self._family: dict[tuple[Expr, ...], Ranges] = {(): self}
        self._analyses: dict[tuple[tuple[Expr, ...], bool], Analysis | None] = {
            ((), False): analysis or Analysis(assume, thorough=False)
        }
        self.anywhere: Ranges = Ranges(defined=defined) if assume else self
        """This one knows only the variables' own bounds."""
        self._start(())

    def _start(self, added: tuple[Expr, ...]) -> None:
        self._added, self.facts = added, (*self._given, *added)
        self._index = FactIndex(self._given, added, self.shapes)
        self._intervals: dict[Expr, Interval] = {}
        self._by_algebra: dict[Expr, Interval] = {}
        self._shallow: dict[Expr, Expr] = {}
        self._safe: dict[Expr, bool] = {}

    def assuming(self, *facts: Expr) -> Ranges:
        """Returns ranges that know these facts too. If none can hold, any answer is right."""
        added = (*self._added, *[fact for fact in facts if fact is not TRUE])
        if added not in self._family:
            self._family[added] = copy.copy(self)
            self._family[added]._start(added)
        return self._family[added]

    def facts_about(self, terms: Iterable[Expr]) -> tuple[Expr, ...]:
        """Returns the facts that are likely to bear on the terms."""
        return (*self._given, *self._index.about(list(terms)))

    def is_reachable(self) -> bool:
        """Returns False only if the facts contradict each other."""
        return self._analysis(self._index.about(self._added), thorough=True) is not None

    def analysis(self, *terms: Expr, thorough: bool = True) -> Analysis:
        """Returns the normal form under the facts about the terms, or else about every variable."""
        found = self._analysis(self._index.about(terms or self._added), thorough)
        found = found or self._analysis((), thorough) or self._analyses[(), False]
        assert found is not None
        return found

    def bounds(self, term: Expr) -> Bounds:
        """Returns the tightest known bounds, which are inclusive. A missing bound is None."""
        return interval.to_optional(self._tightest(term))

    def interval(self, term: Expr) -> Interval:
        """Is cheaper than `bounds`, as it asks the normal form only about signs and widths."""
        return self._intervals.get(term) or self._walk(term, self._nesting)

    def at_least(self, term: Expr, bound: int) -> bool:
        return self.interval(term)[0] >= bound or self._tightest(term)[0] >= bound

    def at_most(self, term: Expr, bound: int) -> bool:
        return self.interval(term)[1] <= bound or self._tightest(term)[1] <= bound

    def fits(self, term: Expr, low: int, high: int) -> bool:
        return self.at_least(term, low) and self.at_most(term, high)

    def natural(self, *terms: Expr) -> bool:
        """Returns whether none of the terms can be negative."""
        return all(self.interval(term)[0] >= 0 for term in terms)

    def ceiling(self, term: Expr) -> Expr | None:
        """Returns a term that is always greater, from a divisor or a guard on the dividend."""
        if term.op not in ops.DIVISIONS or term.op is ops.CEILDIV:
            above = [other for op, other in self._index.comparisons(term) if op is ops.LT]
            return above[-1] if above else None
        dividend, divisor = term.args
        if not self.natural(dividend) or not self.at_least(divisor, 1):
            return None
        if term.op in ops.QUOTIENT:
            return divisor
        outer = self.ceiling(dividend) if dividend.depth <= _MAX_BOUNDED_DEPTH else None
        return None if outer is None else make(ops.CEILDIV, outer, divisor)

    def equate(self, term: Expr, other: Expr) -> None:
        """Gives a term the bounds of another, which is equal to it wherever that is defined."""
        self._intervals[term] = interval.meet(self.interval(term), self.interval(other))

    def proves(self, claim: Expr) -> bool:
        claim = self._provable(claim)
        return claim is TRUE or self.analysis(claim).proves(claim)

    def congruence(self, term: Expr) -> Congruence:
        term = self._provable(term)
        return self.analysis(term).congruence(term)

    def is_safe(self, term: Expr) -> bool:
        """Returns whether the term is defined everywhere."""
        if not term.risky:
            return True
        safe = self._safe
        for node in postorder([term], safe):
            safe[node] = not node.risky or (
                all(safe[arg] for arg in node.args) and self.proves(requirement(node))
            )
        if safe[term] or term.depth > _MAX_PROVED_DEPTH:
            return safe[term]
        return self.analysis(term).is_safe(term)  # The term's own conditions may protect it.

    def key(self, term: Expr) -> Hashable:
        """Returns a key that only equal terms share, and most do. It uses no facts."""
        if self.shapes.has_deep_choice(term):
            return term
        return self.anywhere.analysis().key(term)

    def _analysis(self, added: tuple[Expr, ...], thorough: bool) -> Analysis | None:
        if (added, thorough) not in self._analyses:
            try:
                self._analyses[added, thorough] = Analysis((*self._given, *added), thorough)
            except Contradiction:
                self._analyses[added, thorough] = None
        return self._analyses[added, thorough]

    def _provable(self, term: Expr) -> Expr:
        if term.depth <= _MAX_PROVED_DEPTH:
            return term
        self.interval(term)
        return self._shortened(term)

    def _tightest(self, term: Expr) -> Interval:
        found = self.interval(term)
        return (
            interval.narrowed(found, self._algebraic(term))
            if term.args and term.type is INT
            else found
        )

    def _walk(self, root: Expr, nesting: int) -> Interval:
        known = self._intervals
        for node in postorder([root], known):
            if node.type is not INT:
                known[node] = EVERYTHING
            elif node.op is ops.CONST:
                known[node] = node.value, node.value
            else:
                # Within an arm, only a `where` that is the whole arm gets to use its condition.
                own = nesting if nesting == self._nesting or node is root else 0
                known[node] = self._compared(node, self._derived(node, own))
        return known[root]

    def _derived(self, node: Expr, nesting: int) -> Interval:
        if not node.args:
            return self._algebraic(node)
        operands = [self._intervals[arg] for arg in node.args]
        if node.op is ops.WHERE and nesting:
            conditions = node.args[0], make(ops.NOT, node.args[0])
            for place, condition in enumerate(conditions, 1):
                arm = node.args[place]
                if arm.op is not ops.CONST and arm.depth <= _MAX_ARM_DEPTH:
                    inner = self.assuming(condition)._walk(arm, nesting - 1)
                    operands[place] = interval.narrowed(operands[place], inner)
        low, high = found = interval.of_operation(node.op, operands, defined=self._defined)
        is_quotient = node.op is ops.DIV or node.op is ops.TDIV
        above = self.ceiling(node) if is_quotient and self.facts else None
        if above is not None and above.depth <= _MAX_BOUNDED_DEPTH:
            found = interval.narrowed(found, (low, self._algebraic(above)[1] - 1))
        return (
            interval.narrowed(found, self._algebraic(node))
            if low < 0 or high > INT32.high
            else found
        )

    def _compared(self, node: Expr, found: Interval) -> Interval:
        """Narrows by the facts that compare this very term with another."""
        for op, other in self._index.comparisons(node):
            low, high = self.anywhere.interval(other)
            if op is ops.NE:
                low, high = found[0] + (found[0] == low == high), found[1]
            else:
                low = found[0] if op in (ops.LT, ops.LE) else low + (op is ops.GT)
                high = found[1] if op in (ops.GT, ops.GE) else high - (op is ops.LT)
            found = interval.narrowed(found, (low, high))
        return found

    def _algebraic(self, term: Expr) -> Interval:
        if term not in self._by_algebra:
            short = term if self._is_borrowed else self._shortened(term)
            self._by_algebra[term] = self.analysis(short, thorough=False).interval(short)
        return self._by_algebra[term]

    def _shortened(self, term: Expr) -> Expr:
        """Puts bounded variables in the place of deep operands, whose intervals must be known."""
        if term.depth <= _MAX_BOUNDED_DEPTH:
            return term
        shallow = self._shallow
        for node in postorder(term.args, shallow):
            is_deep = node.depth > _MAX_BOUNDED_DEPTH
            short = make(node.op, *[shallow[arg] for arg in node.args]) if is_deep else node
            if short.depth >= _MAX_BOUNDED_DEPTH:
                name = f"term {len(shallow)}"  # No real variable has a space in its name.
                short = leaf(ops.VAR, node.type, name, *interval.to_optional(self._intervals[node]))
            shallow[node] = short
        return make(term.op, *[shallow[arg] for arg in term.args])
