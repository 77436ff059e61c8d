"""Simplifies a kernel's terms, either sparingly or with a free hand."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from egraph_simp.cost.model import CostModel
from egraph_simp.cost.total import total_cost
from egraph_simp.cuda_files.rewriting.machine import COMPARISONS
from egraph_simp.errors import Error
from egraph_simp.fuel import QUICK_FUEL
from egraph_simp.ir.scope import Scope
from egraph_simp.ir.statements import Block, Statement
from egraph_simp.ir.structure import regions, stated, uses, with_bodies, with_facts, with_values
from egraph_simp.ir.weights import by_frequency
from egraph_simp.normal.ranges import Ranges
from egraph_simp.simplifier import Simplifier
from egraph_simp.terms import ops, types
from egraph_simp.terms.definedness import conjunction, conjuncts, divisions
from egraph_simp.terms.expr import Expr, const, make, postorder, substitute, variable, variables_of

if TYPE_CHECKING:
    from egraph_simp.rules.sets import RuleSet

Facts = tuple[Expr, ...]
_MAX_RUN = 16  # statements whose terms are weighed together
_MAX_TRIES = 200  # of subterms, in one run
_MAX_COMPANIONS = 8
_MAX_FACTORS = 8
_MAX_REMEMBERED = 32
_EQUALITIES = (ops.EQ, ops.NE)
_FLOORED = {ops.TDIV: ops.DIV, ops.TMOD: ops.MOD}
_SUMS = (ops.ADD, ops.SUB)
_CHOICES = (ops.MIN, ops.MAX, ops.ABS, ops.BITAND)


class Settings:
    """Those of the user's that are for the simplifier."""

    def __init__(self, fuel: float, rules: RuleSet | None, without: Iterable[str]) -> None:
        self.fuel, self._rules = fuel, rules
        self._without = (without,) if isinstance(without, str) else tuple(without)
        self.portable = self.simplifier(CostModel())

    def simplifier(self, model: CostModel) -> Simplifier:
        """It may use plain mathematics, as the rewriting gives each value a type that holds it."""
        return Simplifier(
            fuel=self.fuel,
            rules=self._rules,
            without=self._without,
            cost=model,
            no_new_overflow=False,
        )


@dataclass(frozen=True)
class Terms:
    """New terms inherit the `names` of those that they replace."""

    settings: Settings
    ranges: Ranges
    names: dict[Expr, str]

    def sparingly(self, body: Block, scope: Scope, is_draft: bool = False) -> Block:
        """Changes only divisions, and what the ranges decide."""
        fuel = QUICK_FUEL if is_draft else self.settings.fuel
        return _Pass(self, self.settings.portable, fuel, regroups=False).block(body, scope, ())

    def regrouped(self, body: Block) -> Block:
        """The cheapest terms, whatever becomes of the author's sums."""
        simplifier = self.settings.simplifier(by_frequency(CostModel(), body))
        return _Pass(self, simplifier, self.settings.fuel, regroups=True).block(body, Scope(), ())


def restated(fact: Expr, new: Expr) -> Expr:
    """Both spellings, as a fact is found through the terms that it is spelt with."""
    return conjunction(list(dict.fromkeys((*conjuncts(fact), *conjuncts(new)))))


