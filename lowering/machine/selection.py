"""Instruction selection: one walk from mathematical terms to machine terms.

At each operation the walk prices the target's own instruction and every rule that applies, and
keeps the cheapest. Sums, products and bit operations run at the width that their user needs. Only
what is compared, divided, shifted right or widened has to fit its type.

The walk does not know where a term came from. An `Environment` tells it all that it may rely on.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeAlias

from egraph_simp.lowering.machine.builder import COMPILE_TIME, Division, MachineBuilder, Setup
from egraph_simp.lowering.machine.environment import Environment, Unavailable, Unfit
from egraph_simp.lowering.machine.instructions import (
    AT_LEAST_INT,
    CAST,
    UNBOUNDED,
    Instruction,
    OpenType,
    meaning_of,
)
from egraph_simp.lowering.machine.native import native
from egraph_simp.lowering.machine.rules import Expansion, MachineRule, rules_for
from egraph_simp.normal import interval
from egraph_simp.normal.hazards import Hazards
from egraph_simp.normal.interval import Interval
from egraph_simp.normal.ranges import Ranges
from egraph_simp.terms import ops, types
from egraph_simp.terms.c_types import INT, of_width
from egraph_simp.terms.custom import UserOp
from egraph_simp.terms.expr import Expr, const, make, postorder
from egraph_simp.terms.laziness import Path, operand_paths

_SETUP_WEIGHT = 3  # A set-up also takes a register, and runs even if its loop does not.
_MULTIPLIERS = ("constant", "invariant")  # These are groups of rules.
_MAX_RECURSION = 48  # A deeper operand is selected first, in a walk of its own.
# These two limits keep the work linear. To forget a guard is always sound.
_MAX_GUARDS = 3
_MAX_GUARDED_DEPTH = 64

Selected: TypeAlias = MutableMapping[tuple[Expr, int, Path], Expr]
"""Machine terms, by their mathematical term, their width in bits and the guards around them."""


class Selector:
    """Selects instructions for `roots`, which are evaluated in one place.

    `known` may hold what was selected earlier, under facts that still hold.
    """

    def __init__(
        self,
        builder: MachineBuilder,
        environment: Environment,
        roots: Sequence[Expr],
        known: Selected | None = None,
    ) -> None:
        self.builder, self.environment = builder, environment
        self.known: Selected = {} if known is None else known
        self._top = _Frame(self, _Progress(_shared_paths(roots)), runs=environment.runs)

    def range(self, term: Expr, is_tight: bool = True) -> Interval:
        return self._top.range(term, is_tight)

    def bounds(self, term: Expr) -> Interval:
        """Returns bounds that rest on no promise. Any that fit an `int` will do."""
        return self._top.bounds(term, is_tight=False)

    def exact(self, term: Expr, span: Interval | None = None) -> Expr:
        """Returns a machine term with the term's value, which is within `span` if that is given."""
        return self._walk(lambda: self._top.exact(term, span))

    def modular(self, term: Expr, bits: int) -> Expr:
        """Returns a machine term that equals the term modulo 2**bits."""
        return self._walk(lambda: self._top.modular(term, bits))

    def _walk(self, task: Callable[[], Expr]) -> Expr:
        """Runs the task, and before it each operand that lies too deep for Python's stack."""
        tasks = [task]
        while True:
            self._top.progress.depth = 0
            try:
                value = tasks[-1]()
            except _TooDeep as deep:
                tasks.append(deep.task)
                continue
            except Unfit:  # An operand's failure is on record, and its user will meet it again.
                if len(tasks) == 1:
                    raise
            else:
                if len(tasks) == 1:
                    return value
            tasks.pop()


class _TooDeep(Exception):
    def __init__(self, task: Callable[[], Expr]) -> None:
        self.task = task


@dataclass
class _Progress:
    """What all frames of one selector share."""

    paths: Mapping[Expr, Path]
    depth: int = 0
    plain: Hazards = field(default_factory=Hazards)
    failures: dict[tuple[Expr, int, Path], Unfit] = field(default_factory=dict)
    values: dict[Expr, set[Expr]] = field(default_factory=lambda: defaultdict(set))


