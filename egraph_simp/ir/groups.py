"""Simplifies one group of a kernel's terms after another, and minds what earlier ones computed."""

from __future__ import annotations

from typing import Any

from egraph_simp.cost.model import CostModel
from egraph_simp.cost.total import total_cost
from egraph_simp.ir.scope import Scope
from egraph_simp.ir.speculation import fits_a_register
from egraph_simp.simplifier import Simplifier
from egraph_simp.terms import ops
from egraph_simp.terms.definedness import requirement
from egraph_simp.terms.expr import FALSE, Expr, postorder, variables_of
from egraph_simp.terms.laziness import always_evaluated
from egraph_simp.terms.types import INT
from egraph_simp.terms.widths import INT32, UINT32

_MAX_COMPANIONS = 8


class Groups:
    def __init__(self, model: CostModel, **settings: Any) -> None:
        """`settings` are the `Simplifier`'s."""
        self._model = model
        self._simplifier = Simplifier(cost=model, **settings)
        self._cautious = Simplifier(cost=model, **{**settings, "no_new_overflow": True})
        self._computed: set[Expr] = set()
        self._results_with: dict[Expr, Expr] = {}  # by subterm of an input, the latest result

    def simplify(self, inputs: list[Expr], scope: Scope) -> list[Expr]:
        """`inputs` have their lets expanded."""
        roots = [root for root in dict.fromkeys(inputs) if _may_change(root)]
        if not roots:
            return inputs
        facts = scope.ranges.facts_about(roots)
        known = set(variables_of(facts))
        asked = [*roots, *self._companions(roots, known.union(variables_of(roots)))]

        def is_usable(old: Expr, new: Expr) -> bool:
            in_scope = known.union(variables_of([old])).issuperset(variables_of([new]))
            return in_scope and not _is_wider(new, old, scope)

        for simplifier in (self._simplifier, self._cautious):
            results = simplifier.simplify(asked, assume=facts)
            usable = list(map(is_usable, roots, results))
            if all(usable):
                break
        found = [new if ok else old for old, new, ok in zip(roots, results, usable, strict=False)]
        image = dict(zip(roots, self._cheaper(roots, found), strict=True))
        for root, result in image.items():
            self._computed.update(node for node in postorder([result]) if node.args)
            self._results_with.update((n, result) for n in postorder([root]) if n.args)
        return [image.get(root, root) for root in inputs]

    def _companions(self, roots: list[Expr], in_scope: set[Expr]) -> list[Expr]:
        """Earlier results of the same parts go along, so that what they hold counts as paid for."""
        nodes = [node for node in postorder(roots) if node in self._results_with]
        related = dict.fromkeys(self._results_with[node] for node in nodes)
        return [
            part
            for result in list(related)[-_MAX_COMPANIONS:]
            for part in _integers_in(result)
            if in_scope.issuperset(variables_of([part])) and _may_change(part)
        ][:_MAX_COMPANIONS]

    def _cheaper(self, roots: list[Expr], found: list[Expr]) -> list[Expr]:
        """A regrouping that saves an operation here may lose several that were there already."""
        kept = [old if new.args else new for old, new in zip(roots, found, strict=True)]
        paid = [node for node in postorder([*kept, *found]) if node in self._computed]
        if not paid:
            return found
        return min(found, kept, key=lambda terms: total_cost([*terms, *paid], self._model))


def _is_wider(new: Expr, old: Expr, scope: Scope) -> bool:
    """`(a%7*3 + b) % 7` has one operation more than `(a*3 + b) % 7`, but divides in 32 bits."""
    added = [node for node in postorder([new], set(postorder([old]))) if node.args]
    return any(
        not all(test(node, scope) for node in added)
        and all(test(node, scope) for node in postorder([old]) if node.args)
        for test in (_divides_words, _compares_words, fits_a_register)
    )


def _divides_words(node: Expr, scope: Scope) -> bool:
    if node.op not in ops.DIVISIONS:
        return True
    divisor = node.args[1]
    if divisor.op is ops.CONST and divisor.value > 0 and divisor.value.bit_count() == 1:
        return True  # a shift or a mask
    return _takes_words(node, scope)


def _compares_words(node: Expr, scope: Scope) -> bool:
    """`i + t < n` may fit 32 bits where `i < n - t` does not."""
    return node.op not in ops.MIRROR or _takes_words(node, scope)


def _takes_words(node: Expr, scope: Scope) -> bool:
    return any(all(scope.fits(a, *word.range) for a in node.args) for word in (UINT32, INT32))


def _may_change(term: Expr) -> bool:
    # Expanding a let can give `x // 0` in code that never runs, which the simplifier would refuse.
    if term.risky and any(requirement(node) is FALSE for node in always_evaluated([term])):
        return False
    return bool(term.args) or (term.op is ops.VAR and not term.type.is_float)


def _integers_in(term: Expr) -> list[Expr]:
    """The largest integer subterms. A condition itself is no use within its own branch."""
    if term.type is INT:
        return [term] if term.args else []
    others = [node for node in postorder([term]) if node.type is not INT]
    return [arg for node in others for arg in node.args if arg.type is INT and arg.args]
