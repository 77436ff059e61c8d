"""Restates terms with the operators that another language has, keeping their meaning."""

from __future__ import annotations

from collections.abc import Container, Sequence

from egraph_simp.errors import Error
from egraph_simp.normal.ranges import Ranges
from egraph_simp.terms import ops
from egraph_simp.terms.custom import expand
from egraph_simp.terms.expr import Expr, const, make, postorder, substitute, variables_of
from egraph_simp.terms.inputs import Reader, Sources, Variables
from egraph_simp.terms.laziness import always_evaluated
from egraph_simp.terms.ops import Op
from egraph_simp.terms.widths import INT32, INT128

ARITHMETIC = frozenset((ops.ADD, ops.SUB, ops.MUL, ops.NEG))
COMPARISONS = frozenset((ops.LT, ops.LE, ops.GT, ops.GE, ops.EQ, ops.NE))
LOGIC = COMPARISONS | ops.LAZY | {ops.NOT}
BITWISE = frozenset((ops.BITAND, ops.BITOR, ops.XOR, ops.INVERT, ops.SHL, ops.SHR))
EXTREMA = frozenset((ops.MIN, ops.MAX))
FLOORING = frozenset((ops.DIV, ops.MOD))
TRUNCATING = frozenset((ops.TDIV, ops.TMOD))

_ZERO, _ONE = const(0), const(1)


def shortened(node: object) -> str:
    """Returns the node's text on one line, cut short for a message."""
    text = " ".join(str(node).split())
    return text if len(text) <= 100 else f"{text[:97]}..."


def read_terms(
    exprs: Sources, variables: Variables | None, assume: Sources
) -> tuple[list[Expr], Ranges]:
    facts, roots = Reader(variables).read(assume, exprs)
    given = variables_of(roots)
    # Where no type holds the values, only the variables' own types say how wide they get.
    is_beyond_64_bits = any(var.machine and var.machine.work == INT128 for var in given)
    for var in given:
        if is_beyond_64_bits and var.machine and (kind := var.machine.own):
            facts += var >= kind.low, var <= kind.high
    return expand(roots), Ranges(assume=facts)


def eager(roots: Sequence[Expr], ranges: Ranges, by_choice: bool = True) -> list[Expr]:
    """Returns equal terms that stay defined if `where`, `and` and `or` evaluate every operand."""
    return [_eager(root, ranges, by_choice) if root.risky else root for root in roots]


def _eager(root: Expr, ranges: Ranges, by_choice: bool) -> Expr:
    certain = always_evaluated([root])
    image: dict[Expr, Expr] = {}
    for node in postorder([root]):
        args = [image[a] for a in node.args]
        if node.op.defined and node not in certain:
            last = args[1]
            if node.op in ops.DIVISIONS:
                args[1] = _nonzero(last, ranges, by_choice)
            elif not ranges.natural(last):
                args[1] = make(ops.MAX, last, _ZERO)
        image[node] = make(node.op, *args) if args else node
    return image[root]


def _nonzero(divisor: Expr, ranges: Ranges, by_choice: bool) -> Expr:
    """Returns the divisor, with 1 in place of 0."""
    if ranges.at_least(divisor, 1) or ranges.at_most(divisor, -1):
        return divisor
    if ranges.natural(divisor):
        return make(ops.MAX, divisor, _ONE)
    if by_choice:
        return make(ops.WHERE, divisor == 0, _ONE, divisor)
    return divisor + make(ops.MAX, 1 - abs(divisor), _ZERO)


def within_shift_limit(roots: Sequence[Expr], ranges: Ranges) -> list[Expr]:
    """Caps shift counts at 63, which leaves only the sign. Hardware leaves 64 undefined."""

    def build(op: Op, *args: Expr) -> Expr:
        if op is ops.SHR and not ranges.at_most(args[1], 63):
            return make(op, args[0], make(ops.MIN, args[1], const(63)))
        if op is ops.SHL:
            value, count = args
            # A negative value is undefined in C, and a long shift is undefined even for a zero.
            shifted = value << count if ranges.natural(value) else value * (_ONE << count)
            if ranges.bounds(count)[1] is None and _may_be(value, 0, ranges):
                return make(ops.WHERE, value == 0, _ZERO, shifted)
            return shifted
        return make(op, *args)

    return substitute(roots, {}, build)