@dataclass(frozen=True)
class _Frame:
    """A position in the walk: the guards around it, and the rules that are being applied."""

    selector: Selector
    progress: _Progress
    path: Path = ()
    runs: float = 1
    from_rules: Mapping[Expr, Interval] = field(default_factory=dict)
    setups: dict[Expr, Expr | None] = field(default_factory=dict)  # Each gets its machine term.
    is_in_setup: bool = False
    applying: frozenset[MachineRule] = frozenset()

    @property
    def builder(self) -> MachineBuilder:
        return self.selector.builder

    @property
    def environment(self) -> Environment:
        return self.selector.environment

    @cached_property
    def _ranges(self) -> Ranges:
        guards = [guard if holds else make(ops.NOT, guard) for guard, holds in self.path]
        return self.environment.ranges.assuming(*map(self.environment.expand, guards))

    def range(self, term: Expr, is_tight: bool = True) -> Interval:
        """Unless it `is_tight`, any bounds that fit an `int` will do."""
        found = self.bounds(term, is_tight)
        if INT.holds(found) or term in self.from_rules or term.op is ops.CONST:
            return found
        return interval.narrowed(found, self.environment.limit(term))

    def bounds(self, term: Expr, is_tight: bool) -> Interval:
        """Returns what the facts show, without any promise."""
        if term.op is ops.CONST:
            return term.value, term.value
        if term in self.from_rules:
            return self.from_rules[term]
        expanded = self.environment.expand(term)
        # Text without casts chooses no type by these bounds, so plain intervals will often do.
        is_loose = not is_tight and isinstance(self.builder.target.types[0], OpenType)
        if is_loose and term.args and INT.holds(found := self.progress.plain.bounds(expanded)):
            return found
        found = self.environment.ranges.interval(expanded)
        if is_tight or (self.path and not INT.holds(found)):
            found = interval.narrowed(found, interval.from_optional(*self._ranges.bounds(expanded)))
        return (
            interval.narrowed(found, self.builder.span(term))
            if term in self.builder.types
            else found
        )

    def exact(self, term: Expr, span: Interval | None = None) -> Expr:
        builder = self.builder
        if term.type is not types.INT or builder.target.types[0] is UNBOUNDED:
            return self._select(term, 32)
        span = span or self.range(term, is_tight=False)
        kinds = [kind for kind in builder.target.types if kind.holds(span)]
        if not kinds:
            raise Unfit(term)
        if isinstance(kinds[0], OpenType):
            return self._select(term, 32)
        bits = kinds[0].bits
        if bits > self.environment.max_bits and term.args and term not in self.from_rules:
            raise Unfit(term)
        value = self._select(term, bits)
        if any(kind.bits == bits and kind.holds(builder.span(value)) for kind in kinds):
            return value
        is_signed = span[0] < 0 or (kinds[0].is_signed and not builder.target.divides_unsigned)
        return builder.folded(builder.cast(of_width(bits, is_signed), value))

    def modular(self, term: Expr, bits: int) -> Expr:
        kinds = self.builder.target.types
        if term.type is not types.INT or isinstance(kinds[0], OpenType):
            return self.exact(term)
        if bits > 32:
            span = self.bounds(term, is_tight=False)
            if any(kind.bits < bits and kind.holds(span) for kind in kinds):
                return self.exact(term)
        return self._select(term, bits)

    def operand(self, term: Expr, place: int) -> _Frame:
        """Returns the position of one operand of a lazy operator."""
        if term in self.from_rules:
            return self
        return replace(self, path=_operand_paths(term, self.path)[place])

    def is_from_rule(self, term: Expr) -> bool:
        return term in self.from_rules

    def may_be_hoisted(self, term: Expr) -> bool:
        return max(self.builder.runs(term), 1) < self.runs

    def _select(self, term: Expr, bits: int) -> Expr:
        if not term.args:
            value = self._leaf(term, bits)
        elif term in self.from_rules:
            value = self._part_of_rule(term, bits)
        else:
            shared = set(self.progress.paths.get(term, self.path))
            path = tuple(guard for guard in self.path if guard in shared)
            at = self
            if self.applying or len(path) < len(self.path):
                at = _Frame(self.selector, self.progress, path, self.environment.runs)
            value = at._remembered(term, bits)
        self.progress.values[term].add(value)
        return value

    def _leaf(self, term: Expr, bits: int) -> Expr:
        if term.op is ops.VAR:
            if term not in self.builder.values:
                raise Unavailable(term)
            return self.builder.values[term]
        if term.type is not types.INT:
            return term
        fits = any(kind.holds((term.value, term.value)) for kind in self.builder.target.types)
        return term if fits else const(of_width(bits, True).wrap(term.value))

    def _part_of_rule(self, term: Expr, bits: int) -> Expr:
        """Only a division is remembered, as other parts may rely on the divisor not being zero."""
        if term in self.setups:
            others = dict.fromkeys(part for part in self.setups if part is not term)
            value = self.setups[term] = replace(self, setups=others, is_in_setup=True).exact(term)
            return value
        return self._remembered(term, bits) if term.op in ops.DIVISIONS else self._best(term, bits)

    def _remembered(self, term: Expr, bits: int) -> Expr:
        known, progress, key = self.selector.known, self.progress, (term, bits, self.path)
        for length in range(len(self.path) + 1):
            if (value := known.get((term, bits, self.path[:length]))) is not None:
                return value
        if key in progress.failures:
            raise progress.failures[key]
        if progress.depth > _MAX_RECURSION and not self.applying:
            raise _TooDeep(lambda: self._remembered(term, bits))
        try:
            known[key] = self._best(term, bits)
        except Unfit as unfit:
            if not self.applying:
                progress.failures[key] = unfit
            raise
        return known[key]

    def _best(self, term: Expr, bits: int) -> Expr:
        op, last = term.op, term.args[-1]
        if all(arg.op is ops.CONST and not arg.type.is_float for arg in term.args):
            is_undefined = op.defined and not op.defined(last.value)
            if not (is_undefined or term.type.is_float or op is ops.SHL or isinstance(op, UserOp)):
                return self._leaf(const(op.apply(*[arg.value for arg in term.args])), bits)
        self.progress.depth += 1
        try:
            rules = [r for r in rules_for(op, self.builder.target.rules) if r not in self.applying]
            return self._cheapest(term, bits, rules) if rules else native(self, term, bits)
        finally:
            self.progress.depth -= 1

    def _cheapest(self, term: Expr, bits: int, rules: Sequence[MachineRule]) -> Expr:
        own, failure = None, None
        try:
            own = native(self, term, bits)
        except Unfit as unfit:
            failure = unfit
        is_left = self.builder.target.leaves_constants and term.args[-1].op is ops.CONST
        if own is not None and is_left and not bits < self.builder.type_of(own).bits <= 128:
            return own
        spans = self._operand_ranges(term)
        best, group, setups = own, "", {}
        lowest = float("inf") if own is None else self._price(own, term)
        for rule in self._worth_trying(term, spans, rules):
            if rule.size * max(self.builder.runs(term), 1) > lowest:
                continue
            if not (expansion := rule.expansion(term, spans, self._proves)):
                continue
            try:
                value, needed = self._expanded(rule, expansion, term, bits)
            except Unfit as unfit:
                if isinstance(failure, Unavailable) and not isinstance(unfit, Unavailable):
                    failure = unfit
                continue
            if (own is not None or rule.group == "sign") and self._is_futile(value, term, own):
                continue
            price = self._price(value, term)
            if price < lowest or (price == lowest and not group):
                best, group, setups, lowest = value, rule.group, needed, price
        if best is None:
            assert failure is not None
            raise failure
        self.builder.setups.update(setups)
        if term.op in ops.DIVISIONS and best.args and group != "natural" and not self.is_in_setup:
            operands = tuple(map(self.exact, term.args if group in _MULTIPLIERS else ()))
            division = Division(term, tuple(spans), bool(self.path), group, operands)
            self.builder.divisions[best] = division
        return best

    def _operand_ranges(self, term: Expr) -> list[Interval]:
        """Tight ranges take time, and matter only for a sign, a multiplier or a small dividend."""
        spans, last = [self.range(arg, is_tight=False) for arg in term.args], term.args[-1]
        is_power = last.op is ops.CONST and last.value.bit_count() == 1
        sizes_matter = "small" in self.builder.target.rules and not is_power
        if sizes_matter or any(low < 0 for low, _ in spans):
            return [self.range(arg) for arg in term.args]
        return spans

    def _worth_trying(
        self, term: Expr, spans: Sequence[Interval], rules: Sequence[MachineRule]
    ) -> Iterator[MachineRule]:
        is_natural = all(low >= 0 for low, _ in spans)
        x_runs, n_runs = self.builder.runs(term.args[0]), self.builder.runs(term.args[-1])
        for rule in rules:
            if is_natural and rule.group in ("sign", "floor"):
                continue
            if not rule.setups or x_runs > n_runs > COMPILE_TIME:
                yield rule

    def _expanded(
        self, rule: MachineRule, expansion: Expansion, term: Expr, bits: int
    ) -> tuple[Expr, dict[Expr, Setup]]:
        """Selects the right side of a rule. Returns its machine term, and the set-ups in that."""
        builder, divisor = self.builder, term.args[-1]
        # The caller promises that the term's own values fit such a type, but nothing of new ones.
        if builder.target.types[0] is AT_LEAST_INT and expansion.may_overflow(INT):
            raise Unfit(term)
        inner = replace(
            self,
            runs=max(self.runs, builder.runs(term)) if expansion.setups else self.runs,
            from_rules={**self.from_rules, **self._ranges_within(expansion, term)},
            setups=dict.fromkeys(expansion.setups) or self.setups,
            applying=self.applying | {rule},
        )
        value = inner.modular(expansion.term, bits)
        kind = builder.type_of(value)
        if isinstance(value.op, Instruction) and bits < kind.bits <= 128:
            value = builder.cast(of_width(bits, kind.is_signed), value)
        return value, {
            selected: Setup(part, divisor, self.exact(divisor), role)
            for part, role in expansion.setups.items()
            if (selected := inner.setups[part]) is not None
        }

    def _ranges_within(self, expansion: Expansion, term: Expr) -> dict[Expr, Interval]:
        """Returns the ranges of a rule's operations, narrowed by the range of its result."""
        ranges, result = dict(expansion.ranges), self.range(term, is_tight=False)
        if expansion.term in ranges:
            ranges[expansion.term] = interval.narrowed(ranges[expansion.term], result)
        if (
            term.op in (ops.DIV, ops.CEILDIV)
            and (truncated := make(ops.TDIV, *term.args)) in ranges
        ):
            ranges[truncated] = interval.narrowed(ranges[truncated], interval.join(result, (0, 0)))
        return ranges

    def _proves(self, claim: Expr) -> bool:
        is_plain = self.from_rules.keys().isdisjoint(postorder([claim], self.progress.paths))
        return is_plain and self._ranges.proves(self.environment.expand(claim))

    def _new_nodes(self, value: Expr, term: Expr) -> list[Expr]:
        """Returns the operations of a machine term for `term`, without those of its operands."""
        paid = set[Expr]().union(*(self.progress.values[arg] for arg in term.args))
        paid.update([arg for node in paid for arg in node.args])  # A constant may have been merged.
        return [node for node in postorder([value], paid) if node.args]

    def _is_futile(self, value: Expr, term: Expr, own: Expr | None) -> bool:
        """Whether a rule left a division in the place of one that the compiler handles better.

        The compiler shares and hoists its own division, knows multipliers for signed constants, and
        has a short path for small values in 64 bits. Only a floor division of words can do better.
        """
        builder = self.builder
        return any(
            own is not None or node.args[1].op is ops.CONST or builder.type_of(node).bits > 32
            for node in self._new_nodes(value, term)
            if meaning_of(node) in ops.DIVISIONS and builder.runs(node) >= builder.runs(term)
        )

    def _price(self, value: Expr, term: Expr) -> float:
        """Each new instruction counts as often as it runs."""
        builder, nodes, total = self.builder, self._new_nodes(value, term), 0.0
        remainders = {node.args for node in nodes if meaning_of(node) is ops.TMOD}
        for node in nodes:
            op, last, price = node.op, node.args[-1], 1.0
            if isinstance(op, Instruction):
                if op.meaning is CAST or (op.meaning is ops.TDIV and node.args in remainders):
                    continue  # A remainder's price includes its quotient.
                bits = max(builder.type_of(arg).bits for arg in node.args)
                price = builder.target.price(op, bits, last.value if last.op is ops.CONST else None)
            runs = builder.runs(node)
            is_setup = runs < builder.runs(term)
            total += price * (max(runs, 0) * _SETUP_WEIGHT if is_setup else max(runs, 1))
        return total


def _operand_paths(node: Expr, path: Path) -> list[Path]:
    """Returns the guards under which each operand is selected.

    A user's operator has its own types.
    """
    if isinstance(node.op, UserOp):
        return [()] * len(node.args)
    if node.op not in ops.LAZY or not node.args[0].args or node.depth > _MAX_GUARDED_DEPTH:
        return [path] * len(node.args)
    return [own[:_MAX_GUARDS] for _, own in operand_paths(node, path)]


def _shared_paths(roots: Sequence[Expr]) -> dict[Expr, Path]:
    """Returns the guards that all uses of each subterm share, so that it is selected once."""
    paths: dict[Expr, Path] = dict.fromkeys(roots, ())
    for node in reversed(postorder(roots)):
        if isinstance(node.op, UserOp):
            paths[node] = ()
        for arg, path in zip(node.args, _operand_paths(node, paths[node]), strict=True):
            shared = set(paths.get(arg, path))
            paths[arg] = tuple(guard for guard in path if guard in shared)
    return paths
