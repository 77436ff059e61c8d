"""A rewrite rule, as the prover, the e-graph and the listings all see it."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass

from egraph_simp.terms.expr import Expr, postorder, variables_of
from egraph_simp.terms.payloads import computes_afresh, copies_bits
from egraph_simp.terms.types import INT, Type

_CONSTANT = re.compile(r"C[0-9]*")


def is_constant_wildcard(var: Expr) -> bool:
    """Recognises `C`, `C1`, `C2` and so on, which match only constants."""
    return _CONSTANT.fullmatch(var.value) is not None


@dataclass(frozen=True, eq=False)
class Rule:
    """`lhs` equals `rhs` wherever `guard` holds, with division total as in `terms.ops`.

    A rule has one direction and one type for each variable: text with `<=>`, or with a variable
    of any float type, yields several rules of one name.
    """

    name: str
    lhs: Expr
    rhs: Expr
    guard: Expr | None = None
    permissions: frozenset[str] = frozenset()  # It needs these floating-point permissions.
    trusted: bool = False  # Its user admitted it without a proof.
    group: str = ""  # This names the set that declared it.
    place: str = ""  # It has the form file:line:column.
    text: str = ""  # This is the statement that declared it, as written.

    @property
    def variables(self) -> list[Expr]:
        return variables_of([self.lhs])

    @functools.cached_property
    def types(self) -> frozenset[Type]:
        """The types that a term must contain for the rule to match in it."""
        return frozenset(node.type for node in postorder([self.lhs]))

    @functools.cached_property
    def changes_nans(self) -> bool:
        """Whether the rule may trade one NaN for another, as `a * 1.0 => a` does.

        Without `ignore_nan_payload`, such a rule must stay off where a float's bits are observed.
        """
        sides = (self.lhs, self.rhs)
        alike = all(map(copies_bits, sides)) or all(map(computes_afresh, sides))
        return self.lhs.type.is_float and not alike

    def __str__(self) -> str:
        """Returns the rule as a `.rules` file spells it."""
        typed = [f"{v.value}: {v.type}" for v in self.variables if v.type is not INT]
        head = f"{self.name}({', '.join(typed)})" if typed else self.name
        lines = [f"{head}: {self.lhs} => {self.rhs}"]
        if self.guard is not None:
            lines.append(f"if {self.guard}")
        if self.permissions:
            lines.append(f"under {', '.join(sorted(self.permissions))}")
        if self.trusted:
            lines.append("trusted")
        return "\n    ".join(lines)
