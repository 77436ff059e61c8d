"""Finds every place that names a kernel, and decides whether all of them can be edited.

It reads tokens, as launches stand in macros, in templates and under `#if` as well.
"""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from egraph_simp.cuda_files.divisors.host_code import HostCode
from egraph_simp.cuda_files.divisors.parameters import ParameterList, parameter_list
from egraph_simp.cuda_files.divisors.syntax import (
    Tokens,
    after_template_arguments,
    callee,
    is_about_kernel,
    items,
    opener_around,
    streams,
    text_at,
)
from egraph_simp.frontend.parsing.configuration import Sources
from egraph_simp.frontend.parsing.tokens import CLOSERS, Token, closer
from egraph_simp.frontend.parsing.tree import Entity

_QUERY = re.compile(r"cuda(Func[GS]et\w+|Occupancy\w+)")


class FixedSignature(Exception):
    """The kernel must keep its parameters. The arguments are an offset and the reason."""


@dataclass(frozen=True)
class LaunchSite:
    opener: Token
    arguments: list[Tokens]  # Through a helper, its own arguments come first.
    shift: int  # The argument for parameter `n` is at `n + shift`.
    repeatable: frozenset[int]  # The arguments for these parameters may be evaluated twice.
    savable: frozenset[int]  # Those for these can be kept in a variable before the launch.
    qualifier: str
    template_arguments: list[Tokens]
    statement: int  # The launch is a statement that begins here, if anything is savable.


@dataclass(frozen=True)
class KernelUses:
    declarations: list[ParameterList]  # The definition is the last.
    launches: list[LaunchSite]
    # Every launch spells out these constants of the template, such as `N` or `sizeof(T)`. Each is
    # mapped to its place among the template's arguments.
    constants: dict[str, int]

    @property
    def positions(self) -> dict[str, int]:
        """The constants count as further arguments of the kernel."""
        return {word: len(self.declarations[-1].items) + n for n, word in enumerate(self.constants)}

    @property
    def given(self) -> frozenset[int]:
        """The host has the arguments for these parameters at every launch."""
        return frozenset.intersection(*(s.repeatable | s.savable for s in self.launches))


def uses_of(kernel: Entity, sources: Sources, host: HostCode) -> KernelUses:
    """Raises `FixedSignature` unless every launch is in the file, and can be edited."""
    file, name = sources.main, kernel.name
    own = parameter_list(sources, kernel.extent.file, kernel.position)
    if own is None or len(own.items) != len(kernel.parameters):
        raise FixedSignature(kernel.position, "a macro or an #if gives it its parameters")
    _check_unseen_callers(kernel, sources)
    prototypes, launches = [], []
    for tokens, macro in streams(file):
        for at in (n for n, token in enumerate(tokens) if token.text == name):
            start = tokens[at].start
            if start == kernel.position or text_at(tokens, at - 1) in (".", "->"):
                continue
            if not macro and _is_prototype(sources, start, name):
                found = parameter_list(sources, kernel.extent.file, start)
                if found is None or len(found.items) != len(own.items):
                    raise FixedSignature(start, "another kernel has its name")
                prototypes.append(found)
            elif aliases := _aliases(tokens, at, name):
                found_sites = (_launch(tokens, n, macro, own, sources, host) for n in aliases)
                launches += [site for site in found_sites if site and site not in launches]
            elif launch := _launch(tokens, at, macro, own, sources, host):
                launches.append(launch)
    if not launches:
        raise FixedSignature(kernel.position, "no launch of it is in the file")
    return KernelUses([*prototypes, own], launches, dict(_constants(kernel, launches)))


def _constants(kernel: Entity, launches: Sequence[LaunchSite]) -> Iterator[tuple[str, int]]:
    parts = kernel.tree.parts if kernel.tree else ()
    count = min(len(launch.template_arguments) for launch in launches)
    for n, part in enumerate([p for p in parts if p.kind.endswith("Parameter")][:count]):
        given = (token.text for launch in launches for token in launch.template_arguments[n])
        if part.entity is None or not part.entity.name or not {"...", "void"}.isdisjoint(given):
            continue
        if part.kind == "TemplateTypeParameter":
            yield f"sizeof({part.entity.name})", n
        elif part.entity.type.integer:
            yield part.entity.name, n


def _aliases(tokens: Tokens, at: int, name: str) -> list[int]:
    """Returns the uses of a variable that holds the kernel, as in `auto k = c ? f<1> : f<2>;`."""
    start = next((n for n in reversed(range(at)) if tokens[n].text in (";", "{", "}")), -1) + 1
    end = next((n for n in range(at, len(tokens)) if tokens[n].text == ";"), at)
    head = [token.text for token in tokens[start:at]]
    opener = opener_around(tokens, start)
    if "auto" not in head or "=" not in head or opener is None:
        return []
    # Both arms of a choice have one type, so the compiler refuses another kernel in either.
    if text_at(tokens, at - 1) not in ("=", "?", ":", "&") or "(" in head[: head.index("=")]:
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
    used = sources.macros.reached(token.text for token in file.tokens)
    for definition in (d for word in used for d in sources.macros.definitions.get(word, ())):
        for a, b in itertools.pairwise(token.text for token in definition.body):
            is_part = name.startswith(a) if b == "##" else a == "##" and name.endswith(b)
            if is_part and len(a + b) > 4 and {a, b}.isdisjoint(definition.parameters or ()):
                raise FixedSignature(position, "a macro may paste its name together")


