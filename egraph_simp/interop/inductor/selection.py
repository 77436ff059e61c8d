"""Selects the machine terms for all the values of one Triton kernel."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from egraph_simp.interop.inductor import polynomials
from egraph_simp.interop.inductor.lanes import WHOLE, WIDEST, Pattern, Patterns
from egraph_simp.interop.inductor.shaping import Shaper
from egraph_simp.interop.inductor.values import BlockArithmetic, Wrapped
from egraph_simp.ir.statements import USUAL_TRIPS
from egraph_simp.lowering.machine import targets
from egraph_simp.lowering.machine.builder import ON_HOST, MachineBuilder, Setup
from egraph_simp.lowering.machine.environment import Environment
from egraph_simp.lowering.machine.instructions import CAST, meaning_of
from egraph_simp.lowering.machine.selection import Selector
from egraph_simp.terms import ops, types
from egraph_simp.terms.c_types import BOOL, LONG_LONG, UNSIGNED, Integer, of_width
from egraph_simp.terms.expr import Expr, make, postorder, variable, variables_of

PER_THREAD = 4  # A thread has about this many consecutive elements.
_TARGET = replace(targets.tuned_for_gpu(targets.TRITON), prefers_signed=False)


class KernelSelector:
    """Machine terms have the kernel's indices and arguments as their variables."""

    def __init__(self, arithmetic: BlockArithmetic, is_indirect: bool) -> None:
        self._arithmetic, source = arithmetic, arithmetic.source
        # Triton sends an address through shared memory if too many operations lead up to it. One
        # that comes from data is often near that limit, so there a constant gets no multiplier.
        self._target = replace(_TARGET, leaves_constants=is_indirect)
        if not source.has_wrapper:  # A thread has too few elements to pay for a set-up.
            self._target = replace(self._target, rules=_TARGET.rules - {"invariant"})
        self.sizes: dict[Expr, Expr] = {}  # Each new argument has its size variable here.
        self._arguments: dict[Expr, Expr] = {}  # This is the reverse, with the old arguments too.
        self._multiples: dict[Expr, int] = {}
        self.types: dict[Expr, Integer] = dict.fromkeys(arithmetic.indices, source.index_type)
        for argument in source.arguments:
            value = arithmetic.names[argument.name]
            self.types[value.written] = argument.type
            if argument.is_aligned:
                self._multiples[value.written] = WIDEST
            if source.has_wrapper:
                term = polynomials.as_term(polynomials.expanded(value.term))
                self._arguments[arithmetic.sizes.variable(term)] = value.written
            else:
                self._arguments[value.written] = value.written
        self._patterns = [Patterns(index, self._multiples) for index in arithmetic.indices]

    def patterns(self, value: Expr) -> list[Pattern]:
        return [patterns.of(value) for patterns in self._patterns]

    def equate(self, wrapped: Mapping[Expr, Wrapped]) -> None:
        """Gives each variable the patterns of the term that it stands for."""
        for var, (term, _) in wrapped.items():
            for patterns in self._patterns:
                patterns.equate(var, term)

    def is_aligned(self, argument: Expr) -> bool:
        return argument in self._multiples

    def runs(self, value: Expr) -> float:
        """Returns how often a machine term is computed for each element."""
        share = 1.0
        for axis, pattern in zip(self._arithmetic.source.axes, self.patterns(value), strict=True):
            run = max(pattern.equal, pattern.vector)  # A vector needs only its first address.
            is_outside = axis.is_loop and pattern.equal == WHOLE
            share /= USUAL_TRIPS if is_outside else min(run, PER_THREAD)
        return share

    def select(self, wrapped: Mapping[Expr, Wrapped], goals: Sequence[Wrapped]) -> list[Expr]:
        """Returns a machine term for each goal, in the goal's type. It may raise `Unfit`."""
        arithmetic = self._arithmetic
        shaper = Shaper(arithmetic, self._patterns)
        everything = [*wrapped.values(), *goals]
        terms = [shaper.shaped(term) for term, _ in everything]
        builder = self._builder([var for var in variables_of(terms) if var not in wrapped])
        environment = Environment(arithmetic.bounds.ranges, shaper.original, shaper.bounds)
        selector, values = Selector(builder, environment, terms), []
        names = iter(wrapped)
        for term, (_, kind) in zip(terms, everything, strict=True):
            value = selector.modular(term, max(kind.bits, 32))
            is_widened = meaning_of(value) is CAST and builder.type_of(value).bits >= kind.bits
            if is_widened and builder.type_of(value.args[0]) is kind:
                value = value.args[0]  # Two casts would only bring it back.
            values.append(value if kind is BOOL else builder.folded(builder.cast(kind, value)))
            if (name := next(names, None)) is not None:
                builder.define(name, values.pop())

        def passed_in(value: Expr, setup: Setup) -> Expr:
            if not arithmetic.is_uniform(setup.term):  # It may be `where(xindex < 9, a, b)`.
                return value
            size = arithmetic.sizes.variable(setup.term, builder.span(value))
            return self._declared(builder, size)

        values = self._with_shared_quotients(builder, values)
        image = builder.with_setups_replaced(values, passed_in)
        values = [image[value] for value in values]
        image = builder.speculated(values)  # Triton computes both sides of a `where`.
        return [image[value] for value in values]

    def _with_shared_quotients(self, builder: MachineBuilder, values: list[Expr]) -> list[Expr]:
        """Leaves a division by a constant to Triton if several lanes have the same quotient.

        Triton sees that through a `//`, and then divides once for all of them.
        """
        image: dict[Expr, Expr] = {}

        def rebuilt(term: Expr) -> Expr:
            for node in postorder([term], image):
                new = make(node.op, *map(rebuilt, node.args)) if node.args else node
                division = builder.divisions.get(node)
                if division and division.group == "constant" and division.term.op is ops.DIV:
                    x, divisor = map(rebuilt, division.operands)
                    plain = builder.apply(ops.TDIV, UNSIGNED, x, divisor)
                    is_shared = any(1 < pattern.equal < WHOLE for pattern in self.patterns(plain))
                    if is_shared and UNSIGNED.holds(division.ranges[0]) and not division.is_guarded:
                        new = builder.cast(builder.type_of(node), plain)
                image[node] = new
            return image[term]

        return [rebuilt(value) for value in values]

    def _builder(self, variables: Sequence[Expr]) -> MachineBuilder:
        arithmetic, source = self._arithmetic, self._arithmetic.source
        builder = MachineBuilder(self._target)
        for axis, index in zip(source.axes, arithmetic.indices, strict=True):
            builder.declare(index, source.index_type, runs=USUAL_TRIPS ** (1 + axis.is_loop))
            if index.low == 0:  # One cast here saves most others.
                builder.define(index, builder.cast(of_width(source.index_type.bits, False), index))
        for var in (var for var in variables if var not in builder.values):
            builder.define(var, self._declared(builder, var))
        return builder

    def _declared(self, builder: MachineBuilder, size: Expr) -> Expr:
        """Returns the machine term for a size variable. Its argument has the low 64 bits."""
        if size.op is ops.CONST:
            return size
        span = self._arithmetic.bounds.of(size)
        if size not in self._arguments:
            bounds = span if LONG_LONG.holds(span) else LONG_LONG.range
            argument = variable(f"argument{len(self.sizes)}", types.INT, *bounds)
            self._arguments[size], self.sizes[argument] = argument, size
            self.types[argument] = LONG_LONG
            definition = self._arithmetic.sizes.definitions.get(size, size)
            if polynomials.content(polynomials.expanded(definition)) % WIDEST == 0:
                self._multiples[argument] = WIDEST
        argument = self._arguments[size]
        builder.declare(argument, self.types[argument], runs=ON_HOST)
        return builder.cast(UNSIGNED, argument) if UNSIGNED.holds(span) else argument
