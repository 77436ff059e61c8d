"""Decides for each function that passes divisors whether it is edited in place or copied."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from egraph_simp.cuda_files.divisors import copies, members
from egraph_simp.cuda_files.divisors.variants import EditedCall, Undeliverable, Variant, fresh
from egraph_simp.cuda_files.edits import Edit, Spans
from egraph_simp.frontend.parsing.sources import Sources
from egraph_simp.frontend.parsing.token_lists import streams, text_at
from egraph_simp.frontend.parsing.tree import Entity, Extent


@dataclass
class HelperEdits:
    edited: list[Variant]  # These are edited in place. The kernels are among them.
    edits: list[Edit] = field(default_factory=list)
    copies: list[tuple[Variant, str]] = field(default_factory=list)  # Callees come first.


def helper_edits(
    kernels: Sequence[Variant], functions: Iterable[Entity], sources: Sources
) -> HelperEdits:
    """`functions` are all that kernels reach. Raises `Undeliverable`."""
    calls = [call for kernel in kernels for call in _calls(kernel)]
    found = HelperEdits(_Callers(kernels, calls, functions, sources).in_place())
    names: dict[tuple[Variant, ...], str] = {}
    taken = set(sources.words)

    def redirections(caller: Variant, own: str) -> Iterator[Edit]:
        for call in caller.calls:
            if call.targets in names:
                yield from copies.call_edits(call, names[call.targets], sources, own)

    for call in calls:
        if call.targets in names or all(target in found.edited for target in call.targets):
            continue
        first, targets = call.targets[0], dict[Variant, list[Edit]]()
        whole = copies.family(first, sources)
        name = names[call.targets] = fresh(
            copies.stem(whole[0].names[0] if whole else first.frame.function.name), taken
        )
        taken.add(name)
        for target in call.targets:
            function, cause = target.frame.function, copies.obstacle(target, sources)
            if cause or copies.family(target, sources) != whole:
                reason = (
                    f"{function.name} can be neither edited nor copied: {cause or 'it has rivals'}"
                )
                raise Undeliverable([target.demand.route], reason)
            own = "*this" if whole else members.self_name(function, sources)
            targets[target] = list(redirections(target, own))
        found.copies += copies.copy(targets, name, sources)
    for variant in found.edited:
        found.edits += [*redirections(variant, "*this"), *variant.edits]
    return found


def _calls(variant: Variant) -> Iterator[EditedCall]:
    """Yields a call after those within its targets."""
    for call in variant.calls:
        for target in call.targets:
            yield from _calls(target)
        yield call


class _Callers:
    """A function of the file is edited in place if no text is left that calls it as it was."""

    def __init__(
        self,
        kernels: Sequence[Variant],
        calls: Sequence[EditedCall],
        functions: Iterable[Entity],
        sources: Sources,
    ) -> None:
        self._kernels, self._calls, self._sources = kernels, calls, sources
        self._forms: dict[Extent, list[Variant]] = defaultdict(list)
        for variant in dict.fromkeys([*kernels, *(t for call in calls for t in call.targets)]):
            self._forms[variant.extent].append(variant)
        # Each name in the file that clang has resolved means the functions that start here.
        self._meanings: dict[int, set[Extent]] = defaultdict(set)
        for function in functions:
            for node in function.tree.walk() if function.tree else ():
                if node.entity and node.file == sources.unit.name and node.kind != "CallExpr":
                    is_use = node.kind.endswith("RefExpr")
                    at = node.end - len(node.entity.name) if is_use else node.entity.position
                    self._meanings[at].add(node.entity.extent)

    def in_place(self) -> list[Variant]:
        found = [forms[0] for forms in self._forms.values() if self._is_editable(forms[0])]
        while lost := [v for v in found if v not in self._kernels and not self._has_all(v, found)]:
            found = [variant for variant in found if variant not in lost]
        return found

    def _is_editable(self, variant: Variant) -> bool:
        name = variant.frame.function.name
        is_plain = name.isidentifier() or name == "operator()"
        return variant.extent.file == self._sources.unit.name and is_plain

    def _has_all(self, variant: Variant, in_place: Sequence[Variant]) -> bool:
        function, targets = variant.frame.function, [call.targets for call in self._calls]
        if any(t not in in_place for group in targets if variant in group for t in group):
            return False
        if function.kind == "CXXConstructor":
            return len(self._forms[variant.extent]) == 1 and self._is_only_constructor(function)
        is_member = function.kind == "CXXMethod"
        declared = [d for d in self._sources.unit.outline if function.name in d.names]
        if not is_member and any(d.extent.file != variant.extent.file for d in declared):
            return False
        for tokens, _ in streams(self._sources.main):
            for at in (n for n, token in enumerate(tokens) if token.text == function.name):
                before, offset = text_at(tokens, at - 1), tokens[at].start
                is_called = text_at(tokens, at + 1) in ("(", "<") or before == "::"
                is_other = not is_called if is_member else before in (".", "->")
                is_other |= offset == function.position
                meanings = self._meanings.get(offset, ())
                is_other |= bool(meanings) and not any(
                    own.holds(variant.extent.file, function.position) for own in meanings
                )
                if not is_other and not any(self._is_edited(offset, v) for v in in_place):
                    return False
        return True

    def _is_edited(self, offset: int, caller: Variant) -> bool:
        """Whether every form of the caller edits the call, or drops it."""
        return all(
            offset in Spans(edit[:2] for edit in form.edits)
            or any(call.name and call.name.start == offset for call in form.calls)
            for form in self._forms[caller.extent]
        )

    def _is_only_constructor(self, function: Entity) -> bool:
        """Then clang refuses every object that is built without the divisors, in any build."""
        file, outer = self._sources.main, copies.outer_declaration(function, self._sources)
        if outer is None or not members.is_only_class(function, outer, self._sources):
            return False
        names = [token for token in file.tokens if token.text == function.name]
        own = [token for token in names if outer.extent.holds(outer.extent.file, token.start)]
        is_alone = sum(file.after(token.end).text == "(" for token in own) == 1
        branches = file.branches(function.position)
        return is_alone and all(file.branches(token.start) == branches for token in names)
