"""Says which missing range keeps a division expensive."""

from __future__ import annotations

from collections import defaultdict

from egraph_simp.cuda_files.rewriting.lowering import Lowered
from egraph_simp.frontend.program import Assignment, Note, Repeat, Variable
from egraph_simp.ir.structure import statements
from egraph_simp.terms.c_types import INT
from egraph_simp.terms.expr import Expr, variables_of

_HUGE = INT.high - 1  # the hardware's own bound on blockIdx.x


def hints(lowered: Lowered) -> tuple[Note, ...]:
    """A note wherever a division is held back by a variable that no earlier note has blamed."""
    target, sources = lowered.target, _sources(lowered)
    blamed: dict[tuple[int, str], set[str]] = defaultdict(set)
    for line, division, reason in lowered.costly:
        reached = set(pending := variables_of([division]))
        while pending:
            new = set(variables_of(sources.get(pending.pop(), []))) - reached
            reached |= new
            pending += new
        open_ = [target.readings.get(atom) for atom in reached if _is_open(atom)]
        blamed[line, reason] |= {read.variable.name for read in open_ if read and read.is_first}
    notes, told = [], set[str]()
    for (line, reason), names in blamed.items():
        if line and not told.issuperset(names):
            told |= names
            remedy = f"a range for {', '.join(sorted(names))} may make it cheaper"
            notes.append(Note(line, f"a division {reason}; {remedy}"))
    has_loop = any(isinstance(s.origin, Repeat) for s in statements(lowered.body))
    if lowered.for_host and not has_loop:
        message = "a division by a parameter would be cheaper with host multipliers"
        notes.append(Note(lowered.for_host[0], message))
    return tuple(notes)


def _sources(lowered: Lowered) -> dict[Expr, list[Expr]]:
    """For each atom, the terms that its range follows from."""
    assigned: dict[Variable, list[Expr]] = defaultdict(list)
    stops: dict[Expr, list[Expr]] = {}
    for origin in (statement.origin for statement in statements(lowered.body)):
        if isinstance(origin, Assignment):
            assigned[origin.target].append(origin.holes[0].term)
        for counter in origin.counters if isinstance(origin, Repeat) else ():
            stops[counter.value] = [] if counter.stop is None else [counter.stop]
    sources = {atom: [term] for atom, term in lowered.target.wraps.items()}
    for atom, read in lowered.target.readings.items():
        sources[atom] = [] if read.is_first else [*assigned[read.variable], *stops.get(atom, ())]
    return sources


def _is_open(atom: Expr) -> bool:
    return (atom.high or 0) >= _HUGE or (atom.low or 0) <= -_HUGE
