"""The C type of each value, justified by its bounds.

A sum, product or bitwise operation is right modulo 2^n if its operands are. So a value that fits
32 bits is computed in 32 bits however large its operands grow, and only what feeds a division, a
comparison or a result has to be held exactly.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeAlias

from egraph_simp.errors import Error
from egraph_simp.terms import ops, types
from egraph_simp.terms.custom import UserOp, expand
from egraph_simp.terms.expr import Expr, leaf, postorder, substitute
from egraph_simp.terms.printer import excerpt
from egraph_simp.terms.types import INT
from egraph_simp.terms.widths import Bounds, IntType

Range: TypeAlias = tuple[int, int]


class Facts(Protocol):
    def bounds(self, term: Expr, /) -> Bounds: ...


@dataclass(frozen=True)
class CType(IntType):
    """A type by its name in CUDA C++. Booleans and floats have no bits here."""

    bits: int = 0
    is_signed: bool = False


U32, I32 = CType("unsigned", 32), CType("int", 32, True)
U64, I64 = CType("unsigned long long", 64), CType("long long", 64, True)
U128, I128 = CType("unsigned __int128", 128), CType("__int128", 128, True)
UNSIGNED = {32: U32, 64: U64, 128: U128}
OTHER_TYPES = {
    types.BOOL: CType("bool"),
    types.FLOAT16: CType("__half"),
    types.BFLOAT16: CType("__nv_bfloat16"),
    types.BFLOAT16X2: CType("__nv_bfloat162"),
    types.FLOAT32: CType("float"),
    types.FLOAT64: CType("double"),
}
_PREFERRED = (U32, I32, U64, I64, U128, I128)  # unsigned first, since its division is cheaper
_RING = frozenset((ops.ADD, ops.SUB, ops.MUL, ops.NEG, ops.BITAND, ops.BITOR, ops.XOR, ops.INVERT))
_EXACT = math.inf  # as a number of low bits that a user needs


def narrowest(*ranges: Range) -> CType | None:
    return next((ctype for ctype in _PREFERRED if ctype.holds(*ranges)), None)


def common_type(user: Expr, *ranges: Range) -> CType:
    """The narrowest type that holds the ranges, all of which `user` needs exactly."""
    if ctype := narrowest(*ranges):
        return ctype
    raise Error(f"{excerpt(user)} may need more than the 128 bits of CUDA's widest integer")


def divides_by_power_of_two(node: Expr) -> bool:
    divisor = node.args[1]
    return divisor.op is ops.CONST and divisor.value > 0 and divisor.value.bit_count() == 1


def modular_operands(node: Expr) -> Sequence[int]:
    """The places of the operands of which only as many low bits matter as of the result."""
    if node.op in _RING:
        return range(len(node.args))
    if node.op is ops.SHL or (node.op is ops.MOD and divides_by_power_of_two(node)):
        return (0,)
    return (1, 2) if node.op is ops.WHERE and node.type is INT else ()


class Widths:
    """Types for `nodes`, which are in postorder. `given` limits the terms that are at hand.

    Where the facts give no bound, a value is taken to fit 64 bits (128 beside an operand that
    does not), and is listed in `assumed`.
    """

    def __init__(
        self,
        nodes: Sequence[Expr],
        roots: Sequence[Expr],
        facts: Facts,
        given: Mapping[Expr, Range],
        root_bits: int = 0,
    ) -> None:
        self.range: dict[Expr, Range] = {}
        self.assumed: dict[Expr, Range] = {}
        self.wrapped: dict[Expr, CType] = {}  # computed only modulo the size of this type
        self.inner: dict[Expr, list[Range]] = {}  # of the values in the definition of each call
        self._unbounded: set[Expr] = set()
        for term in (*given, *nodes):
            if term.type is INT:
                self._find_range(term, facts, given.get(term))
        for node in nodes:
            if isinstance(node.op, UserOp):
                self._find_inner_ranges(node, facts)
        needed = dict.fromkeys(roots, root_bits or _EXACT)
        for node in reversed(nodes):
            modular, bits = modular_operands(node), self._settle(node, needed[node])
            for place, arg in enumerate(node.args):
                need = bits if place in modular else _EXACT
                if node.op.family == "from_bits":
                    need = max(node.type.bits, 32)
                needed[arg] = max(needed.get(arg, 0), need)

    def ctype(self, node: Expr) -> CType:
        """The type in which the node is kept."""
        if node.type is not INT:
            return OTHER_TYPES[node.type]
        return self.wrapped.get(node) or common_type(node, self.range[node])

    def _find_range(self, node: Expr, facts: Facts, given: Range | None) -> None:
        low, high = (node.value, node.value) if node.op is ops.CONST else facts.bounds(node)
        if given:
            least, most = given
            low = least if low is None else max(low, least)
            high = most if high is None else min(high, most)
        elif low is None or high is None:
            self._unbounded.add(node)
            beside = [self.range[a] for a in node.args if a.type is INT]
            known = low or high or 0
            limit = (I64 if I64.holds((known, known), *beside) else I128).high
            limit = max(limit, abs(known))
            low, high = -limit if low is None else low, limit if high is None else high
        self.range[node] = low, high

    def _find_inner_ranges(self, call: Expr, facts: Facts) -> None:
        assert isinstance(call.op, UserOp)
        # Stand-ins keep the definition apart from what the operands hold.
        stand_ins = [leaf(ops.VAR, a.type, f"operand {i}") for i, a in enumerate(call.args)]
        parts = postorder(expand([call.op.instantiate(stand_ins)]))
        inner = substitute(parts, dict(zip(stand_ins, call.args, strict=True)))
        for term in inner:
            if term.type is INT and term not in self.range:
                self._find_range(term, facts, None)
        self.inner[call] = [self.range[term] for term in inner if term.type is INT]

    def _settle(self, node: Expr, needed: float) -> float:
        """Decides whether the node wraps. Returns the bits that it needs of modular operands."""
        if node.type is not INT or node.op is ops.CONST:
            return _EXACT
        if needed != _EXACT and modular_operands(node):
            fit = narrowest(self.range[node])
            if fit is None or fit.bits > needed or node in self._unbounded:
                self.wrapped[node] = UNSIGNED[int(needed)]
                return needed
        bits = self.ctype(node).bits
        if node in self._unbounded:
            self.assumed[node] = self.range[node]
            return _EXACT  # plain signed arithmetic reads better than casts that gain nothing
        return bits
