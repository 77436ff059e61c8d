"""Finds every place that names a kernel, and decides whether all of them can be edited.

It reads tokens, as launches stand in macros, in templates and under `#if` as well. Overloads and
specialisations count as one kernel, since only a compiler could tell which of them a launch means.
"""

from __future__ import annotations

import functools
import itertools
import os
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass

from egraph_simp.cuda_files.divisors.host_code import HostCode
from egraph_simp.cuda_files.divisors.launch_sites import FixedSignature, LaunchSite, launch_at
from egraph_simp.cuda_files.divisors.parameters import ParameterList, parameter_list
from egraph_simp.frontend.parsing.sources import Sources
from egraph_simp.frontend.parsing.token_lists import (
    Tokens,
    after_template_arguments,
    is_about_kernel,
    items,
    opener_around,
    streams,
    text_at,
)
from egraph_simp.frontend.parsing.tokens import closer
from egraph_simp.frontend.parsing.tree import Entity

_IGNORED = ("const", "__restrict__", "__restrict", "__grid_constant__")


@dataclass(frozen=True)
class KernelUses:
    definitions: dict[Entity, ParameterList]
    others: list[ParameterList]  # These are prototypes and explicit instantiations.
    unseen: list[ParameterList]  # These are definitions that this build leaves out.
    launches: list[LaunchSite]
    given: frozenset[int]  # The host has the arguments for these parameters at every launch.
    constants: list[str]  # Every launch spells these out.
    first: int  # Its name is first declared at this offset.

    @property
    def declarations(self) -> list[ParameterList]:
        return [*self.definitions.values(), *self.others, *self.unseen]

    @property
    def positions(self) -> dict[str, int]:
        """The constants count as further arguments of the kernel."""
        return {word: len(self.declarations[0].items) + n for n, word in enumerate(self.constants)}


def uses_of(kernels: Sequence[Entity], sources: Sources, host: HostCode) -> KernelUses:
    """The kernels have one name. Raises `FixedSignature` unless all of its uses can be edited."""
    definitions, kernel = dict(_definitions(kernels, sources)), kernels[0]
    own, name = definitions[kernel], kernel.name
    others, unseen, launches = list[ParameterList](), list[ParameterList](), list[LaunchSite]()
    first = kernel.position
    for tokens, macro in streams(sources.main):
        for at in (n for n, token in enumerate(tokens) if token.text == name):
            start = tokens[at].start
            if any(k.position == start for k in kernels) or text_at(tokens, at - 1) in (".", "->"):
                continue
            if found := _declaration(tokens, at, definitions):
                is_defined = sources.main.after(found.closer.end).text == "{"
                (unseen if is_defined else others).append(found)
                first = first if _is_instantiation(tokens, at) else min(first, start)
                continue
            for n in _aliases(tokens, at, name, sources) or [at]:
                launch = launch_at(tokens, n, macro, kernel, own, sources, host)
                launches += [launch] if launch and launch not in launches else []
    if not launches:
        raise FixedSignature(kernel.position, "no launch of it is in the file")
    for start, _ in (site.span for site in launches):
        if any(code.holds(sources.unit.name, start) for code in sources.device_code):
            raise FixedSignature(start, "device code launches it")
    given = frozenset.intersection(*(site.repeatable | site.savable for site in launches))
    constants = [w for w in launches[0].constants if all(w in s.constants for s in launches)]
    if len(kernels) > 1 or unseen:
        generics = {word for k in kernels for word in k.generics}
        given = frozenset(
            n
            for n in given
            if kernel.parameters[n].name and generics.isdisjoint(_type(own.items[n]))
            if len({k.parameters[n].type.name for k in kernels}) == 1
            if all(_type(other.items[n]) == _type(own.items[n]) for other in unseen)
            if not any(word in sources.macros.definitions for word in _type(own.items[n]))
        )
        constants = [word for word in constants if "." in word]
    return KernelUses(definitions, others, unseen, launches, given, constants, first)


def _definitions(
    kernels: Sequence[Entity], sources: Sources
) -> Iterator[tuple[Entity, ParameterList]]:
    for kernel in kernels:
        own = parameter_list(sources, kernel.extent.file, kernel.position)
        if own is None or len(own.items) != len(kernel.parameters):
            raise FixedSignature(kernel.position, "a macro or an #if gives it its parameters")
        is_alike = (kernel.scope, len(own.items)) == (kernels[0].scope, len(kernels[0].parameters))
        if not is_alike or (len(kernels) > 1 and not own.is_plain):
            raise FixedSignature(kernel.position, "a kernel of its name has other parameters")
        _check_unseen_callers(kernel, sources)
        yield kernel, own


