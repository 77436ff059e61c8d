"""Merges the traces of a kernel's instances into one tree of the calls that lead to divisions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

from egraph_simp.frontend.divisors.frames import Activation, KernelTrace, Quotient
from egraph_simp.frontend.divisors.known import Known
from egraph_simp.frontend.parsing.sources import Sources
from egraph_simp.frontend.parsing.tree import Extent, Syntax
from egraph_simp.terms import c_types
from egraph_simp.terms.c_types import Integer

IN_MACRO = "a macro divides by it"
Route: TypeAlias = tuple[tuple[Extent, Extent], ...]
"""Each step is a call and the function that it reaches. The first has the kernel as both."""


class DivisorSlot(NamedTuple):
    """A prepared divisor, or an array of them, as one function sees it."""

    key: Hashable
    type: Integer
    is_array: bool
    element: Hashable = None  # A caller has taken it from an array, with this index.


class Supply(NamedTuple):
    """How a function gets a divisor from one of its slots."""

    slot: DivisorSlot
    subscript: str = ""


class Need(NamedTuple):
    divisor: Syntax
    supply: Supply
    is_sure: bool
    is_loose: bool


@dataclass
class Handover:
    """A call that passes divisors on. In different instances it may reach different functions."""

    node: Syntax
    targets: dict[Extent, FunctionDemand] = field(default_factory=dict)
    supplies: dict[DivisorSlot, Supply] = field(default_factory=dict)  # Keys are the callee's.


@dataclass
class FunctionDemand:
    """What one function needs where one route reaches it."""

    frame: Activation
    route: Route
    is_held: bool = False  # It is a constructor, whose object keeps the divisors for its operators.
    needs: dict[Extent, Need] = field(default_factory=dict)
    handovers: dict[Extent, Handover] = field(default_factory=dict)


@dataclass
class KernelDemand:
    roots: dict[Extent, FunctionDemand]  # There is one for each definition of the kernel.
    values: dict[DivisorSlot, Known] = field(default_factory=dict)
    lengths: dict[DivisorSlot, int] = field(default_factory=dict)
    left: dict[Extent, str] = field(default_factory=dict)  # These divisors stay, for these reasons.


def demand_of(
    traces: Sequence[KernelTrace], sources: Sources, refused: dict[Route, str]
) -> KernelDemand:
    """`refused` has the routes along which nothing can be passed, with the reasons."""
    starts = (trace.frames[0] for trace in traces[::-1])
    found = KernelDemand({f.function.extent: FunctionDemand(f, _route([f])) for f in starts})
    quotients = [quotient for trace in traces for quotient in trace.quotients]
    frames = {frame for q in quotients if q.is_costly for frame in q.frame.chain}
    holders = {frame.owner for frame in frames if frame.owner and _must_hold(frame, sources)}
    groups: dict[tuple[Route, Extent], list[tuple[Sequence[Activation], Quotient]]] = defaultdict(
        list
    )
    for quotient in quotients:
        chain, moved = _rerouted(quotient, holders)
        groups[_route(chain), quotient.node.operands[1].extent].append((chain, moved))
    merged = []
    for (route, place), group in groups.items():
        if not any(quotient.is_costly for _, quotient in group):
            continue
        (chain, quotient), value = group[0], _merged([q.divisor for _, q in group])
        reasons = [refused[route[:n]] for n in range(len(route) + 1) if route[:n] in refused]
        if value is None:
            found.left[place] = "the host cannot know it"
        elif not _is_literal(quotient, sources):
            found.left[place] = IN_MACRO
        elif reasons:
            found.left[place] = reasons[0]
        else:
            # A macro repeats the text, and a declaration within it would be removed twice.
            is_repeated = len({q.node for _, q in group}) > len(
                {q.frame.function for _, q in group}
            )
            merged.append(
                (chain, quotient, replace(value, is_sure=False) if is_repeated else value)
            )
    # A guess needs only the low 32 bits, so it may share the slot of a value of any type.
    exact = [value for _, _, value in merged if value.is_sure and not value.is_loose]
    types = {value.key: value.type for value in (*(m[2] for m in merged), *exact)}
    for chain, quotient, value in merged:
        kind = c_types.promoted(value.type if value in exact else types[value.key])
        _add(found, chain, quotient.node.operands[1], value, kind, holders, sources)
    demands = {demand.route: demand for demand in walk(*found.roots.values())}
    for frame in (frame for trace in traces for frame in trace.frames):
        route = _route(frame.chain)
        caller = demands.get(route[:-1])
        if caller and (handover := caller.handovers.get(route[-1][0])):
            handover.targets.setdefault(frame.function.extent, FunctionDemand(frame, route))
    return found


def walk(*demands: FunctionDemand) -> Iterator[FunctionDemand]:
    for demand in demands:
        yield demand
        for handover in demand.handovers.values():
            yield from walk(*handover.targets.values())


def _must_hold(frame: Activation, sources: Sources) -> bool:
    """Whether the member function can get divisors only from its object."""
    function, name = frame.function, frame.function.name
    if name.startswith("operator") and not name.isidentifier() and name != "operator()":
        return True
    nodes = function.tree.walk() if function.tree else ()
    is_private = any("hidden" in node.entity.traits for node in nodes if node.entity)
    is_closed = is_private or function.kind == "CXXConstructor"
    return is_closed and function.extent.file != sources.unit.name


def _route(chain: Sequence[Activation]) -> Route:
    return tuple(((frame.call or frame.function).extent, frame.function.extent) for frame in chain)


def _rerouted(
    quotient: Quotient, holders: Container[Activation | None]
) -> tuple[Sequence[Activation], Quotient]:
    """What an object holds comes through its constructor. It is a guess, as anyone may call."""
    chain, value = quotient.frame.chain, quotient.divisor
    last = max((n for n, frame in enumerate(chain) if frame.owner in holders), default=None)
    if last is None or (owner := chain[last].owner) is None:
        return chain, quotient
    if value and (subscript := value.subscript):
        moved = replace(subscript, depth=subscript.depth - last + len(owner.chain) - 1)
        value = replace(value, subscript=moved) if subscript.depth >= last else None
    divisor = value and replace(value, is_sure=False)
    return (*owner.chain, *chain[last + 1 :]), replace(quotient, divisor=divisor)


def _merged(values: Sequence[Known | None]) -> Known | None:
    known = [value for value in values if value]
    first = known[0] if known else None
    if first is None or len(known) < len(values) or any(v.text != first.text for v in known):
        # The text of equal values differs with their types, and the first will do as a guess.
        is_alike = (
            first and len(known) == len(values) and len({(v.stem, _inputs(v)) for v in known}) == 1
        )
        return replace(first, is_sure=False) if first and is_alike else None
    subscript = first.subscript and replace(
        first.subscript,
        arrays=frozenset(a for value in known if value.subscript for a in value.subscript.arrays),
    )
    is_loose = any(value.is_loose for value in known)
    is_sure = all(value.is_sure and (is_loose or value.type == first.type) for value in known)
    is_sure &= not is_loose or all(value.is_loose for value in known)
    is_sure &= not subscript or is_loose or len({length for _, length in subscript.arrays}) == 1
    return replace(first, is_sure=is_sure, subscript=subscript)


def _inputs(value: Known) -> str:
    return "".join(sign for sign in value.text.replace("1ull", "") if sign.isdigit())


def _is_literal(quotient: Quotient, sources: Sources) -> bool:
    """Whether the sign and the whole divisor are written out, so that it can be replaced."""
    divisor, tree = quotient.node.operands[1], quotient.frame.function.tree
    file = sources.files.get(divisor.file)
    if file is None or tree is None or divisor.file != tree.file:
        return False
    sign, tokens = file.before(divisor.start), file.within(divisor)
    if sign.text != quotient.node.sign or not quotient.node.operands[0].start < sign.start:
        return False
    uses = [
        (use, name)
        for use, name in sources.unit.macro_uses.items()
        if use.file == divisor.file and use.start < divisor.end and divisor.start < use.end
    ]
    is_bracketed = bool(tokens) and file.closing(tokens[0]) is tokens[-1]
    return all(token.kind != "directive" for token in tokens) and all(
        (use.start < sign.start and divisor.end < use.end)
        or (divisor.start < use.start and use.end < divisor.end)
        or sources.macros.is_constant(name)
        or (is_bracketed and divisor.start < use.start)
        for use, name in uses
    )


def _add(
    found: KernelDemand,
    chain: Sequence[Activation],
    divisor: Syntax,
    value: Known,
    kind: Integer,
    holders: Container[Activation | None],
    sources: Sources,
) -> None:
    subscript, index = value.subscript, ""
    root = DivisorSlot(value.key, kind, subscript is not None)
    if subscript:
        file, node = sources.files[subscript.node.file], subscript.node
        names = {
            inner.entity.name
            for inner in node.walk()
            if inner.kind == "DeclRefExpr" and inner.entity
        }
        words = [token.text for token in file.within(node)]
        if (
            not words
            or not names <= set(words)
            or any(
                w in sources.macros.definitions and not sources.macros.is_constant(w) for w in words
            )
        ):
            found.left[divisor.extent] = "a macro indexes it"
            return
        lengths = [length for _, length in subscript.arrays]
        is_sized = all(text for text, _ in subscript.arrays)
        length = found.lengths.setdefault(root, max(lengths) if is_sized else min(lengths))
        value = value if max(lengths) <= length else replace(value, is_sure=False)
        index = file.text[node.start : node.end]
        if not value.is_sure:  # It stays within the array whatever the index is.
            index = f"unsigned({index}) % {length}"
    # An exact value serves the uses that need less, too.
    other = found.values.get(root)
    if not other or (value.is_sure, not value.is_loose) > (other.is_sure, not other.is_loose):
        found.values[root] = value
    demand, slot = found.roots[chain[0].function.extent], root
    for depth, callee in enumerate((*chain[1:], None)):
        is_indexed = subscript is not None and subscript.depth == depth
        supply = Supply(slot, index * is_indexed)
        slot = DivisorSlot(value.key, kind, False, (depth, index)) if is_indexed else slot
        if callee is None or callee.call is None:
            demand.needs[divisor.extent] = Need(divisor, supply, value.is_sure, value.is_loose)
        else:
            handover = demand.handovers.setdefault(callee.call.extent, Handover(callee.call))
            handover.supplies[slot] = supply
            new = FunctionDemand(callee, _route(chain[: depth + 2]), callee in holders)
            demand = handover.targets.setdefault(callee.function.extent, new)
