"""A kernel before and after its rewriting. Verifying and timing need nothing else."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from egraph_simp.cuda_files.headers import compiles, library_includes
from egraph_simp.cuda_files.rewriting.host import HostMultipliers
from egraph_simp.frontend.parsing.project import KernelDefinition
from egraph_simp.frontend.parsing.tree import Entity
from egraph_simp.terms.expr import Expr

_DEVICE_MACROS = {"__CUDACC__": 1, "__CUDACC_VER_MAJOR__": 13, "CUDART_VERSION": 13000}


@dataclass(frozen=True)
class NewSignature:
    """A kernel that takes a struct from the host, as it stands in the rewritten file."""

    source: str
    # This kernel of `source` takes a `void*` and the old arguments, and stores the struct there.
    # It is named at file scope, and takes the template arguments of the kernel itself.
    preparer: str
    # Each parameter takes the old argument at this position. None stands for the struct.
    positions: tuple[int | None, ...]


@dataclass(frozen=True, eq=False)
class Versions:
    """Both sources compile by themselves, and their kernels have the same signature."""

    kernel: KernelDefinition  # This is the original.
    before: str
    after: str
    # `after` tests these at run time. They name parameters, members and built-ins as the user does.
    facts: tuple[Expr, ...] = ()
    # Each of these stands in `after` as `if (GUARD)`. Verification counts launches on either side.
    guards: tuple[str, ...] = ()
    multipliers: HostMultipliers | None = None  # Both kernels take these after the other arguments.
    timed: NewSignature | None = None  # If it is given, it is timed in place of `after`.

    @property
    def parameters(self) -> tuple[Entity, ...]:
        return self.kernel.entity.parameters

    @property
    def host_preludes(self) -> list[str]:
        """The first lets the host see what a GPU's compiler sees, which may hold inline PTX."""
        arch = self.kernel.configuration.sources.flags.known_arch
        macros = {"__CUDA_ARCH__": f"{arch[3:].rstrip('af')}0", **_DEVICE_MACROS}
        prelude = "".join(f"#define {name} {value}\n" for name, value in macros.items())
        is_used = any(name in self.before or name in self.after for name in macros)
        return [prelude, ""] if is_used else [prelude]

    @cached_property
    def includes(self) -> str:
        """NVRTC needs these lines in front of either source."""
        texts = self.kernel.configuration.sources.unit.texts.values()
        return "" if compiles(self.before) else library_includes("\n".join(texts))
