"""Says which missing range keeps a division expensive."""

from __future__ import annotations

from egraph_simp.cuda.integers import INT
from egraph_simp.cuda.program import Note, Repeat
from egraph_simp.cuda.rewriting.lowering import Lowered
from egraph_simp.kernel.structure import statements
from egraph_simp.terms.expr import Expr, variables_of

_HUGE = INT.high - 1  # the hardware's own bound on blockIdx.x


def hints(lowered: Lowered) -> tuple[Note, ...]:
    """One note for each set of variables to blame, at the first division that it holds back."""
    target = lowered.target
    sources: dict[Expr, list[Expr]] = {atom: [term] for atom, term in target.wraps.items()}
    sources |= {a: [r.definition] for a, r in target.readings.items() if r.definition is not None}
    for statement in statements(lowered.body):
        for counter in statement.origin.counters if isinstance(statement.origin, Repeat) else ():
            ends = [] if counter.stop is None else [counter.stop]
            sources[counter.atom] = [counter.start, counter.step, *ends]
    notes: dict[tuple[str, ...], Note] = {}
    for line, division, reason in lowered.costly:
        reached = dict.fromkeys(pending := variables_of([division]))
        while pending:
            new = [
                leaf for leaf in variables_of(sources.get(pending.pop(), [])) if leaf not in reached
            ]
            reached |= dict.fromkeys(new)
            pending += new
        names = tuple(
            sorted(
                reading.variable.name
                for atom in reached
                if (reading := target.readings.get(atom)) and reading.is_first and _is_open(atom)
            )
        )
        if names and line:
            message = f"a division {reason}; a range for {', '.join(names)} may make it cheaper"
            notes.setdefault(names, Note(line, message))
    return tuple(notes.values())


def _is_open(atom: Expr) -> bool:
    return (atom.high or 0) >= _HUGE or (atom.low or 0) <= -_HUGE
