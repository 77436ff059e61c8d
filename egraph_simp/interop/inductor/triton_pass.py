"""Rewrites all the index arithmetic of one Triton kernel together, if that makes it cheaper."""

from __future__ import annotations

import ast
import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from egraph_simp.fuel import QUICK_FUEL
from egraph_simp.interop.inductor import reader
from egraph_simp.interop.inductor.costs import MultiplierCosts, kernel_cost
from egraph_simp.interop.inductor.kernel import TritonSource
from egraph_simp.interop.inductor.masks import exposed_axes
from egraph_simp.interop.inductor.selection import PER_THREAD, KernelSelector
from egraph_simp.interop.inductor.values import BlockArithmetic, Wrapped
from egraph_simp.interop.inductor.wrapper import Preparation, prepared
from egraph_simp.interop.inductor.writer import BodyWriter
from egraph_simp.ir.statements import USUAL_TRIPS
from egraph_simp.lowering.machine.environment import Unfit
from egraph_simp.lowering.machine.instructions import meaning_of
from egraph_simp.rules.sets import RuleSet
from egraph_simp.simplifier import Simplifier
from egraph_simp.terms import ops
from egraph_simp.terms.c_types import INT
from egraph_simp.terms.custom import expand
from egraph_simp.terms.expr import Expr, const, fold, postorder, variables_of

_MARGIN = 0.9  # Estimates are rough, so a new form has to cost less than this share of the old.
_MAX_OFFSET = 1 << 20  # A larger constant does not fit the instruction that loads.


@dataclass(frozen=True)
class RewrittenKernel:
    cost_before: float
    cost_after: float
    body: str | None = None  # It is None if the kernel stays as it is.
    preparation: Preparation | None = None  # It is None if there is no new argument.


@functools.lru_cache(256)  # The layers of a model repeat their kernels.
def rewrite_triton(source: TritonSource, fuel: float, rules: RuleSet | None) -> RewrittenKernel:
    return _TritonPass(source, fuel, rules).run()


