"""Says which missing range keeps a division expensive."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from egraph_simp.cuda_files.rewriting.lowering import Lowered
from egraph_simp.frontend.program import Assignment, Note, Repeat, Variable
from egraph_simp.ir.structure import statements
from egraph_simp.terms import ops
from egraph_simp.terms.c_types import INT, UNSIGNED
from egraph_simp.terms.expr import Expr, variables_of

_HUGE = INT.high - 1  # This is the hardware's own bound on blockIdx.x.


def hints(lowered: Lowered) -> tuple[Note, ...]:
    """Notes each division that is held back by a variable which no earlier note has blamed."""
    glossary, sources = lowered.glossary, _sources(lowered)
    names_by_line: dict[tuple[int, str], set[str]] = defaultdict(set)
    for line, division, reason in costly(lowered):
        atoms = filter(is_open, _inputs(lowered, sources, [division]))
        names_by_line[line, reason] |= {glossary.readings[atom].variable.name for atom in atoms}
    notes, told = [], set[str]()
    for (line, reason), names in names_by_line.items():
        if line and not told.issuperset(names):
            told |= names
            remedy = f"a range for {', '.join(sorted(names))} may make it cheaper"
            notes.append(Note(line, f"a division {reason}; {remedy}"))
    has_loop = any(isinstance(s.origin, Repeat) for s in statements(lowered.body))
    for_host = [
        line
        for line, (term, _, _, group, _) in lowered.divisions
        if line and not group and term.args[1].op is not ops.CONST
        if glossary.is_of_parameters(term.args[1]) and not glossary.is_of_parameters(term.args[0])
    ]
    if for_host and not has_loop:
        message = "a division by a parameter would be cheaper with host multipliers"
        notes.append(Note(for_host[0], message))
    return tuple(notes)


def costly(lowered: Lowered) -> list[tuple[int, Expr, str]]:
    """Returns the divisions that a range might make cheaper, each with its line and the reason."""
    found = []
    for line, (term, ranges, _, group, _) in lowered.divisions:
        if term.op in (ops.TDIV, ops.TMOD) and any(low < 0 for low, _ in ranges):
            found.append((line, term, "keeps its sign fix-up"))
        elif group not in ("shift", "small") and any(high > UNSIGNED.high for _, high in ranges):
            found.append((line, term, "stays in 64 bits"))
    return found


def inputs_of(lowered: Lowered, terms: Sequence[Expr]) -> set[Expr]:
    """Returns the parameters, built-ins and loaded values from which the terms are computed."""
    return _inputs(lowered, _sources(lowered), terms)


def _inputs(lowered: Lowered, sources: dict[Expr, list[Expr]], terms: Sequence[Expr]) -> set[Expr]:
    reached, readings = set(pending := variables_of(terms)), lowered.glossary.readings
    while pending:
        new = set(variables_of(sources.get(pending.pop(), []))) - reached
        reached |= new
        pending += new
    return {atom for atom in reached if atom in readings and readings[atom].is_first}


def _sources(lowered: Lowered) -> dict[Expr, list[Expr]]:
    """Returns, for each atom, the terms that its range follows from."""
    assigned: dict[Variable, list[Expr]] = defaultdict(list)
    stops: dict[Expr, list[Expr]] = {}
    for origin in (statement.origin for statement in statements(lowered.body)):
        if isinstance(origin, Assignment):
            assigned[origin.target].append(origin.holes[0].term)
        for counter in origin.counters if isinstance(origin, Repeat) else ():
            stops[counter.value] = [] if counter.stop is None else [counter.stop]
    sources = {atom: [term] for atom, term in lowered.glossary.builder.values.items()}
    for atom, read in lowered.glossary.readings.items():
        sources[atom] = [] if read.is_first else [*assigned[read.variable], *stops.get(atom, ())]
    return sources


def is_open(atom: Expr) -> bool:
    return (atom.high or 0) >= _HUGE or (atom.low or 0) <= -_HUGE
