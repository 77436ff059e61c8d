"""Finds every place that names a kernel, and decides whether all of them can be edited.

It reads tokens, as launches stand in macros, in templates and under `#if` as well.
"""

from __future__ import annotations

import functools
import itertools
import os
import re
from collections.abc import Container, Iterator, Sequence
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
    spelling,
    streams,
    text_at,
)
from egraph_simp.frontend.parsing.configuration import Sources
from egraph_simp.frontend.parsing.tokens import CLOSERS, Token, closer
from egraph_simp.frontend.parsing.tree import Entity

_IGNORED = ("const", "__restrict__", "__restrict", "__grid_constant__")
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
    constants: dict[str, str]  # It spells out these, such as `N`, `sizeof(T)` and `blockDim.x`.
    span: tuple[int, int]
    is_statement: bool  # A declaration may stand before it. Otherwise a lambda must enclose both.
    has_result: bool


@dataclass(frozen=True)
class KernelUses:
    declarations: list[ParameterList]  # The definition is the last.
    launches: list[LaunchSite]
    constants: list[str]  # Every launch spells these out.
    first: int  # Its name is first declared at this offset.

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
    prototypes, instantiations, launches = list[ParameterList](), list[ParameterList](), []
    for tokens, macro in streams(file):
        for at in (n for n, token in enumerate(tokens) if token.text == name):
            start = tokens[at].start
            if start == kernel.position or text_at(tokens, at - 1) in (".", "->"):
                continue
            if found := _declaration(tokens, at, own, kernel):
                (instantiations if _is_instantiation(tokens, at) else prototypes).append(found)
            elif aliases := _aliases(tokens, at, name, sources):
                found_sites = (
                    _launch(tokens, n, macro, kernel, own, sources, host) for n in aliases
                )
                launches += [site for site in found_sites if site and site not in launches]
            elif launch := _launch(tokens, at, macro, kernel, own, sources, host):
                launches.append(launch)
    if not launches:
        raise FixedSignature(kernel.position, "no launch of it is in the file")
    constants = [w for w in launches[0].constants if all(w in s.constants for s in launches)]
    return KernelUses(
        [*instantiations, *prototypes, own],
        launches,
        constants,
        min(d.name for d in (*prototypes, own)),
    )


def _constants(
    kernel: Entity, explicit: Sequence[Tokens], configuration: Sequence[Tokens]
) -> Iterator[tuple[str, str]]:
    parts = [p for p in kernel.tree.parts if p.kind.endswith("Parameter")] if kernel.tree else []
    for part, given in zip(parts, explicit, strict=False):
        is_one = bool(given) and {"...", "void"}.isdisjoint(token.text for token in given)
        if is_one and part.entity and part.entity.name:
            if part.kind == "TemplateTypeParameter":
                yield f"sizeof({part.entity.name})", f"sizeof({spelling(given)})"
            elif part.entity.type.integer:
                yield part.entity.name, spelling(given)
    for name, given in zip(("gridDim", "blockDim"), configuration, strict=False):
        yield from (
            (f"{name}.{axis}", f"dim3({spelling(given)}).{axis}") for axis in "xyz" if given
        )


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


def _declaration(
    tokens: Tokens, at: int, own: ParameterList, kernel: Entity
) -> ParameterList | None:
    """Returns the parameters, if the name is that of a prototype or an explicit instantiation."""
    opener, head = after_template_arguments(tokens, at + 1), _head(tokens, at)
    end = closer(tokens, opener) if text_at(tokens, opener) == "(" else None
    if end is None or "void" not in head or text_at(tokens, end + 1) not in (";", ""):
        return None
    given = items(tokens[opener + 1 : end], are_declarations=True)
    found = ParameterList(tokens[at].start, tokens[opener], tokens[end], given)
    is_alike = len(given) == len(own.items) and all(given) and not {"extern", "friend"} & set(head)
    if is_alike and not _is_instantiation(tokens, at):
        # The parameters may have other names, or none, but no other types.
        for mine, theirs, parameter in zip(given, own.items, kernel.parameters, strict=True):
            a, b = ([t.text for t in item if t.text not in _IGNORED] for item in (mine, theirs))
            a, b = (words[: [*words, "="].index("=")] for words in (a, b))
            b = b[:-1] if parameter.name else b
            is_alike &= b in (a, a[:-1]) and opener == at + 1
    if not is_alike:
        raise FixedSignature(
            tokens[at].start, "another kernel has its name, or is defined elsewhere"
        )
    return found


