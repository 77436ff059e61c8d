"""What the selections of instructions for one kernel have in common."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from egraph_simp.cuda_files.rewriting.machine import Machine
from egraph_simp.frontend.program import Reading
from egraph_simp.frontend.semantics.symbols import HARDWARE
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, substitute, variables_of

_MAX_FACTORS = 4


@dataclass
class Target:
    machine: Machine
    spells_constants: bool  # divides by constants with multipliers of its own
    has_structs: bool
    on_host: Callable[[str, Expr], Expr] | None  # turns a term of the parameters into a parameter
    names: Mapping[Expr, str]  # the author's, for mathematical terms
    readings: dict[Expr, Reading] = field(default_factory=dict)
    wraps: dict[Expr, Expr] = field(default_factory=dict)  # an atom's machine term
    labels: dict[Expr, str] = field(default_factory=dict)  # names for machine terms
    narrow: dict[Expr, Expr] = field(default_factory=dict)  # an atom as an `int`
    definitions: dict[Expr, Expr] = field(default_factory=dict)  # machine terms that atoms hold
    quotients: dict[Expr, tuple[Expr, Expr]] = field(default_factory=dict)  # with their operands
    runs_here: float = 1
    wants_host: bool = False  # the latest hole divides by a parameter, without a multiplier
    has_multipliers: bool = False
    costly: list[tuple[Expr, str]] = field(default_factory=list)  # divisions, with the reason

    def atoms(self, term: Expr) -> list[Reading]:
        leaves = variables_of([self.wraps.get(leaf, leaf) for leaf in variables_of([term])])
        return [self.readings[leaf] for leaf in leaves if leaf in self.readings]

    def expanded(self, term: Expr) -> Expr:
        """In the kernel's own parameters, as far as it can be."""
        while not self.definitions.keys().isdisjoint(variables_of([term])):
            (term,) = substitute([term], self.definitions)
        return term

    def pace(self, term: Expr) -> tuple[float, bool, bool]:
        """Higher for what changes more often: from trip to trip, then from thread to thread."""
        atoms = self.atoms(term)
        is_own = any(
            "Idx" in a.variable.name or not (a.variable.is_parameter or a.definition is not None)
            for a in atoms
        )
        return self.runs(term), is_own, bool(atoms)

    def stem(self, term: Expr, otherwise: str = "d") -> str:
        """A short name for a machine term: `W`, or `H_W` for a product."""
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

    def runs(self, term: Expr) -> float:
        return max((reading.runs for reading in self.atoms(term)), default=0)
