"""Gives a kernel with prepared divisors the forms in which it can be verified and timed."""

from __future__ import annotations

from egraph_simp.cuda_files.divisors.declaration import struct_name
from egraph_simp.cuda_files.divisors.kernel_sources import KernelSources
from egraph_simp.cuda_files.divisors.parameters import parameter_list
from egraph_simp.cuda_files.divisors.plan import KernelPlan
from egraph_simp.cuda_files.divisors.syntax import after_template_arguments, spelling
from egraph_simp.cuda_files.divisors.trials import TrialBuild
from egraph_simp.cuda_files.edits import Edit
from egraph_simp.cuda_files.versions import NewSignature, Versions
from egraph_simp.frontend.parsing.project import Project

_GUARD = "d.is_slow(R(x))"


def versions(
    edited: TrialBuild, name: str, original: Project, earlier: Versions | None
) -> Versions:
    """`earlier` tells how the body was rewritten before this, if it was.

    To keep its old signature, the new kernel prepares the divisors itself.
    """
    plan = next(own for own in edited.plan.kernels if own.kernel.entity.name == name)
    old, entity = plan.kernel.uses.declarations[-1], edited.new.definition(name).entity
    new = parameter_list(edited.new.project.sources, entity.extent.file, entity.position)
    assert new is not None and entity.body is not None
    parameters = edited.old.project.text[old.opener.end : old.closer.start]
    value = f"{struct_name(name)}({', '.join(plan.struct.words[n] for n in plan.struct.inputs)})"
    opening = entity.body.start + 1
    edits = [
        Edit(new.opener.end, new.closer.start, parameters),
        Edit(opening, opening, f" const auto {plan.parameter} = {value};"),
    ]
    first, flags = edited.old, edited.old.project.flags
    if original.text != first.project.text:
        is_same = original.flags == flags
        first = KernelSources(original if is_same else Project(original.text, original.name, flags))
    guards = (*(earlier.guards if earlier else ()), *[_GUARD] * _has_guard(plan))
    return Versions(
        *(first.definition(name), first.cut([name]), edited.new.cut([name], edits)),
        facts=earlier.facts if earlier else (),
        guards=guards,
        timed=_timed(edited, plan, parameters, value),
    )


def _has_guard(plan: KernelPlan) -> bool:
    quotients = (q for found in plan.kernel.traces for q in found.quotients)
    return any(
        not q.divisor.is_sure or (kind := operand.type.integer) is None or kind.bits > 32
        for q in quotients
        for operand in q.node.operands
        if q.divisor
    )


def _timed(edited: TrialBuild, plan: KernelPlan, parameters: str, value: str) -> NewSignature:
    entity, sources = plan.kernel.entity, edited.old.project.sources
    tokens, kind = sources.main.between(*entity.extent[1:]), struct_name(entity.name)
    head = tokens[: after_template_arguments(tokens, 1)] if tokens[0].text == "template" else []
    preparer = (
        f"\n{spelling(head) if head else ''} __global__ void {kind}_of"
        f"(void* {kind}_at, {parameters}) {{ *({kind}*){kind}_at = {value}; }}"
    )
    # In an instance, a pack has become as many parameters as it holds.
    last = [entity, *(own.entity for own in sources.unit.roots[entity] if own.entity)][-1]
    positions: list[int | None] = [n for n in range(len(last.parameters)) if n not in plan.removed]
    positions.insert(sum(n not in plan.removed for n in range(plan.position)), None)
    source = edited.new.cut([entity.name], following=preparer)
    return NewSignature(source, f"{entity.scope or ''}{kind}_of", tuple(positions))
