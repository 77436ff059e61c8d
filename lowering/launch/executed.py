"""Counts the instructions that one thread executes, from the control flow of a kernel's SASS.

The thread takes the longest way to the end. It never traps, and it avoids the slow paths that the
compiler adds for large integers and special floats, and calls that a branch jumps over. A loop
runs once, unless its bounds are constants. Of the copies that the compiler has made of a loop by
unrolling it, one trip needs only the smallest.
"""

from __future__ import annotations

import itertools
import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

_END = -1
_INTEGER_DIVISION = re.compile(r"__cuda_sm\d+_(div|rem)_[su]\d+")
_FLOAT_SLOW_PATH = re.compile(r"__cuda_sm\w+_(slowpath|mediumpath|full)")
GLOBAL_ACCESSES = frozenset(("LDG", "STG", "LDGSTS", "ATOMG", "RED", "REDG"))
# No rewriting changes how many of these a trip has, so they tell the copies of a loop.
_WORK = GLOBAL_ACCESSES | {"LDS", "STS", "LD", "ST", "ATOMS", "FADD", "FFMA", "FMNMX", "DFMA"}
_ZEROS = ("RZ", "URZ", "SRZ", "SR_TID.X", "SR_TID.Y", "SR_TID.Z")  # The count is for thread 0.
_SUMS = ("MOV", "IADD", "IADD3", "VIADD", "IMAD.MOV", "IMAD.MOV.U32", "S2R", "CS2R")


class SassLine(NamedTuple):
    text: str
    target: int | None  # A branch or a call leads to the line with this number.


class Trace(NamedTuple):
    instructions: int
    accesses: int  # So many of them access global memory.


@dataclass
class _FlowNode:
    """A basic block, or a whole loop. It goes by the number of its first line."""

    trace: Trace
    work: Counter[str]
    successors: set[int]
    lines: list[int] = field(default_factory=list)
    is_loop: bool = False
    is_counted: bool = False  # It is a loop with constant bounds.


def opcode(instruction: str) -> str:
    """Returns the bare mnemonic, such as IMAD for `@P0 IMAD.WIDE R2, R0, 0x4, R2`."""
    return _parts(instruction)[0].partition(".")[0]


def executed(lines: Sequence[SassLine], subroutines: Mapping[int, str]) -> Trace:
    """The kernel comes first in `lines`. `subroutines` has each one's name, by its first line."""
    traces: dict[int, Trace] = {}

    def traced(start: int) -> Trace:
        if start not in traces:
            traces[start] = Trace(0, 0)  # A recursive call counts nothing.
            if not _FLOAT_SLOW_PATH.search(subroutines.get(start, "")):
                stop = min((n for n in subroutines if n > start), default=len(lines))
                nodes = _blocks(lines, range(start, stop))
                _without_slow_paths(nodes, lines, subroutines)
                for node in nodes.values():
                    called = (lines[n].target or _END for n in node.lines)
                    node.trace = _sum(node.trace, *(traced(n) for n in called if n in subroutines))
                traces[start] = _whole(nodes, start, lines)
        return traces[start]

    return traced(0)


def _parts(instruction: str) -> list[str]:
    words = instruction.replace(",", " ").replace(".reuse", "").split()
    return words[words[0].startswith("@") :]


def _sum(*traces: Trace) -> Trace:
    return Trace(*map(sum, zip(*traces, strict=True)))


def _jumps(line: SassLine, number: int, span: range) -> set[int] | None:
    """Returns where the thread may go next, or None if that is always the following line."""
    name, *operands = _parts(line.text)
    is_certain = not line.text.startswith("@") and not any("P" in word for word in operands)
    if name.startswith("BPT"):
        found = set[int]()
    elif name.startswith(("EXIT", "RET")):
        found = {_END}
    elif line.target is not None and line.target in span and not name.startswith("BRA.DIV"):
        found = {line.target}
    else:
        return None
    return found if is_certain else found | {number + 1}


def _blocks(lines: Sequence[SassLine], span: range) -> dict[int, _FlowNode]:
    jumps = {n: found for n in span if (found := _jumps(lines[n], n, span)) is not None}
    cuts = {span.start, span.stop, *(n + 1 for n in jumps), *itertools.chain(*jumps.values())}
    nodes = {}
    for start, stop in itertools.pairwise(sorted(cuts - {_END})):
        names = [opcode(line.text) for line in lines[start:stop] if line.text != "NOP"]
        trace = Trace(len(names), sum(name in GLOBAL_ACCESSES for name in names))
        work = Counter(name for name in names if name in _WORK)
        successors = jumps.get(stop - 1, {stop}) - {span.stop}
        nodes[start] = _FlowNode(trace, work, successors, list(range(start, stop)))
    return nodes


def _without_slow_paths(
    nodes: Mapping[int, _FlowNode], lines: Sequence[SassLine], subroutines: Mapping[int, str]
) -> None:
    """A call is not made where a branch jumps over it, or leads to a division in 32 bits."""

    def called(start: int) -> str:
        return "".join(subroutines.get(lines[n].target or _END, "") for n in nodes[start].lines)

    def is_detour(slow: int, fast: int) -> bool:
        if not (name := called(slow)) or called(fast):
            return False
        rejoins = nodes[slow].successors in ({fast}, nodes[fast].successors)
        divides = any("MUFU.RCP" in lines[n].text for n in nodes[fast].lines)
        return (rejoins and not nodes[slow].work) or (
            divides and bool(_INTEGER_DIVISION.search(name))
        )

    for node in nodes.values():
        for slow, fast in itertools.permutations(node.successors - {_END}, 2):
            if is_detour(slow, fast):
                node.successors = {fast}


