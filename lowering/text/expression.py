"""The one printer of expressions. It gives a machine term the casts and brackets that it needs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeAlias

from egraph_simp.errors import Error
from egraph_simp.lowering.machine.environment import Unavailable
from egraph_simp.lowering.machine.instructions import (
    CAST,
    SHIFTS,
    Instruction,
    OpenType,
)
from egraph_simp.lowering.text.code import Code, infix, prefix
from egraph_simp.lowering.text.dialects import ANY_SIGNED, Dialect
from egraph_simp.terms import c_types, ops, types
from egraph_simp.terms.c_types import BOOL, INT, LONG_LONG, Integer
from egraph_simp.terms.expr import FALSE, TRUE, Expr, postorder

Hook: TypeAlias = Callable[[Expr, Sequence[Code]], Code]
"""Spells one node, given the code of its operands."""


MAX_LENGTH = 2_000_000


class TooLong(Error):
    """A term without names repeats its shared parts, so its text may grow exponentially."""

    def __str__(self) -> str:
        return (
            f"one expression would take over {self.args[0]:,} characters, because it repeats its"
            " shared terms; to_text and to_cuda name them instead"
        )


def spell(
    term: Expr,
    leaves: Mapping[Expr, Code],
    dialect: Dialect,
    hook: Hook | None = None,
    max_length: int = MAX_LENGTH,
) -> Code:
    """`leaves` has the code of each variable, and of any other subterm that has a name.

    A `hook` is called in the place of `operation`, and leaves most nodes to it.
    """
    nodes = postorder([term], leaves)
    users = Counter(arg for node in nodes for arg in node.args)
    codes: dict[Expr, Code] = {}
    for node in nodes:
        args = [codes.get(arg) or leaves[arg] for arg in node.args]
        codes[node] = hook(node, args) if hook else operation(node, args, dialect)
        if len(codes[node].text) > max_length:
            raise TooLong(max_length)
        for arg in node.args:  # The texts of a long chain would take quadratic memory.
            users[arg] -= 1
            if not users[arg]:
                codes.pop(arg, None)
    return codes.get(term) or leaves[term]


def operation(node: Expr, args: Sequence[Code], dialect: Dialect) -> Code:
    """Spells an integer or boolean constant, an instruction, a connective or a `where`."""
    op = node.op
    if isinstance(op, Instruction):
        return _instruction(op, args, dialect)
    if op is ops.VAR:
        raise Unavailable(node)
    if op is ops.CONST:
        is_number = node.type is types.INT
        return dialect.literal(node.value) if is_number else Code(dialect.truths[node.value], BOOL)
    if op is ops.WHERE and node.args[2] is FALSE:
        op, args = ops.AND, args[:2]
    elif op is ops.WHERE and node.args[1] is TRUE:
        op, args = ops.OR, args[::2]
    if form := dialect.forms.get(op.name):
        return form(args[-1].type, *args)
    sign = dialect.signs[op.name]
    return prefix(sign, args[0]) if len(args) == 1 else infix(args[0], sign, args[1], BOOL)


def _instruction(op: Instruction, args: Sequence[Code], dialect: Dialect) -> Code:
    meaning, kind = op.meaning, op.type
    if meaning is CAST:
        return dialect.cast(args[0], kind)
    if form := dialect.forms.get(meaning.name):
        typed = [dialect.cast(arg, kind) for arg in args]
        if form.converts:
            typed = [_plain(arg, kind, dialect) for arg in typed]
        return form(kind, *typed, type_name=kind.name)
    sign = dialect.signs[meaning.name]
    if len(args) == 1:
        return prefix(sign, dialect.cast(args[0], kind))._replace(type=kind)
    a, b = args
    if meaning in SHIFTS:
        # Triton converts both operands of a shift, as it does those of a sum.
        is_plain = (
            dialect.knows_types or b.constant is not None or (b.type is INT and kind.is_signed)
        )
        return infix(dialect.cast(a, kind), sign, b if is_plain else dialect.cast(b, kind), kind)
    if isinstance(kind, OpenType):
        return infix(a, sign, b, BOOL if meaning in ops.COMPARISONS else kind)
    if meaning in ops.COMPARISONS:  # Compilers warn of a comparison between signed and unsigned.
        a, b = (x if _computes_in(kind, x, x, dialect) else dialect.cast(x, kind) for x in args)
        a, b = (
            (_plain(a, kind, dialect), b) if b.constant is None else (a, _plain(b, kind, dialect))
        )
    else:
        a, b = next(p for p in _conversions(a, b, kind, dialect) if _computes_in(kind, *p, dialect))
    result = BOOL if meaning in ops.COMPARISONS else c_types.common(a.integer, b.integer)
    if a.type is b.type is LONG_LONG:  # One wide operand widens a signed name beside it.
        if b.uncast and b.uncast.type is ANY_SIGNED:
            b = b.uncast
        elif a.uncast and a.uncast.type is ANY_SIGNED:
            a = a.uncast
    return infix(a, sign, b, result)


def _plain(code: Code, kind: Integer, dialect: Dialect) -> Code:
    """A constant has no suffix if it is an `int`."""
    if code.constant is None:
        return code
    value = kind.wrap(code.constant)
    return dialect.literal(value, INT if INT.holds((value, value)) else kind)


def _conversions(a: Code, b: Code, kind: Integer, dialect: Dialect) -> Iterator[tuple[Code, Code]]:
    """Returns ways to write two operands, with the fewest casts first."""
    a, b = _plain(a, kind, dialect), _plain(b, kind, dialect)
    if dialect.knows_types:
        bare_a, bare_b = (
            x.uncast if x.uncast and x.uncast.type.bits == x.type.bits == kind.bits else x
            for x in (a, b)
        )
        yield bare_a, bare_b
        if b.constant is not None:  # A suffix reads better than a cast.
            yield bare_a, dialect.cast(b, kind)
        yield a, bare_b
    yield a, b
    yield dialect.cast(a, kind), b
    yield a, dialect.cast(b, kind)
    yield dialect.cast(a, kind), dialect.cast(b, kind)


def _computes_in(kind: Integer, a: Code, b: Code, dialect: Dialect) -> bool:
    """Whether the language's own conversions bring both operands to this type."""
    common = c_types.common(a.integer, b.integer)
    if (common.bits, common.is_signed) != (kind.bits, kind.is_signed):
        return False
    # A name that is only known to be at least an `int` never becomes unsigned by itself.
    return dialect.knows_types or all(
        x.constant is not None or x.type == kind or (x.type is INT and kind.is_signed)
        for x in (a, b)
    )
