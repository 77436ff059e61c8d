"""Relates the terms of a rewritten kernel to the author's variables and names."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from egraph_simp.frontend.program import HARDWARE, Reading
from egraph_simp.lowering.machine.builder import MachineBuilder
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, substitute, variables_of

_MAX_FACTORS = 4


@dataclass
class Glossary:
    """An atom is a variable of the IR, which stands for one value of a C variable."""

    builder: MachineBuilder
    names: Mapping[Expr, str]  # These are the author's names for mathematical terms.
    labels: dict[Expr, str] = field(default_factory=dict)  # These are names for machine terms.
    readings: dict[Expr, Reading] = field(default_factory=dict)  # Each atom has its origin here.
    # The next two give an atom as an `int`, and the machine term that was assigned to it.
    narrow: dict[Expr, Expr] = field(default_factory=dict)
    definitions: dict[Expr, Expr] = field(default_factory=dict)

    def atoms(self, term: Expr) -> list[Reading]:
        leaves = [self.builder.values.get(leaf, leaf) for leaf in variables_of([term])]
        return [self.readings[leaf] for leaf in variables_of(leaves) if leaf in self.readings]

    def expanded(self, term: Expr) -> Expr:
        """Returns the machine term in the kernel's own parameters, as far as that can be done."""
        while not self.definitions.keys().isdisjoint(variables_of([term])):
            (term,) = substitute([term], self.definitions)
        return term

    def is_of_parameters(self, term: Expr) -> bool:
        """Whether the host could compute the term."""
        return all(
            read.is_first and read.variable.is_parameter and not read.variable.is_static
            for read in self.atoms(self.expanded(term))
        )

    def quotient(self, value: Expr) -> tuple[Expr, ...]:
        """Returns the dividend and the divisor, if the machine term divides by a multiplier."""
        division = self.builder.divisions.get(value)
        return division.operands if division else ()

    def changes_faster(self, a: Expr, b: Expr) -> bool:
        """Compares changes from trip to trip first, and then those from thread to thread."""

        def pace(term: Expr) -> tuple[float, bool, bool]:
            atoms = self.atoms(term)
            is_own = any(
                "Idx" in a.variable.name
                or not (a.variable.is_parameter or a.definition is not None)
                for a in atoms
            )
            return max((atom.runs for atom in atoms), default=0), is_own, bool(atoms)

        return pace(a) > pace(b)

    def stem(self, term: Expr, otherwise: str = "d") -> str:
        """Returns a short name for a machine term, such as `W`, or `H_W` for a product."""
        parts, stack = [], [term]
        while stack:
            node = stack.pop()
            if node in self.readings and self.readings[node].variable.name[:-2] in HARDWARE:
                parts.append(self.readings[node].variable.name.replace(".", "_"))
            elif node in self.readings:
                parts.append(self.readings[node].variable.name.rpartition(".")[2])
            elif node in self.labels and node not in self.narrow.values():
                parts.append(self.labels[node])
            elif node.op is ops.CONST:
                parts.append(str(abs(node.value)))
            elif node.op.symbol in ("cast", "*") and len(parts) + len(stack) < _MAX_FACTORS:
                stack += node.args[::-1]
            else:
                return otherwise
        return "_".join(sorted(parts, key=str.isdigit))
