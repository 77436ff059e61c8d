"""Decides which rewritings of a kernel are worth compiling, and which is best without that."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from egraph_simp.cuda_files.rewriting.candidates import Candidate, Rewriter
from egraph_simp.cuda_files.rewriting.estimates import Estimate
from egraph_simp.cuda_files.rewriting.guards import check_of
from egraph_simp.cuda_files.rewriting.guesses import guesses
from egraph_simp.cuda_files.rewriting.lowering import Style
from egraph_simp.errors import Contradiction
from egraph_simp.frontend.parsing.layout import Unreadable
from egraph_simp.frontend.program import Note
from egraph_simp.frontend.semantics.kernels import read_kernel
from egraph_simp.ir.passes.counters import Splitting
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, variables_of

_LOOPS: tuple[Splitting | None, ...] = (None, "nested", "counted")
_WITHOUT_CARRIES = _LOOPS[:2]
# Estimates are rough, so a rewriting is compiled even if it seems to lose this much at one trip.
_DOUBT = 1.25
_CLEAR_GAIN = 0.85  # New text must cut the work on divisions to this share.
_LEAST_SAVING = 4  # A rewriting that seems to save fewer instructions is not compiled.
_LEAST_GUESSED_SAVING = 12  # Guessed facts must seem to save this many instructions.
_LEAST_WORK = 40  # Ranges alone cannot save enough on less than two divisions.
_MAX_TRIMMING = 6_000  # Trimming the facts may rewrite this many characters in all.


class Shortlist:
    """`plain` knows none of the `facts`, which are all about its kernel.

    `launched` finds the values that the file's launches seem to give.
    """

    def __init__(
        self,
        plain: Rewriter,
        facts: Sequence[Expr],
        source_name: str,
        launched: Callable[[], Mapping[str, int]],
    ) -> None:
        self._launched = launched
        self.plain, self._source_name, self._has_facts = plain, source_name, bool(facts)
        self._rewriters: dict[tuple[Expr, ...], Rewriter] = {(): plain}
        self.notes: list[Note] = []
        self.given = plain  # It knows those of the user's facts that can be tested.
        line = plain.file.line(plain.kernel.entity.extent.start)
        try:
            self.given = self._under(facts)
        except Unreadable as cause:
            self.notes.append(Note(line, f"the facts are not used, as {cause}"))
            return
        for fact in (fact for fact in facts if fact not in self.given.read.facts):
            self.notes.append(Note(line, f"{fact} is not used, as a block cannot test it safely"))

    @cached_property
    def in_place(self) -> Candidate | None:
        plain = self.plain
        with suppress(Unreadable):
            if plain.settings.fuel and plain.estimate.once:
                return plain.in_place(read_kernel(plain.kernel, (), self._source_name, True))
        return None

    def promising(self) -> list[Candidate]:
        """Returns the candidates to compile first."""
        found = (
            [self.in_place] if self.in_place and _saves(self.in_place, self.plain.estimate) else []
        )
        for rewriter in dict.fromkeys((self.plain, self.given)):
            old = self._baseline(rewriter)
            found += [
                new
                for new in (_first(rewriter) if old.once or rewriter.narrows else ())
                if new.estimate.once <= _DOUBT * old.once or not new.style.loops
                if _saves(new, old) or rewriter.narrows
            ]
            if rewriter.joins_bits and (plain := rewriter.candidate(Style())):
                found.append(plain)
        return [*found, *self.guessed()]

    def variant(self, candidate: Candidate, style: Style) -> Candidate | None:
        """Returns a whole new body under the same facts."""
        return self._rewriters[candidate.facts].candidate(style)

    def likeliest(self) -> Candidate | None:
        """Returns the candidate to take where none can be compiled."""
        old, best, share = self.plain.estimate, None, 1.0
        if (spots := self.in_place) and spots.estimate.usual <= old.usual:
            best, share = spots, spots.estimate.usual / max(old.usual, 1)
        for rewriter in dict.fromkeys((self.plain, self.given)):
            old, limit = self._baseline(rewriter), _CLEAR_GAIN * share
            if not (old.usual and limit > 0):
                continue
            # Only the compiler's output can show whether carries beat a division by a constant.
            carries = not rewriter.is_served and rewriter.divides_by_variable(Style())
            for new in _first(rewriter, _LOOPS if carries else _WITHOUT_CARRIES):
                if new.estimate.once <= old.once and new.estimate.usual < limit * old.usual:
                    best, limit = new, new.estimate.usual / old.usual
                    share = limit
        return best and self.trimmed(best)

    def _baseline(self, rewriter: Rewriter) -> Estimate:
        """Facts may lengthen the loops. They may also fix a divisor, which the original ignores."""
        return Estimate(*map(max, self.plain.estimate, rewriter.estimate))

    def trimmed(self, candidate: Candidate) -> Candidate:
        """Drops each fact without which the new code is the same."""
        facts, budget = candidate.facts, _MAX_TRIMMING
        # A conversion to `int` rests on the bounds of its parameter.
        doubtful = [f for f in facts[::-1] if not _is_bound_of(f, candidate.narrowed, facts)]
        groups = [doubtful] if len(doubtful) < len(facts) else []
        groups += [[f for f in doubtful if f.op is ops.LE], *([fact] for fact in doubtful)]
        for group in groups:
            rest = [fact for fact in candidate.facts if fact not in set(group)]
            if not 0 < len(rest) < len(candidate.facts):
                continue
            if (budget := budget - len(candidate.copy)) < 0:
                break
            new = self._under(rest).candidate(candidate.style)
            if new and new.facts and new.copy == candidate.copy:
                candidate = replace(new, is_guessed=candidate.is_guessed)
        return candidate

    def hints(self, chosen: Candidate | None) -> tuple[Note, ...]:
        return self.given.hints(chosen if chosen and not chosen.is_in_place else None)

    def guessed(self) -> list[Candidate]:
        """Returns copies under facts of our own choice, if the user gave none."""
        plain, old = self.plain, self.plain.estimate
        is_spoken_for = self._has_facts or plain.on_host or plain.is_served
        if is_spoken_for or old.usual < _LEAST_GUESSED_SAVING:
            return []
        launched = self._launched()
        if not launched and old.usual < _LEAST_WORK:
            return []
        lowered = plain.lowered(Style())
        with suppress(Unreadable, Contradiction):
            if facts := lowered and guesses(plain.read, lowered, launched):
                return [
                    replace(new, is_guessed=True)
                    for new in _first(self._under(facts), _WITHOUT_CARRIES)
                    if new.estimate.once <= old.once
                    if new.estimate.usual <= old.usual - _LEAST_GUESSED_SAVING
                ]
        return []

    def _under(self, facts: Sequence[Expr]) -> Rewriter:
        if tuple(facts) not in self._rewriters:
            # This refuses facts that contradict each other.
            read = read_kernel(self.plain.kernel, facts, self._source_name)
            check = check_of(self.plain.read, facts)
            if check.facts != tuple(facts):
                return self._under(check.facts)
            # Where nothing is tested, the types and the source's own promises imply the facts.
            rewriter = self.plain.under(read, check) if check.tests else self.plain
            self._rewriters[check.facts] = rewriter
        return self._rewriters[tuple(facts)]


def _saves(new: Candidate, old: Estimate) -> bool:
    return old.usual - new.estimate.usual >= max(_LEAST_SAVING, (1 - _CLEAR_GAIN) * old.usual)


def _is_bound_of(fact: Expr, names: frozenset[str], facts: Sequence[Expr]) -> bool:
    """Whether it bounds one of the variables by a constant, and no fact relates that to another."""
    if fact.op not in (ops.LE, ops.GE) or fact.args[1].args or fact.args[0].op is not ops.VAR:
        return False
    related = (f for f in facts if f.args and f.args[-1].op is not ops.CONST)
    return fact.args[0].value in names and fact.args[0] not in set(variables_of(related))


def _first(rewriter: Rewriter, splittings: Sequence[Splitting | None] = _LOOPS) -> list[Candidate]:
    """Multipliers are tried only where a division by a variable is left in a loop."""
    found = _distinct(rewriter.candidate(Style(loops)) for loops in splittings)
    slow = [c.style for c in found if c.estimate.usual > c.estimate.once or c.least_trips > 1]
    slow = [style for style in slow if rewriter.divides_by_variable(style)]
    return _distinct([*found, *(rewriter.candidate(s.with_switched("multipliers")) for s in slow)])


def _distinct(candidates: Iterable[Candidate | None]) -> list[Candidate]:
    found: dict[str, Candidate] = {}
    for candidate in filter(None, candidates):
        found.setdefault(candidate.body, candidate)
    return list(found.values())
