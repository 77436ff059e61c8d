"""Restates terms with the operators that another language has, keeping their meaning."""

from __future__ import annotations

from collections.abc import Container, Sequence

from egraph_simp.errors import Error
from egraph_simp.lowering.machine.rules import rules_for
from egraph_simp.normal import interval
from egraph_simp.normal.ranges import Ranges
from egraph_simp.terms import ops
from egraph_simp.terms.custom import expand
from egraph_simp.terms.expr import Expr, const, make, postorder, substitute, variables_of
from egraph_simp.terms.inputs import Reader, Sources, Variables
from egraph_simp.terms.laziness import always_evaluated
from egraph_simp.terms.ops import Op
from egraph_simp.terms.widths import INT32, INT128

EXTREMA = frozenset((ops.MIN, ops.MAX))
FLOORING = frozenset((ops.DIV, ops.MOD))

_RULES = frozenset(("natural", "ceiling", "exact", "peer"))  # These are groups in machine.rules.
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
    roots: Sequence[Expr], ranges: Ranges, available: Container[Op], language: str
) -> list[Expr]:
    """Returns equal terms with only `available` operators, and no operation on constants alone.

    An operator that is missing gives way to the first of the machine's rules that applies. What is
    added fits any type that holds the terms' own values.
    """
    for node in postorder(roots):
        if node.type.is_float:
            raise Error(f"{shortened(node)} is a {node.type}; only integers convert to {language}")

    def build(op: Op, *args: Expr) -> Expr:
        term, last = make(op, *args), args[-1]
        is_defined = not op.defined or (last.op is ops.CONST and op.defined(last.value))
        if is_defined and all(arg.op is ops.CONST for arg in args):
            return const(op.apply(*[arg.value for arg in args]))
        if op in available:
            return term
        if op is ops.BITAND and (remainder := _as_remainder(*args)):
            return build(ops.MOD, *remainder)
        spans = [interval.from_optional(*ranges.bounds(arg)) for arg in args]
        for rule in rules_for(op, _RULES):
            found = rule.expansion(term, spans, ranges.proves)
            if found and (rule.group == "peer" or not found.may_overflow(INT32)):
                (restated,) = substitute([found.term], dict(zip(args, args, strict=True)), build)
                ranges.equate(restated, term)
                return restated
        raise Error(f"{language} has no '{op.symbol}': {shortened(term)}")

    return substitute(roots, {}, build)


def _is_power_of_two(value: int) -> bool:
    return value > 0 and value & (value - 1) == 0
