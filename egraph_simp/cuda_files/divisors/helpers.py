"""Decides for each function that passes divisors whether it is edited in place or copied."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from egraph_simp.cuda_files.divisors import copies
from egraph_simp.cuda_files.divisors.edits import Edit
from egraph_simp.cuda_files.divisors.syntax import streams, text_at
from egraph_simp.cuda_files.divisors.unused import is_within
from egraph_simp.cuda_files.divisors.variants import EditedCall, Undeliverable, Variant, fresh
from egraph_simp.frontend.parsing.configuration import Sources
from egraph_simp.frontend.parsing.tree import Extent


@dataclass
class HelperEdits:
    edits: list[Edit] = field(default_factory=list)  # These include the kernels' own.
    # The copies come in the order in which they call each other.
    copies: list[tuple[Variant, str]] = field(default_factory=list)
    edited: list[Variant] = field(default_factory=list)


def helper_edits(kernels: Sequence[Variant], sources: Sources) -> HelperEdits:
    """Raises `Undeliverable` for a function that can be neither edited nor copied."""
    calls = [call for kernel in kernels for call in _calls(kernel)]
    forms: dict[Extent, list[Variant]] = defaultdict(list)
    for variant in dict.fromkeys([*kernels, *(t for call in calls for t in call.targets)]):
        forms[variant.extent].append(variant)
    in_place = {found[0] for found in forms.values() if _is_editable(found[0], sources)}
    while lost := {
        v
        for v in in_place - set(kernels)
        if not _has_all_callers(v, in_place, forms, calls, sources)
    }:
        in_place -= lost
    found, names = HelperEdits(), dict[tuple[Variant, ...], str]()
    taken = (
        {token.text for file in sources.files.values() for token in file.tokens} if calls else set()
    )

    def redirections(caller: Variant) -> Iterator[Edit]:
        own = (
            copies.self_name(caller.frame.function, sources) if caller not in in_place else "*this"
        )
        for call in caller.calls:
            if call.targets in names:
                yield from copies.call_edits(call, names[call.targets], sources, own)

    for call in calls:
        if call.targets not in names and not in_place.issuperset(call.targets):
            for target in call.targets:
                if cause := copies.obstacle(target, sources):
                    reason = f"{target.frame.function.name} cannot be edited, nor copied: {cause}"
                    raise Undeliverable([target.demand.route], reason)
            name = names[call.targets] = fresh(copies.stem(call.targets[0].frame.function), taken)
            taken.add(name)
            found.copies += [
                (t, copies.copy(t, name, redirections(t), sources)) for t in call.targets
            ]
    found.edited = [own[0] for own in forms.values() if own[0] in in_place]
    found.edits = [edit for own in found.edited for edit in (*redirections(own), *own.edits)]
    return found


def _calls(variant: Variant) -> Iterator[EditedCall]:
    """Yields a call after those within its targets."""
    for call in variant.calls:
        for target in call.targets:
            yield from _calls(target)
        yield call


def _is_editable(variant: Variant, sources: Sources) -> bool:
    function = variant.frame.function
    is_plain = function.name.isidentifier() or function.name == "operator()"
    return variant.extent.file == sources.unit.name and is_plain


def _has_all_callers(
    variant: Variant,
    in_place: set[Variant],
    forms: dict[Extent, list[Variant]],
    calls: Sequence[EditedCall],
    sources: Sources,
) -> bool:
    """Whether no text would be left that calls the function as it was."""
    function, file = variant.frame.function, sources.main
    if not all(in_place.issuperset(call.targets) for call in calls if variant in call.targets):
        return False
    if function.kind == "CXXConstructor":
        return len(forms[variant.extent]) == 1 and _is_only_constructor(variant, sources)
    is_member = function.kind == "CXXMethod"
    for tokens, _ in streams(file):
        for at in (n for n, token in enumerate(tokens) if token.text == function.name):
            before, offset = text_at(tokens, at - 1), tokens[at].start
            is_called = text_at(tokens, at + 1) in ("(", "<") or before == "::"
            if not is_called if is_member else before in (".", "->"):
                continue
            if not any(_is_edited(offset, own, forms[own.extent]) for own in in_place):
                return False
    return True


def _is_edited(offset: int, owner: Variant, forms: Sequence[Variant]) -> bool:
    """Whether a name defines a function that is edited, or is dealt with in all of its forms."""
    return offset == owner.frame.function.position or all(
        is_within(offset, [edit[:2] for edit in form.edits])
        or any(
            call.node.start <= offset < call.opener.start
            and not any(
                a.start <= offset < a.end
                for p in call.node.parts
                for a in p.operands
                if p.kind == "MemberRefExpr"
            )
            for call in form.calls
        )
        for form in forms
    )


def _is_only_constructor(variant: Variant, sources: Sources) -> bool:
    """Then clang finds every object that is built without the divisors, in this build."""
    function, file = variant.frame.function, sources.main
    outer = copies.outer_declaration(function, sources)
    if (
        outer is None
        or outer.names != (function.name,)
        or file.before(function.position).text == "::"
    ):
        return False
    names = [token for token in file.tokens if token.text == function.name]
    own = [t for t in names if outer.extent.holds(outer.extent.file, t.start)]
    is_alone = sum(file.after(token.end).text == "(" for token in own) == 1
    branches = file.branches(function.position)
    return is_alone and all(file.branches(token.start) == branches for token in names)
