"""Times kernels on a GPU before and after `optimize`, beside a copy of as many bytes.

python bench/gpu_timing.py [FILE.cu ...]     by default, the kernels in bench/data/kernels

Each kernel runs the last of its launches in FILE.json, on random data and with the whole grid.
"""

import argparse
import json
import statistics
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from egraph_simp.cuda_files import cuda_report
from egraph_simp.cuda_files.verification import by_kernel, made
from egraph_simp.lowering.launch import gpu
from egraph_simp.lowering.launch.signature import members_of

KERNELS = Path(__file__).parent / "data" / "kernels"
WARM_UP = 5


def median_ms(cupy: Any, work: Callable[[], object], repeats: int) -> float:
    for _ in range(WARM_UP):
        work()
    times = []
    for _ in range(repeats):
        start, end = cupy.cuda.Event(), cupy.cuda.Event()
        start.record()
        work()
        end.record()
        end.synchronize()
        times.append(cupy.cuda.get_elapsed_time(start, end))
    return statistics.median(times)


def timings(cupy: Any, path: Path, repeats: int) -> Iterator[tuple[str, float, float, float]]:
    """For each kernel, its name and the milliseconds before, after, and of the copy."""
    arch = f"sm_{cupy.cuda.Device().compute_capability}"
    report = cuda_report(path.read_text("utf-8"), arch=arch, filename=str(path))
    names = [kernel.name for kernel in report.kernels]
    launches = json.loads(path.with_suffix(".json").read_text("utf-8"))
    for versions, name, given in by_kernel(report._versions(), names, launches):
        (launch,) = made(versions, given[-1:])
        times = []
        for source in (versions.before, versions.after):
            text = versions.includes + source
            # NVRTC's default options are those with which a user would compile it.
            module = gpu.GpuModule(text, {name: members_of(launch.args)}, options=())
            fit = module.interface(name).checked(launch)
            kernel, args = module.kernel(name, fit.shared_bytes), gpu.on_device(fit)
            run = partial(kernel, fit.grid, fit.block, args, shared_mem=fit.shared_bytes)
            times.append(median_ms(cupy, run, repeats))
        # A copy reads and writes each byte, so half the buffers' size makes the same traffic.
        size = sum(a.nbytes for a in launch.arrays) // 2
        copy = partial(cupy.copyto, cupy.empty(size, np.uint8), cupy.zeros(size, np.uint8))
        yield name, times[0], times[1], median_ms(cupy, copy, repeats)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--repeats", type=int, default=50)
    args = parser.parse_args()
    if reason := gpu.missing():
        print(f"nothing was timed: {reason}", file=sys.stderr)
        return 2
    import cupy

    print(cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode())
    print("| Kernel | Before, ms | After, ms | Speed-up | Copy, ms |\n|---|---|---|---|---|")
    usual = [path for path in sorted(KERNELS.glob("*.cu")) if not path.stem.startswith("trap")]
    for path in args.files or usual:
        for name, before, after, copy in timings(cupy, path, args.repeats):
            print(f"| {name} | {before:.3f} | {after:.3f} | {before / after:.2f} | {copy:.3f} |")
    return 0


if __name__ == "__main__":
    sys.exit(main())
