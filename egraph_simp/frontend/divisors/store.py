"""Holds the values of a kernel's variables, and remembers which of them may change."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from egraph_simp.frontend.divisors import known as integers
from egraph_simp.frontend.divisors.known import Known, Subscript
from egraph_simp.frontend.parsing.tree import CxxType, Entity
from egraph_simp.terms.c_types import BOOL, INT

Step: TypeAlias = Entity | Known | Subscript
"""A step leads to a member, to the element at a constant index, or to any element."""
_Path: TypeAlias = tuple[Entity | int, ...]
MAX_ELEMENTS = 16


@dataclass(frozen=True)
class Argument:
    """A struct or an array that the kernel is given, or a part of one."""

    text: str  # It is spelt as in `Known`.
    type: CxxType
    stem: str
    is_sure: bool = True
    is_loose: bool = False  # As in `Known`, another instance may have integers of other types.
    hidden: frozenset[Entity] = frozenset()
    subscript: Subscript | None = None


@dataclass(frozen=True)
class Aggregate:
    """A struct or an array that the device has put together, perhaps from an argument."""

    parts: Mapping[Entity | int, Value] = field(default_factory=dict)
    base: Argument | None = None
    constructor: object = None  # This stands for the call that built it.


@dataclass(eq=False)
class Storage:
    key: Hashable  # It is the same each time that the kernel is traced.
    content: Value
    is_const: bool
    region: object  # It was declared in this branch or loop.


@dataclass(frozen=True)
class Lvalue:
    """An lvalue. Within an `Aggregate` it is a member that is a reference."""

    storage: Storage
    path: tuple[Step, ...] = ()
    is_sure: bool = True
    is_loose: bool = False

    def then(self, step: Step, is_sure: bool = True) -> Lvalue:
        return replace(self, path=(*self.path, step), is_sure=self.is_sure and is_sure)


@dataclass(frozen=True)
class Pointer:
    place: Lvalue
    is_into: bool = False  # The place is an array, and this points to its first element.


Value: TypeAlias = Known | Argument | Aggregate | Lvalue | Pointer | Subscript | None
"""None is a value that the host cannot know."""


class Changes:
    """What any part of a kernel may change. It grows from one trace to the next."""

    def __init__(self) -> None:
        self.varying: dict[Hashable, set[_Path]] = defaultdict(set)  # No guess would be good.
        self.written: dict[Hashable, set[_Path]] = defaultdict(set)
        # Each has the offsets of the writes in its own function, and infinity for any other.
        self.offsets: dict[Hashable, set[float]] = defaultdict(set)

    def size(self) -> int:
        tables = self.varying, self.written, self.offsets
        return sum(len(found) for table in tables for found in table.values())

    def load(self, value: Value) -> Value:
        if not isinstance(value, Lvalue):
            return value
        key, path, found = value.storage.key, _fixed(value.path), value.storage.content
        if any(path[: len(mark)] == mark for mark in self.varying[key]):
            return None
        for step in value.path:
            found = part(found, step)
        if isinstance(found, Aggregate) and not found.base and len(path) == len(value.path):
            parts = {
                name: inner if isinstance(inner, Lvalue) else self.load(value.then(_step(name)))
                for name, inner in found.parts.items()
            }
            return replace(found, parts=parts)
        is_written = any(path[: len(mark)] == mark[: len(path)] for mark in self.written[key])
        found = loosened(found) if value.is_loose else found
        return found if value.is_sure and not is_written else guessed(found)

    def write(self, place: Lvalue, value: Value, region: object, offset: float) -> None:
        storage, path = place.storage, _fixed(place.path)
        self.written[storage.key].add(path)
        self.offsets[storage.key].add(offset)
        if region is storage.region and len(path) == len(place.path):
            storage.content = _updated(storage.content, path, value)
        else:
            self.varying[storage.key].add(path)

    def escape(self, value: Value) -> None:
        """Notes that code which is not followed may write to the place, or to its neighbours."""
        if isinstance(value, Lvalue) and not value.storage.is_const:
            self.written[value.storage.key].add(())
            self.offsets[value.storage.key].add(float("inf"))


def guessed(value: Value) -> Value:
    match value:
        case Known() | Argument() | Lvalue():
            return replace(value, is_sure=False)
        case Pointer(place):
            return replace(value, place=replace(place, is_sure=False))
        case Aggregate(parts, base):
            inner = {name: guessed(found) for name, found in parts.items()}
            return replace(value, parts=inner, base=base and replace(base, is_sure=False))
    return None


def loosened(value: Value) -> Value:
    match value:
        case Known():
            return integers.loosened(value)
        case Argument() | Lvalue():
            return replace(value, is_loose=True)
        case Pointer(place):
            return replace(value, place=replace(place, is_loose=True))
    return guessed(value)


def is_standard_array(kind: CxxType) -> bool:
    is_named = re.match(r"(cuda::)?std::(__\w+::)*array<", kind.name)
    return bool(is_named) and len(kind.fields) == 1 and kind.fields[0].type.is_array


def argument(given: Argument) -> Known | Argument | None:
    """Returns an integer as `Known`. A pointer leads to memory that the host cannot read."""
    if kind := given.type.integer:
        known = Known(given.text, kind, given.stem, given.text, given.is_sure)
        known = replace(known, hidden=given.hidden, subscript=given.subscript)
        return integers.loosened(known) if given.is_loose else known
    return given if given.type.kind in ("Record", "ConstantArray") else None


def part(whole: Value, step: Step) -> Value:
    if isinstance(whole, Argument):
        return _part_of_argument(whole, step)
    if not isinstance(whole, Aggregate):
        return None
    if isinstance(step, Subscript):
        return _any_element(whole, step)
    name = step.value if isinstance(step, Known) else step
    assert name is not None
    found = whole.parts[name] if name in whole.parts else part(whole.base, step)
    is_sure = step.is_sure if isinstance(step, Known) else "irregular" not in step.traits
    return found if is_sure else guessed(found)


def _part_of_argument(whole: Argument, step: Step) -> Value:
    if isinstance(step, Entity):
        # A member that is not listed is inherited, mutable, in a union, or a bit field.
        is_sure = whole.is_sure and step in whole.type.fields and not step.type.is_volatile
        is_sure &= not whole.type.is_managed  # The kernel gets a copy, which may differ.
        inner = replace(whole, type=step.type, is_sure=is_sure)
        inner = replace(inner, hidden=whole.hidden.union([step] * ("hidden" in step.traits)))
        # An anonymous struct or union, or the inside of an array, adds nothing to the text.
        if not step.name.isidentifier() or is_standard_array(whole.type):
            return argument(inner)
        is_whole = step.type.is_array and len(whole.type.fields) == 1
        stem = whole.stem if is_whole else f"{whole.stem}_{step.name.strip('_')}"
        return argument(replace(inner, text=f"{whole.text}.{step.name}", stem=stem))
    element, length = whole.type.element, whole.type.length
    if element is None:
        return None
    if isinstance(step, Known):
        if not 0 <= (step.value or 0) < length:
            return None
        text, stem = (
            f"{whole.text}[{step.text}]",
            f"{whole.stem}{step.value if step.is_sure else ''}",
        )
        is_sure = whole.is_sure and step.is_sure
        return argument(replace(whole, text=text, type=element, stem=stem, is_sure=is_sure))
    if whole.subscript or not 0 < length <= MAX_ELEMENTS:
        return None
    subscript = replace(step, arrays=frozenset([(whole.text, length)]))
    return argument(replace(whole, text=f"{whole.text}[{{i}}]", type=element, subscript=subscript))


def _any_element(array: Aggregate, step: Subscript) -> Value:
    """Returns a guess that chooses among the elements of a local array."""
    elements = [array.parts.get(n) for n in range(len(array.parts))]
    known = [e for e in elements if isinstance(e, Known) and not e.subscript]
    if array.base or not 0 < len(known) == len(elements) <= MAX_ELEMENTS:
        return None
    subscript = replace(step, arrays=frozenset([(None, len(known))]))
    index, found = Known("{i}", INT, "", "{i}", subscript=subscript), known[-1]
    for n in reversed(range(len(known) - 1)):
        test = integers.binary("==", index, integers.constant(str(n), INT, n, True), BOOL)
        if test is None or (chosen := integers.selected(test, known[n], found)) is None:
            return None
        found = chosen
    return replace(found, stem=re.sub(r"\d+$", "", known[0].stem))


def _fixed(path: tuple[Step, ...]) -> _Path:
    """Returns the part of a path that is the same on every trip and in every build."""
    found: list[Entity | int] = []
    for step in path:
        if isinstance(step, Subscript) or (isinstance(step, Known) and not step.is_sure):
            break
        found.append(step if isinstance(step, Entity) else step.value or 0)
    return tuple(found)


def _step(name: Entity | int) -> Step:
    return name if isinstance(name, Entity) else integers.constant(str(name), INT, name, True)


def _updated(whole: Value, path: _Path, value: Value) -> Value:
    if not path:
        return value
    inner = _updated(part(whole, _step(path[0])), path[1:], value)
    if isinstance(whole, Aggregate):
        return replace(whole, parts={**whole.parts, path[0]: inner})
    return Aggregate({path[0]: inner}, whole if isinstance(whole, Argument) else None)
