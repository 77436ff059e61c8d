"""Puts together all the edits that give some kernels of a file prepared divisors."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib import resources

from egraph_simp.cuda_files.divisors import copies
from egraph_simp.cuda_files.divisors.declaration import DivisorStruct, struct_name
from egraph_simp.cuda_files.divisors.demands import DivisorSlot, KernelDemand, Route, demand_of
from egraph_simp.cuda_files.divisors.helpers import HelperEdits, helper_edits
from egraph_simp.cuda_files.divisors.kernel_uses import KernelUses
from egraph_simp.cuda_files.divisors.launch_sites import LaunchSite
from egraph_simp.cuda_files.divisors.variants import Editor, Undeliverable, Variant, fresh
from egraph_simp.cuda_files.edits import (
    Edit,
    applied,
    before_comments,
    line_end,
    list_edits,
    margin,
    width,
)
from egraph_simp.cuda_files.folding import folded
from egraph_simp.frontend.divisors.frames import KernelTrace
from egraph_simp.frontend.parsing.configuration import Configuration
from egraph_simp.frontend.parsing.file import File
from egraph_simp.frontend.parsing.project import Project
from egraph_simp.frontend.parsing.token_lists import namespaces, spelling
from egraph_simp.frontend.parsing.tokens import directive, tokenize
from egraph_simp.frontend.parsing.tree import Entity
from egraph_simp.terms import c_types

HELPER = resources.files(__package__).joinpath("fast_divisor.cuh").read_text("utf-8")
_HELPER_NAMES = ("FastDivisor", "HostDivisor", "LaunchDivisor")
_MAX_STEM = 32


@dataclass(eq=False)
class TracedKernel:
    entity: Entity
    uses: KernelUses
    traces: list[KernelTrace]
    refused: dict[Route, str] = field(default_factory=dict)


@dataclass(eq=False)
class KernelPlan:
    kernel: TracedKernel
    demand: KernelDemand
    struct: DivisorStruct
    variants: list[Variant]  # There is one for each definition.
    parameter: str
    removed: set[int]  # The struct takes the place of these parameters.
    count: int

    @property
    def position(self) -> int:
        """The struct goes before the parameter that was at this position."""
        return min(own.position for own in self.kernel.uses.declarations)


class FilePlan:
    """Kernels with no division to edit have a demand, but are not among the `kernels`."""

    def __init__(self, project: Project, traced: Sequence[TracedKernel]) -> None:
        self._project, self._sources, self._file = project, project.sources, project.sources.main
        self._words = self._sources.words
        self._helper, self._has_helper = self._helper_name()
        while True:
            self.demands = {k: demand_of(k.traces, self._sources, k.refused) for k in traced}
            try:
                plans = [self._kernel(kernel) for kernel in traced]
                self.kernels = [plan for plan in plans if plan.count and plan.struct.inputs]
                functions = {f.function for k in traced for t in k.traces for f in t.frames}
                variants = [variant for plan in self.kernels for variant in plan.variants]
                self._helpers = helper_edits(variants, functions, self._sources)
                return
            except Undeliverable as cause:
                for kernel in traced:
                    kernel.refused |= cause.reasons

    def _helper_name(self) -> tuple[str, bool]:
        """An earlier run may have left the helper in the file."""
        present = _squeezed(self._file.text) if self._words.intersection(_HELPER_NAMES) else ""
        for name in _HELPER_NAMES:
            if _squeezed(HELPER.replace(_HELPER_NAMES[0], name)) in present:
                return name, True
        free = (n for n in _HELPER_NAMES if self._words.isdisjoint((n, f"{n}32")))
        return next(free, fresh(_HELPER_NAMES[0], self._words)), False

    def _type_of(self, slot: DivisorSlot) -> str:
        """`long` has 32 bits on Windows, so it must not stand in for `int64_t`."""
        names = {c_types.LONG: "int64_t", c_types.UNSIGNED_LONG: "size_t"}
        is_declared = slot.type is not c_types.LONG or not self._words.isdisjoint(
            ("int64_t", "uint64_t")
        )
        name = names.get(slot.type, slot.type.name) if is_declared else slot.type.name
        return f"{self._helper}<{name}>"

    def _kernel(self, kernel: TracedKernel) -> KernelPlan:
        entity, demand, members = kernel.entity, self.demands[kernel], dict[DivisorSlot, str]()
        tokens = (t for _, start, end in demand.roots for t in self._file.between(start, end))
        own = self._sources.macros.reached(token.text for token in tokens)
        parameter = "by" if "by" not in own | self._sources.reserved else fresh("divisors", own)

        def spell(slot: DivisorSlot, wanted: str) -> str:
            if slot in members:
                return f"{parameter}.{members[slot]}"
            stem = demand.values[slot].stem
            stem = stem if stem.isidentifier() and len(stem) <= _MAX_STEM else wanted
            members[slot] = fresh(
                stem.removeprefix("by_").strip("_") or "d",
                {*members.values(), *self._sources.reserved},
            )
            return f"{parameter}.{members[slot]}"

        editor, variants, count = Editor(Configuration(self._sources, entity), self._type_of), [], 0
        removed = set() if kernel.uses.unseen else set(range(len(entity.parameters)))
        for extent, root in sorted(demand.roots.items()):
            body = editor.body(root, spell)
            body.edits += self._width_checks(kernel, root.frame.function) if body.count else ()
            variants.append(Variant(extent, tuple(body.edits), tuple(body.calls), root))
            removed, count = removed & body.idle, count + body.count
        struct = DivisorStruct(entity, kernel.uses, demand, members, self._type_of)
        removed = {
            n
            for n in removed.intersection(struct.inputs)
            if not any(
                own.may_deduce(n, k, self._sources) for k, own in kernel.uses.definitions.items()
            )
        }
        return KernelPlan(kernel, demand, struct, variants, parameter, removed, count)

    def _width_checks(self, kernel: TracedKernel, function: Entity) -> Iterator[Edit]:
        file, body = self._file, function.body
        assert body is not None
        traces = [own for own in kernel.traces if own.frames[0].function.extent == function.extent]
        indent = margin(file.text, file.after(body.start + 1).start)
        at = line_end(file.text, body.start + 1)
        for name in dict.fromkeys(n for found in traces for n in found.wide_parameters):
            test = f'sizeof({name}) >= 4 && {name}(1) / 2 == 0, "the divisors need a wide integer"'
            yield Edit(at, at, f"\n{indent}static_assert({test});")

    @cached_property
    def text(self) -> str | None:
        """It is None if edits collide, as where one kernel launches another."""
        edits = [*self._shared(self._helpers), *self._helpers.edits] if self.kernels else []
        taken = set(self._words)
        for plan in self.kernels:
            edits += self._declarations(plan)
            for launch in plan.kernel.uses.launches:
                edits += self._launch(plan, launch, taken)
        ordered = sorted(edit[:2] for edit in edits)
        is_apart = all(a[1] <= b[0] for a, b in itertools.pairwise(ordered))
        return self._folded(applied(self._project.text, edits)) if is_apart else None

    def _folded(self, text: str) -> str:
        """Breaks the lines of code that have grown too long."""
        old, limit = set(self._project.text.split("\n")), width(self._file)
        new, edits = File(text), []
        for line in re.finditer(r"^([^\S\n]*)(\S[^\r\n]*)", text, re.MULTILINE):
            is_new = len(line[0].expandtabs(4)) > limit and old.isdisjoint(
                (line[0], f"{line[0]}\r")
            )
            token = new.after(line.start(2))
            if is_new and token.start == line.start(2) and line[2] not in HELPER:
                edits.append(Edit(*line.span(2), folded(line[2], line[1], " " * 4, limit)))
        return applied(text, edits)

    @cached_property
    def _step(self) -> str:
        """This is one level of the file's indentation."""
        body = self.kernels[0].kernel.entity.body
        assert body is not None
        first = margin(self._file.text, self._file.after(body.start + 1).start)
        return first.removeprefix(margin(self._file.text, body.end - 1)) or " " * 4

    def _start(self, offset: int) -> int:
        """Returns where the declaration at namespace scope that holds the offset begins."""
        path, file = self._sources.unit.name, self._file
        start = min(
            d.extent.start for d in self._sources.unit.outline if d.extent.holds(path, offset)
        )
        # An attribute or a macro may stand before what clang counts as the declaration.
        while (token := file.before(start)).text not in ("", ";", "{", "}") and not directive(
            token
        )[0]:
            if token.text == ")" and file.line(token.start) < file.line(start):
                break
            start = token.start
        return start

    def _declarations(self, plan: KernelPlan) -> Iterator[Edit]:
        file, uses, name = self._file, plan.kernel.uses, struct_name(plan.kernel.entity.name)
        at = before_comments(file, self._start(uses.first))
        hidden = {
            member for slot in plan.struct.members for member in plan.demand.values[slot].hidden
        }
        struct = plan.struct.text(self._sources, self._step)
        # Another file may have a kernel of this name, and a linker would merge the two structs.
        yield Edit(at, at, f"namespace {{\n{struct}\n}}  // namespace\n\n")
        for own in uses.declarations:
            scope = self._scope_of(plan, own.name)
            is_read = own not in uses.unseen and not any(
                variant.frame.function.position == own.name and not variant.edits
                for variant in plan.variants
            )
            added = [f"const {scope}{name}" + f" {plan.parameter}" * is_read]
            yield from list_edits(file, own.opener, own.spans, plan.removed, plan.position, added)
        braces = sorted({file.enclosing(member.position)[-1] for member in hidden})
        for at in (before_comments(file, self._start(brace.start)) for brace in braces[:1]):
            yield Edit(at, at, f"namespace {{ struct {name}; }}\n\n")
        for brace in braces:
            indent = margin(file.text, brace.start) + self._step
            yield Edit(brace.end, brace.end, f"\n{indent}friend {name};\n")

    def _scope_of(self, plan: KernelPlan, offset: int) -> str:
        """Returns what must qualify the kernel's struct here. A macro may be used anywhere."""
        scope, file = plan.kernel.entity.scope or "", self._file
        is_in_macro = any(line.start <= offset < line.end for line in file.directives)
        here = "".join(f"{name}::" for name in namespaces(file, offset) if name) if scope else ""
        return scope if is_in_macro or not here.startswith(scope) else ""

    def _launch(self, plan: KernelPlan, launch: LaunchSite, taken: set[str]) -> Iterator[Edit]:
        spans = [(argument[0].start, argument[-1].end) for argument in launch.arguments]
        parameters, words, given, saved = plan.kernel.entity.parameters, plan.struct.words, [], []
        for n in plan.struct.inputs:
            if n >= len(parameters):
                given.append(launch.constants[words[n]])
                continue
            given.append(spelling(launch.arguments[n + launch.shift]))
            if n not in launch.repeatable and n not in plan.removed:
                taken.add(name := fresh(f"launch_{words[n]}", taken))
                saved.append(f"const auto {name} = {given.pop()};")
                given.append(name)
                yield Edit(*spans[n + launch.shift], name)
        start, end = launch.span
        scope = launch.qualifier or self._scope_of(plan, start)
        value = f"{scope}{struct_name(plan.kernel.entity.name)}({', '.join(given)})"
        removed, position = {n + launch.shift for n in plan.removed}, plan.position + launch.shift
        yield from list_edits(self._file, launch.opener, spans, removed, position, [value])
        if saved and launch.is_statement:
            indent = margin(self._file.text, start)
            yield Edit(start, start, "".join(f"{line}\n{indent}" for line in saved))
        elif saved:
            yield Edit(start, start, f"[&] {{ {' '.join(saved)} {'return ' * launch.has_result}")
            yield Edit(end, end, "; }()")

    def _shared(self, helpers: HelperEdits) -> Iterator[Edit]:
        """Yields the helper, and the copies of functions."""
        file, path = self._file, self._sources.unit.name
        local = [(variant, text) for variant, text in helpers.copies if variant.extent.file == path]
        for variant, text in local:
            outer = copies.outer_declaration(variant.frame.function, self._sources)
            end = outer.extent.end if outer else variant.extent.end
            end = line_end(file.text, file.after(end).end if file.after(end).text == ";" else end)
            yield Edit(end, end, f"\n\n{text}")
        texts = [] if self._has_helper else [self._helper_text()]
        foreign = [
            (variant, text) for variant, text in helpers.copies if variant.extent.file != path
        ]
        places = {
            v.extent.file: copies.place(v.extent.file, self._sources) or 0 for v, _ in foreign
        }
        users = [v.frame.function.position for v in (*helpers.edited, *(v for v, _ in local))]
        users += [plan.kernel.uses.first for plan in self.kernels]
        if places and min(places.values()) <= self._top(users):
            yield from (
                Edit(at, at, f"\n\n{text}") for text in texts for at in [min(places.values())]
            )
        else:
            yield from (Edit(at, at, f"{text}\n\n") for text in texts for at in [self._top(users)])

        def home(pair: tuple[Variant, str]) -> tuple[int, list[str]]:
            header, start, _ = pair[0].extent
            return places[header], namespaces(self._sources.files[header], start)

        for (at, names), group in itertools.groupby(foreign, key=home):
            titles = [f"namespace {name}".rstrip() for name in names]
            opening = "\n".join(f"{title} {{" for title in titles)
            closing = "\n".join(f"}}  // {title}" for title in reversed(titles))
            parts = filter(None, (opening, *(text for _, text in group), closing))
            yield Edit(at, at, "".join(f"\n\n{text}" for text in parts))

    def _helper_text(self) -> str:
        """A macro of the user's, such as `T`, must not reach the names within it."""
        text = re.sub(r"(?m)^ +", lambda m: self._step * (len(m[0]) // 4), HELPER.strip())
        words = {token.text for token in tokenize(text) if not token.text.startswith("__")}
        for name in sorted(words & self._sources.reserved):
            text = (
                f'#pragma push_macro("{name}")\n#undef {name}\n{text}\n#pragma pop_macro("{name}")'
            )
        return text.replace(_HELPER_NAMES[0], self._helper)

    def _top(self, users: Sequence[int]) -> int:
        """Returns a place before all the users, outside namespaces and the `#if`s of only some."""
        file = self._file
        at = self._start(min(users))
        while True:
            groups = [g for g in file.groups if g[0].start < at < g[-1].start]
            groups = [g for g in groups if len({sum(t.start < u for t in g) for u in users}) > 1]
            if groups:
                at = min(group[0].start for group in groups)
            elif braces := file.enclosing(at):
                at = braces[0].start
                while (token := file.before(at)).text not in ("", ";", "}") and not directive(
                    token
                )[0]:
                    at = token.start
            else:
                return before_comments(file, at)


def _squeezed(text: str) -> str:
    """Returns the code without its comments and its layout, which a formatter may have changed."""
    return "".join("".join(token.text for token in tokenize(text)).split())