def _launch(
    tokens: Tokens,
    at: int,
    macro: Tokens,
    kernel: Entity,
    own: ParameterList,
    sources: Sources,
    host: HostCode,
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
        if any(token.start == offset for argument in arguments[found:] for token in argument):
            raise FixedSignature(offset, "it is used other than in a launch")
        fixed = found
    leading = arguments[fixed : own.position + shift]
    # Without a count to go by, no `<` may leave it open where an argument ends.
    is_counted = (
        len(arguments) - shift == len(own.items)
        if own.is_plain
        else (arguments == items(tokens[opener + 1 : last], are_declarations=True))
    )
    is_whole = len(arguments) - shift >= own.position and all(arguments)
    if not (is_counted and is_whole and all(_is_one(argument, sources) for argument in leading)):
        raise FixedSignature(offset, "the arguments of this launch cannot be told apart")
    while text_at(tokens, first - 1) == "::":
        first -= 1 + text_at(tokens, first - 2).isidentifier()
    repeatable, savable = set(), set()
    for n in range(max(fixed - shift, 0), own.position):
        argument = arguments[n + shift]
        names = {token.text for token in argument if token.kind == "name"}
        others = [token for other in arguments if other is not argument for token in other]
        is_steady = _is_steady(argument, macro, sources, host) and not host.may_change(
            others, names
        )
        if is_steady:
            repeatable.add(n)
        # A variable would be set before the launch's configuration is worked out.
        elif not host.may_change(tokens[end:opener] if is_direct else [], names):
            savable |= (
                {n}
                if text_at(tokens, first - 1) not in (".", "->") and argument[0].text != "{"
                else set()
            )
    explicit = items(tokens[at + 2 : end - 1], are_declarations=True)
    explicit = explicit[: len(explicit) - (text_at(tokens, end - 1) == ">>")]
    sizes = items(tokens[end + 2 : opener - 2], are_declarations=True) if is_direct else []
    is_told = len(sizes) > 1 and all(_is_one(size, sources) for size in sizes[:2])
    sizes = [s if is_told and _is_steady(s, macro, sources, host) else [] for s in sizes]
    return LaunchSite(
        tokens[opener],
        arguments,
        shift,
        frozenset(repeatable),
        frozenset(savable),
        qualifier,
        dict(_constants(kernel, explicit, sizes)),
        span=(tokens[first].start, tokens[last].end),
        is_statement=not macro and _is_statement(tokens, first, last),
        has_result=not is_direct and tokens[callee(tokens, opener)].text not in sources.reserved,
    )


def _is_statement(tokens: Tokens, first: int, last: int) -> bool:
    """No label of the block may jump over a new declaration."""
    opener = opener_around(tokens, first)
    end = closer(tokens, opener) if opener is not None else None
    has_label = any(token.text in ("case", "default", "goto") for token in tokens[opener:end])
    is_whole = text_at(tokens, first - 1) in (";", "{", "}") and text_at(tokens, last + 1) == ";"
    return is_whole and not has_label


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


def _is_steady(argument: Tokens, macro: Tokens, sources: Sources, host: HostCode) -> bool:
    """Whether it can be repeated, with whatever the uses of the macro around it put into it."""
    own = {token.text for token in macro[1:] if token.kind == "name"}
    if not host.is_repeatable(argument) or own.isdisjoint(token.text for token in argument):
        return host.is_repeatable(argument)
    for tokens, outer in streams(sources.main):
        for at in (n for n, token in enumerate(tokens) if token.text == macro[0].text):
            end = closer(tokens, at + 1) if text_at(tokens, at + 1) == "(" else None
            is_later = not outer or outer[0].start > macro[0].start
            if end is None or not (
                is_later and _is_steady(tokens[at + 2 : end], outer, sources, host)
            ):
                return False
    return True
