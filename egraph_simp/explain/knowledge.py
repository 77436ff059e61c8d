"""What may be taken as known in an explanation, and the least of it that one step needs."""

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

RING = frozenset((ops.ADD, ops.SUB, ops.MUL, ops.NEG))
_MAX_DIVISORS = 24  # each fact is read afresh, so many deep ones would take quadratic time
_MAX_WORK = 20_000  # terms read, in thinning out the facts of one step


class Knowledge:
    """The assumptions, the `needs` under which the input is defined, and the variables' ranges."""

    def __init__(self, assume: Sequence[Expr], needs: Sequence[Expr] = ()) -> None:
        self.facts = [*(part for fact in assume for part in conjuncts(fact)), *needs]
        self.branch: tuple[Expr, ...] = ()
        try:
            self.analysis = Analysis([*assume, *needs[:_MAX_DIVISORS]])
        except Contradiction:  # the input is defined nowhere
            self.analysis = Analysis(assume)

    def inside(self, condition: Expr) -> Knowledge | None:
        """What is known in a branch, unless it is never taken."""
        inner = copy.copy(self)
        inner.facts, inner.branch = [*self.facts, *conjuncts(condition)], (*self.branch, condition)
        try:
            inner.analysis = self.analysis.assuming(condition)
        except Contradiction:
            return None
        return inner

    def shown(self, *facts: Expr) -> tuple[Expr, ...] | None:
        """Those of the facts that are worth stating, if all can be proved."""
        if not all(map(self.analysis.proves, facts)):
            return None
        return tuple(fact for fact in facts if variables_of([fact]))

    def same(self, a: Expr, b: Expr) -> bool:
        return self.analysis.key(a) == self.analysis.key(b)

    def reasons(self, a: Expr, b: Expr) -> tuple[Expr, ...]:
        """Facts under which two equal terms are equal: all, less what the normal form can spare."""
        ranges = [end for var in variables_of([a, b, *self.facts]) for end in _range(var)]
        facts = list(dict.fromkeys([*ranges, *self.facts]))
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


def _range(var: Expr) -> list[Expr]:
    low = [] if var.low is None else [make(ops.LE, const(var.low), var)]
    return low if var.high is None else [*low, make(ops.LE, var, const(var.high))]


def _follows(a: Expr, b: Expr, facts: Sequence[Expr]) -> bool:
    try:
        analysis = Analysis(facts)
    except Contradiction:
        return True
    if analysis.key(a) == analysis.key(b):
        return True
    if a.type is BOOL:
        return analysis.proves(~a | b) and analysis.proves(~b | a)
    return not a.type.is_float and analysis.proves(a == b)


class Shapes:
    """Terms have one shape if they differ only by the laws of `+`, `-`, `*` and of commuting."""

    def __init__(self) -> None:
        self._polynomial = Analysis().key
        self._opaque: dict[Expr, Expr] = {}  # each term, with a variable for any other operation
        self._names: dict[Hashable, Expr] = {}

    def __call__(self, term: Expr) -> Hashable:
        opaque = self._opaque
        for node in postorder([term], opaque):
            args = [opaque[arg] for arg in node.args]
            if node.op in RING or node.op is ops.CONST:
                opaque[node] = make(node.op, *args) if args else node
                continue
            keys = [self._polynomial(arg) for arg in args]
            ways = frozenset((op, *row) for op, row in forms(node.op, keys))
            fresh = variable(f"v{len(self._names)}", node.type)
            opaque[node] = self._names.setdefault(ways if args else node, fresh)
        return self._polynomial(opaque[term])