class _Pass:
    def __init__(self, terms: Terms, simplifier: Simplifier, fuel: float, regroups: bool) -> None:
        self._ranges, self._names = terms.ranges, terms.names
        self._simplifier, self._fuel, self._regroups = simplifier, fuel, regroups
        self._results: list[Expr] = []
        self._followers: list[Expr] = []  # terms that undergo each replacement, and are not weighed

    def block(self, body: Block, scope: Scope, paid: Sequence[Expr]) -> Block:
        """`paid` holds divisions that the code around has computed."""
        result: list[Statement] = []
        run: list[Statement] = []
        for statement in body:
            run.append(statement)
            is_last = statement is body[-1] or sum(bool(uses(s)) for s in run) >= _MAX_RUN
            if scope.after(statement) is scope and not is_last:
                continue
            for new in self._run(run, scope.facts, paid):
                certain = [use.value for use in uses(new) if use.when is None]
                paid = list(dict.fromkeys((*paid, *_outermost(certain))))[-_MAX_COMPANIONS:]
                inner = [self.block(r.body, scope.inside(new, r), paid) for r in regions(new)]
                result.append(with_bodies(new, inner))
            run, scope = [], scope.after(result[-1])
        return tuple(result)

    def _run(self, run: list[Statement], facts: Facts, paid: Sequence[Expr]) -> list[Statement]:
        self._followers = said = [fact for statement in run for fact in stated(statement)]
        terms = self._terms([use.value for s in run for use in uses(s)], facts, paid)
        image = {old: restated(old, new) for old, new in zip(said, self._followers, strict=True)}
        run, self._followers = [with_facts(s, image.__getitem__) for s in run], []
        conditions = [use.when for statement in run for use in uses(statement)]
        for when in dict.fromkeys(when for when in conditions if when is not None):
            own = [n for n, other in enumerate(conditions) if other is when]
            roots = [terms[n] for n in own]
            if self._regroups or not (parts := _outermost(roots)):
                continue
            if self._ranges.assuming(*facts, when).facts_about(parts) != self._ranges.assuming(
                *facts
            ).facts_about(parts):
                for n, term in zip(own, self._terms(roots, (*facts, when), paid), strict=True):
                    terms[n] = term
        rest = iter(terms)
        return [with_values(s, [next(rest) for _ in uses(s)]) for s in run]

    def _terms(self, roots: list[Expr], facts: Facts, paid: Sequence[Expr]) -> list[Expr]:
        if self._regroups:
            return self._jointly(roots, _integers(roots), facts, paid, self._fuel)
        for _ in range(_MAX_FACTORS):
            if not (chained := _chained(roots)):
                break
            roots = self._replaced(roots, chained)
        roots = self._cancelled(roots, facts, paid)
        return self._jointly(roots, _outermost(roots), facts, paid, self._fuel)

    def _simplified(self, terms: list[Expr], facts: Facts, fuel: float) -> list[Expr]:
        try:
            near = self._ranges.assuming(*facts).facts_about(terms)
            found = self._simplifier.simplify(terms, assume=near, fuel=fuel)
        except Error:  # the facts contradict each other, or it divides by zero: no run gets here
            return terms
        known = set(variables_of(terms))
        pairs = zip(terms, found, strict=True)
        return [new if known.issuperset(variables_of([new])) else old for old, new in pairs]

    def _replaced(self, roots: list[Expr], image: dict[Expr, Expr]) -> list[Expr]:
        named = [node for node in postorder(roots) if node in self._names]
        for old, new in zip(named, substitute(named, image), strict=True):
            if new.args:
                self._names.setdefault(new, self._names[old])
        self._followers = list(substitute(self._followers, image))
        return list(substitute(roots, image))

    def _jointly(
        self,
        roots: list[Expr],
        parts: list[Expr],
        facts: Facts,
        paid: Sequence[Expr],
        fuel: float,
    ) -> list[Expr]:
        """Simplifies parts of the roots together, so that one quotient may come from another."""
        if not parts:
            return roots
        leaves = set(variables_of(parts))
        near = [t for t in paid if t not in parts and leaves.issuperset(variables_of([t]))]
        found = self._simplified([*parts, *near], facts, fuel)
        found = self._respelt(found[: len(parts)], [*self._results, *roots])
        if not self._regroups:
            if _cost([*found, *near]) >= _cost([*parts, *near]):
                found = parts
            self._results = [*self._results, *found][-_MAX_REMEMBERED:]
        return self._replaced(roots, dict(zip(parts, found, strict=True)))

    def _respelt(self, terms: list[Expr], sources: list[Expr]) -> list[Expr]:
        """Gives a value that is there already its spelling back, and with that its name."""
        ranges, results = self._ranges, set(self._results)
        spellings: dict[Hashable, Expr] = {}
        divided: set[Expr] = set()
        for node in postorder(sources):
            if node.op in ops.DIVISIONS or not divided.isdisjoint(node.args):
                divided.add(node)
            if node.args and node.type is types.INT and (node in results or node not in divided):
                spellings.setdefault(ranges.key(node), node)
        image = {}
        for node in postorder(terms):
            if node.args and node.type is types.INT:
                old = spellings.get(ranges.key(node), node)
                if old is node or not ranges.shapes.variables(old) <= ranges.shapes.variables(node):
                    continue
                is_paid = old in results or _cost([old]) <= _cost([node]) + 1
                if is_paid and (not old.risky or ranges.is_safe(old)):
                    image[node] = old
        return list(substitute(terms, image))

    def _cancelled(self, roots: list[Expr], facts: Facts, paid: Sequence[Expr]) -> list[Expr]:
        """From the leaves up, so that a change stays as small as it can."""
        seen: set[Expr] = set()
        for _ in range(_MAX_TRIES):
            for node in postorder(roots):
                if node not in seen and (new := self._shrunk(node, facts, seen)) is not node:
                    break
            else:
                break
            if new.args and new.args != node.args:
                new = self._respelt([new], [node])[0]
            if new.args and new not in postorder([node]) and node.op not in ops.DIVISIONS:
                changed = substitute(roots, {node: new})
                if not _is_plainer(new, node) or _cost([*changed, *paid]) >= _cost([*roots, *paid]):
                    continue
            seen.add(new)
            roots = self._replaced(roots, {node: new})
        return roots

    def _shrunk(self, node: Expr, facts: Facts, seen: set[Expr]) -> Expr:
        seen.add(node)
        is_slow = self._ranges.shapes.is_hard(node) or divisions([node])
        if node.op.symbol in COMPARISONS and node.args[0].type is types.INT and is_slow:
            if not any(side.op in ops.DIVISIONS for side in node.args):
                # Where no division can go, bounds decide as much as is worth the time.
                low, high = self._ranges.assuming(*facts).interval(node.args[0] - node.args[1])
                if low <= 0 <= high and node.op in _EQUALITIES:
                    return node
                ends = {node.op.apply(low, 0), node.op.apply(high, 0)}
                return const(ends.pop()) if len(ends) == 1 else node
        elif node.op in ops.DIVISIONS:
            return self._undivided(node, facts)
        elif node.op in (ops.AND, ops.OR, ops.NOT, ops.WHERE):
            return _decided(node)
        elif not _may_shrink(node):
            return node
        (new,) = self._simplified([node], facts, QUICK_FUEL)
        return new

    def _undivided(self, node: Expr, facts: Facts) -> Expr:
        """The value of a division, if that needs no new one.

        The digits within it stand in as variables, so they come back as the author wrote them.
        """
        digits, bounds = {}, []
        for n, digit in enumerate(_outermost(node.args[:1])):
            low, high = self._ranges.assuming(*facts).bounds(digit)
            digits[digit] = variable(f"digit[{n}][0]", types.INT, low, high)
            if (ceiling := self._ranges.assuming(*facts).ceiling(digit)) is not None:
                bounds.append(digits[digit] < self._simplified([ceiling], facts, QUICK_FUEL)[0])
        x, d, *known = substitute(
            [*node.args, *self._ranges.assuming(*facts).facts_about([node])], digits
        )
        is_plain = self._ranges.assuming(*facts).natural(*node.args)
        op = _FLOORED.get(node.op, node.op) if is_plain else node.op
        # The quick prover takes few steps, so it first gets only the facts on these variables.
        leaves, every = set(variables_of([x, d])), (*known, *bounds)
        own = tuple(fact for fact in every if leaves.issuperset(variables_of([fact])))
        for near in dict.fromkeys((own, every)):
            (new,) = self._simplified([make(ops.QUOTIENT.get(op, op), x, d)], near, QUICK_FUEL)
            if not divisions([new]):
                break
        else:
            return make(op, *node.args)
        if op in ops.QUOTIENT:
            (new,) = self._simplified([x - new * d], near, QUICK_FUEL)
        (new,) = substitute([new], {name: digit for digit, name in digits.items()})
        return new


