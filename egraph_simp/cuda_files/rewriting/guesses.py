"""Chooses facts that usually hold and that would make a kernel's divisions cheaper."""

from __future__ import annotations

from collections.abc import Mapping

from egraph_simp.cuda_files.rewriting.hints import costly, inputs_of, is_open
from egraph_simp.cuda_files.rewriting.lowering import Lowered
from egraph_simp.frontend.semantics.kernels import Read
from egraph_simp.ir.groups import outermost
from egraph_simp.ir.statements import Let
from egraph_simp.ir.structure import statements
from egraph_simp.terms import ops, types
from egraph_simp.terms.expr import Expr, const, make, substitute, variable, variables_of

# With these limits, an index below a size still fits an `int` after a step of the whole grid.
_MAX_SIZE = 2**30
_MAX_BLOCKS = 2**20


def guesses(read: Read, lowered: Lowered, launched: Mapping[str, int]) -> list[Expr]:
    """Sizes are small and not negative, and divisors are positive or as they are `launched`.

    `lowered` knows no facts.
    """
    entry = {
        atom: variable(own.name, types.INT)
        for atom, own in read.entry.items()
        if atom.type is types.INT and not own.is_static
    }
    divisions = [division for _, division, _ in costly(lowered)]
    culprits = set(filter(is_open, inputs_of(lowered, divisions)))
    divisors = dict.fromkeys(_unwrapped(read, [division.args[1] for division in divisions]))
    # A part of a sum, such as a padding, may well be zero.
    factors = set(outermost(list(divisors), lambda node: node.op is not ops.MUL))
    dividing = inputs_of(lowered, [division.term.args[1] for _, division in lowered.divisions])
    facts = []
    for atom, name in entry.items():
        if atom in dividing and name.value in launched:
            facts.append(make(ops.EQ, name, const(launched[name.value])))
        elif atom in culprits and read.entry[atom].is_parameter:
            facts += [name >= int(atom in factors), name <= _MAX_SIZE]
        elif atom in culprits:
            facts.append(variable("gridDim.x", types.INT) <= _MAX_BLOCKS)
    stops = (stop for stop in lowered.stops if culprits.issuperset(variables_of([stop])))
    for size in (*sorted(divisors, key=lambda term: term.depth), *stops):
        if size.args and not size.risky and entry.keys() >= set(variables_of([size])):
            (named,) = substitute([size], entry)
            facts += [named <= _MAX_SIZE, *([named >= 1] if size.op is not ops.MUL else [])]
    return list(dict.fromkeys(facts))


def _unwrapped(read: Read, terms: list[Expr]) -> list[Expr]:
    """Under the facts that are guessed, a conversion to another type changes no value."""
    values: dict[Expr, Expr] = {}
    for wrap in (own for own in statements(read.program.body) if isinstance(own, Let)):
        (values[wrap.var],) = substitute([wrap.value], values)
    return substitute(terms, values)
