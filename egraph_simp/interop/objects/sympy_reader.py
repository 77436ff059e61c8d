"""Converts SymPy's and Inductor's expressions to terms."""

from __future__ import annotations

import itertools
import math
import numbers
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import sympy

from egraph_simp.errors import Error
from egraph_simp.interop.objects.origins import (
    Leaves,
    Origin,
    as_node_list,
    describe_graph,
    range_facts,
    within_depth_of,
)
from egraph_simp.interop.rewriting import shortened
from egraph_simp.normal.ranges import Ranges
from egraph_simp.terms import ops
from egraph_simp.terms.expr import TRUE, Expr, const, fold, make
from egraph_simp.terms.types import BOOL, INT
from egraph_simp.terms.widths import Bounds, Machine

_CHAINS = {
    "Min": ops.MIN,
    "Max": ops.MAX,
    "And": ops.AND,
    "Or": ops.OR,
    "Xor": ops.NE,
    "Mod": ops.MOD,
    "torch.Min": ops.MIN,
    "torch.Max": ops.MAX,
    "torch.FloorDiv": ops.DIV,
    "torch.CleanDiv": ops.DIV,
    "torch.PythonMod": ops.MOD,
    "torch.BitwiseFn_bitwise_and": ops.BITAND,
    "torch.BitwiseFn_bitwise_or": ops.BITOR,
    "torch.BitwiseFn_bitwise_xor": ops.XOR,
    "egraph_simp.Mod": ops.MOD,
    "egraph_simp.BitAnd": ops.BITAND,
    "egraph_simp.BitOr": ops.BITOR,
    "egraph_simp.BitXor": ops.XOR,
}
_DIRECT = {"Abs": ops.ABS, "Not": ops.NOT, "ITE": ops.WHERE, "torch.Where": ops.WHERE}
_RELATIONS = {
    "StrictLessThan": ops.LT,
    "LessThan": ops.LE,
    "StrictGreaterThan": ops.GT,
    "GreaterThan": ops.GE,
    "Equality": ops.EQ,
    "Unequality": ops.NE,
}
_LOGICAL = ("And", "Or", "Xor", "Not", "ITE", "Implies", "Equivalent")
_ON_FRACTIONS = {*_RELATIONS, "Add", "Mul", "Pow", "floor", "ceiling"}
_KNOWN = {*_CHAINS, *_DIRECT, *_LOGICAL, *_ON_FRACTIONS}
_KNOWN |= {"torch.Mod", "torch.ModularIndexing", "torch.PowByNatural", "torch.Identity"}
_MAX_POWER = 64
_EXPANDING = Machine(expands=True)


def from_sympy(exprs: Any, ranges: Mapping[Any, Any] | None = None) -> Any:
    """Returns a term for a SymPy expression, or a list for a list.

    `ranges` maps a symbol or a name to inclusive `(low, high)`, to torch's `ValueRanges`, or to a
    size as Inductor's `var_ranges` does. Ends and sizes may be symbolic: see `range_facts`.

    A symbol needs `integer=True` or a range, and its sign assumption becomes a bound. The bridge
    knows sums, products, powers, `floor`, `ceiling`, `Mod`, `Min`, `Max`, `Abs`, `Piecewise`,
    relations and logic, and torch's integer functions such as `FloorDiv` and `ModularIndexing`.
    SymPy multiplies sums out, so a simplified term must be safe from overflow in that form too.
    """
    nodes, single = as_node_list(exprs)
    if not isinstance(ranges, Mapping | None):
        raise Error("ranges must map each symbol to (low, high) or to a size")
    with within_depth_of("SymPy"):
        terms = _SympyReader(ranges or {}).read([_sympified(node) for node in nodes])
    return terms[0] if single else terms


class _Fraction(NamedTuple):
    """The operand of a `floor`: a numerator over a positive constant times some factors."""

    top: Expr
    scale: int = 1
    factors: tuple[Expr, ...] = ()

    @property
    def is_whole(self) -> bool:
        return self.scale == 1 and not self.factors

    @property
    def bottom(self) -> Expr:
        return _product([*self.factors, const(self.scale)])


class _Classified(NamedTuple):
    node: Any
    kind: str
    operands: Sequence[Any]


def _sympified(node: Any) -> Any:
    if isinstance(node, sympy.Basic):
        return node
    if isinstance(node, numbers.Integral):  # Text is refused, since `sympify` would evaluate it.
        return sympy.sympify(node)
    raise Error(f"{shortened(node)} is a {type(node).__name__}, not a SymPy expression")


def _kind(node: Any) -> str:
    """Names a node's class with its package, as torch, SymPy and a user may each have a `Mod`."""
    cls = type(node)
    package = (cls.__module__ or "").partition(".")[0]
    return cls.__name__ if package == "sympy" else f"{package}.{cls.__name__}"


def _signs(node: Any) -> Bounds:
    low = 1 if node.is_positive else 0 if node.is_nonnegative else None
    return low, -1 if node.is_negative else 0 if node.is_nonpositive else None