def with_short_shifts(roots: Sequence[Expr], ranges: Ranges, most: int) -> list[Expr]:
    """Splits shifts so that no variable count exceeds `most`.

    Values may have three times as many bits.
    """

    def build(op: Op, *args: Expr) -> Expr:
        a, count = args[0], args[-1]
        if op not in (ops.SHL, ops.SHR) or count.op is ops.CONST or ranges.at_most(count, most):
            return make(op, *args)
        rests = [count, *(make(ops.MAX, count - done, _ZERO) for done in (most, 2 * most))]
        first, second, third = (make(ops.MIN, rest, const(most)) for rest in rests)
        if op is ops.SHR:
            return a >> first >> second >> third
        far = make(ops.WHERE, count > 2 * most, a * 4**most << third, a * 2**most << second)
        return make(ops.WHERE, count > most, far, a << first)

    return substitute(roots, {}, build)


def _may_be(term: Expr, value: int, ranges: Ranges) -> bool:
    return not ranges.at_least(term, value + 1) and not ranges.at_most(term, value - 1)


def without_masks(roots: Sequence[Expr]) -> list[Expr]:
    """Writes `x & 7` as `x % 8`, for a peer that can reason about only the latter."""

    def build(op: Op, *args: Expr) -> Expr:
        remainder = op is ops.BITAND and _as_remainder(*args)
        return make(ops.MOD, *remainder) if remainder else make(op, *args)

    return substitute(roots, {}, build)


