"""Lets the host compute multipliers, and pass them to the kernel as further arguments."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from egraph_simp.cuda_files.rewriting.lowering import Lowered
from egraph_simp.errors import Error
from egraph_simp.lowering.machine.instructions import meaning_of
from egraph_simp.lowering.text.code import Code
from egraph_simp.lowering.text.dialects import HOST
from egraph_simp.lowering.text.expression import spell
from egraph_simp.terms.c_types import Integer
from egraph_simp.terms.custom import BIT_LENGTH
from egraph_simp.terms.evaluate import evaluate
from egraph_simp.terms.expr import Expr, postorder, substitute, variables_of

_BIT_LENGTH = (
    "    const auto bit_length = [](unsigned x) {\n"
    "        unsigned count = 0;\n"
    "        for (; x; x >>= 1) ++count;\n"
    "        return count;\n"
    "    };\n"
)


@dataclass(frozen=True)
class HostMultipliers:
    parameters: tuple[tuple[str, Integer, Expr], ...]  # Each has a name, a type and a value.
    inputs: Mapping[Expr, str]  # The values depend on these parameters of the kernel.
    helper: str  # This C++ function computes them.
    types: Mapping[Expr, Integer]  # Each input has its type.
    is_guarded: bool  # The kernel ignores them if an input is outside its atom's range.

    @property
    def declarations(self) -> str:
        return "".join(f", {kind.name} {name}" for name, kind, _ in self.parameters)

    def values(self, arguments: Mapping[str, int]) -> list[tuple[Integer, int]]:
        if missing := [name for name in self.inputs.values() if name not in arguments]:
            raise Error(
                f"the multipliers depend on {', '.join(missing)}, for which no value is given"
            )
        point = {atom.value: int(arguments[name]) for atom, name in self.inputs.items()}
        if self.is_guarded and any(_is_outside(atom, point[atom.value]) for atom in self.inputs):
            return [(kind, 0) for _, kind, _ in self.parameters]
        return [(kind, evaluate(term, point)) for _, kind, term in self.parameters]


def _is_outside(atom: Expr, value: int) -> bool:
    return atom.low is not None and atom.high is not None and not atom.low <= value <= atom.high


def _outside(atom: Expr, code: Code) -> Iterator[str]:
    """Yields the tests for a value that the code's type allows, and the atom's range does not."""
    suffix = "" if code.integer.is_signed else "u"
    if atom.low is not None and atom.low > code.integer.low:
        yield f"{code.text} < {atom.low}{suffix}"
    if atom.high is not None and atom.high < code.integer.high:
        yield f"{code.text} > {atom.high}{suffix}"


def host_multipliers(
    kernel: str, lowered: Lowered, leaves: Mapping[Expr, Code], is_guarded: bool
) -> HostMultipliers | None:
    if not lowered.from_host:
        return None
    glossary, builder = lowered.glossary, lowered.glossary.builder
    terms: dict[Expr, Expr] = {}
    for new, (value, _) in lowered.from_host.items():
        # One multiplier may use another. The host computes them all, whatever the arguments are.
        (value,) = substitute([glossary.expanded(value)], terms)
        terms[new] = builder.speculated([value])[value]
    inputs = {atom: glossary.readings[atom].variable.name for atom in variables_of(terms.values())}
    codes = {
        a: Code(re.sub(r"[.[]", "_", name).replace("]", ""), builder.types[a])
        for a, name in inputs.items()
    }
    order = [atom for atom in glossary.readings if atom in inputs]
    # The parameters come divisor by divisor, each with its inverse before its shift.
    setups = {new: setup for new, (_, setup) in lowered.from_host.items()}
    places = {
        divisor: n for n, divisor in enumerate(dict.fromkeys(s.divisor for s in setups.values()))
    }
    listed = sorted(setups, key=lambda new: (places[setups[new].divisor], setups[new].role))
    parameters = tuple((leaves[new].text, leaves[new].integer, terms[new]) for new in listed)
    arguments = ", ".join(f"{codes[atom].type.name} {codes[atom].text}" for atom in order)
    counts_bits = any(meaning_of(node) is BIT_LENGTH for node in postorder(terms.values()))
    tests = [test for atom in order for test in _outside(atom, codes[atom])] if is_guarded else []
    helper = (
        "\n\n#ifndef __CUDACC_RTC__\n"
        f"// Pass these, in this order, after the other arguments of {kernel}.\n"
        f"struct {kernel}_multipliers {{\n"
        + "".join(f"    {kind.name} {name};\n" for name, kind, _ in parameters)
        + f"}};\n\ninline {kernel}_multipliers make_{kernel}_multipliers({arguments}) {{\n"
        + f"    if ({' || '.join(tests)}) return {{}};\n" * bool(tests)
        + _BIT_LENGTH * counts_bits
        + "    return {\n"
        + "".join(
            f"        {HOST.cast(spell(t, codes, HOST), k).text},\n" for _, k, t in parameters
        )
        + "    };\n}\n#endif"
    )
    return HostMultipliers(
        parameters, inputs, helper, {a: codes[a].integer for a in inputs}, is_guarded
    )
