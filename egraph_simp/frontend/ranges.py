"""Bounds of a kernel's terms, which follow each term as it is written.

The normal form spells `x % n` as `x - x // n * n`. In a sum of such digits it loses their ranges,
and a proof about one that fails takes long. So the normal form bounds only the parts without a
variable divisor or a deep choice, and any other fact applies where its very term stands.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import TypeAlias

from egraph_simp.errors import Contradiction
from egraph_simp.ir.scope import Scope
from egraph_simp.normal import interval
from egraph_simp.normal.analysis import Analysis
from egraph_simp.normal.as_written import of_operation
from egraph_simp.terms import ops, types
from egraph_simp.terms.definedness import conjuncts
from egraph_simp.terms.expr import Expr, make, postorder
from egraph_simp.terms.ops import Op

Span: TypeAlias = tuple[int, int]
Facts: TypeAlias = tuple[Expr, ...]

_FIRST, _LAST = 64, 64  # of very many facts, those that count; to forget one is always sound
_MAX_BRANCHES = 3  # conditions within each other that a choice's arms get to know
_MAX_ARM_DEPTH = 16
_SIMPLE_CHOICE = 3  # its depth
_MAX_SHIFT = 64
_OPPOSITE = {ops.LT: ops.GE, ops.GE: ops.LT, ops.LE: ops.GT, ops.GT: ops.LE}
_OPPOSITE |= {ops.EQ: ops.NE, ops.NE: ops.EQ}
MIRRORED = ops.MIRROR | {ops.EQ: ops.EQ, ops.NE: ops.NE}


def divisions(terms: Iterable[Expr]) -> list[Expr]:
    return [node for node in postorder(list(terms)) if node.op in ops.DIVISIONS]


class Ranges:
    """Its answers hold where the facts do and the term is defined. Every atom has bounds."""

    def __init__(self) -> None:
        self.anywhere = Analysis()  # knows only the atoms' own bounds
        self._analyses: dict[Facts, Analysis] = {(): self.anywhere}
        self._algebraic: dict[tuple[Analysis, Expr], Span] = {}
        self._parts: dict[Expr, list[Expr]] = {}
        self._leaves: dict[Expr, frozenset[Expr]] = {}
        self._hard: set[Expr] = set()  # the terms among `_leaves` that the normal form is spared
        self._branching: set[Expr] = set()  # those of them that hold a deep choice
        self._views: dict[Facts, _View] = {}

    def bounds(self, facts: Facts, term: Expr) -> Span:
        if term.op is ops.CONST:
            return term.value, term.value
        return self.view(facts).bounds(term)

    def ceiling(self, facts: Facts, term: Expr) -> Expr | None:
        """A term that is greater, from a divisor or from a guard on what is divided."""
        return self.view(facts).ceiling(term)

    def proves(self, facts: Facts, claim: Expr) -> bool:
        return self.analysis(facts, claim).proves(claim)

    def facts(self, facts: Facts, terms: Sequence[Expr], all_easy: bool = False) -> Facts:
        """Those that are likely to bear on the terms."""
        nodes = set() if all_easy else set(postorder(terms))
        chosen = [
            part
            for part in self.view(facts).parts
            if not self.is_hard(part) or part.depth < 3 or not nodes.isdisjoint(_sides(part))
        ]
        reached = set().union(*map(self.leaves, terms))
        for _ in range(2):  # the second round follows chains such as i < n, n <= m
            reached.update(*[own for own in map(self.leaves, chosen) if own & reached])
        return Scope(tuple(p for p in chosen if self.leaves(p) <= reached)).facts_about(terms)

    def analysis(self, facts: Facts, term: Expr) -> Analysis:
        """Where no run gets to, it knows nothing."""
        chosen = self.facts(facts, [term], all_easy=True)
        if chosen not in self._analyses:
            try:
                self._analyses[chosen] = Analysis(chosen)
            except Contradiction:
                self._analyses[chosen] = self.anywhere
        return self._analyses[chosen]

    def algebraic(self, facts: Facts, term: Expr) -> Span:
        """The bounds that the normal form gives."""
        key = self.analysis(facts, term), term
        if key not in self._algebraic:
            self._algebraic[key] = interval.from_optional(*key[0].bounds(term))
        return self._algebraic[key]

    def leaves(self, term: Expr) -> frozenset[Expr]:
        known = self._leaves
        for node in () if term in known else postorder([term], known):
            own = frozenset([node] if node.op is ops.VAR else [])
            known[node] = own.union(*[known[arg] for arg in node.args])
            is_division = node.op in ops.DIVISIONS and node.args[1].op is not ops.CONST
            is_choice = node.op is ops.WHERE and node.depth > _SIMPLE_CHOICE
            if is_choice or not self._branching.isdisjoint(node.args):
                self._branching.add(node)
            if is_division or is_choice or not self._hard.isdisjoint(node.args):
                self._hard.add(node)
        return known[term]

    def key(self, term: Expr) -> Hashable:
        """The same only for terms that are equal, and for most of those."""
        self.leaves(term)
        return term if term in self._branching else self.anywhere.key(term)

    def is_hard(self, term: Expr) -> bool:
        self.leaves(term)
        return term in self._hard

    def view(self, facts: Facts) -> _View:
        if len(facts) > _FIRST + _LAST:
            facts = (*facts[:_FIRST], *facts[-_LAST:])
        if facts not in self._views:
            for fact in facts:
                if fact not in self._parts:
                    self._parts[fact] = _conjuncts(fact)
            parts = dict.fromkeys(part for fact in facts for part in self._parts[fact])
            self._views[facts] = _View(self, facts, tuple(parts))
        return self._views[facts]


class _View:
    """The bounds under one set of facts."""

    def __init__(self, ranges: Ranges, facts: Facts, parts: Facts) -> None:
        self._ranges, self._facts, self.parts = ranges, facts, parts
        self._bounds: dict[Expr, Span] = {}
        self._compared: dict[Expr, list[tuple[Op, Expr]]] = defaultdict(list)
        for part in parts:
            if part.op in MIRRORED and part.args[0].type is types.INT:
                self._compared[part.args[0]].append((part.op, part.args[1]))
                self._compared[part.args[1]].append((MIRRORED[part.op], part.args[0]))

    def bounds(self, term: Expr, branches: int = _MAX_BRANCHES) -> Span:
        known = self._bounds
        for node in () if term in known else postorder([term], known):
            if node.type is types.INT:
                # Within an arm, only a choice that is the whole arm gets to know more.
                own = branches if branches == _MAX_BRANCHES or node is term else 0
                known[node] = self._narrowed(node, self._derived(node, own))
            else:
                known[node] = 0, 1
        return known[term] if self._ranges.is_hard(term) else self._operand(term)

    def ceiling(self, term: Expr) -> Expr | None:
        if term.op in ops.DIVISIONS and term.op is not ops.CEILDIV:
            x, d = term.args
            if self.bounds(x)[0] < 0 or self.bounds(d)[0] < 1:
                return None
            if term.op in ops.QUOTIENT:
                return d
            above = self.ceiling(x)
            return None if above is None else make(ops.CEILDIV, above, d)
        return next(
            (other for op, other in self._compared.get(term, [])[::-1] if op is ops.LT), None
        )

    def _operand(self, term: Expr) -> Span:
        if term.op is ops.CONST or self._ranges.is_hard(term):
            return self._bounds[term]
        return _meet(self._bounds[term], self._ranges.algebraic(self._facts, term))

    def _narrowed(self, node: Expr, span: Span) -> Span:
        for op, other in self._compared.get(node, ()):
            low, high = self._ranges.bounds((), other)
            if op is ops.NE:
                span = _meet(span, (span[0] + (span[0] == low == high), span[1]))
                continue
            low = span[0] if op in (ops.LT, ops.LE) else low + (op is ops.GT)
            high = span[1] if op in (ops.GT, ops.GE) else high - (op is ops.LT)
            span = _meet(span, (low, high))
        return span

    def _derived(self, node: Expr, branches: int) -> Span:
        ranges, op = self._ranges, node.op
        if not node.args:
            return (
                (node.value, node.value) if op is ops.CONST else ranges.algebraic(self._facts, node)
            )
        if op is ops.WHERE:
            conditions = node.args[0], make(ops.NOT, node.args[0])
            arms = [
                ranges.view((*self._facts, condition)).bounds(arm, branches - 1)
                if branches and arm.op is not ops.CONST and arm.depth <= _MAX_ARM_DEPTH
                else self._bounds[arm]
                for condition, arm in zip(conditions, node.args[1:], strict=True)
            ]
            return interval.join(*arms)
        is_hard = ranges.is_hard(node)
        span = _of_operation(
            op, [self._operand(a) if is_hard else self._bounds[a] for a in node.args]
        )
        if is_hard and op in (ops.DIV, ops.TDIV):
            if (above := self.ceiling(node)) is not None:
                span = _meet(span, (span[0], ranges.algebraic(self._facts, above)[1] - 1))
        elif is_hard and op in (ops.ADD, ops.SUB) and span[0] < 0:
            is_related = ranges.leaves(node.args[0]) & ranges.leaves(node.args[1])
            if is_related and divisions([node]):  # it may be a remainder
                span = _meet(span, ranges.algebraic(self._facts, node))
        return span


def _meet(a: Span, b: Span) -> Span:
    """Where nothing is in both, no run gets to, and either will do."""
    low, high = interval.meet(a, b)
    return (low, high) if low <= high else a


def _of_operation(op: Op, spans: list[Span]) -> Span:
    if op in (ops.SHL, ops.SHR):  # C defines no other counts
        low, high = (min(max(end, 0), _MAX_SHIFT) for end in spans[1])
        spans = [spans[0], (low, high)]
    return of_operation(op, spans, defined=True)


def _conjuncts(fact: Expr) -> list[Expr]:
    """`not (a or b)`, which an early return leaves, counts as two."""
    found, stack = [], conjuncts(fact)[::-1]
    while stack:
        part = stack.pop()
        inner = part.args[0] if part.op is ops.NOT else None
        if inner is not None and inner.op is ops.OR:
            stack += [make(ops.NOT, arm) for arm in inner.args[::-1]]
        elif inner is not None and inner.op is ops.NOT:
            stack += conjuncts(inner.args[0])[::-1]
        elif inner is not None and inner.op in _OPPOSITE:
            found.append(make(_OPPOSITE[inner.op], *inner.args))
        else:
            found.append(part)
    return found


def _sides(fact: Expr) -> list[Expr]:
    """The terms that a comparison is about. For `x % n == 0`, that is `x` too."""
    sides = [side for side in fact.args if side.args]
    return [*sides, *(s.args[0] for s in sides if s.op in ops.QUOTIENT and s.args[0].args)]
