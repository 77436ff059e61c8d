"""Decides what holds in every build and every instance of a kernel, and not only in those at hand.

Whatever fails here is merely a guess, which the rewritten kernel compares with the real divisor.
"""

from __future__ import annotations

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from egraph_simp.frontend.binding import exposed_variables
from egraph_simp.frontend.parsing.configuration import Configuration
from egraph_simp.frontend.parsing.project import KernelDefinition
from egraph_simp.frontend.parsing.sources import Sources
from egraph_simp.frontend.parsing.tree import FUNCTIONS, Entity, Extent, Syntax
from egraph_simp.terms import c_types

_DEDUCING = frozenset(("decltype", "typename", "template"))
_NARROW = frozenset(
    ("short", "char", "float", "double", "int8_t", "uint8_t", "int16_t", "uint16_t")
)
_ALIAS = re.compile(
    r"^\s*(?:typedef\s+(?P<type>[\w: ]+)\s(?P<name>\w+)\s*;"
    r"|using\s+(?P<name2>\w+)\s*=(?P<type2>[\w: ]+);"
    r"|#\s*define\s+(?P<macro>\w+)[ \t]+(?P<type3>[\w: ]+?)\s*(?:$|/[/*]))",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Doubts:
    """What the text of one function shows beyond the tree of one of its instances."""

    unseen: frozenset[str]  # Another build or instance may change or hide these variables.
    generic: frozenset[str]  # These names mean something else in another instance.
    has_other_forms: bool  # Another build has other statements.


class Trust:
    """Each launch tells the host the values of the template's parameters in `told`."""

    def __init__(self, configuration: Configuration, kernel: Entity, told: Collection[str]) -> None:
        self.configuration, self.sources = configuration, configuration.sources
        self._kernel, self._told, self._doubts = kernel, told, dict[Entity, Doubts]()
        self.varied: set[Entity] = set()  # Their classes may differ between the kernel's instances.

    def vary(self, member: Entity) -> None:
        if member not in self.varied:
            self.varied.add(member)
            self._doubts.pop(member, None)

    def is_fixed(self, function: Entity, node: Syntax) -> bool:
        """Whether a part of the function means the same everywhere, given its variables."""
        words = self.sources.macros.reached(self.configuration.words(*node.extent))
        # The host is told these numbers, so they do no harm unless they may shape a type.
        told = self._told if words.isdisjoint(("<", "[")) and self._is_kernel(function) else ()
        is_generic = not self.doubts(function).generic.isdisjoint(words.difference(told))
        return not is_generic and not self.configuration.is_configurable(node)

    def is_loose(self, function: Entity, node: Syntax) -> bool:
        """Whether a part that is not fixed varies only with parameters of templates that it names.

        A class that depends on them must have one shape, and a kernel's argument must be of it.
        """
        words = self.sources.macros.reached(self.configuration.words(*node.extent))
        generic = self.doubts(function).generic.intersection(words)
        if not generic <= {
            *function.generics,
            *function.class_generics,
        } or self.configuration.is_configurable(node):
            return False
        if self._has_skipped_instances or (self.wide_parameters and self._may_narrow):
            return False
        templates = [own.entity for own in node.walk() if own.kind == "TemplateRef" and own.entity]
        is_struct = node.kind == "ParmDecl" and node.entity and not node.entity.type.is_scalar
        if is_struct and self._is_kernel(function) and not is_deducible(node, self.sources):
            return False
        return all(self._has_one_shape(template) for template in templates)

    @cached_property
    def wide_parameters(self) -> list[str]:
        """These parameters of the template are integers of 32 bits or more in all instances."""
        kernel = KernelDefinition(self._kernel, self._kernel, self.configuration, None)
        given = [_flat(name.partition("<")[2][:-1]).split(",") for name in kernel.instances]
        return [
            name
            for name, *types in zip(self._kernel.generics, *given, strict=False)
            if name and all(map(_is_wide, types))
        ]

    @cached_property
    def _may_narrow(self) -> bool:
        """Whether another build may give such a parameter a type that is no wide integer."""
        widths: dict[str, set[bool]] = defaultdict(set)
        for file in self.sources.files.values():
            for text in (file.text[group[0].start : group[-1].end] for group in file.groups):
                for alias in _ALIAS.finditer(text):
                    own = widths[alias["name"] or alias["name2"] or alias["macro"]]
                    own.add(_is_wide(alias["type"] or alias["type2"] or alias["type3"]))
                    own.update([False] if alias["macro"] else [])  # `-D` may say anything.
        return any(len(own) > 1 and name in self._main_words for name, own in widths.items())

    @cached_property
    def _has_skipped_instances(self) -> bool:
        """Whether code that this build leaves out may use the template, or pick its types."""
        sources, unit = self.sources, self.sources.unit

        def words(extent: Extent) -> set[str]:
            return sources.macros.reached(self.configuration.words(*extent))

        if not (skipped := {extent: words(extent) for extent in unit.skipped}):
            return False
        own = (
            d
            for d in unit.outline
            if d.extent.file == unit.name and self._kernel.name not in d.names
        )
        texts, leading, size = {d: words(d.extent) for d in own}, {self._kernel.name}, 0
        while size < (size := len(leading)):
            users = [d for d, found in texts.items() if not leading.isdisjoint(found)]
            leading.update(name for d in users if "Template" in d.kind for name in d.names)
        return any(
            not leading.isdisjoint(found)
            or (found & _NARROW and any(d.extent.holds(*extent[:2]) for d in users))
            for extent, found in skipped.items()
        )

    @cached_property
    def _main_words(self) -> set[str]:
        return self.sources.macros.reached(token.text for token in self.sources.main.tokens)

    def _has_one_shape(self, template: Entity) -> bool:
        """Whether it has no specialisation, and no conversion between its instances."""
        found = {d.extent for d in self.sources.unit.outline if template.name in d.names}
        if template.kind != "ClassTemplate" or not all(
            template.extent.holds(*e[:2]) for e in found
        ):
            return False
        words = self.configuration.words(*template.extent)
        pairs = list(itertools.pairwise(words))
        converts = any(a == "operator" and b.isidentifier() for a, b in pairs)
        return bool(words) and not converts and (template.name, "<") not in pairs

    def may_take_reference(self, callee: Entity) -> bool:
        """Whether a function of this name, in any instance or build, may write to an argument."""
        parameters = self.sources.parameters_of(callee.name)
        is_written = any(own & {"&", "&&"} and "const" not in own for own in parameters)
        return is_written or not callee.name.isidentifier() or self.configuration.has_rival(callee)

    @cached_property
    def has_open_argument(self) -> bool:
        """Whether an argument may be any struct, with other members in another instance."""
        kinds = (parameter.type for parameter in self._kernel.parameters)
        return any(kind.name.startswith("type-parameter") and kind.is_dependent for kind in kinds)

    def is_generic_argument(self, position: int) -> bool:
        return any(own.type.is_dependent for own in self._kernel.parameters[position:][:1])

    def is_optional(self, member: Entity) -> bool:
        """Whether an `#if` within its class declares it."""
        file = self.sources.files.get(member.extent.file)
        if file is None or not (branches := file.branches(member.position)):
            return False
        return any(brace.start < max(branches) for brace in file.enclosing(member.position)[-1:])

    def _is_kernel(self, function: Entity) -> bool:
        own = self._kernel
        return (function.extent.file, function.position) == (own.extent.file, own.position)

    def is_only_callee(self, caller: Entity, call: Syntax) -> bool:
        """Whether the call reaches this text in every build and instance."""
        callee = call.entity
        assert callee is not None
        if "system" in callee.traits:
            return True
        is_conditional = self.configuration.is_conditional(callee.extent.file, callee.position)
        head = self.configuration.words(call.file, call.start, call.end)
        head = head[: head.index(callee.name)] if callee.name in head else []
        if is_conditional or self.configuration.has_configurable_macro([*head, callee.name]):
            return False
        named = (node.entity for part in call.parts for node in part.walk() if node.entity)
        types = (
            entity for entity in named if entity.kind not in (*FUNCTIONS, "VarDecl", "ParmDecl")
        )
        if not self.doubts(caller).generic.isdisjoint(head) or any(map(self._is_open, types)):
            return False
        is_fixed = self._kernel.kind != "FunctionTemplate"
        is_fixed &= not any(map(self.configuration.is_configurable, call.operands))
        is_alone = is_fixed or self._definitions[callee.name] <= 1
        return is_alone and not self.configuration.has_rival(callee)

    def is_open_call(self, caller: Entity, call: Syntax) -> bool:
        """Whether more than the kernel's own parameters decide what the call reaches."""
        callee, own = call.entity, self.configuration
        assert callee is not None
        if "overloaded" in callee.traits and any(
            self._has_other_types(caller, n) for n in call.operands
        ):
            return True
        if "instance" not in callee.traits:
            return False
        spelt = [part.bare for part in call.parts]
        words = {word for part in spelt for word in own.words(*part.extent)}
        derived = self.doubts(caller).generic.difference(
            caller.generics, caller.class_generics, _DEDUCING
        )
        choosing = (*call.operands, *(n for part in spelt for n in (*part.operands, *part.parts)))
        return (
            own.has_configurable_macro(words)
            or not derived.isdisjoint(words)
            or any(map(own.has_open_type, choosing))
            or any(map(own.is_configurable, (n for part in spelt for n in part.parts)))
            or any(map(own.is_configurable_entity, callee.origins))
        )

    def _has_other_types(self, function: Entity, operand: Syntax) -> bool:
        named = [node.entity for node in operand.walk() if node.entity]
        heads = [operand.extent, *(own.extent._replace(end=own.position) for own in named)]
        words = self.sources.macros.reached(
            w for head in heads for w in self.configuration.words(*head)
        )
        generic = self.doubts(function).generic
        is_generic = bool(generic) and not words.isdisjoint((*generic, "auto"))
        return is_generic or self.configuration.has_open_type(operand)

    def _is_open(self, scope: Entity) -> bool:
        is_alias = scope.kind in ("TypedefDecl", "TypeAliasDecl", "NamespaceAlias")
        own = self.configuration
        return own.is_configurable_entity(scope) if is_alias else own.has_rival(scope)

    def doubts(self, function: Entity) -> Doubts:
        if function not in self._doubts:
            self._doubts[function] = self._read(function)
        return self._doubts[function]

    def _read(self, function: Entity) -> Doubts:
        path, start, end = function.extent
        file = self.sources.files.get(path)
        if file is None or function.tree is None:
            return Doubts(frozenset(), frozenset(), True)
        tokens, nodes = file.between(start, end), list(function.tree.walk())
        seen = {node.start for node in nodes if node.kind == "DeclRefExpr"}
        seen |= {node.entity.position for node in nodes if node.entity}
        # An instance lacks the branches that `if constexpr` discards.
        unseen = {
            token.text
            for before, token in itertools.pairwise(tokens)
            if token.start not in seen and before.text not in (".", "->", "::")
        }
        unseen = self.sources.macros.reached(unseen - self._expanded(function))
        unseen -= {p.name for p in function.parameters if p.type.is_const}
        if self._kernel.kind == "FunctionTemplate":
            unseen |= exposed_variables(function.pattern or function, self.configuration)
        spans = [(g[0].start, g[-1].end) for g in file.groups if start < g[0].start < end]
        spans += [
            use[1:]
            for use, name in self.sources.unit.macro_uses.items()
            if use.file == path and start <= use.start < end
            if not self.sources.macros.is_constant(name)
            if self.configuration.has_configurable_macro([name])
        ]
        varying = self.sources.macros.reached(t.text for s in spans for t in file.between(*s))
        is_partial = any(a.text + b.text == "ifconstexpr" for a, b in itertools.pairwise(tokens))
        return Doubts(
            frozenset(unseen | varying), self._generic(function, nodes), bool(spans) or is_partial
        )

    def _expanded(self, function: Entity) -> set[str]:
        """Returns the macros whose code is in the function's tree, as some node has their place."""
        assert function.tree is not None
        starts = {node.start for node in function.tree.walk()}
        uses = self.sources.unit.macro_uses.items()
        own = [(use, name) for use, name in uses if function.extent.holds(use.file, use.start)]
        missing = {name for use, name in own if use.start not in starts}
        return {name for _, name in own} - missing

    def _generic(self, function: Entity, nodes: list[Syntax]) -> frozenset[str]:
        if self._kernel.kind != "FunctionTemplate":
            return frozenset()
        names = {*function.generics, *(function.class_generics if function in self.varied else ())}
        aliases = {n.entity.name for n in nodes if n.entity and n.kind.startswith("Type")}
        local = {
            n.entity.name for n in nodes if n.entity and n.kind in ("TypedefDecl", "TypeAliasDecl")
        }
        return frozenset(names | (aliases & local) | _DEDUCING)

    @cached_property
    def _definitions(self) -> Counter[str]:
        outline = self.sources.unit.outline
        bodies = [d for d in outline if d.kind in FUNCTIONS and "CompoundStmt" in d.parts]
        return Counter(name for found in bodies for name in found.names)


def _is_wide(name: str) -> bool:
    return (kind := c_types.named(name.strip())) is not None and kind.bits >= c_types.INT.bits


def _flat(arguments: str) -> str:
    """Drops the brackets within a template's arguments, with their commas."""
    while (shorter := re.sub(r"<[^<>]*>", "?", arguments)) != arguments:
        arguments = shorter
    return arguments


def is_deducible(parameter: Syntax, sources: Sources) -> bool:
    """Whether its type is an instance of a class template, with plain names for its arguments."""
    signs = {token.text for token in sources.main.within(parameter) if token.kind == "sign"}
    has_template = any(part.kind == "TemplateRef" for part in parameter.parts)
    return has_template and signs <= {"<", ">", ",", "::", "*"}
