"""Writes the struct of a kernel's divisors, whose constructor the host calls at each launch."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from egraph_simp.cuda_files.divisors.demands import DivisorSlot, KernelDemand
from egraph_simp.cuda_files.divisors.kernel_uses import KernelUses
from egraph_simp.cuda_files.divisors.variants import fresh
from egraph_simp.cuda_files.edits import width
from egraph_simp.frontend.divisors.known import GENERIC, Known
from egraph_simp.frontend.divisors.trust import is_deducible
from egraph_simp.frontend.parsing.sources import Sources
from egraph_simp.frontend.parsing.token_lists import spelling
from egraph_simp.frontend.parsing.tree import Entity

_QUALIFIERS = ("const", "__grid_constant__")


def struct_name(kernel: str) -> str:
    is_camel = "_" not in kernel and kernel != kernel.lower()
    return f"{kernel}Divisors" if is_camel else f"{kernel.rstrip('_')}_divisors"


@dataclass(frozen=True)
class DivisorStruct:
    kernel: Entity
    uses: KernelUses
    demand: KernelDemand
    members: Mapping[DivisorSlot, str]
    type_of: Callable[[DivisorSlot], str]

    @property
    def inputs(self) -> list[int]:
        """The constructor takes the arguments for these parameters of the kernel."""
        return sorted({int(number) for number in re.findall(r"\{(\d+)\}", self._texts)})

    @property
    def _texts(self) -> str:
        return " ".join(self.demand.values[slot].text for slot in self.members)

    @property
    def words(self) -> list[str]:
        """The kernel spells its arguments and its constants like this."""
        return [*(parameter.name for parameter in self.kernel.parameters), *self.uses.constants]

    def text(self, sources: Sources, step: str) -> str:
        name, members = struct_name(self.kernel.name), set(self.members.values())
        names = [
            re.sub(r"sizeof\((.*)\)", r"\1_size", word).replace("Dim.", "_") for word in self.words
        ]
        taken, limit = members | sources.reserved, width(sources.main)
        if any(names[n] in members for n in self.inputs):  # Compilers may warn of a shadow.
            names = [fresh(f"{own.rstrip('_')}_", taken) for own in names]
        lines = [f"// The divisors of {self.kernel.name}. The host prepares them for each launch."]
        lines += [f"struct {name} {{", *self._members(step, limit), ""]
        generic, given = dict[str, str](), []
        for n in self.inputs:
            kind, needed = self._parameter_type(n, sources)
            is_integer = not re.search(rf"\{{{n}\}}[.[]", self._texts)
            if kind is None and is_integer:
                kind = GENERIC.name
            elif kind is None:
                kind = fresh(
                    names[n].title().replace("_", "") + "Type", {*taken, *self.kernel.generics}
                )
                needed = {kind: f"typename {kind}"}
            given.append(f"{kind} {names[n]}" if is_integer else f"const {kind}& {names[n]}")
            generic |= needed
        if generic:
            lines.append(f"{step}template <{', '.join(generic.values())}>")
        # A launch that was not edited must not compile, by converting one of its arguments.
        opening = f"{step}__host__ __device__ explicit {name}("
        lines.append(_filled(opening, given, ")", f"{step}    ", limit))
        index = fresh("i", {*names, *taken})
        values = {
            slot: self.demand.values[slot].text.format(*names, i=index) for slot in self.members
        }
        scalars = [f"{own}({values[s]})" for s, own in self.members.items() if not s.is_array]
        if scalars and len(f"{lines[-1]} : {', '.join(scalars)} {{}}".expandtabs(4)) <= limit:
            lines[-1] += f" : {', '.join(scalars)}"
        elif scalars:
            lines.append(_filled(f"{step}    : ", scalars, "", f"{step}      ", limit))
        loops = [
            f"{step * 2}{line}"
            for slot, own in self.members.items()
            if slot.is_array
            for line in self._loop(
                slot, f"{own}[{index}] = {self.type_of(slot)}({values[slot]});", index, names, step
            )
        ]
        lines[-1] += " {" if loops else " {}"
        return "\n".join([*lines, *loops, *[f"{step}}}"] * bool(loops), "};"])

    def _members(self, step: str, limit: int) -> Iterator[str]:
        for kind in dict.fromkeys(map(self.type_of, self.members)):
            declarators = [
                f"{name}[{self.demand.lengths[slot]}]" if slot.is_array else name
                for slot, name in self.members.items()
                if self.type_of(slot) == kind
            ]
            yield _filled(f"{step}{kind} ", declarators, ";", f"{step}    ", limit)

    def _parameter_type(self, position: int, sources: Sources) -> tuple[str | None, dict[str, str]]:
        """Returns the type as it is written, and the template's parameters to deduce from it.

        It is None if the type depends on them in another way, so that any type must do.
        """
        parts = [part for part in self.kernel.tree.parts if part.entity] if self.kernel.tree else []
        if position >= len(self.kernel.parameters):
            own = (p.entity for p in parts if p.entity and p.entity.name == self.words[position])
            otherwise = "unsigned" if "." in self.words[position] else "size_t"
            return next((entity.type.name for entity in own), otherwise), {}
        parameter = self.kernel.parameters[position]
        tokens = [
            t
            for t in self.uses.definitions[self.kernel].items[position]
            if t.start < parameter.position
        ]
        words = sources.macros.reached(token.text for token in tokens)
        needed = {
            part.entity.name: sources.main.text[part.start : part.entity.position]
            + part.entity.name
            for part in parts
            if part.entity and part.entity.name in words and part.kind.endswith("Parameter")
        }
        if needed and not (parameter.tree and is_deducible(parameter.tree, sources)):
            return None, {}
        while tokens[0].text in _QUALIFIERS:
            tokens = tokens[1:]
        return spelling(tokens[: len(tokens) - (tokens[-1].text == "const")]), needed

    def _loop(
        self, slot: DivisorSlot, assignment: str, index: str, names: Sequence[str], step: str
    ) -> Iterator[str]:
        value: Known = self.demand.values[slot]
        assert value.subscript is not None
        length, arrays = (
            self.demand.lengths[slot],
            sorted({t.format(*names) for t, _ in value.subscript.arrays if t}),
        )
        sizes = [f"sizeof({array}) / sizeof({array}[0])" for array in arrays]
        for size in sizes if value.is_sure else ():
            yield f'static_assert({size} <= {length}, "the divisors need more room");'
        bounds = (sizes or [str(length)]) if value.is_sure else [str(length), *sizes]
        condition = " && ".join(f"{index} < {bound}" for bound in bounds)
        yield f"for (unsigned {index} = 0; {condition}; ++{index})"
        yield f"{step}{assignment}"


def _filled(opening: str, parts: Sequence[str], closing: str, indent: str, limit: int) -> str:
    lines = [opening + parts[0]]
    for part in parts[1:]:
        if len((lines[-1] + part).expandtabs(4)) + 5 > limit:
            lines[-1:] = [lines[-1] + ",", indent + part]
        else:
            lines[-1] += f", {part}"
    return "\n".join(lines) + closing
