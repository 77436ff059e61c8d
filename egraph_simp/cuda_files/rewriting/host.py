"""Multipliers that the host computes, and passes to the kernel as further arguments."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from egraph_simp.cuda_files.rewriting.lowering import Lowered
from egraph_simp.cuda_files.rewriting.spelling import Code, spell
from egraph_simp.errors import Error
from egraph_simp.terms.c_types import Integer
from egraph_simp.terms.evaluate import evaluate
from egraph_simp.terms.expr import Expr, postorder, substitute, variables_of

_LEADING_ZEROS = (
    "    const auto leading_zeros = [](unsigned x) {\n"
    "        unsigned count = 32;\n"
    "        for (; x; x >>= 1) --count;\n"
    "        return count;\n"
    "    };\n"
)


@dataclass(frozen=True)
class HostMultipliers:
    parameters: tuple[tuple[str, Integer, Expr], ...]  # name, type, and value
    inputs: Mapping[Expr, str]  # the kernel's own parameters that the values depend on
    helper: str  # C++ that computes them

    @property
    def declarations(self) -> str:
        return "".join(f", {kind.name} {name}" for name, kind, _ in self.parameters)

    def values(self, arguments: Mapping[str, int]) -> list[tuple[Integer, int]]:
        if missing := [name for name in self.inputs.values() if name not in arguments]:
            raise Error(
                f"the multipliers depend on {', '.join(missing)}, for which no value is given"
            )
        point = {atom.value: int(arguments[name]) for atom, name in self.inputs.items()}
        return [(kind, evaluate(term, point)) for _, kind, term in self.parameters]


def host_multipliers(
    kernel: str, lowered: Lowered, leaves: Mapping[Expr, Code]
) -> HostMultipliers | None:
    if not lowered.from_host:
        return None
    target = lowered.target
    terms = {new: target.expanded(term) for new, term in lowered.from_host.items()}
    for new in terms:  # one multiplier may divide by the result of another
        terms[new] = substitute([terms[new]], {old: terms[old] for old in terms if old is not new})[
            0
        ]
    inputs = {atom: target.readings[atom].variable.name for atom in variables_of(terms.values())}
    codes = {a: Code(name.replace(".", "_"), target.machine.types[a]) for a, name in inputs.items()}
    order = [atom for atom in target.readings if atom in inputs]
    parameters = tuple((leaves[new].text, leaves[new].type, term) for new, term in terms.items())
    arguments = ", ".join(f"{codes[atom].type.name} {codes[atom].text}" for atom in order)
    counts_zeros = any(node.op.symbol == "clz" for node in postorder(terms.values()))
    helper = (
        "\n\n#ifndef __CUDACC_RTC__\n"
        f"// Pass these, in this order, after the other arguments of {kernel}.\n"
        f"struct {kernel}_multipliers {{\n"
        + "".join(f"    {kind.name} {name};\n" for name, kind, _ in parameters)
        + f"}};\n\ninline {kernel}_multipliers make_{kernel}_multipliers({arguments}) {{\n"
        + _LEADING_ZEROS * counts_zeros
        + "    return {\n"
        + "".join(
            f"        {spell(t, codes, on_host=True).to(k).text},\n" for _, k, t in parameters
        )
        + "    };\n}\n#endif"
    )
    return HostMultipliers(parameters, inputs, helper)
