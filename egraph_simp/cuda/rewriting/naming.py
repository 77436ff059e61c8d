"""Decides which values get a line of their own, and what they are called."""

from __future__ import annotations

from collections.abc import Callable

from egraph_simp.cuda.program import Assignment, Repeat, Text
from egraph_simp.cuda.rewriting.machine import may_trap
from egraph_simp.cuda.rewriting.target import Target
from egraph_simp.kernel.ir import Block, Let, Statement
from egraph_simp.kernel.speculation import always_evaluated
from egraph_simp.kernel.structure import (
    Substitution,
    definitions,
    regions,
    statements,
    uses,
    values,
    with_bodies,
    with_values,
)
from egraph_simp.terms import types
from egraph_simp.terms.expr import Expr, make, postorder, variables_of

_LONG_INDEX = 5  # operations
_CHEAP = ("+", "-", "*", "<<", ">>", "&", "cast", "<", "<=", ">", ">=", "==", "!=")
_VERBS = {"/": "div", "%": "mod"}


def for_readers(body: Block, target: Target, fresh: Callable[[Expr], Expr]) -> Block:
    """The same values, with the author's names back, and `target.labels` for all the other lets."""
    body = _Lines(target, fresh, definitions(body)).block(body)
    expand = definitions(body)
    for statement in statements(body):
        if isinstance(statement, Let) and (name := _by_shape(expand(statement.value), target)):
            target.labels.setdefault(expand(statement.value), name)
    roles: dict[Expr, str] = {}
    for statement in reversed(list(statements(body))):
        if isinstance(statement, Let):
            role = roles.get(statement.var, "t")
            name = "holds" if statement.var.type is types.BOOL else role
            name = target.labels.setdefault(expand(statement.value), name)
            inherited = name if name == role else f"{name}_base"
            roles |= dict.fromkeys(variables_of([statement.value]), inherited)
        else:
            roles |= _roles(statement, target)
    return body


def _size(term: Expr) -> int:
    return sum(bool(node.args) and node.op.symbol != "cast" for node in postorder([term]))


def _by_shape(meaning: Expr, target: Target) -> str | None:
    while meaning.op.symbol == "cast" and meaning not in target.quotients:
        meaning = meaning.args[0]
        if meaning in target.labels:
            return target.labels[meaning]
    operands = target.quotients.get(meaning, meaning.args if meaning.op.symbol in _VERBS else ())
    if operands:
        x, d = (target.stem(operand, "") for operand in operands)
        verb = _VERBS.get(meaning.op.symbol, "div")
        if x and d and x.isidentifier() and "_div_" not in x:
            return f"{x}_{verb}_{d}"
        return "quotient" if verb == "div" else "remainder"
    name = target.stem(meaning, "")
    return name if meaning.op.symbol == "*" and name.isidentifier() else None


def _roles(statement: Statement, target: Target) -> dict[Expr, str]:
    """A name for each let that the statement uses, from what it is used for."""
    origin, roles = statement.origin, {}
    holes = origin.holes if isinstance(origin, Text) else ()
    for hole, value in zip(holes, values(statement), strict=False):
        leaves = variables_of([value])
        read = [target.readings[leaf].variable for leaf in leaves if leaf in target.readings]
        if isinstance(origin, Assignment):
            role = f"{origin.target.name}_{'step' if origin.target in read else 'start'}"
        elif hole.base:
            role = f"{hole.base}_{'offset' if value.args else 'index'}"
        else:
            role = "limit" if value.type is types.BOOL else "t"
        roles |= dict.fromkeys(leaves, role)
    return roles


class _Lines:
    """Drops the lets that say less than their values, and adds those that the reader misses."""

    def __init__(self, target: Target, fresh: Callable[[Expr], Expr], expand: Substitution) -> None:
        self._target, self._fresh, self._expand = target, fresh, expand
        self._inline = Substitution()

    def block(self, body: Block, has_room: bool = True) -> Block:
        result: list[Statement] = []
        for statement in body:
            terms = [self._inline(value) for value in values(statement)]
            if isinstance(statement, Let) and self._is_idle(statement.value, terms[0]):
                self._inline[statement.var] = terms[0]
                continue
            new = with_values(statement, terms)
            if has_room and terms:
                *lets, new = self._with_lets(new)
                result += lets
            is_loop = isinstance(statement.origin, Repeat)
            inner = [self.block(r.body, not is_loop or n == 1) for n, r in enumerate(regions(new))]
            result.append(with_bodies(new, inner))
        return tuple(result)

    def _has_name(self, term: Expr) -> bool:
        meaning = self._expand(term)
        return meaning in self._target.labels or meaning in self._target.quotients

    def _is_idle(self, written: Expr, value: Expr) -> bool:
        is_cheap = all(node.op.symbol in _CHEAP for node in postorder([value]) if node.args)
        return not value.args or (is_cheap and _size(value) <= 1 and not self._has_name(written))

    def _with_lets(self, statement: Statement) -> list[Statement]:
        origin, roots = statement.origin, values(statement)
        certain = always_evaluated([use.value for use in uses(statement) if use.when is None])
        holes = origin.holes if isinstance(origin, Text) else ()
        indices = {root for hole, root in zip(holes, roots, strict=False) if hole.base}
        is_whole = isinstance(statement, Let) or isinstance(origin, Assignment)
        image: dict[Expr, Expr] = {}
        traps: set[Expr] = set()
        lets: list[Statement] = []
        for node in postorder(roots):
            new = image[node] = make(node.op, *[image[a] for a in node.args]) if node.args else node
            if may_trap(node) or not traps.isdisjoint(node.args):
                traps.add(node)
            if not node.args or node.op.symbol == "offset" or (is_whole and node is roots[0]):
                continue
            is_wanted = self._has_name(node) or (node in indices and _size(new) >= _LONG_INDEX)
            if is_wanted and (node in certain or node not in traps):
                image[node] = self._fresh(node)
                self._expand[image[node]] = self._expand(node)
                lets.append(Let(image[node], new, temporary=True))
        return [*lets, with_values(statement, [image[root] for root in roots])]
