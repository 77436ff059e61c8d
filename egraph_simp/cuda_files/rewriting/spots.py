"""Replaces just the expressions that gain, and keeps every other byte of a kernel.

Each variable keeps its value, so the replacements do not depend on each other. A declaration that
they leave unused is removed.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from egraph_simp.cuda_files.edits import Edit, Spans
from egraph_simp.cuda_files.rewriting import estimates
from egraph_simp.cuda_files.rewriting.estimates import Estimate, Priced
from egraph_simp.cuda_files.rewriting.lowering import TARGET, Promises, selected_for
from egraph_simp.cuda_files.rewriting.printer import in_hole
from egraph_simp.cuda_files.unused import unused
from egraph_simp.frontend.parsing.project import KernelDefinition
from egraph_simp.frontend.program import Spot, Variable, atom
from egraph_simp.frontend.semantics.kernels import Read
from egraph_simp.fuel import QUICK_FUEL
from egraph_simp.ir.divisions import chained, reduce_divisions
from egraph_simp.ir.groups import TermGroup, outermost
from egraph_simp.ir.passes.simplify import SimplifyOptions
from egraph_simp.lowering.machine.builder import MachineBuilder
from egraph_simp.lowering.machine.environment import Environment, Unfit
from egraph_simp.lowering.machine.instructions import meaning_of
from egraph_simp.lowering.text.code import Code
from egraph_simp.lowering.text.dialects import BARE_CUDA, PLAIN_CUDA
from egraph_simp.lowering.text.expression import TooLong, spell
from egraph_simp.normal.ranges import Ranges
from egraph_simp.terms import ops, types
from egraph_simp.terms.c_types import of_width
from egraph_simp.terms.definedness import divisions
from egraph_simp.terms.expr import Expr, postorder, substitute, variables_of

_TARGET = replace(
    TARGET, rules=TARGET.rules - {"invariant"}, leaves_constants=True, prefers_signed=True
)
_LEAST_SAVING = 3  # A cheaper type for a division must save this many instructions to be spelt.
_MAX_REMEMBERED = 16
_MAX_TEXT = 400


@dataclass(frozen=True)
class SpotEdits:
    edits: tuple[Edit, ...]  # Their offsets are those of the text with its macros written out.
    saving: Estimate


@dataclass(frozen=True)
class _Spelling:
    """One way to write a spot. What variables hold already is no part of its price."""

    divisions: list[Priced]
    operations: int
    edit: Edit | None = None
    reads: tuple[int, ...] = ()  # The new text names the variables with these positions.

    def price(self, *paid: Container[Priced]) -> float:
        unpaid = {own for own in self.divisions if not any(own in found for found in paid)}
        return sum(own.price for own in unpaid)


def spot_edits(
    kernel: KernelDefinition, read: Read, settings: SimplifyOptions, is_served: bool
) -> SpotEdits | None:
    """If the kernel `is_served`, a division may go, but is not respelt for a cheaper type."""
    editor, spots = _SpotEditor(kernel, read, settings, is_served), read.program.spots
    old = [editor.as_written(spot) for spot in spots]
    # The compiler shares a division only with one of the same type.
    fixed = (own for spot, own in zip(spots, old, strict=True) if not editor.can_edit(spot))
    paid, new = {division for own in fixed for division in own.divisions}, []
    later = Counter(division for own in old for division in own.divisions)
    for spot, own in zip(spots, old, strict=True):
        later.subtract(own.divisions)
        new.append(editor.best(spot, own, paid, later))
        paid.update(new[-1].divisions)
    edited = [own for own in new if own.edit]
    if not edited or (removed := _removals(kernel, read, edited)) is None:
        return None
    cut = Spans(edit[:2] for edit in removed)
    runs = estimates.frequencies(read.program.body)
    left = [own for spot, own in zip(spots, new, strict=True) if spot.start not in cut]
    before, after = (
        estimates.total([division for own in form for division in own.divisions], runs)
        for form in (old, left)
    )
    kept = [own.edit for own in edited if own.edit and own.edit.start not in cut]
    return SpotEdits((*kept, *removed), before.plus(-after.once, -after.usual))


def _removals(kernel: KernelDefinition, read: Read, edited: list[_Spelling]) -> list[Edit] | None:
    """Returns None if something is left unused that cannot simply be removed."""
    gone, cuts = [own.edit[:2] for own in edited if own.edit], list[tuple[int, int]]()
    while True:
        cut = Spans(cuts)
        live = (own for own in edited if own.edit and own.edit.start not in cut)
        reads = {position for own in live for position in own.reads}
        found = unused(kernel.entity, kernel.configuration, gone, reads)
        if cuts == (cuts := [edit[:2] for edit in found.declarations]):
            break
    cut = Spans(gone + cuts)
    words = {token.text for token in kernel.file.within(kernel.body) if token.start not in cut}
    are_called = all(name.rpartition(":")[2] in words for name in read.kept_functions)
    are_written = all(kernel.as_written(*cut) for cut in cuts)
    return found.declarations if are_called and are_written and not found.stuck else None


class _SpotEditor:
    def __init__(
        self, kernel: KernelDefinition, read: Read, settings: SimplifyOptions, is_served: bool
    ) -> None:
        self._kernel, self._read, self._is_served = kernel, read, is_served
        if settings.rules is None:  # In a single expression, the e-graph rarely beats the draft.
            settings = replace(settings, fuel=min(settings.fuel, QUICK_FUEL))
        self._simplifier, self._model = settings.simplifier(), settings.model
        self._simplified: dict[Expr, Expr] = {}
        self._computed: list[Expr] = []
        terms = [spot.hole.term for spot in read.program.spots]
        everywhere = TermGroup(terms, read.ranges, (), [], {}, self._simplifier, self._model)
        self._chained = chained(everywhere)

    def can_edit(self, spot: Spot) -> bool:
        """It may hold whole macros, but no comment."""
        text = self._kernel.file.text[spot.start : spot.end]
        is_plain = spot.is_expression and "//" not in text and "/*" not in text
        return is_plain and self._kernel.as_written(spot.start, spot.end) is not None

    def as_written(self, spot: Spot) -> _Spelling:
        held = {term for variable, term in spot.holders.items() if variable in spot.named}
        own = postorder([spot.hole.term], held)
        found = estimates.written(self._read.program, own)
        return _Spelling(found, sum(bool(node.args) for node in own))

    def best(
        self, spot: Spot, old: _Spelling, paid: Container[Priced], later: Counter[Priced]
    ) -> _Spelling:
        """Some divisions are `paid` for before the spot, and others will be `later`."""
        term = spot.hole.term
        if not (old.operations and divisions([term]) and self.can_edit(spot)):
            return old
        ranges = self._read.ranges.assuming(*spot.facts)
        roots = substitute([term], self._chained)
        group = TermGroup(roots, ranges, self._computed, [], {}, self._simplifier, self._model)
        reduce_divisions(group)
        simple = self._simplified[term] = group.roots[0]
        self._computed = [*self._computed, simple][-_MAX_REMEMBERED:]
        try:
            new = self._spelt(spot, simple, ranges)
        except (Unfit, TooLong):
            return old
        if new.edit and self._is_target(spot, new.edit.text):
            return old
        shared = [own for own in new.divisions if later[own] and own not in old.divisions]
        saving = old.price(paid) - new.price(paid, shared)
        before, after = ({node.args for node in divisions([t])} for t in (term, simple))
        gains = len(after) < len(before) or (saving >= _LEAST_SAVING and not self._is_served)
        return new if gains and saving >= 0 and saving > new.operations - old.operations else old

    def _is_target(self, spot: Spot, text: str) -> bool:
        """Compilers warn of `x = x`."""
        sign = self._kernel.file.before(spot.start)
        return sign.text == "=" and self._kernel.file.before(sign.start).text == text

    def _spelt(self, spot: Spot, term: Expr, ranges: Ranges) -> _Spelling:
        holders = self._holders(spot, term, ranges)
        target = replace(_TARGET, divides_unsigned=not self._is_served)
        builder, leaves, meanings, codes = MachineBuilder(target), {}, {}, {}
        for serial, (node, variable) in enumerate(holders.items()):
            assert variable.type is not None
            leaf = leaves[node] = atom(
                f"{variable.name}.held", serial, variable.type, _bounds(node, ranges)
            )
            builder.declare(leaf, variable.type if leaf.type is types.INT else None)
            builder.types[leaf], meanings[leaf] = variable.type, spot.holders[variable]
            codes[leaf] = Code(variable.name, variable.type)
        (own,) = substitute([term], leaves)

        def expand(part: Expr) -> Expr:
            return substitute([part], meanings)[0]

        promises = Promises(self._read.program, self._read.ranges, spot.hole)

        def fits(bits: int, part: Expr) -> bool:
            kind, meaning = of_width(bits, True), expand(part)
            if part in meanings and kind.holds((part.low, part.high)):
                return True
            return ranges.fits(meaning, *kind.range) or promises.has_signed_value(bits, meaning)

        def is_signed(bits: int, part: Expr) -> bool:
            return all(fits(bits, own) for own in (part, *part.args))

        environment = Environment(
            ranges,
            expand,
            lambda part: promises.limit(expand(part)),
            partial(is_signed, 32),
            partial(is_signed, 64),
            max_bits=promises.bits,
        )
        value = selected_for(replace(spot.hole, term=own), own, builder, environment, {})
        dialect = PLAIN_CUDA if self._read.has_min_max else BARE_CUDA
        text = in_hole(spell(value, codes, dialect, max_length=_MAX_TEXT), spot.hole, dialect)
        used = [
            variable for node, variable in holders.items() if leaves[node] in postorder([value])
        ]
        found = []
        for node in (node for node in postorder([value]) if meaning_of(node) in ops.DIVISIONS):
            source = builder.divisions[node].term if node in builder.divisions else own
            operands = tuple(map(expand, source.args))
            price = estimates.division_price(builder.type_of(node), operands[-1])
            found.append(Priced(operands, price))
        reads = tuple(spot.owners[variable].position for variable in used)
        return _Spelling(
            found,
            sum(bool(node.args) for node in postorder([own])),
            Edit(spot.start, spot.end, text),
            reads,
        )

    def _holders(self, spot: Spot, term: Expr, ranges: Ranges) -> Mapping[Expr, Variable]:
        """Returns the largest parts of the term that variables hold, at best those in the spot."""
        atoms, keyed = set(variables_of([term, spot.hole.term])), dict[Hashable, Variable]()
        for variable, held in sorted(spot.holders.items(), key=lambda own: own[0] in spot.named):
            is_wanted = held.op is not ops.CONST or (variable in spot.named and variable.is_const)
            if is_wanted and atoms.issuperset(variables_of([held])):
                forms = (held, self._simplified.get(held, held))
                keyed |= dict.fromkeys(_keys(forms, ranges), variable)
        found = {
            node: keyed[key]
            for node in postorder([term])
            for key in _keys([node], ranges)
            if key in keyed
        }
        return {node: found[node] for node in outermost([term], found.__contains__)}


def _keys(terms: Iterable[Expr], ranges: Ranges) -> list[Hashable]:
    return [(term.type, ranges.key(term)) if term.type is types.INT else term for term in terms]


def _bounds(term: Expr, ranges: Ranges) -> tuple[int | None, int | None]:
    return ranges.bounds(term) if term.type is types.INT else (None, None)
