"""Lets an object keep prepared divisors, as its operators can take no further parameters."""

from __future__ import annotations

from collections.abc import Mapping

from egraph_simp.cuda_files.divisors.parameters import ParameterList
from egraph_simp.cuda_files.edits import Edit, margin
from egraph_simp.frontend.parsing.file import File
from egraph_simp.frontend.parsing.tree import Entity


def holding(
    file: File, constructor: Entity, parameters: ParameterList, members: Mapping[str, str]
) -> list[Edit]:
    """`members` maps names to types. They come first, since other initialisers may divide."""
    brace = file.enclosing(constructor.position)[-1]
    indent, colon = margin(file.text, constructor.extent.start), file.after(parameters.closer.end)
    declarations = "".join(f"\n{indent}{kind} {name};" for name, kind in members.items())
    values = ", ".join(f"{name}({name.removesuffix('_')})" for name in members)
    if colon.text == "noexcept":
        colon = file.after(colon.end)
    start = file.before(colon.start).end
    end, rest = (colon.end, ",") if colon.text == ":" else (start, "")
    return [
        Edit(brace.end, brace.end, f"{declarations}\n"),
        Edit(start, end, f"\n{indent}    : {values}{rest}"),
    ]
