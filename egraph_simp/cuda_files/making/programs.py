"""Compiles versions of a kernel for the host, ready for the launches that are made."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack

from egraph_simp.cuda_files.headers import first_error
from egraph_simp.cuda_files.making.drawing import Drawer
from egraph_simp.cuda_files.making.instances import TypedInstance
from egraph_simp.cuda_files.versions import Versions
from egraph_simp.errors import Error
from egraph_simp.lowering.launch.host_compiler import Uncompilable
from egraph_simp.lowering.launch.trials import TrialProgram, trial_program


class Unchecked(Error):
    """No launch can be made for a kernel, or for an instance of it."""


def programs(
    versions: Versions, sources: Sequence[str], names: Sequence[str], cleanup: ExitStack
) -> tuple[list[TrialProgram], bool]:
    """Also returns whether the code under `#ifdef __CUDA_ARCH__` is in them."""
    for prelude in versions.host_preludes:
        try:
            found = [cleanup.enter_context(trial_program(prelude + s, names)) for s in sources]
        except Uncompilable as error:
            cause = first_error(error)
        else:
            return found, bool(prelude)
    raise Unchecked(f"the host cannot compile it: {cause}")


def drawer_for(versions: Versions, instance: TypedInstance, program: TrialProgram) -> Drawer:
    drawer = Drawer(versions, instance, program.has_barrier)
    sizes = program.parameter_sizes(instance.name)
    added = len(versions.multipliers.parameters) if versions.multipliers else 0
    if drawer.layout.sizes != sizes[: len(sizes) - added]:
        raise Unchecked("clang and the host's compiler disagree on the types of its parameters")
    return drawer
