"""Keeps the safe part of a gain, where the draft of a whole term is not safe on a machine."""

from __future__ import annotations

from typing import Final

from egraph_simp.cost.total import TermScale
from egraph_simp.engine.gate import Gate
from egraph_simp.forms.draft import Drafter, signed_sum
from egraph_simp.normal.normaliser import Normaliser
from egraph_simp.normal.values import LEAF, Atom, Value
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, substitute
from egraph_simp.terms.laziness import common_paths
from egraph_simp.terms.order import ordered_but_for_guards

_Signed = list[tuple[Expr, bool]]  # Each summand comes with whether it is added.
_MAX_REFUSALS: Final = 8  # After this many unsafe parts, the rest of a root stays as it is.
_MAX_SUMMANDS: Final = 64


class Salvager:
    def __init__(self, normaliser: Normaliser, drafter: Drafter, scale: TermScale) -> None:
        self._normaliser, self._drafter, self._scale = normaliser, drafter, scale

    def draft(self, gate: Gate, root: Expr, value: Value) -> Expr:
        """The draft of the root's value, or else the root with the safe drafts of its parts."""
        draft, offenders = gate.mended(self._drafter.write(value))
        if not offenders:
            return draft
        best = self._by_parts(gate, root)
        if (grouped := self._grouped(root)) is not None:
            self._normaliser.read([grouped])
            other, offenders = gate.mended(self._by_parts(gate, grouped))
            if not offenders and self._scale.cost([other]) < self._scale.cost([best]):
                return other
        return best

    def _by_parts(self, gate: Gate, root: Expr) -> Expr:
        values, cost = self._normaliser.values, self._scale.cost
        drafts: dict[Expr, Expr] = {}
        reached, refusals = set(root.args), 0
        for node, path in reversed(common_paths(root, lambda node: bool(node.args))):
            if node not in reached:
                continue
            if (
                refusals < _MAX_REFUSALS
                and node in values
                and cost([draft := self._drafter.write(values[node])]) < cost([node])
            ):
                draft, offenders = gate.mended(draft, path)
                if not offenders:
                    drafts[node] = draft
                    continue
                refusals += 1
            reached.update(node.args)
        return substitute([root], drafts, ordered_but_for_guards)[0]

    def _grouped(self, root: Expr) -> Expr | None:
        """The sum with brackets around the summands that could cancel, as `x//9*9` and `x%9` do."""
        groups: list[tuple[set[Atom], _Signed]] = []
        for summand in _summands(root):
            terms = self._normaliser.value(summand[0]).terms
            atoms = {atom for atom in terms if atom.kind is not LEAF} or set(terms)
            kin = [group for group in groups if group[0] & atoms]
            groups = [group for group in groups if not group[0] & atoms]
            members = [member for _, earlier in kin for member in earlier]
            groups.append((atoms.union(*[shared for shared, _ in kin]), [*members, summand]))
        if len(groups) < 2 or all(len(members) == 1 for _, members in groups):
            return None
        return signed_sum([signed_sum(members) for _, members in groups])[0]


def _summands(root: Expr) -> _Signed:
    """Returns the summands from left to right. A sum of too many counts as one."""
    found: _Signed = []
    stack = [(root, True)]
    while stack and len(found) <= _MAX_SUMMANDS:
        node, is_added = stack.pop()
        if node.op is ops.ADD or node.op is ops.SUB:
            stack += (node.args[1], is_added == (node.op is ops.ADD)), (node.args[0], is_added)
        else:
            found.append((node, is_added))
    return [(root, True)] if stack else found
