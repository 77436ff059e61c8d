"""Prints terms as CUDA C++ with temporaries, for a function or for the statements of a kernel."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from egraph_simp.errors import Error
from egraph_simp.lowering.machine import targets, temporaries
from egraph_simp.lowering.machine.builder import MachineBuilder, Setup
from egraph_simp.lowering.machine.environment import Environment, Unavailable, Unfit
from egraph_simp.lowering.machine.selection import Selector
from egraph_simp.lowering.text import floats
from egraph_simp.lowering.text.code import Code
from egraph_simp.lowering.text.dialects import CUDA
from egraph_simp.lowering.text.expression import operation, spell
from egraph_simp.lowering.text.names import Identifiers
from egraph_simp.normal import interval
from egraph_simp.normal.interval import EVERYTHING, Interval
from egraph_simp.terms import c_types, ops
from egraph_simp.terms.c_types import INT128, LONG_LONG, CType, Integer
from egraph_simp.terms.custom import UserOp
from egraph_simp.terms.expr import Expr, leaf, postorder, substitute
from egraph_simp.terms.floats import KEEPS_BITS
from egraph_simp.terms.printer import excerpt
from egraph_simp.terms.types import INT

_UNKNOWN = Integer(
    "auto", 0, True
)  # A user's spelling may have any type, so it always gets a cast.


@dataclass
class _OpenBlock:
    runs: float  # A thread runs through the block about this often.
    lines: list[str] = field(default_factory=list)
    setups: dict[Expr, Expr] = field(default_factory=dict)  # Each has a variable in this block.


class Emitter:
    """Emits terms over the variables that have been bound, into the innermost open block."""

    def __init__(
        self, names: Identifiers, allow: Collection[str] = (), prefers_signed: bool = False
    ) -> None:
        self.names = names
        self.assumed: dict[Expr, Interval] = {}  # Each term without a bound is given this range.
        self._allow = allow
        self._builder = MachineBuilder(
            replace(targets.CUDA.with_operators("call"), prefers_signed=prefers_signed)
        )
        self._codes: dict[Expr, Code] = {}
        self._blocks = [_OpenBlock(1)]

    @property
    def lines(self) -> list[str]:
        return self._blocks[-1].lines

    @contextmanager
    def block(self, trips: float = 1) -> Iterator[list[str]]:
        """Opens a block that runs `trips` times whenever the present one runs."""
        self._blocks.append(_OpenBlock(self._blocks[-1].runs * trips))
        yield self.lines
        self._blocks.pop()

    def bind(self, var: Expr, text: str, ctype: CType, span: Interval = EVERYTHING) -> None:
        """From now on `text`, which needs no brackets, is the variable's exact value."""
        kind = ctype if isinstance(ctype, Integer) and var.type is INT else None
        span = interval.meet(span, kind.range) if kind else span
        self._builder.declare(var, kind and c_types.promoted(kind), span, self._blocks[-1].runs)
        self._codes[var] = Code(text, c_types.promoted(kind) if kind else ctype)

    def declared_type(self, term: Expr, environment: Environment) -> tuple[CType, Interval]:
        """Returns the type to keep the term's value in, and the range that this rests on."""
        if term.type is not INT:
            return c_types.of_term_type(term.type), EVERYTHING
        (term,) = _unfolded([term])
        span = Selector(self._builder, self._assuming_fit(environment), []).range(term)
        if not (ctype := c_types.narrowest(span)):
            raise _refusal(Unfit(term))
        signed = c_types.of_width(ctype.bits, True)
        return signed if self._builder.target.prefers_signed and signed.holds(span) else ctype, span

    def emit(
        self, roots: Sequence[Expr], environment: Environment, into: CType | None = None
    ) -> list[Code]:
        """Declares the temporaries that the roots need, and returns the code of each root.

        With `into`, an integer is right only once it is converted to that type, modulo its size.
        """
        roots = _unfolded(roots)
        selector = Selector(self._builder, self._assuming_fit(environment), roots)
        try:
            if into is None:
                values = [selector.exact(root) for root in roots]
            else:
                values = [selector.modular(root, max(into.bits, 32)) for root in roots]
        except Unfit as unfit:
            raise _refusal(unfit) from None

        def is_safe(node: Expr) -> bool:
            division = self._builder.divisions.get(node)
            if division is None or division.is_guarded:
                return False
            return environment.ranges.is_safe(environment.expand(division.term))

        image = self._builder.with_setups_replaced(values, self._hoisted)
        return self._spelt([image[value] for value in values], self.lines, is_safe)

    def _assuming_fit(self, environment: Environment) -> Environment:
        """Takes a term without a bound to fit 64 bits, or 128 beside an operand that does not."""

        limits: dict[Expr, Interval] = {}
        magnitudes: dict[Expr, int] = {}

        def limit(term: Expr) -> Interval:
            for node in postorder([term], limits):
                span = environment.ranges.interval(environment.expand(node))
                ends = [abs(end) for end in span if interval.is_finite(end)]
                limits[node], magnitudes[node] = EVERYTHING, max(ends, default=0)
                if node.type is INT and len(ends) < 2:
                    beside = max(magnitudes[part] for part in (node, *node.args))
                    kind = LONG_LONG if beside <= 1 << 63 else INT128
                    most = magnitudes[node] = max(kind.high, magnitudes[node])
                    limits[node] = interval.meet(span, (-most, most))
            if limits[term] is not EVERYTHING:
                self.assumed[term] = limits[term]
            return limits[term]

        return replace(environment, limit=limit)

    def _hoisted(self, value: Expr, setup: Setup) -> Expr:
        """Declares a set-up just before the outermost loop in which it does not change."""
        builder = self._builder
        block = [block for block in self._blocks if block.runs <= builder.runs(value)][-1]
        if (
            var := next((b.setups[value] for b in self._blocks if value in b.setups), None)
        ) is None:
            stem = self._codes[setup.divisor].text if setup.divisor in self._codes else "d"
            name = self.names.unused(f"{stem if stem.isidentifier() else 'd'}_{setup.role}")
            (code,), kind = self._spelt([value], block.lines), builder.type_of(value)
            block.lines.append(f"const {kind.name} {name} = {code.converted(kind)};")
            var = block.setups[value] = leaf(ops.VAR, INT, f"set-up {name}")
            builder.declare(var, kind, builder.span(value), block.runs)
            self._codes[var] = Code(name, kind)
        return var

    def _spelt(
        self,
        values: Sequence[Expr],
        lines: list[str],
        is_safe: Callable[[Expr], bool] = lambda node: False,
    ) -> list[Code]:
        values, named = temporaries.choose(self._builder, values, is_safe)
        nodes = postorder(values)
        observed = set() if "ignore_nan_payload" in self._allow else _observed(nodes, values)
        leaves = {node: self._codes[node] for node in nodes if node.op is ops.VAR}

        def hook(node: Expr, args: Sequence[Code]) -> Code:
            if isinstance(node.op, UserOp):
                kind = _UNKNOWN if node.type is INT else c_types.of_term_type(node.type)
                code = Code(node.op.spell([arg.text for arg in args]), _UNKNOWN)
                return CUDA.cast(code, kind)._replace(uncast=None)
            if node.op is ops.CONST and node.type.is_float:
                return floats.constant(node.type, node.value)
            if node.op is not ops.WHERE and any(a.type.is_float for a in (node, *node.args)):
                return floats.operation(node, args, node in observed, self._allow)
            return operation(node, args, CUDA)

        for node in (node for node in nodes if node in named):
            code, name = spell(node, leaves, CUDA, hook), self.names.fresh()
            kind = "auto" if code.type is _UNKNOWN else code.type.name
            lines.append(f"const {kind} {name} = {code.text};")
            leaves[node] = Code(name, code.type)
        return [spell(value, leaves, CUDA, hook) for value in values]


def _refusal(unfit: Unfit) -> Error:
    if isinstance(unfit, Unavailable):
        return Error(f"the variable {unfit.term.value} is not declared")
    return Error(f"{excerpt(unfit.term)} may need more than the 128 bits of CUDA's widest integer")


def _unfolded(roots: Sequence[Expr]) -> list[Expr]:
    """Puts its definition in the place of each user's operator that has no CUDA spelling."""
    while calls := {
        node: node.op.instantiate(node.args)
        for node in postorder(roots)
        if isinstance(node.op, UserOp) and not node.op.cuda
    }:
        roots = substitute(roots, calls)
    return list(roots)


def _observed(nodes: Sequence[Expr], roots: Sequence[Expr]) -> set[Expr]:
    """Returns the terms whose bits reach a result or an integer unchanged."""
    observed = set(roots)
    for node in reversed(nodes):
        passes_on = node.op.family in KEEPS_BITS and node in observed
        if passes_on or node.op.family == "bits" or isinstance(node.op, UserOp):
            observed.update(node.args)
    return observed
