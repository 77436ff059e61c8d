"""Decides facts. The same question gets the same answer, however slow the machine."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from egraph_simp.smt import sampling
from egraph_simp.smt.interrupts import interruptible
from egraph_simp.smt.verdict import Verdict
from egraph_simp.terms.custom import expand
from egraph_simp.terms.expr import Expr, postorder, variables_of

_MAX_NODES = 5000


def check_fact(fact: Expr, assume: Iterable[Expr] = (), *, quick: bool = False) -> Verdict:
    """Decides whether `fact` holds wherever the bounds and `assume` do, with division total.

    `quick` is for a caller that has sampled already, and gives up early.
    """
    *premises, denial = facts = expand([*assume, ~fact])
    if len(postorder(facts)) > _MAX_NODES:
        return Verdict("unknown", f"the solver is not tried on over {_MAX_NODES} operations")
    for var in variables_of(facts):
        premises += [] if var.low is None else [var >= var.low]
        premises += [] if var.high is None else [var <= var.high]
    facts = [*premises, denial]
    for point in () if quick else sampling.points(facts):
        if sampling.satisfies(facts, point):
            return Verdict("refuted", point=sampling.shrink(facts, point))
    return _solve(premises, denial, quick)


@interruptible
def _solve(premises: Sequence[Expr], denial: Expr, quick: bool) -> Verdict:
    from egraph_simp.smt.encoding import Unsupported
    from egraph_simp.smt.methods import attempts, quick_attempts

    facts = [*premises, denial]
    progress = "Z3 reached its limit"
    for attempt in (quick_attempts if quick else attempts)(premises, denial):
        try:
            outcome = attempt.run()
        except Unsupported:
            outcome = False
        if isinstance(outcome, dict):
            point = {var.value: outcome.get(var.value, 0) for var in variables_of(facts)}
            # The solver may have misread an abstracted operator: only evaluation refutes.
            if sampling.satisfies(facts, point):
                return Verdict("refuted", point=sampling.shrink(facts, point))
        elif outcome and attempt.conclusive:
            return Verdict("proved", attempt.scope)
        elif outcome:
            progress = f"Z3 reached its limit, but {attempt.scope}"
        elif not attempt.conclusive:
            break
    return Verdict("unknown", progress)
