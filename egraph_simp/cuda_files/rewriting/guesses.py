"""Chooses facts that usually hold and that would make a kernel's divisions cheaper."""

from __future__ import annotations

from egraph_simp.cuda_files.rewriting.hints import blamed, costly
from egraph_simp.cuda_files.rewriting.lowering import Lowered
from egraph_simp.frontend.semantics.kernels import Read
from egraph_simp.terms import ops, types
from egraph_simp.terms.expr import Expr, substitute, variable, variables_of

# With these limits, an index below a size still fits an `int` after a step of the whole grid.
_MAX_SIZE = 2**30
_MAX_BLOCKS = 2**20


def guesses(read: Read, lowered: Lowered) -> list[Expr]:
    """Sizes are small and not negative, and divisors are positive. `lowered` knows no facts."""
    entry = {
        atom: variable(own.name, types.INT)
        for atom, own in read.entry.items()
        if atom.type is types.INT and not own.is_static
    }
    divisions = [division for _, division, _ in costly(lowered)]
    culprits = blamed(lowered, divisions)
    divisors = dict.fromkeys(division.args[1] for division in divisions)
    dividing = set(variables_of(divisors))
    facts = []
    for atom, name in entry.items():
        if atom in culprits and read.entry[atom].is_parameter:
            facts += [name >= int(atom in dividing), name <= _MAX_SIZE]
        elif atom in culprits:
            facts.append(variable("gridDim.x", types.INT) <= _MAX_BLOCKS)
    stops = (stop for stop in lowered.stops if culprits.issuperset(variables_of([stop])))
    for size in (*sorted(divisors, key=lambda term: term.depth), *stops):
        if size.args and not size.risky and entry.keys() >= set(variables_of([size])):
            (named,) = substitute([size], entry)
            facts += [named <= _MAX_SIZE, *([named >= 1] if size.op is not ops.MUL else [])]
    return list(dict.fromkeys(facts))