def _chained(terms: list[Expr]) -> dict[Expr, Expr]:
    """`x / (a * b)` as `x / a / b`, wherever `x / a % b` is there to share its work."""

    def factors(quotient: Expr) -> tuple[Expr, frozenset[tuple[Expr, int]]]:
        found: Counter[Expr] = Counter()
        while quotient.op is ops.TDIV:
            quotient, stack = quotient.args[0], [quotient.args[1]]
            while stack and found.total() < _MAX_FACTORS:
                factor = stack.pop()
                stack += factor.args if factor.op is ops.MUL else ()
                found.update(() if factor.op is ops.MUL else (factor,))
            found.update(stack)
        return quotient, frozenset(found.items())

    nodes = divisions(terms)
    nested = [
        make(ops.TDIV, *n.args) for n in nodes if n.op is ops.TMOD and n.args[0].op is ops.TDIV
    ]
    shared = {factors(quotient): quotient for quotient in nested}
    flat = [node for node in nodes if node.op is ops.TDIV and node.args[1].op is ops.MUL]
    pairs = [(node, shared.get(factors(node), node)) for node in flat if node not in nested]
    return {old: new for old, new in pairs if new is not old}


def _decided(node: Expr) -> Expr:
    """A connective or a choice, without the operands that are constants."""
    first, last = node.args[0], node.args[-1]
    if node.op is ops.WHERE:
        return node.args[2 - first.value] if first.op is ops.CONST else node
    if node.op is ops.NOT:
        return const(not first.value) if first.op is ops.CONST else node
    for own, other in ((first, last), (last, first)):
        if own.op is ops.CONST:
            return other if own.value == (node.op is ops.AND) else own
    return node


