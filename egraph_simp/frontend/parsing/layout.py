"""Fits clang's statements to the text of a kernel, so that they can be printed one by one.

Afterwards a statement includes its semicolon, and the parts of `if` and of loops have fixed places.
Text that another build could read differently is sealed: the code under an `#if`, and a macro that
was not written out. It becomes one statement of kind "Sealed", with all that it overlaps.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from egraph_simp.frontend.parsing.expansion import outermost_uses
from egraph_simp.frontend.parsing.file import File
from egraph_simp.frontend.parsing.project import KernelDefinition
from egraph_simp.frontend.parsing.tokens import Token, directive
from egraph_simp.frontend.parsing.tree import Syntax

LOOPS = ("ForStmt", "WhileStmt", "DoStmt")
_STEPS = {"{": 1, "}": -1}


class Unreadable(Exception):
    """The kernel must be left as it is. The argument says why."""


@dataclass(frozen=True)
class _Stretch:
    start: int
    end: int
    nodes: tuple[Syntax, ...] = ()
    seal: str = ""  # This names what must be kept as written.
    joins_previous: bool = False
    joins_next: bool = False


def laid_out(kernel: KernelDefinition) -> Syntax:
    """Returns the kernel's body. A sealed statement has the reason as its `sign`."""
    return _Fitter(kernel.file, list(_seals(kernel))).statement(kernel.body)


def head_end(file: File, statement: Syntax) -> int:
    """Returns where the body of an `if` or a loop may begin."""
    token = file.after(statement.start)
    if statement.kind == "DoStmt":
        return token.end
    while token.text not in ("(", ""):
        token = file.after(token.end)
    return (file.closing(token) or token).end


def _seals(kernel: KernelDefinition) -> Iterator[_Stretch]:
    file, body, sources = kernel.file, kernel.body, kernel.configuration.sources
    for use in outermost_uses(sources, body):
        name = sources.unit.macro_uses[use]
        is_own = name in sources.macros.definitions
        is_name = use.end - use.start == len(name)
        if not (sources.macros.is_constant(name) if is_own else is_name):
            yield _Stretch(use.start, use.end, seal=f"the macro {name}" if is_own else "assert")
    for group in file.groups:
        inside = [body.start < token.start < body.end for token in group]
        if any(inside) and not all(inside):
            raise Unreadable("an #if crosses its braces")
        if all(inside):
            branches = [file.between(a.end, b.start) for a, b in itertools.pairwise(group)]
            yield _conditional(kernel, group, branches)


def _conditional(
    kernel: KernelDefinition, group: Sequence[Token], branches: Sequence[Sequence[Token]]
) -> _Stretch:
    texts = [
        [token.text for token in branch if directive(token)[0] in ("", "pragma")]
        for branch in branches
    ]
    depths = [
        list(itertools.accumulate((_STEPS.get(t, 0) for t in own), initial=0)) for own in texts
    ]
    start, depth = group[0].start, min(map(min, depths))
    while depth < 0 and start > kernel.body.start:  # As in `} else {`, it reaches outer blocks.
        token = kernel.file.before(start)
        start, depth = token.start, depth + _STEPS.get(token.text, 0)
    if start <= kernel.body.start or any(own[-1] for own in depths):
        raise Unreadable("a branch of an #if opens or closes a block")
    joins_previous = any(own[0] == "else" for own in texts if own)
    joins_next = any(own[-1] not in (";", "}") for own in texts if own)
    return _Stretch(start, group[-1].end, (), "code under #if", joins_previous, joins_next)