def _product(factors: Sequence[Expr]) -> Expr:
    scale = math.prod(f.value for f in factors if f.op is ops.CONST)
    others = [f for f in factors if f.op is not ops.CONST]
    if not others:
        return const(scale)
    product = fold(ops.MUL, others)
    return product if scale == 1 else -product if scale == -1 else product * scale


def _negated(term: Expr) -> Expr | None:
    """Strips the minus sign by which SymPy spells a subtraction, or returns None."""
    if term.op is ops.NEG:
        return term.args[0]
    *others, last = term.args if term.op is ops.MUL else [term]
    return _product([*others, -last]) if last.op is ops.CONST and last.value < 0 else None


def _sum(parts: Sequence[_Fraction]) -> _Fraction:
    scale = math.lcm(*(part.scale for part in parts))
    common: Counter[Expr] = Counter()
    for part in parts:
        common |= Counter(part.factors)
    terms = []
    for top, own_scale, factors in parts:
        missing = [*(common - Counter(factors)).elements()] if common else []
        whole = not missing and own_scale == scale
        terms.append(top if whole else _product([top, *missing, const(scale // own_scale)]))
    terms.sort(key=lambda term: (_negated(term) is not None, term.op is ops.CONST))
    total = terms[0]
    for term in terms[1:]:
        total = total + term if (minus := _negated(term)) is None else total - minus
    return _Fraction(total, scale, tuple(common.elements()))


def _multiplied(parts: Sequence[_Fraction]) -> _Fraction:
    factors = tuple(factor for part in parts for factor in part.factors)
    return _Fraction(_product([p.top for p in parts]), math.prod(p.scale for p in parts), factors)


def _power(base: _Fraction, exponent: _Fraction) -> _Fraction | None:
    count = exponent.top.value
    if not exponent.is_whole or exponent.top.op is not ops.CONST or abs(count) > _MAX_POWER:
        return None
    if count < 0:
        base = _Fraction(base.bottom, 1, (base.top,))
    return _multiplied([base] * abs(count))


def _natural_in_loops(terms: list[Expr]) -> bool:
    """Returns whether the loops' ranges keep the terms from being negative, as for `n - 1 - i`."""
    return Ranges(range_facts(terms)).natural(*terms)


def _chosen(conditions: Sequence[Expr], choices: Sequence[_Fraction]) -> _Fraction:
    """Builds the first choice whose condition holds, or else the last."""
    top, bottom = choices[-1].top, choices[-1].bottom
    for condition, choice in reversed([*zip(conditions, choices, strict=False)]):
        top = make(ops.WHERE, condition, choice.top, top)
        if choice.bottom is not bottom:
            bottom = make(ops.WHERE, condition, choice.bottom, bottom)
    return _Fraction(top, 1, () if bottom is const(1) else (bottom,))


class _SympyReader:
    def __init__(self, ranges: Mapping[Any, Any]) -> None:
        self._ranges, self._leaves = dict(ranges), Leaves()
        for symbol, span in ranges.items():
            if not isinstance(symbol, sympy.Symbol | str):
                raise Error(f"the keys of ranges are symbols or names, and {symbol!r} is none")
            if _kind(span) == "torch.ValueRanges":
                self._ranges[symbol] = span.lower, span.upper
                if not span.is_int:  # A shape environment lists its floats too.
                    del self._ranges[symbol]
        self._booleans: set[Any] = set()
        self._values: dict[Any, _Fraction] = {}  # A node whose value is no fraction has no entry.

    def read(self, roots: Sequence[Any]) -> list[Expr]:
        graph = describe_graph(roots, lambda node: node, self._describe)
        for node, kind, operands in graph.values():
            if (value := self._value(node, kind, operands)) is not None:
                self._values[node] = value
        for root in roots:
            if root not in self._values or not self._exact_value(root).is_whole:
                while culprit := [a for a in graph[root].operands if a not in self._values]:
                    root = culprit[0]
                raise Error(f"{shortened(root)} is not known to be an integer or a boolean")
        return [self._exact_value(root).top for root in roots]

    def _exact_value(self, node: Any) -> _Fraction:
        """Returns the node's value, as an integer if SymPy knows it to be one, as for `even/2`."""
        value = self._values[node]
        # It judges by the factors of 2 alone, and so calls `even/6` an integer too.
        if value.scale > 1 == value.scale.bit_count() and not value.factors and node.is_integer:
            return _Fraction(value.top // value.scale)
        return value

    def _ends(self, symbol: Any) -> list[Any]:
        span = self._ranges.get(symbol, self._ranges.get(symbol.name, (None, None)))
        if not isinstance(span, tuple | list):
            return [sympy.S.Zero, _sympified(span) - 1]
        if len(span) != 2:
            raise Error(f"the range of {symbol} is {span!r}; give (low, high) or a size")
        ends = [None if end is None else _sympified(end) for end in span]
        return [None if end is None or _kind(end).endswith("Infinity") else end for end in ends]

    def _describe(self, node: Any) -> _Classified:
        kind = _kind(node)
        operands = node.args if kind in _KNOWN else ()
        if node.is_Symbol:
            operands = [end for end in self._ends(node) if end is not None]
        elif kind == "Piecewise":
            operands = [part for piece in node.args for part in (piece.cond, piece.expr)]
            self._booleans.update(operands[::2])
        elif kind in (*_LOGICAL, "torch.Where"):
            self._booleans.update(operands if kind in _LOGICAL else operands[:1])
        return _Classified(node, kind, operands)

    def _value(self, node: Any, kind: str, operands: Sequence[Any]) -> _Fraction | None:
        if isinstance(node, sympy.Rational):
            return _Fraction(const(node.p), node.q)
        if kind in ("BooleanTrue", "BooleanFalse"):
            return _Fraction(const(bool(node)))
        if isinstance(node, sympy.Symbol):
            return _Fraction(self._symbol(node))
        if operands and all(operand in self._values for operand in operands):
            values = [
                self._values[a] if kind in _ON_FRACTIONS else self._exact_value(a) for a in operands
            ]
            if (value := self._operation(kind, values)) is not None:
                return value
        origin, name = Origin("SymPy", node, node, opaque=True), "opaque"
        if isinstance(node, sympy.logic.boolalg.Boolean):
            return _Fraction(self._leaves.new(name, BOOL, (None, None), origin))
        if not node.is_integer or kind.endswith("Infinity"):
            return None
        # Torch calls these non-negative even where its printers make them negative.
        bounds = (None, None) if kind in ("torch.Mod", "torch.ModularIndexing") else _signs(node)
        return _Fraction(self._leaves.new(name, INT, bounds, origin, _EXPANDING))

    def _symbol(self, symbol: Any) -> Expr:
        has_range = symbol in self._ranges or symbol.name in self._ranges
        if symbol.is_integer is False or not (symbol.is_integer or has_range):
            if symbol in self._booleans:
                origin = Origin("SymPy", symbol, symbol)
                return self._leaves.new(symbol.name, BOOL, (None, None), origin)
            raise Error(
                f"the symbol {symbol} may not be an integer: declare it with integer=True,"
                " or give it a range"
            )
        low, high = (None if end is None else self._whole(end) for end in self._ends(symbol))
        origin = Origin("SymPy", symbol, symbol, False, (low, high), 2 if symbol.is_even else 1)
        return self._leaves.new(symbol.name, INT, _signs(symbol), origin, _EXPANDING)

    def _whole(self, end: Any) -> Expr:
        value = self._exact_value(end) if end in self._values else None
        if value is None or not value.is_whole or value.top.type is not INT:
            raise Error(f"{shortened(end)} ends a range, but is not known to be an integer")
        return value.top

    def _operation(self, kind: str, values: list[_Fraction]) -> _Fraction | None:
        first, args = values[0], [value.top for value in values]
        if kind == "Piecewise" and args[-2] is TRUE:
            return _chosen(args[:-2:2], values[1::2])
        if all(arg.type is INT for arg in args):
            match kind:
                case "Add":
                    return _sum(values)
                case "Mul":
                    return _multiplied(values)
                case "Pow" | "torch.PowByNatural" if power := _power(*values):
                    return power
                case "floor" | "ceiling":
                    op = ops.DIV if kind == "floor" else ops.CEILDIV
                    return first if first.is_whole else _Fraction(make(op, first.top, first.bottom))
            if kind in _RELATIONS and not any(value.factors for value in values):
                a, b = values
                left = a.top if b.scale == 1 else _product([a.top, const(b.scale)])
                right = b.top if a.scale == 1 else _product([b.top, const(a.scale)])
                return _Fraction(make(_RELATIONS[kind], left, right))
        if not all(value.is_whole for value in values):
            return None
        try:
            term = self._on_terms(kind, args)
        except Error:  # Torch applies its bit functions to booleans too.
            return None
        return None if term is None else _Fraction(term)

    def _on_terms(self, kind: str, args: list[Expr]) -> Expr | None:
        known, first, last = self._leaves.ranges, args[0], args[-1]
        if kind in _CHAINS:
            return fold(_CHAINS[kind], args)
        if op := _DIRECT.get(kind) or _RELATIONS.get(kind):
            return make(op, *args)
        match kind:
            case "torch.Identity":
                return first
            case "Implies":
                return make(ops.OR, make(ops.NOT, first), last)
            case "Equivalent":
                return fold(ops.AND, [make(ops.EQ, a, b) for a, b in itertools.pairwise(args)])
            case "Pow" | "torch.PowByNatural" if first is const(2):
                return 1 << last if kind != "Pow" or known.natural(last) else None
            # Below zero, torch evaluates these as Python's `%` and compiles them to C's.
            case "torch.Mod" | "torch.ModularIndexing":
                if known.natural(*args) or _natural_in_loops(args):
                    divided = len(args) == 3 and args[1] is not const(1)
                    return (first // args[1] if divided else first) % last
        return None
