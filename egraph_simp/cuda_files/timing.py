"""Times each kernel on a GPU as it was and as it is now, beside a copy of as many bytes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from egraph_simp.cuda_files.headers import OPTIONS
from egraph_simp.cuda_files.launches import by_kernel, launches_of
from egraph_simp.cuda_files.making.large import TimedLaunch, large_launch
from egraph_simp.cuda_files.making.programs import Unchecked
from egraph_simp.cuda_files.versions import NewSignature, Versions
from egraph_simp.errors import Error
from egraph_simp.lowering.launch import gpu, nvrtc
from egraph_simp.lowering.launch.interface import Launch
from egraph_simp.lowering.launch.signature import members_of
from egraph_simp.lowering.launch.timing import copying, medians_ms

REPEATS = 50
_NOISE = 0.01  # A smaller gain than this fraction is not taken for one.


@dataclass(frozen=True)
class KernelTiming:
    """Each time is a median, in milliseconds. They are None if there is an `obstacle`."""

    name: str
    instance: str
    before: float | None = None
    after: float | None = None
    copy: float | None = None
    made: str = ""  # This describes the launch, unless it was given.
    obstacle: str | None = None

    @property
    def is_faster(self) -> bool:
        return bool(self.before and self.after and self.after < self.before * (1 - _NOISE))

    def __str__(self) -> str:
        if self.obstacle:
            return f"{self.instance}: not timed, as {self.obstacle}"
        times = f"{self.before:.4f} -> {self.after:.4f} ms"
        line = f"{self.instance}: {times}, and a copy of as many bytes takes {self.copy:.4f} ms"
        return f"{line}\n  with {self.made}" if self.made else line


def require_gpu() -> None:
    if reason := gpu.missing():
        raise Error(f"timing needs a GPU: {reason}")


def timings(
    rewritten: Sequence[Versions],
    names: Sequence[str],
    launches: Iterable[Mapping[str, Any]] | None,
) -> list[KernelTiming]:
    """An instance runs the last launch that is given for it. A kernel without any gets one made."""
    require_gpu()
    groups, found = by_kernel(rewritten, names, [] if launches is None else launches), []
    for versions in rewritten:
        own = {name: given for other, name, given in groups if other is versions}
        for name in own or [versions.kernel.instance]:
            try:
                if own:
                    (launch,) = launches_of(versions, own[name][-1:])
                    timed = TimedLaunch(launch, sum(array.nbytes for array in launch.arrays))
                else:
                    timed = large_launch(versions, name)
                before, after, copy = _times(versions, name, timed)
            except (Unchecked, nvrtc.CompileError) as cause:
                obstacle = " ".join(str(cause).splitlines()[:2])
                found.append(KernelTiming(versions.kernel.name, name, obstacle=obstacle))
            else:
                found.append(
                    KernelTiming(versions.kernel.name, name, before, after, copy, timed.description)
                )
    return found


def _times(versions: Versions, name: str, timed: TimedLaunch) -> list[float]:
    import cupy

    # Apart from `OPTIONS`, NVRTC's defaults are those with which a user would compile it.
    kernels = {name: members_of(timed.launch.args)}
    old = gpu.GpuModule(versions.includes + versions.before, kernels, OPTIONS)
    launch = old.interface(name).checked(timed.launch)
    try:
        args = list(gpu.on_device(launch))
        members = [(n, offset, cupy.asarray(array)) for n, offset, array in timed.members]
        for n, offset, buffer in members:
            record = bytearray(args[n].tobytes())
            record[offset : offset + 8] = buffer.data.ptr.to_bytes(8, "little")
            args[n] = np.void(bytes(record))
        if versions.timed:
            new, new_args = _prepared(versions.includes, versions.timed, name, args)
        else:
            new, new_args = (
                gpu.GpuModule(versions.includes + versions.after, kernels, OPTIONS),
                args,
            )
        works = [_work(old, name, launch, args), _work(new, name, launch, new_args)]
        return medians_ms([*works, copying(timed.traffic)], REPEATS)
    except (RuntimeError, MemoryError) as cause:
        raise Error(f"cannot time {name} on the GPU: {str(cause) or 'no memory'}") from cause


def _prepared(
    includes: str, signature: NewSignature, name: str, args: Sequence[Any]
) -> tuple[gpu.GpuModule, list[Any]]:
    """Lets the GPU compute the struct that the host would, and returns the new arguments."""
    import cupy

    _, bracket, arguments = name.partition("<")
    preparer = signature.preparer + bracket + arguments
    module = gpu.GpuModule(includes + signature.source, {name: (), preparer: ()}, OPTIONS)
    size = module.interface(name).signature.sizes[signature.positions.index(None)]
    buffer = cupy.asarray(np.zeros(size, np.uint8))
    module.kernel(preparer)((1, 1, 1), (1, 1, 1), (buffer, *args), shared_mem=0)
    record = np.void(cupy.asnumpy(buffer).tobytes())
    return module, [record if n is None else args[n] for n in signature.positions]


def _work(
    module: gpu.GpuModule, name: str, launch: Launch, args: Sequence[Any]
) -> Callable[[], object]:
    kernel, shapes = module.kernel(name, launch.shared_bytes), (launch.grid, launch.block)
    return partial(kernel, *map(tuple, shapes), tuple(args), shared_mem=launch.shared_bytes)
