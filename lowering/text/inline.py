"""Prints a term as one expression of C, Triton or Python, with no temporaries and no helpers."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from egraph_simp.errors import Error
from egraph_simp.ir.statements import USUAL_TRIPS
from egraph_simp.ir.threads import BUILT_IN
from egraph_simp.lowering.machine import targets
from egraph_simp.lowering.machine.builder import MachineBuilder
from egraph_simp.lowering.machine.environment import Environment, Unavailable, Unfit
from egraph_simp.lowering.machine.instructions import (
    AT_LEAST_INT,
    OpenType,
    meaning_of,
    without_casts,
)
from egraph_simp.lowering.machine.selection import Selector
from egraph_simp.lowering.machine.targets import Target
from egraph_simp.lowering.text import dialects
from egraph_simp.lowering.text.code import CHOICE, CONDITION, SUM, Code
from egraph_simp.lowering.text.dialects import ANY_INTEGER, ANY_SIGNED, Dialect, Template
from egraph_simp.lowering.text.expression import operation, spell
from egraph_simp.normal import interval
from egraph_simp.normal.interval import EVERYTHING, Interval
from egraph_simp.normal.ranges import Ranges
from egraph_simp.terms import ops, types
from egraph_simp.terms.c_precedence import PRIMARY
from egraph_simp.terms.c_types import BOOL, INT, LONG_LONG, UNSIGNED
from egraph_simp.terms.expr import Expr, postorder, variables_of
from egraph_simp.terms.laziness import always_evaluated
from egraph_simp.terms.printer import excerpt
from egraph_simp.terms.widths import INT32, INT64

_UNSIGNED_NAMES = frozenset(var.value for var in BUILT_IN)
# g++ 12 folds `min(y*4, 4) * 12` to `min(y*48, 48)`, and is then wrong where that overflows. It
# does not recognise these spellings as a minimum or a maximum.
_DISGUISES = {
    ops.MIN: Template("({0} < {1}) * 2 ? {0} : {1}", CHOICE, (SUM, SUM)),
    ops.MAX: Template("({0} > {1}) * 2 ? {0} : {1}", CHOICE, (SUM, SUM)),
    ops.WHERE: Template("{0} * 2 ? {1} : {2}", CHOICE, (PRIMARY, CONDITION, CHOICE)),
}


@dataclass(frozen=True)
class Language:
    target: Target
    dialect: Dialect
    is_eager: bool = False  # `where`, `and` and `or` evaluate all their operands.


C = Language(targets.C, dialects.C)
TRITON = Language(targets.TRITON, dialects.TRITON, is_eager=True)
PYTHON = Language(targets.PYTHON, dialects.PYTHON)


def inline(
    root: Expr,
    ranges: Ranges,
    language: Language,
    wide: bool = False,
    invariant: Collection[str] | None = None,
) -> str:
    """The text has casts only where an `int` may be too narrow, or if `invariant` is given.

    With `wide`, a value without a bound takes 64 bits. `invariant` asks for the fastest text on a
    GPU, and names the variables that change less often than the others.
    """
    nodes = postorder([root])
    for node in (node for node in nodes if node.type.is_float):
        name = language.target.language
        raise Error(f"{excerpt(node)} is a {node.type}; only integers convert to {name}")
    variables = [node for node in nodes if node.op is ops.VAR]
    work = {var.machine.work for var in variables if var.machine} - {None}
    wide = wide or not work <= {INT32} or any(INT32.overflows((v.low, v.high)) for v in variables)
    choices = [language.target]
    if invariant is not None:
        choices = [targets.tuned_for_gpu(language.target)]
    elif language.target.types[0] is AT_LEAST_INT:
        choices = [*choices * (not wide), targets.with_casts(language.target)]

    oversized: set[Expr] = set()  # These have a constant or a shift that 64 bits cannot hold.
    for node in nodes:
        if _is_oversized(node) or not oversized.isdisjoint(node.args):
            oversized.add(node)

    def limit(term: Expr) -> Interval:
        """What has no bound is taken to fit 64 bits, and so is all that came from such types."""
        if term in oversized:
            return EVERYTHING
        low, high = ranges.interval(term)
        is_typed = bool(work) and work <= {INT32, INT64}
        return (
            LONG_LONG.low if is_typed or not interval.is_finite(low) else low,
            LONG_LONG.high if is_typed or not interval.is_finite(high) else high,
        )

    for target in choices:
        is_open = isinstance(target.types[0], OpenType)
        environment = Environment(ranges) if is_open else Environment(ranges, limit=limit)
        try:
            return _text(root, language, MachineBuilder(target), environment, invariant)
        except Unfit as unfit:
            failure = unfit
    if isinstance(failure, Unavailable) and failure.term.op not in ops.DIVISIONS:
        name, symbol = language.target.language, failure.term.op.symbol
        raise Error(f"{name} has no '{symbol}': {excerpt(failure.term)}")
    raise Error(f"{excerpt(failure.term)} may need more than 64 bits")


def _is_oversized(node: Expr) -> bool:
    if node.op is ops.SHL and node.args[1].op is ops.CONST:
        return bool(node.args[1].value >= LONG_LONG.bits)
    return node.op is ops.CONST and node.value.bit_length() > LONG_LONG.bits


def _text(
    root: Expr,
    language: Language,
    builder: MachineBuilder,
    environment: Environment,
    invariant: Collection[str] | None,
) -> str:
    selector, dialect = Selector(builder, environment, [root]), language.dialect
    leaves: dict[Expr, Code] = {}
    for var in variables_of([root]):
        runs = 1 if invariant is None or var.value in invariant else USUAL_TRIPS
        leaves[var] = _declared(var, selector, dialect, runs, invariant is not None)
    value = selector.exact(root)
    if root.type is types.INT and not builder.type_of(value).is_signed:
        # The code around the text expects a signed value.
        span = selector.range(root, is_tight=False)
        if not LONG_LONG.holds(span):
            raise Unfit(root)
        value = builder.folded(builder.cast(INT if INT.holds(span) else LONG_LONG, value))
    value = builder.with_setups_replaced([value], lambda total, _: total)[value]
    if language.is_eager:
        certain = always_evaluated([value])
        value = builder.speculated([value], lambda node: node not in certain)[value]
    if dialect is not dialects.C:
        return spell(value, leaves, dialect).text
    nodes = postorder([value])
    is_plain = isinstance(builder.target.types[0], OpenType)
    for var in (var for var in leaves if var.value in _UNSIGNED_NAMES):
        if not is_plain or any(builder.span(n)[0] < 0 for n in nodes if n.type is types.INT):
            leaves[var] = dialect.cast(
                Code(var.value, UNSIGNED), builder.types[var] if not is_plain else INT
            )
    disguised = _misfolded_extrema(nodes, builder)

    def hook(node: Expr, args: Sequence[Code]) -> Code:
        if node not in disguised:
            return operation(node, args, dialect)
        kind = builder.type_of(node)
        typed = [arg if arg.type is BOOL else dialect.cast(arg, kind) for arg in args]
        return _DISGUISES[meaning_of(node)](kind, *typed)

    return spell(value, leaves, dialect, hook).text


def _declared(var: Expr, selector: Selector, dialect: Dialect, runs: float, narrows: bool) -> Code:
    """A name whose type may be wide or unsigned is cast at each use."""
    builder = selector.builder
    if var.type is not types.INT:
        builder.declare(var, None, EVERYTHING, runs)
        return Code(var.value, BOOL)
    kind, span = builder.target.types[0], selector.range(var, is_tight=False)
    own = var.machine.own if var.machine else None
    may_be_unsigned = INT32.overflows((var.low, var.high))
    is_wide = may_be_unsigned or (narrows and own not in (None, INT32))
    if isinstance(kind, OpenType) or (INT.holds(span) and not is_wide):
        builder.declare(var, kind, span, runs)
        return Code(var.value, kind)
    if not LONG_LONG.holds(span):
        raise Unfit(var)
    builder.declare(var, LONG_LONG, span, runs)
    return dialect.cast(Code(var.value, ANY_INTEGER if may_be_unsigned else ANY_SIGNED), LONG_LONG)


def _misfolded_extrema(nodes: Sequence[Expr], builder: MachineBuilder) -> set[Expr]:
    """Finds the minima and maxima that g++ would multiply out, so that an arm might overflow."""
    factors: dict[Expr, int] = {}
    for node in reversed(nodes):
        if (op := meaning_of(node)) is not ops.NEG and op is not ops.MUL:
            continue
        constants = [abs(arg.value) for arg in node.args if arg.op is ops.CONST]
        if op is ops.NEG or constants:
            for arg in map(without_casts, node.args):
                scale = factors.get(node, 1) * math.prod(constants)
                factors[arg] = max(factors.get(arg, 1), scale)
    found = set()
    for node, factor in factors.items():
        arms = set(map(without_casts, node.args[-2:]))
        is_extremum = meaning_of(node) in (ops.MIN, ops.MAX) or (
            node.op is ops.WHERE and set(map(without_casts, node.args[0].args)) == arms
        )
        # It finds a multiple in any arm but a variable, even in `z + z`.
        if is_extremum and factor > 1 and all(arm.op is not ops.VAR for arm in arms):
            products = [interval.times(builder.span(arm), (factor, factor)) for arm in arms]
            found |= set() if INT.holds(*products) else {node}
    return found