class _TritonPass:
    def __init__(self, source: TritonSource, fuel: float, rules: RuleSet | None) -> None:
        tree = ast.parse(source.body)
        self._source, self._fuel, self._rules = source, fuel, rules
        self._arithmetic = BlockArithmetic(source, exposed_axes(tree, source))
        self._uses, self._unused, is_indirect = reader.read(tree, self._arithmetic)
        self._selector = KernelSelector(self._arithmetic, is_indirect)
        self._goals, self._offsets = self._with_shared_bases()
        self._written = [use.value.written for use in self._uses]
        wrapped, needed = self._arithmetic.wrapped, set(variables_of(t for t, _ in self._goals))
        for var in reversed(wrapped):
            needed.update(variables_of([wrapped[var].term]) if var in needed else ())
        self._wrapped = {var: value for var, value in wrapped.items() if var in needed}

    def run(self) -> RewrittenKernel:
        before = self._cost(self._written)
        best = next(self._candidates(), None) if self._may_gain() else None
        if best is None or (after := self._cost(best)) >= before * _MARGIN:
            return RewrittenKernel(before, before)
        selector = self._selector
        taken = self._source.taken_names | {argument.name for argument in self._source.arguments}
        free = (name for n in itertools.count() if (name := f"ks{n}") not in taken)
        names = {var: next(free) for var in variables_of(best) if var in selector.sizes}
        passed = {name: (selector.sizes[v], selector.is_aligned(v)) for v, name in names.items()}
        new = [*zip(self._uses, best, self._offsets, strict=True)]
        body = BodyWriter(self._arithmetic, selector, names).body(new, self._unused)
        ast.parse(body)
        preparation = prepared(self._arithmetic.sizes, passed) if passed else None
        return RewrittenKernel(before, after, body, preparation)

    def _may_gain(self) -> bool:
        """Most kernels only add and multiply in 32 bits, and LLVM does that as well as we would."""
        divisions = (n for n in postorder(self._written) if meaning_of(n) in ops.DIVISIONS)
        divides = any(map(self._is_costly, divisions))
        has_sizes = not set(variables_of(self._written)) <= set(self._arithmetic.indices)
        return divides or has_sizes or any(self._offsets)

    def _is_costly(self, division: Expr) -> bool:
        """LLVM sees that a reduction's index is not negative, and unrolls such a loop best."""
        used, divisor = set(variables_of([division])), division.args[1]
        pairs = zip(self._source.axes, self._arithmetic.indices, strict=True)
        axes = [axis for axis, index in pairs if index in used]
        if any(a.is_loop for a in self._source.axes) and not any(a.is_loop for a in axes):
            return False
        is_shift = divisor.op is ops.CONST and divisor.value.bit_count() == 1
        return not (is_shift and all(axis.is_reduction for axis in axes))

    def _with_shared_bases(self) -> tuple[list[Wrapped], list[int]]:
        """Addresses that differ by a constant get one base, as the load itself adds a constant.

        The base is the lowest of them, so that it fits an `int` wherever any of them is in bounds.
        """
        goals, offsets = [], [0] * len(self._uses)
        groups: dict[object, dict[int, int]] = defaultdict(dict)
        for place, use in enumerate(self._uses):
            term, written, kind, _ = use.value
            assert kind is not None
            is_narrow = use.pointer and self._source.has_small_buffers
            goals.append(Wrapped(term, INT if is_narrow else kind))
            if is_narrow:
                rest, constant = _without_constant(term)
                vector = max(pattern.vector for pattern in self._selector.patterns(written))
                window = (constant + _MAX_OFFSET // 2) // _MAX_OFFSET
                groups[rest, vector, constant % vector, window][place] = constant
        for constants in groups.values():
            lowest = min(constants, key=constants.__getitem__)
            for place, constant in constants.items():
                goals[place], offsets[place] = goals[lowest], constant - constants[lowest]
        return goals, offsets

    def _candidates(self) -> Iterator[list[Expr]]:
        """Yields machine terms that keep every vector, the most promising first."""
        given = [term for term, _ in (*self._wrapped.values(), *self._goals)]
        self._selector.equate(self._wrapped)
        forms = dict.fromkeys(map(tuple, (*self._simplified(given), given)))
        runs, bounds = self._selector.runs, self._arithmetic.bounds.of
        for terms in sorted(forms, key=lambda terms: kernel_cost(terms, runs, bounds)):
            found = self._selected(terms)
            if found and (worse := self._less_vectorised(found)):
                kept = {*range(len(self._wrapped)), *(len(self._wrapped) + n for n in worse)}
                found = self._selected([given[n] if n in kept else t for n, t in enumerate(terms)])
            if found and not self._less_vectorised(found):
                yield found

    def _simplified(self, terms: list[Expr]) -> Iterator[list[Expr]]:
        """Sums may wrap, and selection finds the width of all else, so mathematics is enough.

        The simplifier does not know that several lanes share a quotient by a constant such as 96.
        So with static shapes its draft may be the better form.
        """
        arithmetic = self._arithmetic
        frequency = {
            index.value: float(USUAL_TRIPS ** (1 + axis.is_loop))
            for axis, index in zip(self._source.axes, arithmetic.indices, strict=True)
        }
        for var, (term, _) in self._wrapped.items():
            frequency[var.value] = max(frequency.get(v.value, 1) for v in variables_of([term]))
        is_flat = len(set(frequency.values())) == 1 and not self._source.arguments
        simplifier = Simplifier(
            assume=arithmetic.bounds.ranges.facts,
            rules=self._rules,
            cost=MultiplierCosts({} if is_flat else frequency),
            no_new_overflow=False,
        )
        distinct = list(dict.fromkeys(terms))
        fuels = [self._fuel]
        if self._fuel > QUICK_FUEL and not self._source.arguments:
            fuels.append(QUICK_FUEL)
        for fuel in fuels:
            results = expand(simplifier.simplify(distinct, fuel=fuel))
            image = dict(zip(distinct, results, strict=True))
            yield [image[term] if self._is_in_scope(image[term], term) else term for term in terms]

    def _is_in_scope(self, result: Expr, term: Expr) -> bool:
        """Another index may be undefined here, and another variable's bounds may need a mask."""
        sizes = self._arithmetic.sizes
        return all(map(sizes.is_uniform, set(variables_of([result])) - set(variables_of([term]))))

    def _selected(self, terms: Sequence[Expr]) -> list[Expr] | None:
        kinds = [kind for _, kind in (*self._wrapped.values(), *self._goals)]
        pairs, count = [*map(Wrapped, terms, kinds)], len(self._wrapped)
        try:
            return self._selector.select(
                dict(zip(self._wrapped, pairs, strict=False)), pairs[count:]
            )
        except Unfit:
            return None

    def _less_vectorised(self, values: Sequence[Expr]) -> list[int]:
        patterns, worse = self._selector.patterns, []
        for place, (use, value) in enumerate(zip(self._uses, values, strict=True)):
            pairs = zip(patterns(value), patterns(use.value.written), strict=True)
            if use.pointer:
                is_kept = all(new.vector >= old.vector for new, old in pairs)
            else:
                is_kept = all(new.covers(old) for new, old in pairs)
            worse += [place] * (not is_kept)
        return worse

    def _cost(self, values: Sequence[Expr]) -> float:
        """It takes one more instruction to add each offset to its pointer."""
        selector = self._selector
        addresses = {
            (use.pointer, v) for use, v in zip(self._uses, values, strict=True) if use.pointer
        }
        vectors = (max(p.vector for p in selector.patterns(value)) for _, value in addresses)
        additions = sum(1 / min(vector, PER_THREAD) for vector in vectors)
        return kernel_cost(values, selector.runs, self._arithmetic.bounds.of) + additions


def _without_constant(term: Expr) -> tuple[Expr, int]:
    """Splits a sum into its constant and the rest."""
    parts, constant, stack = [], 0, [term]
    while stack:
        part = stack.pop()
        if part.op is ops.ADD:
            stack += part.args[::-1]
        elif part.op is ops.CONST:
            constant += part.value
        else:
            parts.append(part)
    return fold(ops.ADD, parts) if parts else const(0), constant
