"""How far a float result may be from the evaluator's, and still be right.

Without permissions the only freedom is the payload of a NaN that arithmetic produced.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from egraph_simp.terms import floats, ieee, ops
from egraph_simp.terms.expr import Expr
from egraph_simp.terms.types import Type

ROUNDING = frozenset(("reassociate", "reciprocal", "contract"))
"""The permissions under which a result may be rounded otherwise."""


class Slack(NamedTuple):
    error: float = 0.0  # a bound on the rounding errors so far
    any_nan: bool = False  # a NaN's payload and sign are unspecified


EXACT = Slack()


def slacks(
    nodes: Sequence[Expr], values: Mapping[Expr, Any], allow: frozenset[str]
) -> dict[Expr, Slack | None]:
    """For each node at one point; None where nothing is promised about its value."""
    found: dict[Expr, Slack | None] = {}
    for node in nodes:
        given = [found[a] for a in node.args]
        if values[node] is None or (given and given[0] is None):
            found[node] = None
        elif node.op is ops.WHERE:
            found[node] = given[1 if values[node.args[0]] else 2]
        elif node.op in ops.LAZY:
            found[node] = given[1] if bool(values[node.args[0]]) == (node.op is ops.AND) else EXACT
        elif None in given:
            found[node] = None
        else:
            rule = _of_float if node.type.is_float else _of_other
            found[node] = rule(node, values, [s for s in given if s], allow)
    return found


def _numbers(node: Expr, values: Mapping[Expr, Any]) -> list[float]:
    return floats.values(node.type, values[node])


def _of_float(
    node: Expr, values: Mapping[Expr, Any], given: list[Slack], allow: frozenset[str]
) -> Slack | None:
    family, result = node.op.family, _numbers(node, values)
    nan, inf = any(map(math.isnan, result)), any(map(math.isinf, result))
    if node.op is not ops.CONST and ((nan and "no_nans" in allow) or (inf and "no_infs" in allow)):
        return None
    if family == "fdiv" and "no_signed_zeros" in allow and 0 in _numbers(node.args[1], values):
        return None
    copies = not node.args or family in floats.KEEPS_BITS
    any_nan = nan and ("ignore_nan_payload" in allow or not copies or any(s.any_nan for s in given))
    error = max([s.error for s in given], default=0.0)
    if allow & ROUNDING and (node.op is ops.CONST or not copies):
        size, lane = max(map(abs, result)), floats.lane_type(node.type)
        error = _inherited(node, values, [s.error for s in given], size)
        error += math.ldexp(size, -lane.fraction) + ieee.decode(lane, 1)
        if nan or not math.isfinite(error):
            return None
    return Slack(error, any_nan)


def _inherited(node: Expr, values: Mapping[Expr, Any], errors: list[float], size: float) -> float:
    """The error in a result of this size that comes from the errors of its operands."""
    if node.op.family not in ("fmul", "fma", "fdiv"):
        return sum(errors)
    a, b = ([abs(x) for x in _numbers(arg, values)] for arg in node.args[:2])
    if node.op.family == "fdiv":
        room = min(b) - 2 * errors[1]
        return (errors[0] + size * errors[1]) / room if room > 0 else math.inf
    return max(a) * errors[1] + max(b) * errors[0] + errors[0] * errors[1] + sum(errors[2:])


def _of_other(
    node: Expr, values: Mapping[Expr, Any], given: list[Slack], allow: frozenset[str]
) -> Slack | None:
    if not node.args or not node.args[0].type.is_float:
        return EXACT
    first, error = _numbers(node.args[0], values), sum(s.error for s in given)
    if node.op.family == "bits" and (
        given[0].any_nan or ("no_signed_zeros" in allow and 0 in first)
    ):
        return None
    if error and node.op.symbol in ops.PRECEDENCE:  # a comparison, which is safe if it is not close
        return EXACT if abs(first[0] - _numbers(node.args[1], values)[0]) > 2 * error else None
    return None if error else EXACT


def agree(kind: Type, expected: int, found: int, slack: Slack, allow: frozenset[str]) -> bool:
    if expected == found or not kind.is_float:
        return expected == found
    lane = floats.lane_type(kind)
    for p, q in zip(ieee.lanes(kind, expected), ieee.lanes(kind, found), strict=True):
        a, b = ieee.decode(lane, p), ieee.decode(lane, q)
        if not (
            p == q
            or (slack.any_nan and math.isnan(a) and math.isnan(b))
            or (a == b and "no_signed_zeros" in allow)
            or (slack.error and abs(a - b) <= 2 * slack.error)
        ):
            return False
    return True
