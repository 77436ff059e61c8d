"""Triton's integer arithmetic, as terms that have the machine's value."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from egraph_simp.interop.inductor import polynomials
from egraph_simp.interop.inductor.bounds import KernelBounds
from egraph_simp.interop.inductor.kernel import Shape, TritonSource
from egraph_simp.interop.inductor.sizes import Sizes
from egraph_simp.lowering.machine.instructions import CAST, instruction
from egraph_simp.normal import interval
from egraph_simp.normal.interval import Interval
from egraph_simp.terms import ops, types
from egraph_simp.terms.c_types import BOOL, INT, Integer, of_width
from egraph_simp.terms.expr import Expr, const, make, postorder, substitute, variable
from egraph_simp.terms.ops import Op


class BlockValue(NamedTuple):
    term: Expr  # The value is this term modulo the size of the type.
    written: Expr  # This is the machine term that Inductor wrote.
    type: Integer | None  # A literal takes the type of the other operand.
    shape: Shape = ()


class Wrapped(NamedTuple):
    """What a variable stands for: a term that is converted to a type."""

    term: Expr
    type: Integer


class BlockArithmetic:
    """Each method returns None for what it does not model, which then stays as it is written.

    Nothing is taken not to overflow, since a user's hash of `arange` is printed like an index. A
    value that may have wrapped becomes a variable before it is divided, compared or widened.
    """

    def __init__(self, source: TritonSource, exposed: Collection[str]) -> None:
        self.source = source
        self.sizes = Sizes(source.positive, source.limited, source.index_type.high)
        self.names: dict[str, BlockValue] = {}  # These are the indices and the size arguments.
        self.wrapped: dict[Expr, Wrapped] = {}  # A definition uses only earlier variables.
        self._variables: dict[tuple[Wrapped, Interval], Expr] = {}
        self.indices: list[Expr] = []
        lengths, anywhere = {}, KernelBounds(self.sizes, {})
        for axis in source.axes:
            kind = source.index_type
            length = const(kind.high) if axis.length is None else self.sizes.convert(axis.length)
            shortest, longest = anywhere.of(length)
            span = 0, max(min(longest, kind.high) - 1, 0)
            var = variable(axis.name, types.INT, *(kind.range if axis.name in exposed else span))
            # A fact about an empty reduction would be false for what is computed outside its loop.
            is_entered = shortest >= 1 or not axis.is_reduction
            if axis.name not in exposed and is_entered and source.has_wrapper:
                lengths[var] = length
            self.indices.append(var)
            self.names[axis.name] = BlockValue(var, var, kind, axis.shape)
        self._varying = set(self.indices)
        self.bounds = KernelBounds(self.sizes, lengths)
        for name, value, kind, _ in source.arguments:
            term = self.sizes.convert(value)
            own = variable(name, types.INT, *interval.narrowed(kind.range, anywhere.of(term)))
            self.names[name] = BlockValue(term if source.has_wrapper else own, own, kind)

    def is_uniform(self, term: Expr) -> bool:
        """Whether the term has one value in all lanes."""
        return self._varying.isdisjoint(postorder([term]))

    def literal(self, value: int) -> BlockValue:
        return BlockValue(const(value), const(value), None)

    def full(self, shape: Shape, value: int, kind: Integer) -> BlockValue | None:
        term = const(bool(value)) if kind is BOOL else const(value)
        return BlockValue(term, term, kind, shape) if kind.holds((value, value)) else None

    def cast(self, value: BlockValue, kind: Integer) -> BlockValue | None:
        if value.type is None:
            return self.full((), value.term.value, kind) if kind is not BOOL else None
        if value.type is kind:
            return value
        if kind is BOOL:
            return None
        if value.type is BOOL:
            term, written = (make(ops.WHERE, c, const(1), const(0)) for c in value[:2])
            return BlockValue(term, written, kind, value.shape)
        term = self.exact(value) if kind.bits > value.type.bits else value.term
        written = value.written
        if written.op is not ops.CONST:
            written = make(instruction(CAST, kind, False), written)
        return BlockValue(term, written, kind, value.shape)

    def logical(self, op: Op, *operands: BlockValue) -> BlockValue | None:
        if any(operand.type is not BOOL for operand in operands):
            return None
        term, written = (make(op, *parts) for parts in zip(*(o[:2] for o in operands), strict=True))
        return BlockValue(term, written, BOOL, broadcast(*(o.shape for o in operands)))

    def choice(self, condition: BlockValue, a: BlockValue, b: BlockValue) -> BlockValue | None:
        arms = [a, b] if a.type is b.type is BOOL else self._promoted(a, b)
        if condition.type is not BOOL or arms is None:
            return None
        term = self._made(ops.WHERE, condition.term, *(arm.term for arm in arms))
        written = make(ops.WHERE, condition.written, *(arm.written for arm in arms))
        return BlockValue(term, written, arms[0].type, broadcast(condition.shape, a.shape, b.shape))

    def apply(self, op: Op, *operands: BlockValue) -> BlockValue | None:
        kinds = {operand.type for operand in operands}
        if kinds == {None}:  # Python computes these, and its division rounds down.
            values = [operand.term.value for operand in operands]
            return self.literal(op.apply(*values)) if op in ops.RING else None
        typed = None if kinds == {BOOL} else self._promoted(*operands)
        if typed is None:
            return None
        kind = typed[0].type
        assert kind is not None
        terms = [value.term if op in ops.RING else self.exact(value) for value in typed]
        written = make(instruction(op, kind, False), *(value.written for value in typed))
        if op in ops.DIVISIONS:
            # A divisor of its own in each lane could be zero in a lane that is masked off.
            if not self.is_uniform(terms[1]) or self.bounds.of(terms[1]) == (0, 0):
                return None
            if not (self.source.has_wrapper and self.is_uniform(terms[0])):
                terms[1] = self._nonzero(terms[1])
            if min(self.bounds.of(term)[0] for term in terms) >= 0:
                op = ops.FLOORED.get(op, op)
        shape = broadcast(*(value.shape for value in typed))
        term = self._made(op, *terms)
        return BlockValue(term, written, BOOL if op in ops.COMPARISONS else kind, shape)

    def exact(self, value: BlockValue) -> Expr:
        term, kind = value.term, value.type
        assert kind is not None
        if kind.holds(self.bounds.of(term)):
            return term
        if term.op is ops.CONST:
            return const(kind.wrap(term.value))
        if self.source.has_wrapper and self.is_uniform(term):
            return self.sizes.variable((term - kind.low) % (1 << kind.bits) + kind.low)
        return self._variable(Wrapped(term, kind), kind.range)

    def where_masked(self, address: Expr, mask: list[Expr]) -> Expr:
        """Returns an address that is equal where the mask holds, with fewer negative dividends.

        Padding subtracts from an index before a view divides it, and masks the negative results.
        """
        ranges = self.bounds.ranges.assuming(*mask)
        image: dict[Expr, Expr] = {}
        for node in postorder([address]):
            if node.op in ops.DIVISIONS and self.bounds.of(dividend := node.args[0])[0] < 0:
                span = interval.narrowed(self.bounds.of(dividend), ranges.interval(dividend))
                if span[0] >= 0 and span[1] < 1 << 63 and self.bounds.of(node.args[1])[0] >= 0:
                    (inner,) = substitute([dividend], image)
                    kind = of_width(span[1].bit_length() + 1, False)
                    var = self._variable(Wrapped(inner, kind), span)
                    image[node] = make(ops.FLOORED.get(node.op, node.op), var, node.args[1])
        return substitute([address], image)[0] if image else address

    def _nonzero(self, divisor: Expr) -> Expr:
        """Returns the divisor, with another value for 0. It keeps its constant factor.

        A size may be 0 behind a mask, where a GPU divides by it and goes on. The simplifier would
        conclude from `(x % n >= 0) & (0 < n)` that `n` is not 0.
        """
        low, high = self.bounds.of(divisor)
        if low > 0 or high < 0:
            return divisor
        whole = polynomials.expanded(divisor)
        scale = polynomials.content(whole) or 1
        rest = polynomials.as_term({monomial: n // scale for monomial, n in whole.items()})
        if low == 0:
            rest = self._made(ops.MAX, rest, const(1))
        else:
            rest = self._made(ops.WHERE, make(ops.EQ, rest, const(0)), const(1), rest)
        return rest if scale == 1 else rest * scale

    def _variable(self, wrapped: Wrapped, span: Interval) -> Expr:
        if (wrapped, span) not in self._variables:
            var = variable(f"wrapped{len(self.wrapped)}", types.INT, *span)
            self._variables[wrapped, span], self.wrapped[var] = var, wrapped
            self._varying.add(var)
        return self._variables[wrapped, span]

    def _made(self, op: Op, *terms: Expr) -> Expr:
        if all(term.op is ops.CONST for term in terms):
            return const(op.apply(*(term.value for term in terms)))
        if op not in ops.RING and self.source.has_wrapper and all(map(self.is_uniform, terms)):
            return self.sizes.apply(op, *terms)
        return make(op, *terms)

    def _promoted(self, *operands: BlockValue) -> list[BlockValue] | None:
        kind = max((operand.type or INT for operand in operands), key=lambda kind: kind.bits)
        typed = [self.cast(operand, INT if kind is BOOL else kind) for operand in operands]
        return [value for value in typed if value] if all(typed) else None


def broadcast(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    padded = [("1",) * (rank - len(shape)) + shape for shape in shapes]
    return tuple(next((n for n in sides if n != "1"), "1") for sides in zip(*padded, strict=True))
