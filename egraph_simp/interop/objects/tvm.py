"""Converts TVM's integer expressions to terms and back."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Callable, Mapping
from typing import Any

from tvm import ir, tirx
from tvm_ffi import StructuralKey

from egraph_simp.errors import Error
from egraph_simp.interop.objects import tvm_vectors as vectors
from egraph_simp.interop.objects import typed
from egraph_simp.interop.objects.origins import as_node_list, foreign_object
from egraph_simp.interop.objects.typed import ONE_BIT, Description
from egraph_simp.interop.rewriting import shortened
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, variables_of
from egraph_simp.terms.inputs import Sources, as_list, is_single
from egraph_simp.terms.types import BOOL
from egraph_simp.terms.widths import INT32, IntType, sized

_CLASSES = {
    ops.ADD: tirx.Add,
    ops.SUB: tirx.Sub,
    ops.MUL: tirx.Mul,
    ops.DIV: tirx.FloorDiv,
    ops.MOD: tirx.FloorMod,
    ops.TDIV: tirx.Div,
    ops.TMOD: tirx.Mod,
    ops.MIN: tirx.Min,
    ops.MAX: tirx.Max,
    ops.BITAND: tirx.BitwiseAnd,
    ops.BITOR: tirx.BitwiseOr,
    ops.XOR: tirx.BitwiseXor,
    ops.INVERT: tirx.BitwiseNot,
    ops.SHL: tirx.LShift,
    ops.SHR: tirx.RShift,
    ops.LT: tirx.LT,
    ops.LE: tirx.LE,
    ops.GT: tirx.GT,
    ops.GE: tirx.GE,
    ops.EQ: tirx.EQ,
    ops.NE: tirx.NE,
    ops.AND: tirx.And,
    ops.OR: tirx.Or,
    ops.NOT: tirx.Not,
    ops.WHERE: tirx.Select,
}
_OPERATORS = {cls: op for op, cls in _CLASSES.items()}
_ON_BOOLEANS = {ops.BITAND: ops.AND, ops.BITOR: ops.OR, ops.XOR: ops.NE, ops.INVERT: ops.NOT}


def from_tvm(exprs: Any, ranges: Mapping[Any, Any] | None = None) -> Any:
    """Returns a term for a TVM expression, or a list for a list.

    Convert together what belongs together. `ranges` maps a `Var` or a name to an `ir.Range`, or to
    inclusive integers `(low, high)`.

    Equal loads count as one value, and an `if_then_else` around a load or a call stays whole. A
    vector converts as one of its lanes, and `to_tvm` gives back a `Ramp` or, with `like`, a
    `Broadcast`.
    """
    roots, single = as_node_list(exprs)
    if not isinstance(ranges, Mapping | None):
        raise Error("ranges must map each Var to an ir.Range or to (low, high)")
    spans = {
        var if isinstance(var, str) else handle(_expression(var)): span
        for var, span in (ranges or {}).items()
    }
    describe = functools.partial(_describe, spans, functools.cache(vectors.lane_numbers))
    terms = typed.read(_PEER, [_expression(root) for root in roots], describe)
    return terms[0] if single else terms


def to_tvm(
    terms: Sources,
    assume: Sources = (),
    *,
    like: Any = None,
    symbols: Mapping[str, Any] | None = None,
) -> Any:
    """Returns a TVM expression for a term, or a list for a list.

    Each result takes the type of its counterpart in `like`. A variable that did not come from
    TVM is looked up by name in `symbols`, or else made anew.
    """
    variables = variables_of(term for term in as_list(terms) if isinstance(term, Expr))
    nodes = [node for var in variables if (node := foreign_object(var, _PEER.name)) is not None]
    # No lane of a vector can skip an operand.
    has_vector = any(vectors.lanes_of(node) > 1 for node in nodes)
    peer = dataclasses.replace(_PEER, is_eager=has_vector)
    results = typed.write(peer, as_list(terms), assume, like, symbols or {})
    if like is not None:
        widths = [vectors.lanes_of(_expression(node)) for node in as_node_list(like)[0]]
        results = list(map(vectors.broadcast, results, widths))
    return results[0] if is_single(terms) else results


def arithmetic_operands(node: Any) -> tuple[Any, ...] | None:
    """Returns the operands of an integer operation, none for a leaf, or None for anything else."""
    if _type_of(node) is None:
        return None
    if isinstance(node, tirx.Var | tirx.IntImm):
        return ()
    if isinstance(node, tirx.Ramp):
        return node.base, node.stride
    is_operation = type(node) in _OPERATORS or type(node) in (tirx.Cast, tirx.Broadcast)
    return tuple(_describe({}, vectors.lane_numbers, node).operands) if is_operation else None


def _expression(node: Any) -> Any:
    if isinstance(node, int) and node.bit_length() < 64:
        return tirx.const(node)
    # TVM defers `a == b` until it is asked for the object.
    node = node.asobject() if hasattr(type(node), "asobject") else node
    node = node.var if isinstance(node, tirx.IterVar) else node
    if not isinstance(node, ir.Expr):
        raise Error(f"{shortened(node)} is a {type(node).__name__}, not a TVM expression")
    return node


def handle(node: Any) -> int:
    """Identifies a node by its handle, because `==` on TVM's objects builds an expression."""
    return int(node.__chandle__())