def _is_plainer(new: Expr, old: Expr) -> bool:
    """It has fewer divisions, and does not owe that to a trick such as `x*64 - x/7*63`."""

    def subtractions(term: Expr) -> int:
        nodes = postorder([term])
        return sum(n.op is ops.SUB or (n.op is ops.CONST and n.value < 0) for n in nodes)

    return len(divisions([new])) < len(divisions([old])) and subtractions(new) <= subtractions(old)


def _cost(terms: list[Expr]) -> float:
    return total_cost(terms, CostModel())


def _may_shrink(node: Expr) -> bool:
    if node.op is ops.MUL or node.op in _SUMS:
        if any(arg.op is ops.CONST and arg.value in (0, node.op is ops.MUL) for arg in node.args):
            return True
        return node.op in _SUMS and all(divisions([arg]) for arg in node.args)
    return bool(node.args) and (node.type is types.BOOL or node.op in _CHOICES)


def _outermost(roots: Sequence[Expr]) -> list[Expr]:
    """The divisions that are used other than within a division."""
    return _topmost(roots, lambda node: node.op in ops.DIVISIONS)


def _integers(roots: Sequence[Expr]) -> list[Expr]:
    """The largest integer terms. Comparisons stay as they are written."""
    return _topmost(roots, lambda node: bool(node.args) and node.type is types.INT)


def _topmost(roots: Sequence[Expr], is_wanted: Callable[[Expr], bool]) -> list[Expr]:
    found: list[Expr] = []
    seen, stack = set(), list(roots)[::-1]
    while stack:
        if (node := stack.pop()) not in seen:
            seen.add(node)
            if is_wanted(node):
                found.append(node)
            else:
                stack += node.args[::-1]
    return found