def _is_prototype(sources: Sources, offset: int, name: str) -> bool:
    """A prototype is followed by a semicolon, and is no explicit instantiation."""
    found = parameter_list(sources, sources.unit.name, offset)
    if found is None or sources.main.after(found.closer.end).text != ";":
        return False
    return any(
        name in d.names and "attribute(global)" in d.parts and "CompoundStmt" not in d.parts
        for d in sources.unit.outline
        if d.extent.holds(sources.unit.name, offset)
        if sources.main.after(offset + len(name)).text == "("
    )


def _launch(
    tokens: Tokens, at: int, macro: Tokens, own: ParameterList, sources: Sources, host: HostCode
) -> LaunchSite | None:
    """Returns None for a call that only asks about the kernel."""
    offset, first, end = tokens[at].start, at, after_template_arguments(tokens, at + 1)
    while text_at(tokens, first - 1) == "::":
        first -= 1 + text_at(tokens, first - 2).isidentifier()
    qualifier = "".join(token.text for token in tokens[first:at])
    is_direct = text_at(tokens, end) + text_at(tokens, end + 1) == "<<<"
    opener = _after_configuration(tokens, end) if is_direct else _call_around(tokens, first, end)
    last = None if opener is None else closer(tokens, opener)
    if opener is None or last is None:
        raise FixedSignature(offset, "it is used other than in a launch")
    arguments, fixed = items(tokens[opener + 1 : last]), 0
    shift = 0 if is_direct else len(arguments) - len(own.items)
    if not is_direct:
        first = callee(tokens, opener)
        if _QUERY.fullmatch(helper := text_at(tokens, first)):
            return None
        found = host.fixed_parameters(helper)
        if found is None or not own.is_plain or shift > found or len(arguments) < found:
            raise FixedSignature(offset, f"{helper} does not simply pass its arguments on")
        if any(offset <= argument[0].start <= offset for argument in arguments[found:] if argument):
            raise FixedSignature(offset, "it is used other than in a launch")
        fixed = found
    leading = arguments[fixed : own.position + shift]
    is_counted = len(arguments) - shift == len(own.items) or not own.is_plain
    if (
        not is_counted
        or len(arguments) - shift < own.position
        or not all(_is_one(a, sources) for a in leading)
    ):
        raise FixedSignature(offset, "the arguments of this launch cannot be told apart")
    visible = {n for n in range(own.position) if n + shift >= fixed}
    is_steady = _are_steady(macro, tokens[opener:last], sources, host)
    repeatable = {n for n in visible if is_steady and host.is_repeatable(arguments[n + shift])}
    while text_at(tokens, first - 1) == "::":
        first -= 1 + text_at(tokens, first - 2).isidentifier()
    is_statement = (
        text_at(tokens, first - 1) in (";", "{", "}") and text_at(tokens, last + 1) == ";"
    )
    savable = visible - repeatable if is_statement and not macro and is_steady else ()
    known = frozenset(repeatable), frozenset(savable)
    explicit = items(tokens[at + 2 : end - 1], are_declarations=True)
    explicit = explicit[: len(explicit) - (text_at(tokens, end - 1) == ">>")]
    start = tokens[first].start
    return LaunchSite(tokens[opener], arguments, shift, *known, qualifier, explicit, start)


def _after_configuration(tokens: Tokens, at: int) -> int | None:
    while text_at(tokens, at) not in ("", ";"):
        is_closed = "".join(token.text for token in tokens[at - 3 : at]).endswith(">>>")
        if tokens[at].text == "(" and is_closed:
            return at
        at = (closer(tokens, at) or len(tokens) if tokens[at].text in CLOSERS else at) + 1
    return None


def _call_around(tokens: Tokens, first: int, end: int) -> int | None:
    """Returns the bracket of the call that has the tokens as one whole argument."""
    first -= text_at(tokens, first - 1) == "&"
    while text_at(tokens, first - 1) == "(" and text_at(tokens, end) == ")":
        if text_at(tokens, callee(tokens, first - 1)).isidentifier():
            break
        first, end = first - 1, end + 1
    opener = opener_around(tokens, first)
    is_whole = text_at(tokens, first - 1) in ("(", ",") and text_at(tokens, end) in (",", ")")
    return opener if is_whole and opener is not None and tokens[opener].text == "(" else None


def _is_one(argument: Tokens, sources: Sources) -> bool:
    """Whether no pack, macro or `#if` can make it more or less than one argument."""
    words = sources.macros.reached(token.text for token in argument)
    bodies = [d.body for word in words for d in sources.macros.definitions.get(word, ())]
    is_plain = all(token.kind != "directive" for token in argument) and bool(argument)
    is_plain &= text_at(argument, len(argument) - 1) != "..."
    return is_plain and "__VA_ARGS__" not in words and all(len(items(b)) == 1 for b in bodies)


def _are_steady(macro: Tokens, arguments: Tokens, sources: Sources, host: HostCode) -> bool:
    """Whether no argument changes a variable, and a macro's callers pass nothing with an effect."""
    if any(token.text in ("=", "++", "--", "+=", "-=", "*=", "/=") for token in arguments):
        return False
    if {token.text for token in macro[1:] if token.kind == "name"}.isdisjoint(
        t.text for t in arguments
    ):
        return True
    for tokens, outer in streams(sources.main):
        for at in (n for n, token in enumerate(tokens) if token.text == macro[0].text):
            end = closer(tokens, at + 1) if text_at(tokens, at + 1) == "(" else None
            given = tokens[at + 2 : end]
            if end is None or not host.is_repeatable(given):
                return False
            if (
                outer
                and outer[0].start > macro[0].start
                and not _are_steady(outer, given, sources, host)
            ):
                return False
            if outer and outer[0].start <= macro[0].start:
                return False
    return True
