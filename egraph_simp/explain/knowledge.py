"""Tracks the facts that an explanation may use, and finds the few that one step needs."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Sequence

from egraph_simp.egraph.language import forms
from egraph_simp.errors import Contradiction
from egraph_simp.explain.steps import without_ranges
from egraph_simp.normal.analysis import Analysis
from egraph_simp.terms import ops
from egraph_simp.terms.definedness import conjuncts
from egraph_simp.terms.expr import Expr, const, make, postorder, variable, variables_of
from egraph_simp.terms.types import BOOL

_MAX_DIVISORS = 24  # Each fact is read afresh, so many deep ones would take quadratic time.
_MAX_FILTERED_FACTS = 64  # Among more facts than this, the relevant ones are not sought.
_MAX_WORK = 20_000  # Pruning the facts of one step reads at most this many terms.


class Knowledge:
    """The assumptions, the `needs` under which the input is defined, and the variables' ranges."""

    def __init__(self, assume: Sequence[Expr], needs: Sequence[Expr] = ()) -> None:
        self.facts = [*(part for fact in assume for part in conjuncts(fact)), *needs]
        self.branch: tuple[Expr, ...] = ()
        try:
            self.analysis = Analysis([*assume, *needs[:_MAX_DIVISORS]])
        except Contradiction:  # The input is defined nowhere.
            self.analysis = Analysis(assume)

    def inside(self, condition: Expr) -> Knowledge | None:
        """Returns what is known in a branch, or None if it is never taken."""
        inner = copy.copy(self)
        inner.facts, inner.branch = [*self.facts, *conjuncts(condition)], (*self.branch, condition)
        try:
            inner.analysis = self.analysis.assuming(condition)
        except Contradiction:
            return None
        return inner

    def proved(self, *facts: Expr) -> tuple[Expr, ...] | None:
        """Returns those of the facts that are worth stating, or None unless all can be proved."""
        if not all(map(self.analysis.proves, facts)):
            return None
        return tuple(fact for fact in facts if variables_of([fact]))

    def same(self, a: Expr, b: Expr) -> bool:
        return self.analysis.key(a) == self.analysis.key(b)

    def equal(self, a: Expr, b: Expr) -> bool:
        """Decides what `same` does, but tries a proof too."""
        return _equal(a, b, self.analysis)

    def reasons(self, a: Expr, b: Expr) -> tuple[Expr, ...]:
        """Returns the facts under which two terms are equal, less those that can be spared."""
        related = self._relevant_facts(a, b)
        ranges = [end for var in variables_of([a, b, *related]) for end in _range(var)]
        facts = list(dict.fromkeys([*ranges, *related]))
        tries = _MAX_WORK // len(postorder([a, b, *facts]))
        if not tries:
            return tuple(facts)
        x, y, *free = without_ranges([a, b, *facts])
        kept = dict(zip(facts, free, strict=True))
        if _follows(x, y, []):
            return ()
        if _follows(x, y, free):
            for fact in facts[::-1][:tries]:
                if _follows(x, y, [other for own, other in kept.items() if own is not fact]):
                    del kept[fact]
        return tuple(kept)

    def _relevant_facts(self, *terms: Expr) -> list[Expr]:
        """Returns the facts that share a variable with the terms, or with another such fact."""
        if len(self.facts) > _MAX_FILTERED_FACTS:
            return self.facts
        reached = set(variables_of(terms))
        apart = {fact: variables_of([fact]) for fact in self.facts}
        while linked := [fact for fact, own in apart.items() if not reached.isdisjoint(own)]:
            reached.update(var for fact in linked for var in apart.pop(fact))
        return [fact for fact in self.facts if not apart.get(fact)]


def _range(var: Expr) -> list[Expr]:
    low = [] if var.low is None else [make(ops.LE, const(var.low), var)]
    return low if var.high is None else [*low, make(ops.LE, var, const(var.high))]


def _follows(a: Expr, b: Expr, facts: Sequence[Expr]) -> bool:
    try:
        return _equal(a, b, Analysis(facts))
    except Contradiction:
        return True


def _equal(a: Expr, b: Expr, analysis: Analysis) -> bool:
    if analysis.key(a) == analysis.key(b):
        return True
    if a.type is BOOL:
        return analysis.proves(~a | b) and analysis.proves(~b | a)
    return not a.type.is_float and analysis.proves(a == b)


class RingForms:
    """Gives one key to terms that differ only by the laws of `+`, `-`, `*` and of commuting."""

    def __init__(self, remainders: bool = False) -> None:
        """With `remainders`, the laws include `x%n == x - x//n*n` and `x//m//4 == x//(m*4)`."""
        self._remainders, self._polynomial = remainders, Analysis().key
        self._opaque: dict[Expr, Expr] = {}  # Here a variable stands for each other operation.
        self._names: dict[Hashable, Expr] = {}
        # These are the operands of each named quotient.
        self._quotients: dict[Expr, Sequence[Expr]] = {}

    def __call__(self, term: Expr) -> Hashable:
        opaque = self._opaque
        for node in postorder([term], opaque):
            args = [opaque[arg] for arg in node.args]
            if node.op in ops.RING or node.op is ops.CONST:
                opaque[node] = make(node.op, *args) if args else node
            elif node.op is ops.MOD and self._remainders:
                opaque[node] = args[0] - self._name(node, ops.DIV, args) * args[1]
            else:
                opaque[node] = self._name(node, node.op, args)
        return self._polynomial(opaque[term])

    def _name(self, node: Expr, op: ops.Op, args: Sequence[Expr]) -> Expr:
        inner = self._quotients.get(args[0]) if self._remainders and op is ops.DIV else None
        if inner and args[1].op is ops.CONST and args[1].value > 0:
            args = inner[0], inner[1] * args[1]
        keys = [self._polynomial(arg) for arg in args]
        ways = frozenset((way, *row) for way, row in forms(op, keys)) if args else node
        name = self._names.setdefault(ways, variable(f"v{len(self._names)}", node.type))
        if op is ops.DIV:
            self._quotients.setdefault(name, args)
        return name
