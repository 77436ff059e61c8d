"""Rewrites the indices of each loop nest of a kernel that Inductor has written in C++.

Inductor has chosen its vector loads by then, so only the text of scalar offsets changes.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from egraph_simp.cost.model import CostModel
from egraph_simp.errors import Error
from egraph_simp.interop.inductor.options import InductorOptions
from egraph_simp.interop.text.c_reader import from_c
from egraph_simp.interop.text.printers import to_c
from egraph_simp.ir.statements import USUAL_TRIPS
from egraph_simp.normal.ranges import Ranges
from egraph_simp.simplifier import Simplifier
from egraph_simp.terms import ops, types
from egraph_simp.terms.c_types import LONG_LONG
from egraph_simp.terms.expr import Expr, postorder, variables_of

_ROUNDING = 3
_CAST = "static_cast<int64_t>"
_LOOP = re.compile(
    r"for ?\((?:int64_t|long) (\w+) ?= ?([^;]+); ?\1 ?< ?([^;]+); ?\1(?:\+\+|\+=(.+))\)"
)
_DEFINITION = re.compile(r"\s*auto tmp\d+ = (.*);")
_DIVIDES = re.compile(r" % |c10::div_")
_NAME = re.compile(r"(?<![\w:])[A-Za-z_][\w:]*")
_SPELLINGS = {
    **{"static_cast": "", "int64_t": "int64_t"},
    **{"c10::div_floor_integer": "floordiv", "c10::div_mod": "floormod"},
    **{f"std::{name}": name for name in ("min", "max", "abs")},
}
_NUMBER = re.compile(r"(?:static_cast<int64_t>\()?(\d+)L{0,2}\)?")


class RewrittenCpp(NamedTuple):
    cost_before: float
    cost_after: float
    text: str


class _CppLoop(NamedTuple):
    name: str
    first: int
    end: str
    step: int


class _Offset(NamedTuple):
    row: int
    start: int
    stop: int
    text: str  # This is as `from_c` reads it.


class _LoopCosts(CostModel):
    def __init__(self, nest: tuple[_CppLoop, ...]) -> None:
        self.frequency = {loop.name: float(USUAL_TRIPS**n) for n, loop in enumerate(nest, 1)}


def rewrite_cpp(
    text: str, sizes: Mapping[str, tuple[int, int]], options: InductorOptions
) -> RewrittenCpp:
    """`sizes` has the range of each size argument."""
    lines = text.split("\n")
    nests: dict[tuple[_CppLoop, ...], list[_Offset]] = defaultdict(list)
    for row, nest in _statements(lines):
        nests[nest] += _offsets(row, lines[row], {*sizes, *(loop.name for loop in nest)})
    before = after = 0.0
    edits: list[_Offset] = []
    for nest, offsets in nests.items():
        if offsets:
            old, new, changed = _simplified(nest, offsets, sizes, options)
            before, after, edits = before + old, after + new, edits + changed
    for row, start, stop, offset in sorted(edits, reverse=True):
        lines[row] = f"{lines[row][:start]}{_CAST}({offset}){lines[row][stop:]}"
    return RewrittenCpp(before, after, "\n".join(lines))


def _statements(lines: list[str]) -> Iterator[tuple[int, tuple[_CppLoop, ...]]]:
    """Yields each line that divides, with the loops around it whose form is known."""
    blocks: list[_CppLoop | None] = []
    opened = None
    for row, line in enumerate(line.strip() for line in lines):
        if line == "{":
            blocks.append(opened)
        elif not line.startswith(("for", "if", "#")) and _DIVIDES.search(line):
            yield row, tuple({loop.name: loop for loop in blocks if loop}.values())
        # Other braces open or close lambdas and initialisers.
        change = 0 if line == "{" else line.count("{") - line.count("}")
        blocks = blocks[:change] if change < 0 else blocks + [None] * change
        opened = _loop(line)


def _loop(line: str) -> _CppLoop | None:
    match = _LOOP.fullmatch(line)
    if not match:
        return None
    first, step = (_NUMBER.fullmatch(text) for text in (match[2], match[4] or "1"))
    return _CppLoop(match[1], int(first[1]), match[3], int(step[1])) if first and step else None


def _offsets(row: int, line: str, names: set[str]) -> Iterator[_Offset]:
    """Yields the largest 64-bit expressions that divide, and that use only the names."""
    definition = _DEFINITION.fullmatch(line)
    spans = [definition.span(1)] if definition and _CAST in line else []
    spans += [(m.start(), _closing(line, m.end())) for m in re.finditer(rf"{_CAST}\(", line)]
    done = 0
    for start, stop in spans:
        if start >= done and _DIVIDES.search(line, start, stop):
            text = _readable(line[start:stop], names)
            if text is not None:
                done = stop
                yield _Offset(row, start, stop, text)


def _closing(line: str, start: int) -> int:
    depth = 1
    for bracket in re.finditer(r"[()]", line[start:]):
        depth += 1 if bracket[0] == "(" else -1
        if not depth:
            return start + bracket.end()
    return start


def _readable(text: str, names: set[str]) -> str | None:
    """Every name has 64 bits, whatever its range."""
    if not all(name in names or name in _SPELLINGS for name in _NAME.findall(text)):
        return None
    if re.search(r'[{."]', text):  # These belong to a list, a float or a message.
        return None
    text = text.replace(_CAST, "(int64_t)")
    return _NAME.sub(lambda name: _SPELLINGS.get(name[0], f"((int64_t){name[0]})"), text)


def _simplified(
    nest: tuple[_CppLoop, ...],
    offsets: list[_Offset],
    sizes: Mapping[str, tuple[int, int]],
    options: InductorOptions,
) -> tuple[float, float, list[_Offset]]:
    """Returns the cost of one innermost iteration before and after, and the new offsets."""
    variables, facts = dict(sizes), []
    for name, first, end, step in nest:
        last = LONG_LONG.high
        if number := _NUMBER.fullmatch(end):
            last = first + max(int(number[1]) - 1 - first, 0) // step * step
        elif (limit := _readable(end, set(variables))) is not None:
            facts.append(f"{name} < ({limit})")
        variables[name] = first, last
        facts += [f"{name} % {step}L == {first % step}"] * (step > 1)
    texts = list(dict.fromkeys(offset.text for offset in offsets))
    try:
        terms: list[Expr] = from_c([*texts, *facts], variables)
        Ranges(terms[len(texts) :])
    except Error:  # An index may not be plain arithmetic, and a loop may never run.
        return 0, 0, []
    roots, known = terms[: len(texts)], terms[len(texts) :]
    if any(root.type is not types.INT for root in roots):
        return 0, 0, []
    model, trips = _LoopCosts(nest), USUAL_TRIPS ** len(nest)
    report = Simplifier(assume=known, rules=options.rules, cost=model).report(
        roots, fuel=options.fuel
    )
    before = report.cost_before + _needless_rounding(roots, Ranges(known), model)
    if report.cost_after >= before:
        return before / trips, before / trips, []
    printed = dict(zip(texts, to_c(report.results, None, known, wide=True, fast=True), strict=True))
    changed = [offset._replace(text=printed[offset.text]) for offset in offsets]
    return before / trips, report.cost_after / trips, changed


def _needless_rounding(roots: list[Expr], ranges: Ranges, model: CostModel) -> float:
    """Inductor calls a function to round a quotient down, even where nothing can be negative."""
    return sum(
        _ROUNDING * max((model.frequency.get(v.value, 1) for v in variables_of([node])), default=0)
        for node in postorder(roots)
        if node.op in (ops.DIV, ops.MOD) and ranges.natural(*node.args)
    )
