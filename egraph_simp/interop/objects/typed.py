"""Converts graphs of fixed-width integers, such as TVM's and tinygrad's, to terms and back."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from egraph_simp.errors import Error
from egraph_simp.interop import rewriting
from egraph_simp.interop.objects.origins import (
    Leaves,
    Origin,
    as_node_list,
    describe_graph,
    foreign_object,
)
from egraph_simp.interop.rewriting import shortened
from egraph_simp.normal.ranges import Ranges
from egraph_simp.terms import ops
from egraph_simp.terms.expr import TRUE, Expr, const, make, postorder
from egraph_simp.terms.inputs import Sources, is_single
from egraph_simp.terms.ops import Op
from egraph_simp.terms.types import BOOL, INT
from egraph_simp.terms.widths import INT32, INT64, UINT32, UINT64, Bounds, IntType, Machine, sized

ONE_BIT = sized(1, is_signed=False)
"""Booleans have this type."""
WEAK = sized(800, is_signed=True)
"""This stands for tinygrad's integers that get a width later, from their bounds."""
_GROWING = frozenset((*ops.RING, ops.INVERT, ops.DIV, ops.TDIV))


@dataclass(frozen=True, eq=False)
class Description:
    """One foreign node. With no `op`, `name` or `is_cast`, it is opaque."""

    node: Any
    type: IntType | None  # It is None for all but integers and booleans.
    op: Op | None = None
    operands: Sequence[Any] = ()
    value: int = 0  # A constant has this value.
    is_cast: bool = False
    is_lazy: bool = False
    is_marker: bool = False  # It stands where a number could, but has no value and so no width.
    name: str = ""  # A variable has a name. Its operands are the start and the length of its range.
    bounds: Bounds = (None, None)
    multiple: int = 1
    identity: Hashable = None  # Opaque nodes share this if they are known to have the same value.


@dataclass(frozen=True)
class Peer:
    name: str
    key: Callable[[Any], Hashable]
    type_of: Callable[[Any], IntType | None]
    wraps: Callable[[IntType], bool]  # A type that does not wrap is taken not to overflow.
    operators: Container[Op]
    default: IntType  # Variables that the peer has not seen get this type.
    is_eager: bool
    constant: Callable[[int, IntType], Any]
    variable: Callable[[Expr, IntType], Any]
    operation: Callable[..., Any]  # It takes a term, and then its operands as the peer's nodes.
    cast: Callable[[Any, IntType], Any]


def read(peer: Peer, roots: Sequence[Any], describe: Callable[[Any], Description]) -> list[Expr]:
    graph = describe_graph(roots, peer.key, describe)
    keys = [peer.key(root) for root in roots]
    for key in keys:
        if graph[key].type is None:
            raise Error(f"{shortened(graph[key].node)} is not an integer or a boolean")
    widest = _widest(graph.values()) or peer.default
    reader = _GraphReader(peer, graph, (widest, _widest([graph[key] for key in keys]) or widest))
    return [reader.terms[key] for key in keys]


def _types(nodes: Iterable[Description]) -> set[IntType]:
    computed = [d for d in nodes if d.op is not ops.CONST and not d.is_marker]
    return {d.type for d in computed if d.type and d.type != ONE_BIT}


def _widest(nodes: Iterable[Description]) -> IntType | None:
    return max(_types(nodes), default=None)


def _common_type(nodes: Iterable[Description]) -> IntType | None:
    """Returns a type that holds all values of the nodes. `write` computes in at least this one."""
    ranges = [kind.range for kind in _types(nodes)]
    return next((kind for kind in (INT32, UINT32, INT64, UINT64) if kind.holds(*ranges)), None)


class _GraphReader:
    def __init__(
        self, peer: Peer, graph: Mapping[Hashable, Description], widths: tuple[IntType, IntType]
    ) -> None:
        self._peer, self._widths, self._leaves = peer, widths, Leaves()
        self._work = _common_type(graph.values())
        self.terms: dict[Hashable, Expr] = {}
        self._impure: set[Hashable] = set()  # These contain an opaque node, which may be a load.
        twins: dict[Hashable, Hashable] = {}
        for key, d in graph.items():
            if d.type is None:
                continue
            if d.identity is not None and (first := twins.setdefault(d.identity, key)) != key:
                self.terms[key] = self.terms[first]
                self._impure.add(key)
                continue
            keys = [peer.key(operand) for operand in d.operands]
            term = None
            if all(k in self.terms for k in keys):
                args = [self.terms[k] for k in keys]
                if d.name:
                    term = self._leaf(key, d, args)
                # The simplifier takes a leaf to be defined everywhere, and may lift it out.
                elif not (d.is_lazy and self._impure.intersection(keys[1:])):
                    term = self._operation(d, args, [graph[k].type or ONE_BIT for k in keys])
            if term is None or self._impure.intersection(keys):
                self._impure.add(key)
            self.terms[key] = self._leaf(key, d, []) if term is None else term

    def _leaf(self, key: Hashable, d: Description, args: list[Expr]) -> Expr:
        assert d.type is not None
        span: tuple[Expr | None, Expr | None] = None, None
        if args:
            start, length = args
            stop = length if start is const(0) else start + length
            span = start, stop - 1
            if not any(a.args or a.op is ops.VAR for a in args):
                span = start, const(start.value + length.value - 1)
        origin = Origin(self._peer.name, key, d.node, not d.name, span, d.multiple, self._widths)
        if d.type == ONE_BIT:
            return self._leaves.new(d.name or "opaque", BOOL, (None, None), origin)
        low, high = d.bounds
        if self._peer.wraps(d.type):
            low = d.type.low if low is None else max(low, d.type.low)
            high = d.type.high if high is None else min(high, d.type.high)
        machine = Machine(INT32 if d.is_marker else None if d.type == WEAK else d.type, self._work)
        return self._leaves.new(d.name or "opaque", INT, (low, high), origin, machine)

    def _fits(self, term: Expr, source: IntType, target: IntType) -> bool:
        low, high = source.low, source.high
        if target.low <= low and high <= target.high:
            return True
        least, most = self._leaves.ranges.bounds(term)
        ends = low if least is None else least, high if most is None else most
        return not target.overflows(ends)

    def _operation(self, d: Description, args: list[Expr], kinds: list[IntType]) -> Expr | None:
        """Returns the node's term, or None if the peer's value may not be the exact one."""
        assert d.type is not None
        if d.op is ops.CONST:
            return const(bool(d.value) if d.type == ONE_BIT else d.value)
        if d.is_cast:
            (a,) = args
            if (a.type is BOOL) != (d.type == ONE_BIT):
                return make(ops.WHERE, a, const(1), const(0)) if a.type is BOOL else a != 0
            return a if self._fits(a, kinds[0], d.type) else None
        if d.op is None or d.op.typing(*[a.type for a in args]) is None:
            return None
        common = max((kind for kind in kinds if kind != WEAK), default=WEAK)
        if common != ONE_BIT and not all(map(self._fits, args, kinds, [common] * len(args))):
            return None
        if d.op is ops.NE and args[1] is TRUE:
            return ~args[0]
        term = make(d.op, *args)
        # A signed shift drops bits too, as the sign extension `x << 28 >> 28` relies on.
        shifts_out = d.op is ops.SHL and d.type != WEAK
        if shifts_out or (d.op in _GROWING and self._peer.wraps(d.type)):
            return term if d.type.holds(self._leaves.ranges.bounds(term)) else None
        return term


