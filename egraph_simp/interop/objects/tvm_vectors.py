"""TVM's vectors. A term stands for one lane, whose number is the variable `Ramp(0, 1, lanes)`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tvm import tirx

from egraph_simp.errors import Error
from egraph_simp.terms import ops
from egraph_simp.terms.ops import Op


def lanes_of(node: Any) -> int:
    return int(node.ty.dtype.lanes)


def broadcast(node: Any, lanes: int) -> Any:
    """Returns the node with this many lanes."""
    if lanes_of(node) not in (1, lanes):
        raise Error(f"a vector of {lanes_of(node)} lanes stands where {lanes} are needed")
    return node if lanes_of(node) == lanes else tirx.Broadcast(node, lanes)


def lane_numbers(dtype: str, lanes: int) -> Any:
    return tirx.Ramp(tirx.const(0, dtype), tirx.const(1, dtype), lanes)


def cast(node: Any, dtype: str) -> Any:
    if (lanes := lanes_of(node)) == 1:
        return tirx.Cast(dtype, node)
    # A ramp of any other type may wrap between two lanes, and a wider one would not.
    if isinstance(node, tirx.Ramp) and str(node.base.ty.dtype) in ("int32", "int64"):
        return tirx.Ramp(node.base.astype(dtype), node.stride.astype(dtype), lanes)
    return tirx.Cast(f"{dtype}x{lanes}", node)


def as_ramp(op: Op, operands: Sequence[Any], lanes: int) -> Any:
    """Returns a sum or multiple of ramps as one ramp, which TVM can load at once, or else None."""
    if not all(isinstance(a, tirx.Ramp) or lanes_of(a) == 1 for a in operands):
        return None
    a, b = operands[0], operands[-1]
    if op is ops.NEG:
        return tirx.Ramp(-a.base, -a.stride, lanes)
    if op is ops.MUL and lanes_of(a) != lanes_of(b):
        ramp, factor = (a, b) if lanes_of(b) == 1 else (b, a)
        return tirx.Ramp(ramp.base * factor, ramp.stride * factor, lanes)
    if op is ops.ADD or op is ops.SUB:
        lines = [
            (x.base, x.stride) if lanes_of(x) > 1 else (x, tirx.const(0, x.ty)) for x in (a, b)
        ]
        return tirx.Ramp(*map(op.apply, *lines), lanes)
    return None
