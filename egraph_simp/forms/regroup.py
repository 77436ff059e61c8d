"""Adds up all the sums of a plan afresh, so that they share their common parts."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Final

from egraph_simp.forms.plan import Plan, Step, is_leaf, is_linear, pruned
from egraph_simp.forms.sums import Adder, Parts
from egraph_simp.normal.values import Algebra, Value
from egraph_simp.terms import ops

_MAX_PARTS: Final = 16  # The pairs of a longer sum are not counted.
_MAX_ROUNDS: Final = 24
_Pair = tuple[Value, int, Value, int]


def materialised_values(plan: Plan, roots: Sequence[Value]) -> list[Value]:
    """Returns the values that need a result of their own. A partial sum used once is left out."""
    uses: Counter[Value] = Counter()
    for step in plan.values():
        for arg in step[1]:
            uses[arg] += 1 if is_linear(step) else 2
    uses.update([*roots, *roots])
    return [v for v, step in plan.items() if uses[v] > 1 or not is_linear(step)]


def regroup(
    algebra: Algebra,
    plan: Plan,
    roots: Sequence[Value],
    frequency: Callable[[Value], float] | None,
    keep_shared: bool,
) -> Plan:
    """Again and again, the pair of terms that most sums have in one ratio becomes one term."""
    steps = {value: signs for value, step in plan.items() if (signs := _signs(value, step))}
    wanted = set(roots)
    for value, step in plan.items():
        if value not in steps:
            wanted.update(step[1])
    if keep_shared:
        wanted.update(v for v in materialised_values(plan, roots) if plan[v][0] is not ops.MUL)
    flat: dict[Value, Parts] = {}
    for value, signs in steps.items():
        flat[value] = _flatten(algebra, signs, flat, wanted)
    sums = {value: parts for value, parts in flat.items() if value in wanted}
    rank = {algebra.one: -1}
    for parts in sums.values():
        for part in parts:
            rank.setdefault(part, len(rank))
    for _ in range(_MAX_ROUNDS):
        if not _share_pair(algebra, sums, rank, frequency):
            break
    return _assemble(algebra, plan, roots, sums, frequency)


def _signs(value: Value, step: Step) -> list[tuple[Value, int]]:
    """The operands with their coefficients, if adding those up gives this very value.

    Under an assumed equation, a sum may stand for a value that only equals it.
    """
    op, args = step
    if not is_linear(step):
        return []
    if op is ops.MUL or op is ops.NEG:
        signs = [(args[0], -1 if op is ops.NEG else args[1].const)]
    else:
        signs = [(args[0], 1), (args[1], 1 if op is ops.ADD else -1)]
    total = sum([(arg.linear + arg.const) * sign for arg, sign in signs])
    return signs if total == value.linear + value.const else []


def _flatten(
    algebra: Algebra, signs: list[tuple[Value, int]], flat: dict[Value, Parts], wanted: set[Value]
) -> Parts:
    parts: Parts = {}
    for arg, sign in signs:
        inner = flat[arg] if arg in flat and arg not in wanted else {arg: 1}
        for part, k in (inner if arg.terms else {algebra.one: arg.const}).items():
            parts[part] = parts.get(part, 0) + k * sign
    return {part: k for part, k in parts.items() if k}


def _share_pair(
    algebra: Algebra,
    sums: dict[Value, Parts],
    rank: dict[Value, int],
    frequency: Callable[[Value], float] | None,
) -> bool:
    holders: dict[_Pair, list[Value]] = {}
    for value, parts in sums.items():
        if 1 < len(parts) <= _MAX_PARTS:
            for a, b in itertools.combinations(sorted(parts, key=rank.__getitem__), 2):
                unit = math.gcd(parts[a], parts[b]) * (1 if parts[b] > 0 else -1)
                holders.setdefault((a, parts[a] // unit, b, parts[b] // unit), []).append(value)
    shared = [pair for pair, users in holders.items() if len(users) > 1]
    if not shared:
        return False

    def merit(pair: _Pair) -> tuple[float, ...]:
        a, j, b, k = pair
        calm = -max(frequency(a), frequency(b)) if frequency else 0
        whole = any(len(sums[user]) == 2 for user in holders[pair])
        return calm, len(holders[pair]), whole, abs(j) == 1 or k == 1, a is not algebra.one

    a, j, b, k = pair = max(shared, key=merit)
    # Keep the factor that all users share inside, where it costs nothing more.
    unit = math.gcd(*[sums[user][b] // k for user in holders[pair]])
    if unit != min(abs(sums[user][b] // k) for user in holders[pair]) or (abs(j) == 1 == k):
        unit = 1
    unit *= -1 if all(sums[user][b] < 0 for user in holders[pair]) and j < 0 else 1
    common = algebra.add(algebra.scale(a, j * unit), b, k * unit)
    for user in holders[pair]:
        if user is not common:
            parts = sums[user]
            del parts[a]
            times = parts.pop(b) // (k * unit)
            parts[common] = parts.get(common, 0) + times
            if not parts[common]:
                del parts[common]
    sums[common] = {a: j * unit, b: k * unit}
    rank.setdefault(common, len(rank))
    return True


def _assemble(
    algebra: Algebra,
    old: Plan,
    roots: Sequence[Value],
    sums: dict[Value, Parts],
    frequency: Callable[[Value], float] | None,
) -> Plan:
    plan: Plan = {}
    adder = Adder(algebra, plan, frequency)
    entered: set[Value] = set()
    stack = [(root, False) for root in reversed(roots)]
    while stack:
        value, ready = stack.pop()
        if value in plan or is_leaf(value):
            continue
        is_sum = value in sums and (value not in old or bool(_signs(value, old[value])))
        if not ready:
            if value in entered:  # Two sums have come to be made of each other.
                return old
            entered.add(value)
            stack.append((value, True))
            stack += [(arg, False) for arg in (sums[value] if is_sum else old[value][1])]
        elif is_sum:
            parts = sums[value].copy()
            adder.add(parts, parts.pop(algebra.one, 0))
        else:
            plan[value] = old[value]
    return pruned(plan, roots)
