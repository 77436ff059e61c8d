"""Bounds how far a float result may be from the evaluator's and still be right.

Without permissions the only freedom is the payload of a NaN that arithmetic produced.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from egraph_simp.terms import floats, ieee, ops
from egraph_simp.terms.custom import UserOp
from egraph_simp.terms.expr import Expr
from egraph_simp.terms.floats import ROUNDING
from egraph_simp.terms.types import Type

_PRODUCTS = frozenset(("fmul", "fma", "fdiv"))


class Slack(NamedTuple):
    error: float = 0.0  # It bounds the rounding errors so far.
    any_nan: bool = False  # A NaN's payload and sign are unspecified.


EXACT = Slack()


def slacks(
    nodes: Sequence[Expr], values: Mapping[Expr, Any], allow: frozenset[str]
) -> dict[Expr, Slack | None]:
    """Returns each node's slack at one point, or None where nothing is promised of its value."""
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
    # A sum of exact operands is rounded otherwise only if it may be regrouped.
    is_loose = error or "reassociate" in allow or family in _PRODUCTS
    if allow & ROUNDING and is_loose and not copies:
        bound = _rounding_error(node, values, [s.error for s in given], "reassociate" in allow)
        return None if bound is None else Slack(bound, any_nan)
    return Slack(error, any_nan)


def _rounding_error(
    node: Expr, values: Mapping[Expr, Any], errors: list[float], folds_constants: bool
) -> float | None:
    """Bounds the node's rounding error. It is None if rounding decides finiteness."""
    family, lane = node.op.family, floats.lane_type(node.type)
    operands = [_numbers(arg, values) for arg in node.args if arg.type.is_float]
    by_zero = family == "fdiv" and 0 in operands[1]
    if by_zero or not all(math.isfinite(x) for lanes in operands for x in lanes):
        # The result is a zero, an infinity or a NaN, and only the operands' signs decide which.
        pairs = zip(operands, errors, strict=False)
        is_sure = family not in _PRODUCTS or not any(e and abs(x[0]) <= 2 * e for x, e in pairs)
        is_plain = node.type.lanes == 1 and not isinstance(node.op, UserOp)
        return 0.0 if is_sure and is_plain else None
    size = max(map(abs, _numbers(node, values)))
    error = _inherited(node, values, errors, size)
    error += math.ldexp(size, -lane.fraction) + ieee.decode(lane, 1)
    for term in node.args if folds_constants and family not in ("fmul", "fdiv") else ():
        if term.op is ops.CONST and term.type.is_float:
            error += math.ldexp(max(map(abs, _numbers(term, values))), -lane.fraction)
    return error if size + 2 * error < ieee.decode(lane, ieee.infinity(lane) - 1) else None


def _inherited(node: Expr, values: Mapping[Expr, Any], errors: list[float], size: float) -> float:
    """Returns the error in a result of this size that comes from the errors of its operands."""
    if node.op.family not in _PRODUCTS:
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
    # A comparison is reliable unless its operands are close.
    if error and node.op.symbol in ops.PRECEDENCE:
        return None if abs(first[0] - _numbers(node.args[1], values)[0]) <= 2 * error else EXACT
    return None if error else EXACT


def is_tight(kind: Type, expected: int, slack: Slack) -> bool:
    """Returns whether the value is finite, and the slack leaves at least its sign certain."""
    if not kind.is_float:
        return True
    numbers = floats.values(kind, expected)
    is_wide = slack.error and 2 * slack.error >= max(map(abs, numbers))
    return not is_wide and all(map(math.isfinite, numbers))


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
