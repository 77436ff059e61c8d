"""Converts tinygrad's integer UOps to terms and back."""

from __future__ import annotations

from typing import Any

from tinygrad.dtype import dtypes
from tinygrad.uop.ops import GroupOp, Ops, UOp, range_str

from egraph_simp.errors import Error
from egraph_simp.interop.objects import typed
from egraph_simp.interop.objects.origins import as_node_list, within_depth_of
from egraph_simp.interop.objects.typed import ONE_BIT, WEAK, Description
from egraph_simp.interop.rewriting import shortened
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr
from egraph_simp.terms.inputs import Sources
from egraph_simp.terms.widths import INT64, IntType, sized

_TYPES = {d: sized(d.bitsize, not dtypes.is_unsigned(d)) for d in dtypes.ints}
_TYPES |= {dtypes.weakint: WEAK, dtypes.bool: ONE_BIT}
_DTYPES = {kind: dtype for dtype, kind in _TYPES.items()}

_ON_INTEGERS = {
    Ops.ADD: ops.ADD,
    Ops.SUB: ops.SUB,
    Ops.MUL: ops.MUL,
    Ops.NEG: ops.NEG,
    Ops.FLOORDIV: ops.DIV,
    Ops.FLOORMOD: ops.MOD,
    Ops.CDIV: ops.TDIV,
    Ops.CMOD: ops.TMOD,
    Ops.MAX: ops.MAX,
    Ops.AND: ops.BITAND,
    Ops.OR: ops.BITOR,
    Ops.XOR: ops.XOR,
    Ops.SHL: ops.SHL,
    Ops.SHR: ops.SHR,
    Ops.CMPLT: ops.LT,
    Ops.CMPNE: ops.NE,
    Ops.CMPEQ: ops.EQ,
    Ops.WHERE: ops.WHERE,
}
_ON_BOOLEANS = {Ops.AND: ops.AND, Ops.MUL: ops.AND, Ops.XOR: ops.NE}
_ON_BOOLEANS |= dict.fromkeys((Ops.OR, Ops.ADD, Ops.MAX), ops.OR)

_DIRECT = {op: code for code, op in _ON_INTEGERS.items()} | {ops.AND: Ops.AND, ops.OR: Ops.OR}
# tinygrad's own operators build these forms, and its rules match only them.
_SPELT = {
    ops.SUB: lambda a, b: a.alu(Ops.SUB, b) if dtypes.is_unsigned(a.dtype) else a - b,
    ops.NEG: lambda a: -a,
    ops.INVERT: lambda a: ~a,
    ops.MIN: UOp.minimum,
    ops.GT: lambda a, b: b < a,
    ops.GE: lambda a, b: a >= b,
    ops.LE: lambda a, b: a <= b,
    ops.EQ: UOp.eq,
    ops.NOT: UOp.logical_not,
}


@within_depth_of("tinygrad")
def from_tinygrad(uops: Any) -> Any:
    """Returns a term for a UOp, or a list for a list. Convert together what belongs together."""
    roots, single = as_node_list(uops)
    for root in roots:
        if _type_of(root) and root._shape:
            raise Error(f"{root.op} has the shape {root._shape}; only scalars convert")
    # Invalid spreads through arithmetic as no integer does. A root's own gate alone is read.
    poisoned: set[Any] = set()
    for node in UOp.sink(*roots).toposort(
        lambda u: u.op is Ops.SINK or is_operation(u) or u.is_invalid
    ):
        if node.is_invalid or not poisoned.isdisjoint(node.src):
            poisoned.add(node)

    def describe(node: Any) -> Description:
        if node.is_invalid:
            return Description(node, WEAK, is_marker=True)
        is_gate = node.op is Ops.WHERE and node.src[2].is_invalid
        if node in poisoned and not (is_gate and poisoned.isdisjoint(node.src[:2])):
            return Description(node, _type_of(node))
        return _describe(node)

    terms = typed.read(_PEER, roots, describe)
    return terms[0] if single else terms


@within_depth_of("tinygrad")
def to_tinygrad(terms: Sources, assume: Sources = (), *, like: Any = None) -> Any:
    """Returns a UOp for a term, or a list for a list.

    Each has the type of its counterpart in `like`.
    """
    return typed.write(_PEER, terms, assume, like, {})


def _type_of(node: Any) -> IntType | None:
    if not isinstance(node, UOp):
        raise Error(f"{shortened(node)} is a {type(node).__name__}, not a UOp")
    return _TYPES.get(node.dtype)


def is_operation(node: Any) -> bool:
    return node.op in GroupOp.ALU or node.op is Ops.CAST


def _describe(node: Any) -> Description:
    kind, code = _TYPES.get(node.dtype), node.op
    if kind is None:
        return Description(node, None)
    if code is Ops.CONST:
        return Description(node, kind, ops.CONST, value=int(node.val))
    if code is Ops.CAST:
        return Description(node, kind, operands=node.src, is_cast=True)
    if code is Ops.MULACC and kind != ONE_BIT:
        a, b, c = node.src
        return Description(node, kind, ops.ADD, (a.alu(Ops.MUL, b), c))
    if is_operation(node):
        op = (kind == ONE_BIT and _ON_BOOLEANS.get(code)) or _ON_INTEGERS.get(code)
        return Description(node, kind, op, node.src if op else ())
    if code in (Ops.RANGE, Ops.SPECIAL):
        name = f"r{range_str(node)}" if code is Ops.RANGE else node.arg
        return Description(node, kind, operands=(UOp.const(0), node.src[0]), name=name)
    var = node.src[0] if node.is_bound_var else node
    if var.op in (Ops.PARAM, Ops.BUFFER) and getattr(var.arg, "vmin_vmax", None):
        bounds = int(var.vmin), int(var.vmax)
        name, multiple = var.arg.name or "param", var.arg.multiple_of or 1
        return Description(node, kind, name=name, bounds=bounds, multiple=multiple)
    return Description(node, kind)


def _variable(var: Expr, kind: IntType) -> Any:
    if kind == ONE_BIT:
        return UOp.variable(var.value, False, True, dtypes.bool)
    limits = min(kind, INT64)  # Every variable in tinygrad has bounds.
    low = min(limits.low, var.high or 0) if var.low is None else var.low
    high = max(limits.high, low) if var.high is None else var.high
    return UOp.variable(var.value, low, high, _DTYPES[kind])


def _operation(term: Expr, first: Any, *others: Any) -> Any:
    if term.op in _SPELT:
        return _SPELT[term.op](first, *others)
    if term.op is ops.WHERE and others[0].is_invalid:  # `get_valid` looks for it in last place.
        return first.logical_not().where(*others[::-1])
    return first.alu(_DIRECT[term.op], *others)


_PEER = typed.Peer(
    name="tinygrad",
    key=id,
    type_of=_type_of,
    wraps=lambda kind: kind != WEAK,
    operators={*_DIRECT, *_SPELT},
    default=WEAK,
    is_eager=True,
    constant=lambda value, kind: UOp.const(value, _DTYPES[kind]),
    variable=_variable,
    operation=_operation,
    cast=lambda node, kind: node.cast(_DTYPES[kind]),
)
