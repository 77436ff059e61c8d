"""Every operator on values. Conditions simplify what they guard, so the lazy ones recurse."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Final

from egraph_simp.normal import (
    bit_sums,
    bit_tests,
    bits,
    comparison,
    division,
    extrema,
    interval,
    powers,
    prover,
    rounding,
)
from egraph_simp.normal.facts import branch
from egraph_simp.normal.scope import FactScope
from egraph_simp.normal.values import (
    AND,
    DIV,
    EQ,
    GE,
    LEAF,
    MAX,
    NOT,
    OPAQUE,
    PRODUCT,
    TDIV,
    WHERE,
    Algebra,
    Atom,
    Value,
    content,
)
from egraph_simp.terms import floats, ops
from egraph_simp.terms.expr import leaf
from egraph_simp.terms.ops import Op
from egraph_simp.terms.types import BOOL, INT, Type


def apply(scope: FactScope, op: Op, result: Type, args: Sequence[Value]) -> Value:
    if (op is ops.EQ or op is ops.NE) and args[0].type is BOOL:
        fields = [bit_tests.as_bit(scope, a) for a in args if scope.algebra.has_bits]
        if fields and fields[0] and fields[1]:
            same = equal(scope, fields[0], fields[1])
        else:
            same = where(scope, args[0], args[1], scope.algebra.negate(args[1]))
        return same if op is ops.EQ else scope.algebra.negate(same)
    if op in _OPERATIONS:
        return _OPERATIONS[op](scope, *args)
    return _opaque(scope, op, result, args)


def _opaque(scope: FactScope, op: Op, result: Type, args: Sequence[Value]) -> Value:
    algebra = scope.algebra
    constants = [_constant(a) for a in args]
    if None not in constants and not op.defined:
        folded = op.apply(*constants)
        if result is INT or result is BOOL:
            return algebra.constant(folded) if result is INT else algebra.truth(bool(folded))
        if not floats.is_nan(result, folded):
            return algebra.leaf(leaf(ops.CONST, result, folded))
    value = algebra.atom(OPAQUE, tuple(args), result, op)
    return scope.settle(value) if result is INT else _known(scope, value)


def _constant(value: Value) -> int | None:
    if not value.terms:
        return value.const
    atom = value.atom
    return atom.term.value if atom and atom.kind is LEAF and atom.term.op is ops.CONST else None


def _known(scope: FactScope, fact: Value) -> Value:
    return scope.algebra.truth(scope.truths[fact]) if fact in scope.truths else fact


def multiply(scope: FactScope, a: Value, b: Value) -> Value:
    if a is b and a.terms and (ends := scope.bounds(a))[0] >= -1 and ends[1] <= 1:
        # Powers are not multiplied out.
        return extrema.maximum(scope, (a, scope.algebra.scale(a, -1)))
    if a.terms and b.terms and not a.is_affine and (merged := _times_choices(scope, a, b)):
        return merged
    product = scope.algebra.multiply(a, b)
    if a.terms and b.terms and len(product.terms) + bool(product.const) > 1:
        x, y = scope.bounds(a), scope.bounds(b)
        scope.note_span(product, interval.square(x) if a is b else interval.times(x, y))
        if a.head.rank < product.head.rank > b.head.rank:
            scope.factorings.setdefault(product, (a, b))
    return product


def _times_choices(scope: FactScope, a: Value, b: Value) -> Value | None:
    """The product of two choices on one condition, if each branch has a constant factor."""
    algebra, x, y = scope.algebra, a.head, b.head
    if not (x.kind is y.kind is WHERE and x.args[0] is y.args[0]):
        return None
    pairs = [(algebra.replace(a, x, x.args[i]), algebra.replace(b, y, y.args[i])) for i in (1, 2)]
    if any([u.terms and v.terms for u, v in pairs]):
        return None
    return where(scope, x.args[0], *[algebra.multiply(u, v) for u, v in pairs])


def _compare(scope: FactScope, test: Callable[[FactScope, Value], Value], value: Value) -> Value:
    """Tests a value, branch by branch where that decides one of them."""
    algebra = scope.algebra
    fact = test(scope, value)
    for atom in value.terms if fact.terms else ():
        if atom.kind is WHERE and algebra.afford(4):
            condition, *choices = atom.args
            a, b = [_compare(scope, test, algebra.replace(value, atom, c)) for c in choices]
            if not a.terms or not b.terms:
                return where(scope, condition, a, b)
            break
    return fact


def at_least(scope: FactScope, a: Value, b: Value, gap: int = 0) -> Value:
    """Returns the truth of `a >= b + gap`."""
    difference = scope.algebra.offset(scope.algebra.add(a, b, -1), -gap)
    if scope.algebra.has_bits:
        difference = bit_sums.shortened(scope, difference)
    return _compare(scope, comparison.at_least_zero, difference)


def equal(scope: FactScope, a: Value, b: Value) -> Value:
    algebra = scope.algebra
    gap = algebra.add(a, b, -1)
    if algebra.has_bits and not gap.is_affine:
        if (gaps := bit_tests.solved(scope, a, b)) is not None:
            return conjoin(scope, [_is_zero(scope, part) for part in gaps])
        gap = bit_sums.shortened(scope, gap)
    return _is_zero(scope, gap)


def _is_zero(scope: FactScope, gap: Value) -> Value:
    algebra, fact = scope.algebra, _compare(scope, comparison.is_zero, gap)
    for value in fact.args_if(EQ):
        if len(value.terms) == 1 and (merged := division.unnest(scope, value)):
            dividend, divisor = merged  # A quotient is 0 on a range of its dividend.
            ends = at_least(scope, dividend, algebra.zero), at_least(scope, divisor, dividend, 1)
            return conjoin(scope, ends)
    return fact


def conjoin(scope: FactScope, facts: Sequence[Value]) -> Value:
    algebra = scope.algebra
    parts: dict[Value, None] = {}
    floors: dict[object, Value] = {}  # This keeps the tightest lower bound on each sum.
    equations: dict[object, Value] = {}
    for fact in facts:
        for part in fact.args_if(AND) or (fact,):
            if part is algebra.false or (part.terms and algebra.negate(part) in parts):
                return algebra.false
            for value in part.args_if(GE):
                rival = floors.setdefault(value.linear, value)
                if value.const < rival.const:
                    del parts[algebra.atom(GE, (rival,), BOOL)]
                    floors[value.linear] = value
                elif value is not rival:
                    part = algebra.true
            for value in part.args_if(EQ):
                if equations.setdefault(value.linear, value) is not value:
                    return algebra.false
            if part is not algebra.true:
                parts[part] = None
    for value in floors.values() if len(floors) > 1 else ():
        opposite = floors.get(algebra.scale(value, -1).linear)
        if opposite and value.lead > 0 and value.const + opposite.const <= 0:
            if value.const + opposite.const < 0:
                return algebra.false
            del parts[algebra.atom(GE, (value,), BOOL)], parts[algebra.atom(GE, (opposite,), BOOL)]
            parts[algebra.atom(EQ, (value,), BOOL)] = None
    return _known(scope, all_of(algebra, list(parts)))


def all_of(algebra: Algebra, parts: Sequence[Value]) -> Value:
    if len(parts) < 2:
        return parts[0] if parts else algebra.true
    return algebra.atom(AND, tuple(parts), BOOL)


def disjoin(scope: FactScope, facts: Sequence[Value]) -> Value:
    negate = scope.algebra.negate
    return negate(conjoin(scope, [negate(fact) for fact in facts]))


def cross_simplify(scope: FactScope, fact: Value) -> Value:
    """Simplifies each part of a conjunction or disjunction in the light of the others."""
    algebra = scope.algebra
    if inner := fact.args_if(NOT):
        return algebra.negate(cross_simplify(scope, inner[0]))
    parts = list(fact.args_if(AND))
    if not parts or not algebra.tries_harder():
        return fact
    for i in sorted(range(len(parts)), key=lambda i: -parts[i].head.rank):
        others = [p for j, p in enumerate(parts) if j != i and _bears_on(algebra, p, parts[i])]
        if others and algebra.afford(4 + 3 * len(others)):
            reach = functools.reduce(int.__or__, [p.mask for p in others])
            others = [p for j, p in enumerate(parts) if j != i and p.mask & reach]
            context = branch(scope, conjoin(scope, others))
            if context is None:
                return algebra.false
            parts[i] = refine(context, parts[i])
        else:
            context = scope
        if any(inner.args_if(AND) for inner in parts[i].args_if(NOT)) and algebra.afford(10):
            parts[i] = cross_simplify(context, parts[i])
    result = conjoin(scope, parts)
    is_new = any(part not in fact.args_if(AND) for part in result.args_if(AND))
    return cross_simplify(scope, result) if is_new and algebra.afford(40) else result


def _bears_on(algebra: Algebra, fact: Value, other: Value) -> bool:
    for a, b in zip(fact.args_if(GE), other.args_if(GE), strict=False):
        if not algebra.add(a, b).terms:  # These are the two ends of one range.
            return False
    return bool(fact.mask & other.mask)


def where(scope: FactScope, condition: Value, a: Value, b: Value) -> Value:
    algebra = scope.algebra
    if not condition.terms or a is b:
        return a if condition.const else b
    if condition.args_if(NOT) or any(v.lead < 0 for v in condition.args_if(GE)):
        condition, a, b = algebra.negate(condition), b, a
    if algebra.has_bits and a.type is INT and (plain := bit_tests.choice(scope, condition, a, b)):
        return plain
    choices = [a, b]
    for i, fact in enumerate((condition, algebra.negate(condition))):
        mine, other = choices[i], choices[1 - i]
        if _may_learn(scope, fact, mine, other) and algebra.afford(6):
            inner = branch(scope, fact)
            if inner is None:
                return other
            choices[i] = refine(inner, mine)
            serves_both = (inner.zeros or algebra.effort.is_thorough) and not _needs_guard(
                scope, other
            )
            if serves_both and refine(inner, other) is choices[i]:
                return other
    return _choose(scope, condition, choices[0], choices[1])


def _needs_guard(scope: FactScope, value: Value) -> bool:
    """Whether it plainly divides by something that may be zero."""
    divisors = [f.args[1] for a in value.terms for f in a.factors if f.kind in (DIV, TDIV)]
    return not all(prover.nonzero(scope, divisor) for divisor in divisors)


def _may_learn(scope: FactScope, fact: Value, mine: Value, other: Value) -> bool:
    reach = fact.mask | (scope.related if fact.mask & scope.related else 0)
    if mine.mask & reach and (mine.type is BOOL or not mine.is_affine):
        return True
    if not (mine.mask | other.mask) & reach:
        return False
    return scope.algebra.tries_harder()


def _choose(scope: FactScope, condition: Value, a: Value, b: Value) -> Value:
    algebra = scope.algebra
    if a is b:
        return a
    if a.type is BOOL and not a.terms:
        guard = condition if a.const else algebra.negate(condition)
        return (disjoin if a.const else conjoin)(scope, (guard, b))
    if a.type is BOOL and not b.terms:
        return _choose(scope, algebra.negate(condition), b, a)
    if a.type is not INT:
        return _known(scope, algebra.atom(WHERE, (condition, a, b), a.type))
    for test in condition.args_if(GE):  # `where(x < y, x, y)` is a minimum.
        gap, head = algebra.add(a, b, -1), test.head
        times = gap.terms.get(head, 0) // test.terms[head]
        if times and algebra.add(gap, test, -times) in (algebra.zero, algebra.constant(times)):
            return (extrema.maximum if times > 0 else extrema.minimum)(scope, (a, b))
    shared = algebra.offset(algebra.common((a, b)), a.const if a.const == b.const else 0)
    a, b = algebra.add(a, shared, -1), algebra.add(b, shared, -1)
    factor = math.gcd(content(a), content(b), a.const, b.const)
    factor *= 1 if (a.lead or b.lead) > 0 else -1
    a, b = algebra.shrink(a, factor), algebra.shrink(b, factor)
    choice = algebra.atom(WHERE, (condition, a, b))
    yes, no = scope.branches.get(condition), scope.branches.get(algebra.negate(condition))
    if choice.atom and (yes or no):
        scope.limit(choice.atom, interval.join((yes or scope).bounds(a), (no or scope).bounds(b)))
    return algebra.add(shared, choice, factor)


def refine(scope: FactScope, value: Value) -> Value:
    """A value of the enclosing scope, simplified by what this one knows besides."""
    if value not in scope.memo:
        algebra, result = scope.algebra, value
        if value.type is not INT:
            result = _refine_atom(scope, value.atom) if value.atom else value
        elif value.mask & scope.changed:
            for atom, k in value.terms.items():
                if (better := _refine_atom(scope, atom)) is not atom.value:
                    result = algebra.add(algebra.add(result, atom.value, -k), better, k)
            result = scope.settle(result)
        scope.memo[value] = result
    return scope.memo[value]


def _refine_atom(scope: FactScope, atom: Atom) -> Value:
    if not atom.mask & scope.changed:
        return atom.value
    if atom not in scope.memo:
        value = _known(scope, atom.value)
        if value.terms and atom.kind is not LEAF and scope.algebra.afford(2):
            value = _rebuild(scope, atom)
        if atom.type is INT:
            low, high = scope.atom_bounds(atom)
            value = scope.algebra.constant(low) if low == high else value
        scope.memo[atom] = value
    return scope.memo[atom]


def _rebuild(scope: FactScope, atom: Atom) -> Value:
    algebra, kind = scope.algebra, atom.kind
    if kind is PRODUCT:
        return functools.reduce(algebra.multiply, [refine(scope, f.value) for f in atom.factors])
    args = [refine(scope, arg) for arg in atom.args]
    if kind is MAX:
        return extrema.maximum(scope, args)
    if kind is AND:
        return conjoin(scope, args)
    if kind is GE or kind is EQ:
        return (at_least if kind is GE else equal)(scope, args[0], algebra.zero)
    op = {DIV: ops.DIV, TDIV: ops.TDIV, WHERE: ops.WHERE, NOT: ops.NOT}.get(kind, atom.op)
    return apply(scope, op, atom.type, args)


def _gcd(scope: FactScope, a: Value, b: Value) -> Value:
    if (a.terms or b.terms) and powers.is_power(scope, a) and powers.is_power(scope, b):
        return extrema.minimum(scope, (a, b))
    return _opaque(scope, ops.GCD, INT, (a, b))


def _bitwise(op: Op) -> Callable[[FactScope, Value, Value], Value]:
    def operation(scope: FactScope, a: Value, b: Value) -> Value:
        algebra = scope.algebra
        for mask, other in ((a, b), (b, a)) if a.terms and b.terms else ():
            if scope.bounds(mask) == (-1, 0):  # A mask of all bits or none is a choice.
                arms = [bits.bitwise(scope, op, other, algebra.constant(end)) for end in (0, -1)]
                return where(scope, at_least(scope, mask, algebra.zero), *arms)
        return bits.bitwise(scope, op, a, b)

    return operation


_OPERATIONS: Final[dict[Op, Callable[..., Value]]] = {
    ops.ADD: lambda s, a, b: s.algebra.add(a, b),
    ops.SUB: lambda s, a, b: s.algebra.add(a, b, -1),
    ops.MUL: multiply,
    ops.NEG: lambda s, a: s.algebra.scale(a, -1),
    ops.INVERT: lambda s, a: s.algebra.scale(a, -1, -1),
    ops.DIV: bits.quotient,
    ops.MOD: bits.remainder,
    ops.TDIV: rounding.truncated,
    ops.TMOD: rounding.truncated_remainder,
    ops.CEILDIV: rounding.ceiling,
    ops.MIN: lambda s, a, b: extrema.minimum(s, (a, b)),
    ops.MAX: lambda s, a, b: extrema.maximum(s, (a, b)),
    ops.ABS: lambda s, a: extrema.maximum(s, (a, s.algebra.scale(a, -1))),
    ops.GCD: _gcd,
    ops.SHL: lambda s, a, b: bits.shift(s, ops.SHL, a, b),
    ops.SHR: lambda s, a, b: bits.shift(s, ops.SHR, a, b),
    ops.BITAND: _bitwise(ops.BITAND),
    ops.BITOR: _bitwise(ops.BITOR),
    ops.XOR: _bitwise(ops.XOR),
    ops.LT: lambda s, a, b: at_least(s, b, a, 1),
    ops.LE: lambda s, a, b: at_least(s, b, a),
    ops.GT: lambda s, a, b: at_least(s, a, b, 1),
    ops.GE: at_least,
    ops.EQ: equal,
    ops.NE: lambda s, a, b: s.algebra.negate(equal(s, a, b)),
    ops.AND: lambda s, a, b: conjoin(s, (a, b)),
    ops.OR: lambda s, a, b: disjoin(s, (a, b)),
    ops.WHERE: where,
    ops.NOT: lambda s, a: s.algebra.negate(a),
}
