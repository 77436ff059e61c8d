"""Finds the subterms that `where`, `and` and `or` may skip, and the conditions that guard them."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from typing import Final

from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, postorder

Path = tuple[tuple[Expr, bool], ...]
"""A path lists the conditions, with their outcomes, under which a subterm is evaluated."""

_MAX_VISITS: Final = 500


def eager_operands(node: Expr) -> tuple[Expr, ...]:
    """Returns the operands that are evaluated whenever the node is."""
    return node.args[:1] if node.op in ops.LAZY else node.args


def always_evaluated(roots: Sequence[Expr], only_risky: bool = False) -> dict[Expr, None]:
    """Returns the subterms that are evaluated whenever the roots are."""
    found: dict[Expr, None] = {}
    stack = list(reversed(roots))
    while stack:
        if (node := stack.pop()) not in found and (node.risky or not only_risky):
            found[node] = None
            stack += eager_operands(node)
    return found


def operand_paths(node: Expr, path: Path) -> list[tuple[Expr, Path]]:
    found = [(arg, path) for arg in node.args]
    for i in range(1, len(found)) if node.op in ops.LAZY else ():
        guard = node.args[0], i == 1 and node.op is not ops.OR
        if guard not in set(path):
            found[i] = node.args[i], (*path, guard)
    return found


def _is_eager(nodes: list[Expr]) -> bool:
    return ops.LAZY.isdisjoint([node.op for node in nodes])


def _containing(nodes: list[Expr], is_wanted: Callable[[Expr], bool]) -> dict[Expr, bool]:
    """Maps each wanted term to True, and each other term that contains one to False.

    Operands come first.
    """
    exposed: dict[Expr, bool] = {}
    for node in nodes:
        if (wanted := is_wanted(node)) or not exposed.keys().isdisjoint(node.args):
            exposed[node] = wanted
    return exposed


def common_paths(
    root: Expr, is_wanted: Callable[[Expr], bool], start: Path = ()
) -> list[tuple[Expr, Path]]:
    """Returns each wanted subterm, operands first, with the conditions that all its paths share."""
    if _is_eager(nodes := postorder([root])):
        return [(node, start) for node in nodes if is_wanted(node)]
    paths = {root: start}
    exposed = _containing(nodes, is_wanted)
    for node in reversed(exposed):
        for arg, path in operand_paths(node, paths[node]):
            if arg in exposed and (other := paths.setdefault(arg, path)) is not path:
                kept = set(other)
                paths[arg] = tuple([guard for guard in path if guard in kept])
    return [(node, paths[node]) for node, wanted in exposed.items() if wanted]


def each_path(
    root: Expr, is_wanted: Callable[[Expr], bool], start: Path = ()
) -> tuple[list[tuple[Expr, Path]], bool]:
    """Returns each wanted subterm once for each of its paths, and whether the list is complete."""
    if _is_eager(nodes := postorder([root])):
        return [(node, start) for node in reversed(nodes) if is_wanted(node)], True
    exposed = _containing(nodes, is_wanted)
    seen: dict[tuple[Expr, Path], None] = {}
    queue: deque[tuple[Expr, Path]] = deque([(root, start)])
    while queue and len(seen) < _MAX_VISITS + 2 * len(exposed):
        visit = queue.popleft()
        if visit[0] in exposed and visit not in seen:
            seen[visit] = None
            queue += operand_paths(*visit)
    return [visit for visit in seen if exposed[visit[0]]], not queue
