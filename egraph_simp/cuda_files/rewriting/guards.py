"""Writes the run-time test of some facts. It is defined for every argument, and implies them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from egraph_simp.frontend.program import Variable
from egraph_simp.frontend.semantics.kernels import Read
from egraph_simp.lowering.machine import targets
from egraph_simp.lowering.machine.builder import MachineBuilder
from egraph_simp.lowering.machine.environment import Environment, Unfit
from egraph_simp.lowering.machine.selection import Selector
from egraph_simp.lowering.text.code import Code
from egraph_simp.lowering.text.dialects import BARE_CUDA
from egraph_simp.lowering.text.expression import TooLong, spell
from egraph_simp.normal.ranges import Ranges
from egraph_simp.terms import c_types, ops, types
from egraph_simp.terms.c_precedence import PRECEDENCE
from egraph_simp.terms.definedness import conjuncts, requirement
from egraph_simp.terms.expr import Expr, const, postorder, substitute, variables_of

_TARGET = replace(
    targets.CUDA,
    types=c_types.ARITHMETIC[:4],
    operators=targets.CUDA.operators - {"gcd"},
    rules=targets.CUDA.rules - {"invariant", "small"},
    clamps_shifts=False,
)
# A fact that could overflow is tested only for variables with at most one of these many bits.
_BITS = (62, 31, 20, 15, 10)
_LONG_NUMBER = 99_999  # A larger power of two is written as a shift.
_MAX_TEST = 2000  # It counts characters.


@dataclass(frozen=True)
class RuntimeCheck:
    facts: tuple[Expr, ...]  # These are the given facts that it tests.
    tests: tuple[str, ...]  # Each is evaluated only if those before it hold.


def check_of(read: Read, facts: Sequence[Expr]) -> RuntimeCheck:
    """`read` knows none of the facts. One that cannot be tested is left out."""
    atoms = {variable.name: atom for atom, variable in read.entry.items()}
    ranges, tests, tested = Ranges(), list[str](), []
    for fact in facts:
        (term,) = substitute([fact], {v: atoms[v.value] for v in variables_of([fact])})
        for parts in _ways(term, atoms, ranges):
            try:
                ranges, new = _tests(parts, ranges, read.entry)
            except (Unfit, TooLong):
                continue
            tests += new
            tested.append(fact)
            break
    return RuntimeCheck(tuple(tested), tuple(tests))


def _ways(fact: Expr, atoms: Mapping[str, Expr], ranges: Ranges) -> Iterator[list[Expr]]:
    """Yields lists of conditions that imply the fact, the weakest first."""
    parts = [_for_whole_block(part, atoms, ranges) for part in conjuncts(fact)]
    if None in parts:
        return
    own = [part for part in parts if part is not None]
    needed = [requirement(node) for node in postorder(own) if node.op.defined]
    yield [*needed, *own]
    integers = [v for v in variables_of(own) if v.type is types.INT]
    for bits in _BITS:
        bounds = [test for v in integers for test in (v > -(2**bits), v < 2**bits)]
        yield [*bounds, *needed, *own]


def _for_whole_block(fact: Expr, atoms: Mapping[str, Expr], ranges: Ranges) -> Expr | None:
    """The threads of a block must take the same side, or they could wait at different barriers."""
    sizes = {
        atom: atoms.get(name.replace("threadIdx", "blockDim"))
        for name, atom in atoms.items()
        if name.startswith("threadIdx.") and atom in variables_of([fact])
    }
    if not sizes or ranges.proves(fact):
        return fact
    last = {atom: size - 1 for atom, size in sizes.items() if size is not None}
    inside = ranges.assuming(*(atom <= end for atom, end in last.items()))
    for image in (last, dict.fromkeys(last, const(0))) if len(last) == len(sizes) else ():
        if inside.assuming(stronger := substitute([fact], image)[0]).proves(fact):
            is_bound = fact.op is ops.LE and fact.args[0] in last
            is_bound &= fact.args[-1].op is ops.CONST
            return last[fact.args[0]].args[0] <= fact.args[1].value + 1 if is_bound else stronger
    return None


def _tests(
    parts: Sequence[Expr], ranges: Ranges, entry: Mapping[Expr, Variable]
) -> tuple[Ranges, list[str]]:
    texts = []
    for part in parts:
        if not ranges.is_safe(part):
            raise Unfit(part)
        if not ranges.proves(part):
            texts.append(_spelt(part, ranges, entry))
            ranges = ranges.assuming(part)
    return ranges, texts


def _spelt(test: Expr, ranges: Ranges, entry: Mapping[Expr, Variable]) -> str:
    """A test of wide variables stays wide, which needs no casts."""
    kinds = {atom: kind for atom in variables_of([test]) if (kind := entry[atom].type)}
    is_wide = any(kind.bits > 32 for kind in kinds.values())
    builder = MachineBuilder(replace(_TARGET, types=_TARGET.types[2 * is_wide :]))
    for atom, kind in kinds.items():
        builder.declare(atom, kind if atom.type is types.INT else None)
        builder.types[atom] = kind
    value = Selector(builder, Environment(ranges, max_bits=64), [test]).modular(test, 32)
    leaves = {atom: Code(entry[atom].name, kind) for atom, kind in kinds.items()}
    text = spell(value, leaves, BARE_CUDA, max_length=_MAX_TEST).at(PRECEDENCE["&&"] + 1)
    head, _, last = text.rpartition(" ")
    is_power = last.isdigit() and _LONG_NUMBER < int(last) < 2**31 and int(last).bit_count() == 1
    return f"{head} (1 << {int(last).bit_length() - 1})" if is_power else text
