"""The test that every result passes: defined wherever its input is, and as safe on a machine."""

from __future__ import annotations

import sys
from typing import Final

from egraph_simp.cost.model import CostModel, Operand
from egraph_simp.engine import mending
from egraph_simp.normal import hazards
from egraph_simp.normal.normaliser import Normaliser
from egraph_simp.normal.overflow import Context, Limits
from egraph_simp.normal.safety import Domain
from egraph_simp.normal.values import Value
from egraph_simp.terms import ops
from egraph_simp.terms.expansion import expanded
from egraph_simp.terms.expr import Expr, postorder
from egraph_simp.terms.laziness import Path
from egraph_simp.terms.types import BOOL

_CONVERTED: Final = hazards.TYPED | hazards.FOREIGN | hazards.EXPANDED
_DOUBTFUL: Final = hazards.BEYOND_32 | hazards.NEGATIVE | hazards.TYPED | hazards.EXPANDED


class Gate:
    """For one root, in plain mathematics: only definedness counts."""

    def __init__(self, normaliser: Normaliser, root: Expr) -> None:
        self.domain = Domain(normaliser, normaliser.scope, root)

    def admitted(self, term: Expr) -> tuple[Expr | None, list[Expr]]:
        """The term or another spelling of it if that may replace the root, and its unsafe nodes."""
        if self.domain.is_empty:
            return None, []
        term, offenders = self.mended(term)
        return None if offenders or not self.domain.covers(term) else term, offenders

    def mended(self, term: Expr, path: Path = ()) -> tuple[Expr, list[Expr]]:
        """The term or another spelling of it, and its nodes that are less safe than the root.

        The term equals the root, or else a part of it that is evaluated under `path`.
        """
        return term, []

    def doubts(self, term: Expr) -> bool:
        """Whether plain intervals leave a question about the term's safety open."""
        return False


class MachineGate(Gate):
    """Widths and signs count too. The root has no hazard beyond those in `flags`."""

    def __init__(self, context: Context, model: CostModel, root: Expr, flags: int) -> None:
        super().__init__(context.normaliser, root)
        self._context, self._survey, self._root = context, context.survey, root
        self._model = model
        self._possible = flags
        self._passed: Expr | None = None  # The latest term that was safe as a whole result.
        self._limits: dict[bool, Limits] = {}
        self._places: dict[Value, int] = {}

    @property
    def _flags(self) -> int:
        """The root is surveyed only once a result has a hazard, which most have not."""
        return self._possible & self._survey.flags(self._root)

    def mended(self, term: Expr, path: Path = ()) -> tuple[Expr, list[Expr]]:
        if term is self._root or term is self._passed or not self.doubts(term):
            return term, []
        term, offenders = self._respelt(term, path)
        if not (offenders or path):
            self._passed = term
        return term, offenders

    def doubts(self, term: Expr) -> bool:
        return bool(self._survey.flags(term) & (_DOUBTFUL | hazards.CEILING))

    def _respelt(self, term: Expr, path: Path) -> tuple[Expr, list[Expr]]:
        if self._flags & _CONVERTED and self._gains_ceiling(term):
            # A writer cannot tell that the usual spelling fits, and would take a dearer one.
            usual = mending.without_ceilings(term, lambda b: self._survey.bounds(b)[0] > 0)
            if not self._offenders(usual, path):
                return usual, []
        if not (offenders := self._offenders(term, path)):
            return term, []
        other = term
        if self._takes_shifts():
            other = mending.with_shifts(other, set(offenders))
        if self._survey.flags(other) & hazards.JUNCTION:
            other = mending.with_ranked_conditions(other, self._rank)
        if other is term or self._offenders(other, path):
            return term, offenders
        return other, []

    def _gains_ceiling(self, term: Expr) -> bool:
        fresh = postorder([term], set(postorder([self._root])))
        return any(node.op is ops.CEILDIV for node in fresh)

    def _offenders(self, term: Expr, path: Path) -> list[Expr]:
        if term is self._root or not self._survey.flags(term) & _DOUBTFUL:
            return []
        found = self._limits_of(is_expanded=False).offenders(term, path)
        if not found and self._flags & hazards.EXPANDED:
            return self._limits_of(is_expanded=True).offenders(expanded(term), path)
        return found

    def _rank(self, condition: Expr) -> int:
        """The normal form forgets the order of conditions: guards first, the rest as they came."""
        if not self._survey.needs_guard(condition):
            return -1
        value = self._context.normaliser.value
        if not self._places:
            nodes = postorder([self._root])
            self._places = {value(node): i for i, node in enumerate(nodes) if node.type is BOOL}
        return self._places.get(value(condition), sys.maxsize)

    def _takes_shifts(self) -> bool:
        """Another compiler goes on analysing divisions, so it gets shifts only if it had them."""
        if self._flags & hazards.EXPANDED:  # SymPy would make divisions of them again
            return False
        if self._flags & hazards.FOREIGN and not self._flags & hazards.NEGATIVE_BITS:
            return False
        operands = Operand("int"), Operand("int", 2, 2, 2)
        return bool(self._model.weight("shr", operands) <= self._model.weight("div", operands))

    def _limits_of(self, is_expanded: bool) -> Limits:
        """Takes the root as it is, or with its sums multiplied out."""
        if is_expanded not in self._limits:
            root = expanded(self._root) if is_expanded else self._root
            flags = self._survey.flags(root) if is_expanded else self._flags
            self._limits[is_expanded] = Limits(self._context, self.domain.scope, root, flags)
        return self._limits[is_expanded]