def _whole(nodes: dict[int, _FlowNode], entry: int, lines: Sequence[SassLine]) -> Trace:
    """Shrinks each loop to one node, from the innermost outwards."""
    rank = {start: n for n, start in enumerate(_reverse_postorder(nodes, entry))}
    nodes = {start: nodes[start] for start in rank}
    heads = {n for own in rank for n in nodes[own].successors - {_END} if rank[n] <= rank[own]}
    for head in sorted(heads, key=rank.__getitem__, reverse=True):
        later = [n for n in nodes if rank[n] >= rank[head]]
        inside, size = {head}, 0
        while size < len(inside):
            size = len(inside)
            inside.update(n for n in reversed(later) if nodes[n].successors & inside)
        body = {n: nodes[n] for n in later if n in inside}
        own = sorted(line for node in body.values() for line in node.lines)
        trips = _constant_trips(lines, own)
        trace = Trace(*(count * (trips or 1) for count in _longest(body, head)))
        work = sum((node.work for node in body.values()), Counter[str]())
        exits = {n for node in body.values() for n in node.successors} - inside
        nodes[head] = _FlowNode(trace, work, exits, own, True, trips is not None)
        nodes = {n: node for n, node in nodes.items() if n == head or n not in inside}
        for node in nodes.values():
            node.successors = {head if n in inside else n for n in node.successors}
    return _longest(nodes, _END)


def _reverse_postorder(nodes: Mapping[int, _FlowNode], entry: int) -> list[int]:
    order, seen, stack = list[int](), {entry, _END}, [entry]
    while stack:
        if unseen := nodes[stack[-1]].successors - seen:
            seen.add(max(unseen))
            stack.append(max(unseen))
        else:
            order.append(stack.pop())
    return order[::-1]


def _longest(nodes: Mapping[int, _FlowNode], goal: int) -> Trace:
    """Returns the longest way from the first node to a jump to `goal`. The nodes are in order."""
    spare = _spare_copies(nodes)
    through = _longest_among(nodes, goal, spare)
    # The way around the spare copies also avoids the code that only leads to them.
    first = next(iter(nodes))
    around = _longest_among(
        {n: nodes[n] for n in nodes if n == first or n not in spare}, goal, spare
    )
    return around if around.accesses == through.accesses and around.instructions else through


def _longest_among(nodes: Mapping[int, _FlowNode], goal: int, free: Collection[int]) -> Trace:
    nothing = Trace(0, 0)
    before, found = {next(iter(nodes)): nothing}, nothing
    for start, node in nodes.items():
        if start in before:
            after = before[start] if start in free else _sum(before[start], node.trace)
            found = max(found, after) if goal in node.successors else found
            before.update({n: max(before.get(n, nothing), after) for n in node.successors})
    return found


def _spare_copies(nodes: Mapping[int, _FlowNode]) -> set[int]:
    """Returns the unrolled loops, and the parts of their remainders, that one trip does not run."""
    alike: dict[frozenset[tuple[str, int]], dict[int, int]] = {}
    for start, node in nodes.items():
        if copies := math.gcd(*node.work.values()):
            unit = frozenset((name, count // copies) for name, count in node.work.items())
            alike.setdefault(unit, {})[start] = copies
    spare: set[int] = set()
    for group in alike.values():
        least = min(group.values())
        unrolled = [n for n, copies in group.items() if nodes[n].is_loop and copies > least]
        if unrolled and not any(nodes[n].is_counted for n in unrolled):
            smallest = [n for n, copies in group.items() if copies == least]
            needed = [n for n in smallest if nodes[n].is_loop] or smallest[:1]
            spare.update(n for n in group if n not in needed)
    return spare


def _constant_trips(lines: Sequence[SassLine], loop: Collection[int]) -> int | None:
    """Finds a counter that has a constant start and step, and is tested against a constant."""
    body, last = [_parts(lines[n].text) for n in loop], lines[max(loop)].text
    guard = re.search(r"\bU?P\d\b", last) or re.search(r"\bU?P\d\b", lines[max(loop) - 1].text)
    tests = [words for words in body if guard and words[1:2] == [guard[0]]]
    if not tests or "ISETP" not in tests[-1][0]:
        return None
    # A comparison in 64 bits has the low words in its first half.
    test = tests[-2] if ".EX" in tests[-1][0] and len(tests) > 1 else tests[-1]
    if "ISETP" not in test[0]:
        return None
    counter, bound = test[3], _number(test[4], {})
    writes = [words for words in body if words[1:2] == [counter] and counter in words[2:]]
    step = _added(writes[0], {counter: 0}) if len(writes) == 1 else None
    known: dict[str, int | None] = {}
    for words in (_parts(line.text) for line in lines[: min(loop)]):
        if len(words) > 2:
            known[words[1]] = _added(words, known)
    start = known.get(counter)
    if not step or bound is None or start is None:
        return None
    is_tested_first = body.index(test) < body.index(writes[0])
    trips = -((start - bound) // step) + is_tested_first
    return trips if trips > 1 else None


def _added(words: Sequence[str], known: Mapping[str, int | None]) -> int | None:
    """Returns the result of a move or an addition, if its operands are known."""
    if words[0] == "HFMA2.MMA" and words[2:] == ["-RZ", "RZ", "0", "0"]:
        return 0
    operands = [_number(word, known) for word in words[2:] if "P" not in word]
    is_sum = words[0].removeprefix("U") in _SUMS and None not in operands
    return sum(filter(None, operands)) if is_sum else None


def _number(word: str, known: Mapping[str, int | None]) -> int | None:
    if re.fullmatch("-?0x[0-9a-f]+", word):
        return (int(word, 16) + 2**31) % 2**32 - 2**31
    return 0 if word in _ZEROS else known.get(word)