def with_natural_shifts(roots: Sequence[Expr], ranges: Ranges) -> list[Expr]:
    """Lifts a negative value above zero before a shift or a mask that will become a division."""

    def build(op: Op, *args: Expr) -> Expr:
        a, b = args[0], args[-1]
        divisor: int
        if op is ops.SHR and b.op is ops.CONST and 0 <= b.value < 31:
            divisor = 1 << b.value
        elif op is ops.BITAND and (remainder := _as_remainder(a, b)):
            a, divisor = remainder[0], remainder[1].value
        else:
            return make(op, *args)
        periods = -((ranges.bounds(a)[0] or 0) // divisor)
        if periods <= 0 or not INT32.holds(ranges.bounds(lifted := a + periods * divisor)):
            return make(op, *args)
        return (lifted >> b) - periods if op is ops.SHR else make(op, lifted, const(divisor - 1))

    return substitute(roots, {}, build)


def _as_remainder(a: Expr, b: Expr) -> tuple[Expr, Expr] | None:
    for value, mask in ((a, b), (b, a)):
        if mask.op is ops.CONST and _is_power_of_two(mask.value + 1):
            return value, const(mask.value + 1)
    return None


def restricted(
    roots: Sequence[Expr],
    ranges: Ranges,
    available: Container[Op],
    language: str,
    *,
    unbounded: bool = False,
) -> list[Expr]:
    """Returns equal terms of only `available` operators, with operations on constants folded.

    What is added fits any type that holds the terms' own values, unless integers are `unbounded`.
    """
    for node in postorder(roots):
        if node.type.is_float:
            raise Error(f"{shortened(node)} is a {node.type}; only integers convert to {language}")
    return substitute(roots, {}, _Restriction(ranges, available, language, unbounded).build)


class _Restriction:
    def __init__(
        self, ranges: Ranges, available: Container[Op], language: str, unbounded: bool
    ) -> None:
        self._unbounded = unbounded
        self._ranges, self._available, self._language = ranges, available, language

    def build(self, op: Op, *args: Expr) -> Expr:
        last = args[-1]
        if last.op is ops.CONST:
            undefined = op.defined and not op.defined(last.value)
            if not undefined and all(a.op is ops.CONST for a in args):
                return const(op.apply(*[a.value for a in args]))
        if op in self._available:
            return make(op, *args)
        restated = self._restated(op, args[0], last)
        if restated is None:
            raise Error(f"{self._language} has no '{op.symbol}': {shortened(make(op, *args))}")
        self._ranges.equate(restated, make(op, *args))
        return restated

    def _fits(self, term: Expr) -> bool:
        return self._unbounded or INT32.holds(self._ranges.bounds(term))

    def _restated(self, op: Op, a: Expr, b: Expr) -> Expr | None:
        build = self.build
        count = b.value if b.op is ops.CONST and 0 <= b.value <= ops.MAX_BITS else None
        match op:
            case ops.DIV | ops.MOD:
                return self._by_truncation(op, a, b)
            case ops.TDIV | ops.TMOD:
                return self._by_flooring(op, a, b)
            case ops.CEILDIV:
                return self._ceiling(a, b)
            case ops.MIN | ops.MAX if ops.WHERE in self._available:
                return build(ops.WHERE, build(ops.LT if op is ops.MIN else ops.GT, a, b), a, b)
            case ops.ABS if ops.MAX in self._available:
                return build(ops.MAX, a, -a)
            case ops.ABS:
                return build(ops.WHERE, build(ops.LT, a, _ZERO), -a, a)
            case ops.INVERT:
                return -1 - a
            case ops.SHL | ops.SHR if count is not None:
                return build(ops.MUL if op is ops.SHL else ops.DIV, a, const(1 << count))
            case ops.BITAND if remainder := _as_remainder(a, b):
                return build(ops.MOD, *remainder)
        return None

    def _by_truncation(self, op: Op, a: Expr, b: Expr) -> Expr:
        """Writes a floor division with truncating ones.

        Each form is also right if its divisions round down, as on Triton's constexprs.
        """
        build, positive = self.build, self._ranges.natural(b)
        if positive and self._ranges.natural(a):
            return build(ops.TDIV if op is ops.DIV else ops.TMOD, a, b)
        if b.op is ops.CONST and _is_power_of_two(b.value):
            if op is ops.MOD:
                return a & const(b.value - 1)
            return (
                a >> const(b.value.bit_length() - 1) if b.value < 1 << 32 else self._lowered(a, b)
            )
        if op is ops.DIV:
            return self._lowered(a, b)
        if not self._ranges.at_least(a, INT32.low + 1) and _may_be(b, -1, self._ranges):
            # This avoids INT_MIN % -1.
            b = make(ops.WHERE, b == -1, _ONE, b) if b.op is not ops.CONST else _ONE
        remainder = build(ops.TMOD, a, b)
        if self._fits(b + b):
            return build(ops.TMOD, remainder + b, b)
        return remainder + make(ops.WHERE, self._opposes(remainder, b), b, _ZERO)

    def _opposes(self, remainder: Expr, b: Expr) -> Expr:
        """Returns whether a truncated remainder is not zero and lacks the sign of `b`."""
        if self._ranges.natural(b):
            return remainder < 0
        return make(ops.AND, remainder != 0, (remainder ^ b) < 0)

    def _lowered(self, a: Expr, b: Expr) -> Expr:
        too_high = self._opposes(self.build(ops.TMOD, a, b), b)
        return self.build(ops.TDIV, a, b) - make(ops.WHERE, too_high, _ONE, _ZERO)

    def _ceiling(self, a: Expr, b: Expr) -> Expr:
        build, ranges = self.build, self._ranges
        if ranges.at_least(b, 1):
            if self._fits(total := build(ops.ADD, a, build(ops.SUB, b, _ONE))):
                return build(ops.DIV, total, b)
            if ranges.at_least(a, 1):
                return build(ops.DIV, build(ops.SUB, a, _ONE), b) + 1
        elif self._unbounded:
            return build(ops.NEG, build(ops.DIV, build(ops.NEG, a), b))
        if ops.DIV in self._available:
            return build(ops.DIV, a, b) + make(ops.WHERE, build(ops.MOD, a, b) != 0, _ONE, _ZERO)
        remainder = build(ops.TMOD, a, b)
        too_low = remainder > 0
        if not ranges.natural(b):
            too_low = make(ops.AND, remainder != 0, (remainder ^ b) >= 0)
        return build(ops.TDIV, a, b) + make(ops.WHERE, too_low, _ONE, _ZERO)

    def _by_flooring(self, op: Op, a: Expr, b: Expr) -> Expr:
        build, floor = self.build, ops.DIV if op is ops.TDIV else ops.MOD
        positive = self._ranges.natural(b)
        if positive and self._ranges.natural(a):
            return build(floor, a, b)
        alike = build(ops.GE, a, _ZERO)
        if not positive:
            alike = build(ops.EQ, alike, build(ops.GE, b, _ZERO))
        floored = build(floor, a, b)
        if self._fits(-a):
            return build(ops.WHERE, alike, floored, -build(floor, -a, b))
        is_same = build(ops.OR, alike, build(ops.EQ, build(ops.MOD, a, b), _ZERO))
        return build(ops.WHERE, is_same, floored, floored + 1 if op is ops.TDIV else floored - b)


def _is_power_of_two(value: int) -> bool:
    return value > 0 and value & (value - 1) == 0
