"""Reads one launch of a kernel from its tokens, and decides which of its arguments the host has."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from egraph_simp.cuda_files.divisors.host_code import HostCode
from egraph_simp.cuda_files.divisors.parameters import ParameterList
from egraph_simp.frontend.parsing.sources import Sources
from egraph_simp.frontend.parsing.token_lists import (
    Tokens,
    after_configuration,
    after_template_arguments,
    callee,
    has_plain_commas,
    items,
    opener_around,
    spelling,
    starts_configuration,
    streams,
    text_at,
)
from egraph_simp.frontend.parsing.tokens import Token, closer
from egraph_simp.frontend.parsing.tree import Entity

_BEFORE = ("else", "do", "return")  # These may stand before `::kernel`, and are no namespaces.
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


def launch_at(
    tokens: Tokens,
    at: int,
    macro: Tokens,
    kernel: Entity,
    own: ParameterList,
    sources: Sources,
    host: HostCode,
) -> LaunchSite | None:
    """Returns None for a call that only asks about the kernel."""
    offset, first = tokens[at].start, _qualified(tokens, at)
    end = after_template_arguments(tokens, at + 1)
    qualifier = "".join(token.text for token in tokens[first:at])
    is_direct = starts_configuration(tokens, end)
    opener = after_configuration(tokens, end) if is_direct else _call_around(tokens, first, end)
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
        else has_plain_commas(tokens[opener + 1 : last])
    )
    is_whole = len(arguments) - shift >= own.position and all(arguments)
    if not (is_counted and is_whole and all(_is_one(argument, sources) for argument in leading)):
        raise FixedSignature(offset, "the arguments of this launch cannot be told apart")
    first = _qualified(tokens, first)
    # This runs between the start of the launch and the moment when the kernel gets its arguments.
    setup = tokens[end:opener] if is_direct else [tokens[callee(tokens, opener)]]
    can_save = text_at(tokens, first - 1) not in (".", "->")
    can_save &= is_direct or host.evaluates_once(setup[0].text)
    repeatable, savable = set(), set()
    for n in range(max(fixed - shift, 0), own.position):
        argument = arguments[n + shift]
        others = [token for other in arguments if other is not argument for token in other]
        others += () if is_direct else setup  # A helper may take the argument by reference.
        if _is_steady(argument, macro, sources, host) and not host.may_change(others, argument):
            repeatable.add(n)
        # A variable would be set before the setup, and not after it.
        elif not (host.may_change(setup, argument) or host.may_change(argument, setup)):
            savable |= {n} if can_save and argument[0].text != "{" else set()
    explicit = items(tokens[at + 2 : end - 1], are_declarations=True)
    explicit = explicit[: len(explicit) - (text_at(tokens, end - 1) == ">>")]
    explicit = list(itertools.takewhile(lambda given: _is_one(given, sources), explicit))
    sizes = items(setup[2:-2]) if is_direct and has_plain_commas(setup[2:-2]) else []
    is_told = len(sizes) > 1 and all(_is_one(size, sources) for size in sizes[:2])
    is_told = is_told and not any(host.may_change(tokens[end:last], size) for size in sizes[:2])
    sizes = [s if is_told and _is_steady(s, macro, sources, host) else [] for s in sizes]
    return LaunchSite(
        tokens[opener],
        arguments,
        shift,
        frozenset(repeatable),
        frozenset(savable),
        qualifier,
        dict(_constants(kernel, explicit, sizes, sources)),
        span=(tokens[first].start, tokens[last].end),
        is_statement=not macro and _is_statement(tokens, first, last),
        has_result=not is_direct and tokens[callee(tokens, opener)].text not in sources.reserved,
    )


def _qualified(tokens: Tokens, name: int) -> int:
    """Returns where a name starts, with the namespaces before it."""
    while text_at(tokens, name - 1) == "::":
        name -= 1 + (
            text_at(tokens, name - 2).isidentifier() and text_at(tokens, name - 2) not in _BEFORE
        )
    return name


def _is_statement(tokens: Tokens, first: int, last: int) -> bool:
    """No label of the block may jump over a new declaration."""
    opener = opener_around(tokens, first)
    end = closer(tokens, opener) if opener is not None else None
    has_label = any(token.text in ("case", "default", "goto") for token in tokens[opener:end])
    is_whole = text_at(tokens, first - 1) in (";", "{", "}") and text_at(tokens, last + 1) == ";"
    return is_whole and not has_label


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


def _constants(
    kernel: Entity, explicit: Sequence[Tokens], configuration: Sequence[Tokens], sources: Sources
) -> Iterator[tuple[str, str]]:
    parts = [p for p in kernel.tree.parts if p.kind.endswith("Parameter")] if kernel.tree else []
    for part, given in zip(parts, explicit, strict=False):
        if any(token.text == "..." for token in sources.main.within(part)):  # It takes the rest.
            break
        if all(token.text != "void" for token in given) and part.entity and part.entity.name:
            if part.kind == "TemplateTypeParameter":
                yield f"sizeof({part.entity.name})", f"sizeof({spelling(given)})"
            elif part.entity.type.integer:
                yield part.entity.name, spelling(given)
    for name, given in zip(("gridDim", "blockDim"), configuration, strict=False):
        yield from (
            (f"{name}.{axis}", f"dim3({spelling(given)}).{axis}") for axis in "xyz" if given
        )
