"""Searches briefly for points at which two forms differ, without the simplifier's analyses.

Z3 finds a wrong multiplier at once where it stands alone, and seldom inside a long index. So it is
asked about small suspects as well as whole expressions. A point may therefore be a false alarm,
which the caller finds out by evaluating the forms there.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from egraph_simp.smt.check import premises_of, replacement_claim
from egraph_simp.smt.facts import check_fact
from egraph_simp.smt.interrupts import interruptible
from egraph_simp.smt.sampling import Point
from egraph_simp.smt.verdict import Verdict
from egraph_simp.terms import ops
from egraph_simp.terms.custom import expand
from egraph_simp.terms.definedness import conjunction, requirement
from egraph_simp.terms.expr import TRUE, Expr, postorder
from egraph_simp.terms.order import canonical
from egraph_simp.terms.types import INT

_Suspect: TypeAlias = tuple[Expr, Expr, Expr]  # It holds a path condition, and two terms.

_MAX_QUERIES = 32  # Whole expressions get this many queries, and suspects as many again.
_MAX_WORK = 6000  # The queries of each kind have this many nodes in all.
_LEAST_MULTIPLIER = 256  # A smaller multiplier errs within the first few hundred dividends.


class SearchResult(NamedTuple):
    points: list[Point]  # Each meets the facts, and may lack a variable that is not in them.
    proved: bool  # There is no counterexample.


@interruptible
def search(
    before: Sequence[Expr], after: Sequence[Expr], facts: Sequence[Expr], allow: frozenset[str]
) -> SearchResult:
    """Searches for a fixed count of Z3's steps, so the outcome is the same on any machine."""
    forms = (canonical(expand(form)) for form in (before, after))
    pairs = list(dict.fromkeys((a, b) for a, b in zip(*forms, strict=True) if a is not b))
    known = premises_of(TRUE, facts)
    size = -(-len(pairs) // _MAX_QUERIES) or 1
    groups = [pairs[start : start + size] for start in range(0, len(pairs), size)]
    claims = (
        conjunction(
            _implies(premises_of(a, [], allow=allow), replacement_claim(a, b, allow=allow))
            for a, b in group
        )
        for group in groups
    )
    verdicts = list(_ask(claims, known))
    doubted = [
        pair
        for group, verdict in itertools.zip_longest(groups, verdicts)
        if verdict is None or verdict.status == "unknown"
        for pair in group
    ]
    suspects = itertools.chain(
        _multipliers([form for pair in doubted for form in pair]), _differences(doubted)
    )
    local = (_implies([path], u == v) for path, u, v in suspects if (u, v) not in doubted)
    points = [dict(v.point) for v in (*verdicts, *_ask(local, known)) if v.status == "refuted"]
    return SearchResult(points, not points and not doubted)


def _implies(premises: Sequence[Expr], fact: Expr) -> Expr:
    premise = conjunction(premises)
    return fact if premise is TRUE else ~premise | fact


def _ask(claims: Iterable[Expr], facts: Sequence[Expr]) -> Iterator[Verdict]:
    work = 0
    for claim in itertools.islice(claims, _MAX_QUERIES):
        if (work := work + len(postorder([claim, *facts]))) > _MAX_WORK:
            return
        yield check_fact(claim, facts, quick=True)


def _paths(node: Expr, path: Expr) -> list[Expr]:
    """Returns the condition under which each operand matters, given the node's own `path`."""
    if node.op not in ops.LAZY:
        return [conjunction([path, requirement(node)])] * len(node.args)
    taken, skipped = (conjunction([path, fact]) for fact in (node.args[0], ~node.args[0]))
    return [path, skipped] if node.op is ops.OR else [path, taken, skipped][: len(node.args)]


def _differences(pairs: Sequence[tuple[Expr, Expr]]) -> Iterator[_Suspect]:
    """Yields the integer subterms in which two forms differ, below their common operations."""
    stack, seen = [(TRUE, a, b) for a, b in reversed(pairs)], set()
    while stack:
        path, a, b = stack.pop()
        if a is b or (a, b) in seen:
            continue
        seen.add((a, b))
        same = [x is y for x, y in zip(a.args, b.args, strict=True)] if a.op is b.op else []
        if any(same) or (len(same) == 1 and a.args[0].type is b.args[0].type):
            stack += zip(_paths(a, path), a.args, b.args, strict=True)
        elif a.type is INT and b.type is INT:
            yield path, a, b


def _multipliers(roots: Sequence[Expr]) -> Iterator[_Suspect]:
    """Yields each `x*m >> s` beside the division that it comes nearest to."""
    paths = dict.fromkeys(roots, TRUE)
    for node in reversed(postorder(roots)):
        for arg, path in zip(node.args, _paths(node, paths[node]), strict=True):
            if path is TRUE or arg not in paths:
                paths[arg] = path
        if node.op in (ops.SHR, ops.DIV, ops.TDIV) and node.args[0].op is ops.MUL:
            (x, factor), last = node.args[0].args, node.args[1]
            if factor.op is last.op is ops.CONST and factor.value >= _LEAST_MULTIPLIER:
                scale = 1 << min(max(last.value, 0), 256) if node.op is ops.SHR else last.value
                if (divisor := (2 * scale + factor.value) // (2 * factor.value)) > 1:
                    yield conjunction([paths[node], x >= 0]), node, x // divisor