def _aliases(tokens: Tokens, at: int, name: str, sources: Sources) -> list[int]:
    """Returns the uses of a variable that holds the kernel, as in `auto k = c ? f<1> : f<2>;`."""
    start = next((n for n in reversed(range(at)) if tokens[n].text in (";", "{", "}")), -1) + 1
    end = next((n for n in range(at, len(tokens)) if tokens[n].text == ";"), at)
    head = [token.text for token in tokens[start:at]]
    opener = opener_around(tokens, start)
    if "auto" not in head or "=" not in head or opener is None:
        return []
    others = {root.name for root in sources.unit.roots} - {name}
    if text_at(tokens, at - 1) not in ("=", "?", ":", "&") or "(" in head[: head.index("=")]:
        return []
    if any(token.text in others for token in tokens[start:end]):
        return []
    variable, last = head[head.index("=") - 1], closer(tokens, opener) or end
    return [n for n in range(end, last) if tokens[n].text == variable != name]


def _check_unseen_callers(kernel: Entity, sources: Sources) -> None:
    file, name, position = sources.main, kernel.name, kernel.position
    head = itertools.takewhile(lambda t: t.text not in ";{}", file.between(0, position)[::-1])
    linkages = [*head, *(file.before(brace.start) for brace in file.enclosing(position))]
    if '"C"' in sources.macros.reached(token.text for token in linkages):
        raise FixedSignature(position, 'it is extern "C", so any program may launch it by name')
    for path, header in sources.files.items():
        # Only a header that comes later, or a macro, can use the kernel without declaring it.
        is_later = sources.chain(path, 0)[0][1] > position
        for tokens, macro in streams(header) if header is not file and name in header.text else ():
            places = [at for at, token in enumerate(tokens) if token.text == name]
            is_open = is_later or (macro and all(token.text != name for token in macro))
            if any(is_open or is_about_kernel(tokens, at) for at in places):
                raise FixedSignature(position, f"{os.path.basename(path)} names it too")
    pieces = _pasted(sources)
    for cut in range(1, len(name)):
        if name[:cut] in pieces and _is_made_of(name[cut:], pieces):
            raise FixedSignature(position, "a macro may paste its name together")


@functools.lru_cache(maxsize=1)
def _pasted(sources: Sources) -> frozenset[str]:
    """Returns the words beside a `##` in the macros that the file uses, and in their arguments."""
    macros, found = sources.macros, set[str]()
    for tokens, _ in streams(sources.main):
        for at, token in enumerate(tokens):
            reached = macros.reached([token.text]) if token.text in macros.definitions else set()
            if "##" in reached:
                end = closer(tokens, at + 1) if text_at(tokens, at + 1) == "(" else at
                found |= reached | macros.reached(inner.text for inner in tokens[at:end])
    return frozenset(found)


def _is_made_of(text: str, pieces: Container[str], count: int = 3) -> bool:
    cuts = range(1, len(text)) if count > 1 else ()
    return text in pieces or any(
        text[:n] in pieces and _is_made_of(text[n:], pieces, count - 1) for n in cuts
    )


def _head(tokens: Tokens, at: int) -> list[str]:
    """Returns the words of the statement before a token."""
    before = (
        token.text for token in reversed(tokens[max(at - 100, 0) : at]) if token.kind != "directive"
    )
    return list(itertools.takewhile(lambda word: word not in (";", "{", "}"), before))[::-1]


def _is_instantiation(tokens: Tokens, at: int) -> bool:
    return any(a == "template" and b != "<" for a, b in itertools.pairwise(_head(tokens, at)))


def _type(parameter: Tokens) -> list[str]:
    """Returns the words of a parameter that bear on overloading, and its name if it has one."""
    words = [token.text for token in parameter if token.text not in _IGNORED]
    return words[: [*words, "="].index("=")]


def _declaration(
    tokens: Tokens, at: int, definitions: dict[Entity, ParameterList]
) -> ParameterList | None:
    """Returns the parameters, if the name is declared, instantiated or defined here."""
    opener, head = after_template_arguments(tokens, at + 1), _head(tokens, at)
    end = closer(tokens, opener) if text_at(tokens, opener) == "(" else None
    if end is None or "void" not in head or text_at(tokens, end + 1) not in (";", "", "{"):
        return None
    given = items(tokens[opener + 1 : end], are_declarations=True)
    found = ParameterList(tokens[at].start, tokens[opener], tokens[end], given)
    is_prototype = text_at(tokens, end + 1) != "{" and not _is_instantiation(tokens, at)

    def is_alike(kernel: Entity, own: ParameterList) -> bool:
        if len(given) != len(own.items) or not all(given):
            return False
        # A prototype's parameters may have other names, or none, but no other types.
        types = (
            _type(item)[: -1 if p.name else None]
            for item, p in zip(own.items, kernel.parameters, strict=True)
        )
        pairs = zip(types, map(_type, given), strict=True)
        return not is_prototype or all(theirs in (mine, mine[:-1]) for theirs, mine in pairs)

    if {"extern", "friend"} & set(head) or not any(
        itertools.starmap(is_alike, definitions.items())
    ):
        raise FixedSignature(found.name, "another kernel has its name, or is defined elsewhere")
    return found
