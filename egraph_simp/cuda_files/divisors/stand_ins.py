"""Gives a kernel with prepared divisors the forms in which it can be verified and timed."""

from __future__ import annotations

from egraph_simp.cuda_files.divisors.declaration import struct_name
from egraph_simp.cuda_files.divisors.demands import walk
from egraph_simp.cuda_files.divisors.kernel_sources import KernelSources
from egraph_simp.cuda_files.divisors.parameters import parameter_list
from egraph_simp.cuda_files.divisors.plan import KernelPlan
from egraph_simp.cuda_files.divisors.trials import TrialBuild
from egraph_simp.cuda_files.edits import Edit
from egraph_simp.cuda_files.versions import NewSignature, Versions
from egraph_simp.frontend.parsing.project import KernelDefinition, Project
from egraph_simp.frontend.parsing.token_lists import after_template_arguments, spelling
from egraph_simp.frontend.parsing.tree import Entity

_GUARD = "d.is_slow(R(x))"


def versions(
    edited: TrialBuild, kernel: Entity, original: Project, earlier: Versions | None
) -> Versions:
    """`kernel` is one of `original`. `earlier` tells how its body was rewritten before this.

    To keep its old signature, the new kernel prepares the divisors itself.
    """
    name, flags = kernel.name, edited.old.project.flags
    plan = next(own for own in edited.plan.kernels if own.kernel.entity.name == name)
    is_same = original.flags == flags
    first = KernelSources(original if is_same else Project(original.text, original.name, flags))
    number = [own.entity.position for own in first.definitions(name)].index(kernel.position)
    before, middle, after = (
        own.definitions(name)[number] for own in (first, edited.old, edited.new)
    )
    old, entity = plan.kernel.uses.definitions[middle.entity], after.entity
    new = parameter_list(edited.new.project.sources, entity.extent.file, entity.position)
    assert new is not None and entity.body is not None
    parameters = edited.old.project.text[old.opener.end : old.closer.start]
    words = [
        *(parameter.name or "0" for parameter in kernel.parameters),
        *plan.kernel.uses.constants,
    ]
    value = f"{struct_name(name)}({', '.join(words[n] for n in plan.struct.inputs)})"
    opening = entity.body.start + 1
    edits = [
        Edit(new.opener.end, new.closer.start, parameters),
        Edit(opening, opening, f" const auto {plan.parameter} = {value};"),
    ]
    source = edited.new.cut([after], following=_preparer(middle, parameters, value))
    preparer = f"{entity.scope or ''}{struct_name(name)}_of"
    return Versions(
        *(before, first.cut([before]), edited.new.cut([after], edits)),
        facts=earlier.facts if earlier else (),
        guards=(*(earlier.guards if earlier else ()), *[_GUARD] * _has_guard(plan)),
        timed=NewSignature(source, preparer, _positions(plan, middle)),
    )


def _has_guard(plan: KernelPlan) -> bool:
    """In the build that is verified, only a division of 64 bits can take the slow way."""
    needs = {own for demand in walk(*plan.demand.roots.values()) for own in demand.needs}
    divisions = (quotient.node for found in plan.kernel.traces for quotient in found.quotients)
    return any(
        (kind := operand.type.integer) is not None and kind.bits > 32
        for node in divisions
        if node.operands[1].extent in needs
        for operand in node.operands
    )


def _preparer(kernel: KernelDefinition, parameters: str, value: str) -> str:
    tokens, kind = kernel.file.between(*kernel.entity.extent[1:]), struct_name(kernel.name)
    head = tokens[: after_template_arguments(tokens, 1)] if kernel.entity.generics else []
    return (
        f"\n{spelling(head) if head else ''} __global__ void {kind}_of"
        f"(void* {kind}_at, {parameters}) {{ *({kind}*){kind}_at = {value}; }}"
    )


def _positions(plan: KernelPlan, kernel: KernelDefinition) -> tuple[int | None, ...]:
    """In an instance, a pack has become as many parameters as it holds."""
    instances = kernel.configuration.sources.unit.roots[kernel.entity]
    last = [kernel.entity, *(own.entity for own in instances if own.entity)][-1]
    positions: list[int | None] = [n for n in range(len(last.parameters)) if n not in plan.removed]
    positions.insert(sum(n not in plan.removed for n in range(plan.position)), None)
    return tuple(positions)
