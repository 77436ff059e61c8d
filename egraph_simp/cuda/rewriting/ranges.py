"""Questions about terms, asked with only the facts that are likely to bear on them.

A bounds check on `p / W % H * stride + k` says little about other terms, and makes every proof
that fails take a hundred times as long. Leaving a fact out is always sound.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from egraph_simp.cuda.integers import Range
from egraph_simp.errors import Contradiction
from egraph_simp.kernel.scope import Scope
from egraph_simp.normal.analysis import Analysis
from egraph_simp.terms import ops
from egraph_simp.terms.definedness import conjuncts
from egraph_simp.terms.expr import Expr, make, postorder, variables_of

_FIRST, _LAST = 64, 128  # of very many facts, those that are looked at
_OPPOSITES = {ops.LT: ops.GE, ops.GE: ops.LT, ops.LE: ops.GT, ops.GT: ops.LE}


class Ranges:
    """Remembers what it has worked out, for all the candidates of one kernel."""

    def __init__(self) -> None:
        self.anywhere = Analysis()  # knows only the atoms' own bounds
        self._analyses: dict[tuple[Expr, ...], Analysis] = {(): self.anywhere}
        self._parts: dict[Expr, list[tuple[Expr, frozenset[Expr], bool]]] = {}
        self._bounds: dict[tuple[Analysis, Expr], Range] = {}

    def facts(self, facts: Sequence[Expr], terms: Sequence[Expr]) -> tuple[Expr, ...]:
        nodes = set(postorder(terms))
        chosen = {
            part: leaves
            for fact in dict.fromkeys((*facts[:_FIRST], *facts[-_LAST:]))
            for part, leaves, is_simple in self._split(fact)
            if is_simple or any(side in nodes for side in _sides(part))
        }
        reached = {node for node in nodes if node.op is ops.VAR}
        for _ in range(2):  # the second round follows chains such as i < n, n <= m
            reached.update(*[leaves for leaves in chosen.values() if leaves & reached])
        near = tuple(part for part, leaves in chosen.items() if leaves <= reached)
        return Scope(near).facts_about(terms)

    def analysis(self, facts: Sequence[Expr], *terms: Expr) -> Analysis:
        """Where no run gets to, it knows nothing."""
        chosen = self.facts(facts, terms)
        if chosen not in self._analyses:
            try:
                self._analyses[chosen] = Analysis(chosen)
            except Contradiction:
                self._analyses[chosen] = self.anywhere
        return self._analyses[chosen]

    def bounds(self, facts: Sequence[Expr], term: Expr) -> Range:
        if term.op is ops.CONST:
            return term.value, term.value
        key = self.analysis(facts, term) if facts else self.anywhere, term
        if key not in self._bounds:
            self._bounds[key] = key[0].bounds(term)
        return self._bounds[key]

    def tight_bounds(self, facts: Sequence[Expr], term: Expr) -> Range:
        """Slower, but knows that `i / n < m` where `i < n * m`."""
        ceilings = [
            node < high
            for node in divisions([term])
            if node.op not in ops.QUOTIENT and (ceiling := self.ceiling(facts, node)) is not None
            if (high := self.bounds(facts, ceiling)[1]) is not None
        ]
        return self.bounds((*facts, *ceilings), term)

    def ceiling(self, facts: Sequence[Expr], term: Expr) -> Expr | None:
        """A term that is greater, from a divisor or from a guard on what is divided."""
        if term.op in ops.DIVISIONS and term.op is not ops.CEILDIV:
            x, d = term.args
            lows = self.bounds(facts, x)[0], self.bounds(facts, d - 1)[0]
            if any(low is None or low < 0 for low in lows):
                return None
            above = d if term.op in ops.QUOTIENT else self.ceiling(facts, x)
            return above if above is None or term.op in ops.QUOTIENT else make(ops.CEILDIV, above, d)
        for fact in reversed(self.facts(facts, [term])):
            if fact.op in (ops.LT, ops.GT) and fact.args[fact.op is ops.GT] is term:
                return fact.args[fact.op is ops.LT]
        return None

    def proves(self, facts: Sequence[Expr], claim: Expr) -> bool:
        return self.analysis(facts, claim).proves(claim)

    def _split(self, fact: Expr) -> list[tuple[Expr, frozenset[Expr], bool]]:
        """Each conjunct, its variables, and whether it is cheap to know."""
        if fact not in self._parts:
            self._parts[fact] = [
                (part, frozenset(variables_of([part])), not divisions(_sides(part)) or part.depth < 3)
                for part in _conjuncts(fact)
            ]
        return self._parts[fact]


def divisions(terms: Iterable[Expr]) -> list[Expr]:
    return [node for node in postorder(list(terms)) if node.op in ops.DIVISIONS]


def _conjuncts(fact: Expr) -> list[Expr]:
    """`not (a or b)`, which an early return leaves, counts as two."""
    found, stack = [], list(conjuncts(fact))[::-1]
    while stack:
        part = stack.pop()
        inner = part.args[0] if part.op is ops.NOT else part
        if part.op is ops.NOT and inner.op is ops.OR:
            stack += [make(ops.NOT, arm) for arm in inner.args[::-1]]
        elif part.op is ops.NOT and inner.op is ops.NOT:
            stack += list(conjuncts(inner.args[0]))[::-1]
        elif part.op is ops.NOT and inner.op in _OPPOSITES:
            found.append(make(_OPPOSITES[inner.op], *inner.args))
        else:
            found.append(part)
    return found


def _sides(fact: Expr) -> list[Expr]:
    """The terms that a comparison is about. For `x % n == 0`, that is `x` too."""
    sides = [side for side in (fact.args[0] if fact.op is ops.NOT else fact).args if side.args]
    return [*sides, *(s.args[0] for s in sides if s.op in ops.QUOTIENT and s.args[0].args)]