def write(
    peer: Peer, terms: Sources, assume: Sources, like: Any, symbols: Mapping[str, Any]
) -> Any:
    """Builds the peer's nodes in the variables' own type, or a wider one if the bounds need it."""
    given, ranges = rewriting.read_terms(terms, None, assume)
    roots = rewriting.eager(given, ranges) if peer.is_eager else given
    roots = rewriting.within_shift_limit(roots, ranges)
    roots = rewriting.restricted(roots, ranges, peer.operators, peer.name)
    nodes = postorder(roots)
    image: dict[Expr, Any] = {}
    widths = []
    for var in (node for node in nodes if node.op is ops.VAR):
        if (own := foreign_object(var, peer.name)) is not None:
            image[var] = own
            widths.append(var.origin.widths)  # type: ignore[attr-defined]
        elif var.value in symbols:
            image[var], kind = symbols[var.value], peer.type_of(symbols[var.value])
            if kind is None or (kind == ONE_BIT) != (var.type is BOOL):
                raise Error(f"{shortened(image[var])} cannot stand for the {var.type} {var.value}")
            widths += [(kind, kind)] if var.type is INT else []
    widest = max((pair[0] for pair in widths), default=peer.default)
    work = _working_type(widest, nodes, postorder(given), ranges)

    def typed(node: Any, kind: IntType) -> Any:
        return node if peer.type_of(node) in (kind, ONE_BIT) else peer.cast(node, kind)

    for node in nodes:
        kind = ONE_BIT if node.type is BOOL else work
        if node.op is ops.CONST:
            image[node] = peer.constant(node.value, kind)
        elif node.args:
            image[node] = peer.operation(node, *[typed(image[a], work) for a in node.args])
        elif node not in image:
            image[node] = peer.variable(node, kind)
    results = []
    usual = max((pair[1] for pair in widths), default=work)
    for root, wanted in zip(roots, _types_like(peer, like, roots), strict=True):
        kind = wanted or (work if usual.overflows(ranges.bounds(root)) else usual)
        if root.op is ops.CONST and root.type is INT and kind.holds((root.value, root.value)):
            results.append(peer.constant(root.value, kind))
        else:
            results.append(typed(image[root], kind))
    return results[0] if is_single(terms) else results


def _types_like(peer: Peer, like: Any, roots: Sequence[Expr]) -> list[IntType | None]:
    if like is None:
        return [None] * len(roots)
    kinds = [peer.type_of(node) for node in as_node_list(like)[0]]
    if None in kinds or [k == ONE_BIT for k in kinds] != [root.type is BOOL for root in roots]:
        raise Error("`like` must hold one integer or boolean expression to match each term")
    return kinds


def _working_type(
    widest: IntType, nodes: Sequence[Expr], given: Sequence[Expr], ranges: Ranges
) -> IntType:
    if widest == WEAK:
        return WEAK
    bounds = {node: ranges.bounds(node) for node in nodes if node.type is INT}
    counts = [node.args[1] for node in given if node.op is ops.SHR]
    for kind in (max(widest, INT32), INT64, UINT64):
        # A longer count was cut to 63, which leaves a sign and so suits INT64 alone.
        short = kind == INT64 or all(ranges.at_most(n, kind.bits - 1) for n in counts)
        if not kind.is_signed and not all(map(kind.holds, bounds.values())):
            continue
        if short and not any(map(kind.overflows, bounds.values())):
            return kind
    node = next(node for node, ends in bounds.items() if INT64.overflows(ends))
    if UINT64.holds(bounds[node]):
        other = next((n for n, ends in bounds.items() if not UINT64.holds(ends)), None)
        if other is not None:
            raise Error(f"no type of 64 bits holds both {shortened(node)} and {shortened(other)}")
    raise Error(f"{shortened(node)} may need more than 64 bits")