class _Fitter:
    def __init__(self, file: File, seals: Sequence[_Stretch]) -> None:
        self._file, self._seals = file, seals

    def statement(self, node: Syntax) -> Syntax:
        node = self._whole(node)
        if node.kind == "CompoundStmt":
            return replace(node, parts=tuple(self._block(node)))
        parts = self._places(node) if node.kind in ("IfStmt", *LOOPS) else node.parts
        if parts is None:
            return self._sealed(_Stretch(node.start, node.end, (node,), "a statement of this kind"))
        return replace(node, parts=tuple(parts))

    def _whole(self, node: Syntax) -> Syntax:
        """Leaves out the pragmas before a loop, and takes in the semicolon."""
        file, inner = self._file, node.parts[-1] if node.parts else node
        is_marked_loop = node.kind == "UnexposedStmt" and inner.kind in LOOPS
        if is_marked_loop and file.text[node.start] == "#":
            node = inner
        following = file.after(node.end)
        if node.kind == "CompoundStmt" or file.before(node.end).text == ";":
            return node
        if node.is_expression:
            node = Syntax("ExprStmt", node.file, node.start, node.end, parts=(node,))
        return replace(node, end=following.end) if following.text == ";" else node

    def _places(self, node: Syntax) -> list[Syntax] | None:
        """libclang leaves out what is absent, so each part is told by where it stands."""
        file, end = self._file, head_end(self._file, node)
        if node.kind == "DoStmt":
            return [self.statement(node.parts[0]), node.parts[1]]
        head = [part for part in node.parts if part.start < end]
        bodies = [self.statement(part) for part in node.parts if part.start >= end]
        cuts = [token.end for token in file.between(node.start, end) if token.text == ";"]
        if not bodies or len(cuts) != 2 * (node.kind == "ForStmt"):
            return None
        places = []
        for first, last in itertools.pairwise([node.start, *cuts, end]):
            found = [part for part in head if first <= part.start < last]
            may_declare = bool(cuts) and last == cuts[0]
            if len(found) > 1 or not all(part.is_expression or may_declare for part in found):
                return None
            places += found or [Syntax("NullStmt", node.file, last, last)]
        return [*places, *bodies]

    def _block(self, block: Syntax) -> Iterator[Syntax]:
        file = self._file
        nodes = [self._whole(part) for part in block.parts if part.kind != "NullStmt"]
        inner = [span for node in nodes for span in self._interiors(node)]
        seals = [
            seal
            for seal in self._seals
            if block.start < seal.start < block.end
            if not any(start < seal.start and seal.end < end for start, end in inner)
        ]
        runs: list[_Stretch] = []
        for run in sorted([*seals, *(_Stretch(n.start, n.end, (n,)) for n in nodes)], key=_order):
            gap = file.between(runs[-1].end if runs else block.start + 1, run.start)
            if stray := [token for token in gap if token.kind != "directive" and token.text != ";"]:
                run = replace(run, start=stray[0].start, seal=run.seal or "an attribute")
            if file.before(run.end).kind != "directive" and file.before(run.end).text != ";":
                following = file.after(run.end)
                run = replace(run, end=following.end) if following.text == ";" else run
            if runs and (run.start < runs[-1].end or run.joins_previous or self._is_open(runs[-1])):
                run = _joined(runs.pop(), run)
            runs.append(run)
        for run in runs:
            yield self._sealed(run) if run.seal else self.statement(run.nodes[0])

    def _is_open(self, run: _Stretch) -> bool:
        last = self._file.before(run.end)
        return run.joins_next if last.kind == "directive" else last.text not in (";", "}")

    def _interiors(self, node: Syntax) -> Iterator[tuple[int, int]]:
        """Yields the blocks that will be fitted by themselves."""
        stack = [node]
        while stack:
            node = stack.pop()
            if node.kind == "CompoundStmt":
                yield node.start, node.end
            elif node.kind in ("IfStmt", "UnexposedStmt", *LOOPS):
                stack += node.parts

    def _sealed(self, run: _Stretch) -> Syntax:
        return Syntax("Sealed", "", run.start, run.end, sign=run.seal, parts=run.nodes)


def _order(run: _Stretch) -> tuple[int, bool]:
    return run.start, not run.seal


def _joined(first: _Stretch, second: _Stretch) -> _Stretch:
    last = second if second.end > first.end else first
    seal = first.seal or second.seal or "a statement of this kind"
    return _Stretch(first.start, last.end, first.nodes + second.nodes, seal, False, last.joins_next)