@functools.lru_cache(maxsize=64)
def _named_type(name: str) -> IntType | None:
    """Returns the type of this name, or for a vector that of one lane."""
    name = re.sub(r"x[0-9]+$", "", name)
    match = re.fullmatch(r"(u?)int(8|16|32|64)", name)
    return sized(int(match[2]), not match[1]) if match else ONE_BIT if name == "bool" else None


def _type_of(node: Any) -> IntType | None:
    kind = _expression(node).ty
    return _named_type(str(kind.dtype)) if isinstance(kind, ir.PrimType) else None


def _type_name(kind: IntType) -> str:
    return "bool" if kind == ONE_BIT else kind.name


def _describe(
    spans: Mapping[int | str, Any], lane_numbers: Callable[[str, int], Any], node: Any
) -> Description:
    kind, cls = _type_of(node), type(node)
    if kind is None:
        return Description(node, None)
    if op := _OPERATORS.get(cls):
        if op is ops.WHERE:
            return Description(node, kind, op, (node.condition, node.true_value, node.false_value))
        operands = (node.a,) if op.arity == 1 else (node.a, node.b)
        return Description(
            node, kind, _ON_BOOLEANS.get(op, op) if kind == ONE_BIT else op, operands
        )
    if cls is tirx.IntImm:
        return Description(node, kind, ops.CONST, value=node.value)
    if cls is tirx.Cast:
        return Description(node, kind, operands=(node.value,), is_cast=True)
    if cls is tirx.Broadcast:
        return Description(node, kind, operands=(node.value,), is_cast=True)
    if cls is tirx.Ramp:
        lanes = vectors.lanes_of(node)
        if handle(numbers := lane_numbers(kind.name, lanes)) == handle(node):
            return Description(node, kind, name="lane", bounds=(0, lanes - 1))
        steps = tirx.Mul(numbers, tirx.Broadcast(node.stride, lanes))
        return Description(node, kind, ops.ADD, (node.base, steps))
    if isinstance(node, tirx.Var):
        by_name = spans.get(str(node.name), (None, None))
        return _variable(node, kind, spans.get(handle(node), by_name))
    if isinstance(node, ir.Call) and isinstance(node.op, ir.Op):
        function = node.op.name.rpartition(".")[2]
        if function == "if_then_else":
            return Description(node, kind, ops.WHERE, tuple(node.args), is_lazy=True)
        if function == "likely":
            return Description(node, kind, operands=tuple(node.args), is_cast=True)
    if isinstance(node, ir.TensorLoad):  # Each `A[i]` that is written makes a node of its own.
        return Description(node, kind, identity=StructuralKey(node))
    return Description(node, kind)


def _variable(node: Any, kind: IntType, span: Any) -> Description:
    name = str(node.name) or "v"
    match span:
        case ir.Range():
            return Description(node, kind, operands=(span.min, span.extent), name=name)
        case (int() | None as low, int() | None as high):
            return Description(node, kind, name=name, bounds=(low, high))
    raise Error(f"the range of {name} is {shortened(span)}; give an ir.Range or (low, high)")


def _operation(term: Expr, *operands: Any) -> Any:
    op, lanes = term.op, max(map(vectors.lanes_of, operands))
    if op in ops.LAZY and any(a.risky for a in term.args[1:]):  # And, Or and Select are eager.
        condition, *choices = operands
        if op is not ops.WHERE:
            choices.insert(op is ops.AND, tirx.const(op is ops.OR))
        if vectors.lanes_of(condition) == 1:
            return tirx.if_then_else(condition, *[vectors.broadcast(c, lanes) for c in choices])
    if lanes > 1:
        if (ramp := vectors.as_ramp(op, operands, lanes)) is not None:
            return ramp
        operands = tuple(vectors.broadcast(operand, lanes) for operand in operands)
    first = operands[0]
    if op is ops.NEG:
        zero = tirx.const(0, _type_name(_type_of(first) or INT32))
        return tirx.Sub(vectors.broadcast(zero, lanes), first)
    if op in (ops.EQ, ops.NE) and term.args[0].type is BOOL:  # LLVM would get a float comparison.
        return _CLASSES[op](*[vectors.cast(operand, "int32") for operand in operands])
    return _CLASSES[op](*operands)


_PEER = typed.Peer(
    name="TVM",
    key=handle,
    type_of=_type_of,
    wraps=lambda kind: not kind.is_signed or kind.bits < 32,
    operators={*_CLASSES, ops.NEG},
    default=INT32,
    is_eager=False,
    constant=lambda value, kind: tirx.const(value, _type_name(kind)),
    variable=lambda var, kind: tirx.Var(var.value, _type_name(kind)),
    operation=_operation,
    cast=lambda node, kind: vectors.cast(node, _type_name(kind)),
)
