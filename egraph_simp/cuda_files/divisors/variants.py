"""Edits one function so that it divides by prepared divisors, and passes them on."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Collection, Container, Iterable
from dataclasses import dataclass, field

from egraph_simp.cuda_files.divisors.demands import (
    DivisorSlot,
    FunctionDemand,
    Handover,
    Need,
    Route,
    Supply,
)
from egraph_simp.cuda_files.divisors.holders import holding
from egraph_simp.cuda_files.divisors.parameters import ParameterList, parameter_list
from egraph_simp.cuda_files.edits import Edit, Spans, list_edits
from egraph_simp.cuda_files.unused import unused
from egraph_simp.frontend.divisors.frames import Activation
from egraph_simp.frontend.effects import can_be_removed
from egraph_simp.frontend.parsing.configuration import Configuration
from egraph_simp.frontend.parsing.tokens import CLOSERS, Token, tokenize
from egraph_simp.frontend.parsing.tree import Extent, Syntax

_MAX_NAME = 32


class Undeliverable(Exception):
    """Nothing can be passed along a route. The arguments are the routes and the reason."""

    def __init__(self, routes: Iterable[Route], reason: str) -> None:
        self.reasons = dict.fromkeys(routes, reason)


@dataclass(frozen=True)
class EditedCall:
    node: Syntax = field(compare=False)
    frame: Activation = field(compare=False)  # This is one of the targets, as this call reaches it.
    name: Token | None  # An operator or a constructor has none.
    opener: Token
    targets: tuple[Variant, ...]


@dataclass(frozen=True)
class Variant:
    """An edited form of a function. Routes that edit a function alike share one."""

    extent: Extent
    edits: tuple[Edit, ...]
    calls: tuple[EditedCall, ...]
    demand: FunctionDemand = field(compare=False)
    types: tuple[str, ...] = ()  # It gains parameters of these types.

    @property
    def frame(self) -> Activation:
        return self.demand.frame


@dataclass
class Body:
    """The edits of a function, but for those of its own parameters."""

    edits: list[Edit] = field(default_factory=list)
    calls: list[EditedCall] = field(default_factory=list)
    slots: dict[DivisorSlot, str] = field(default_factory=dict)  # Each goes by this name.
    idle: set[int] = field(default_factory=set)  # Nothing reads these parameters any more.
    count: int = 0  # This many divisions are edited, those in callees included.


@dataclass
class _Passing:
    """What a call passes on, and which of its arguments it no longer needs."""

    handover: Handover
    bodies: list[Body]
    opener: Token
    arguments: list[Syntax]
    removed: set[int]


def fresh(wanted: str, taken: Container[str]) -> str:
    names = (f"{wanted}{'_' * wanted[-1].isdigit()}{n}" for n in itertools.count(2))
    return next(name for name in itertools.chain([wanted], names) if name not in taken)


def name_for(text: str) -> str:
    """Returns a name for an expression, such as `h_w` for `s.h * s.w`."""
    tokens = tokenize(re.sub(r"\[\D.*?\]|<[\w\s:]+>|static_cast", "", text) + " ;")
    pairs = itertools.pairwise(token.text for token in tokens)
    words = [
        a.strip("_")
        for a, b in pairs
        if a.isalnum() or a.isidentifier()
        if b not in (".", "->", "::")
    ]
    name = "_".join(sorted(words, key=str.isdigit))
    return name if name.isidentifier() and len(name) <= _MAX_NAME else "divisor"


class Editor:
    """`type_of` spells the type of a slot's elements."""

    def __init__(self, configuration: Configuration, type_of: Callable[[DivisorSlot], str]) -> None:
        self._configuration, self._sources = configuration, configuration.sources
        self._type_of = type_of

    def body(self, demand: FunctionDemand, spell: Callable[[DivisorSlot, str], str]) -> Body:
        """`spell` names a slot, given a name that would suit it."""
        passings = [self._passing(handover) for handover in demand.handovers.values()]
        needs = list(demand.needs.values())
        exact = (need.divisor for need in needs if need.is_sure and not need.is_loose)
        staying = {need.divisor for need in needs} - {
            own for own in exact if can_be_removed(own, self._configuration)
        }
        indices = [n.supply.subscript for n in needs]
        indices += [s.subscript for p in passings for s in p.handover.supplies.values()]
        kept = {token.text for index in indices for token in tokenize(index)}
        while True:
            gone = [n.divisor.extent[1:] for n in needs if n.divisor not in staying]
            gone += [p.arguments[n].extent[1:] for p in passings for n in p.removed]
            idle = unused(demand.frame.function, self._configuration, gone, kept)
            if not idle.stuck:
                break
            # A divisor that stays in the text keeps its variables in use.
            culprit = next(
                (
                    n.divisor
                    for n in needs
                    if n.divisor not in staying and self._names(n.divisor) & idle.stuck
                ),
                None,
            )
            if culprit:
                staying.add(culprit)
            elif any(passing.removed for passing in passings):
                for passing in passings:
                    passing.removed.clear()
            else:
                staying |= {need.divisor for need in needs}
        cut = Spans([*gone, *(edit[:2] for edit in idle.declarations)])
        body = Body(list(idle.declarations), idle=idle.parameters)
        for need in needs:
            if need.divisor.start - 1 not in cut:
                self._replace(body, need, need.divisor in staying, spell)
        for passing in passings:
            if passing.opener.start not in cut:
                self._pass_on(body, passing, spell)
        return body

    def _names(self, node: Syntax) -> set[str]:
        return {inner.entity.name for inner in node.walk() if inner.entity}

    def _supplied(
        self, body: Body, supply: Supply, wanted: str, spell: Callable[[DivisorSlot, str], str]
    ) -> str:
        if supply.slot not in body.slots:
            body.slots[supply.slot] = spell(supply.slot, wanted)
        return body.slots[supply.slot] + (f"[{supply.subscript}]" if supply.subscript else "")

    def _replace(
        self, body: Body, need: Need, stays: bool, spell: Callable[[DivisorSlot, str], str]
    ) -> None:
        file, (_, start, end) = self._sources.files[need.divisor.file], need.divisor.extent
        name = self._supplied(body, need.supply, name_for(file.text[start:end]), spell)
        inner, method = need.divisor.written, "as" if need.is_sure else "checked"
        body.count += 1
        if not stays:
            body.edits.append(Edit(start, end, name))
        elif inner.kind == "ParenExpr" and file.text[start] == "(" and inner.bare.sign != ",":
            body.edits.append(Edit(start, start, f"{name}.{method}"))
        else:
            body.edits += [Edit(start, start, f"{name}.{method}("), Edit(end, end, ")")]

    def _passing(self, handover: Handover) -> _Passing:
        node, targets = handover.node, list(handover.targets.values())
        function, routes = targets[0].frame.function, [target.route for target in targets]
        lists = [self._parameters(target) for target in targets]
        file = self._sources.files.get(node.file)
        last = file.before(node.end) if file else None
        arguments = [
            a for a in node.operands[len(node.operands) - len(function.parameters) :] if a.file
        ]
        tokens = file.within(node) if file else []
        opener = next(
            (t for t in tokens if t.text in CLOSERS and file and file.closing(t) is last), None
        )
        uses = [u for u in self._sources.unit.macro_uses if u.file == node.file]
        is_in_macro = opener is None or any(
            u.end == node.end and u.start <= opener.start for u in uses
        )
        if opener is None or is_in_macro or any(t.frame.is_shut_in for t in targets):
            raise Undeliverable(routes, f"this call of {function.name} cannot be edited")
        spans = [argument.extent[1:] for argument in arguments[: lists[0].position]]
        is_apart = all(a[1] < b[0] for a, b in itertools.pairwise([(0, opener.start), *spans]))
        # In another build, an `#if` or a macro may lengthen an argument or the list.
        is_apart &= all(token.kind != "directive" for token in tokens)
        is_apart &= all(file and file.after(end).text in ",)]}" for _, end in spans)
        if (
            not is_apart
            or len(spans) < lists[0].position
            or len({own.position for own in lists}) > 1
        ):
            raise Undeliverable(routes, f"the arguments of {function.name} cannot be told apart")
        bodies = [self.body(target, self._parameter_names(target)) for target in targets]
        removed = {
            n
            for n in set.intersection(*(body.idle for body in bodies))
            if n < len(spans) and can_be_removed(arguments[n], self._configuration)
            if all(self._is_optional(t, own, n) for t, own in zip(targets, lists, strict=True))
        }
        return _Passing(handover, bodies, opener, arguments[: len(spans)], removed)

    def _parameters(self, demand: FunctionDemand) -> ParameterList:
        function = demand.frame.function
        found = parameter_list(self._sources, function.extent.file, function.position)
        if found is None or (found.is_plain and len(found.items) != len(function.parameters)):
            raise Undeliverable([demand.route], f"a macro defines {function.name}")
        return found

    def _is_optional(self, demand: FunctionDemand, own: ParameterList, position: int) -> bool:
        """Another target of the call may need the parameter."""
        frame = demand.frame
        return (
            frame.is_only_callee
            and not demand.is_held
            and not own.may_deduce(position, frame.function, self._sources)
        )

    def _parameter_names(self, demand: FunctionDemand) -> Callable[[DivisorSlot, str], str]:
        path, start, end = demand.frame.function.extent
        file = self._sources.files[path]
        tokens = file.tokens if demand.is_held else file.between(start, end)
        taken = {token.text for token in tokens} | self._sources.reserved

        def spell(slot: DivisorSlot, wanted: str) -> str:
            taken.add(name := fresh(f"by_{wanted.removeprefix('by_').strip('_')}", taken))
            return name + "_" * demand.is_held

        return spell

    def _pass_on(
        self, body: Body, passing: _Passing, spell: Callable[[DivisorSlot, str], str]
    ) -> None:
        handover, file = passing.handover, self._sources.files[passing.handover.node.file]
        slots = {slot: name for inner in passing.bodies for slot, name in inner.slots.items()}
        added = [
            self._supplied(body, handover.supplies[s], name, spell) for s, name in slots.items()
        ]
        spans = [argument.extent[1:] for argument in passing.arguments]
        # What follows the new arguments matters only for the comma after them.
        rest = file.after(file.after(spans[-1][1]).end if spans else passing.opener.end)
        spans += [(rest.start, rest.end)] if rest.end < handover.node.end else []
        name = next(iter(handover.targets.values())).frame.function.name
        words = file.between(handover.node.start, passing.opener.start)
        word = next((token for token in reversed(words) if token.text == name), None)
        body.edits += list_edits(
            file, passing.opener, spans, passing.removed, len(passing.arguments), added
        )
        pairs = zip(handover.targets.values(), passing.bodies, strict=True)
        targets = [self._variant(target, inner, slots, passing.removed) for target, inner in pairs]
        body.calls.append(
            EditedCall(
                handover.node,
                next(iter(handover.targets.values())).frame,
                word,
                passing.opener,
                tuple(targets),
            )
        )
        body.count += sum(inner.count for inner in passing.bodies)

    def _variant(
        self,
        demand: FunctionDemand,
        body: Body,
        slots: Iterable[DivisorSlot],
        removed: Collection[int],
    ) -> Variant:
        function, own = demand.frame.function, self._parameters(demand)
        file = self._sources.files[function.extent.file]
        types = {s: f"const {self._type_of(s)}{'*' if s.is_array else '&'}" for s in slots}
        added = [
            f"{kind} {body.slots.get(s, '').removesuffix('_')}".rstrip()
            for s, kind in types.items()
        ]
        edits = [
            *body.edits,
            *list_edits(file, own.opener, own.spans, removed, own.position, added),
        ]
        if demand.is_held:
            members = {
                name: types[s].removesuffix("&").removeprefix("const " * (not s.is_array))
                for s, name in body.slots.items()
            }
            edits += holding(file, function, own, members)
        head = file.between(function.extent.start, function.position)  # A lambda has none.
        kinds = {part.kind for part in function.tree.parts} if function.tree else set()
        for token in (token for token in head if token.text == "constexpr"):
            words = ["__device__"] * ("attribute(device)" not in kinds)
            words += ["inline"] * all("inline" not in other.text for other in head)
            edits.append(Edit(token.start, token.end + (not words), " ".join(words)))
        return Variant(
            function.extent, tuple(edits), tuple(body.calls), demand, tuple(types.values())
        )
