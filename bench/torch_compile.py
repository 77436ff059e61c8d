"""Measures `torch.compile` without and with egraph-simp, on a file of programs. It needs no GPU.

    python bench/torch_compile.py bench/data/programs.py [NAME...] [--cpp]

By default it has Inductor write Triton, compiles that for sm_90, and counts the SASS instructions
of all threads. A subroutine counts once for each call, and the body of a loop once. With `--cpp` it
times the C++ kernels on one core, at the small shape. Each figure is a ratio to Inductor's own.
"""

import argparse
import math
import re
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
import triton

from egraph_simp.interop import inductor

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from triton_host import triton_on_host

WARPS = 4
# These are usual blocks for a pointwise kernel, a tiled one, and a reduction with a loop.
BLOCKS = [
    {"XBLOCK": 1024},
    {"XBLOCK": 32, "YBLOCK": 32},
    {"XBLOCK": 1, "R0_BLOCK": 1024},
]


def sass_length(cubin: bytes) -> int:
    with tempfile.NamedTemporaryFile() as file:
        file.write(cubin)
        file.flush()
        command = triton.knobs.nvidia.nvdisasm.path, "-c", file.name
        text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    main, *parts = re.split(r"(?m)^(\$\S+):$", text)
    bodies = dict(zip(parts[::2], parts[1::2], strict=True))

    def count(code: str) -> int:
        own = len(re.findall(r"/\*[0-9a-f]{4,}\*/\s+(?!NOP)\S", code))
        return own + sum(count(bodies[name]) for name in re.findall(r"CALL\S* `\((\S+)\)", code))

    return count(main)


def instructions(kernel: Any, arguments: dict[str, Any]) -> int:
    names = {name for name in kernel.jit.arg_names if name.endswith("BLOCK")}
    sides = next(sides for sides in BLOCKS if sides.keys() == names)
    if "persistent_reduction(" in kernel.source:
        sides = {"XBLOCK": 1}
    meta = kernel.meta
    source = triton.compiler.ASTSource(
        kernel.jit, meta["signature"], meta["constants"] | sides, meta["configs"][0]
    )
    target = triton.backends.compiler.GPUTarget("cuda", 90, 32)
    options = {"num_warps": WARPS, "debug": True, "sanitize_overflow": False}
    blocks = (-(-arguments.get(f"{a}numel", 1) // sides.get(f"{a.upper()}BLOCK", 1)) for a in "xy")
    cubin = triton.compile(source, target, options).asm["cubin"]
    return math.prod(blocks) * WARPS * 32 * sass_length(cubin)


def on_triton(function: Any, shapes: list[Any], is_dynamic: bool, ours: Any) -> tuple[float, float]:
    """Returns the ratio of instructions at the real shape, and the time to generate our kernels."""
    launches: list[Any] = []
    counts = []
    for settings in ({}, ours):
        with triton_on_host(lambda *launch: launches.append(launch)):
            compiled = torch.compile(function, dynamic=is_dynamic, **settings)
            start = time.process_time()
            for shape in shapes[not is_dynamic :]:
                launches.clear()
                compiled(torch.empty(shape))
            seconds = time.process_time() - start
            counts.append(sum(instructions(*launch) for launch in launches))
    return counts[1] / counts[0], seconds


def on_cpp(function: Any, shapes: list[Any], is_dynamic: bool, ours: Any) -> tuple[float, float]:
    """Returns the median ratio of calls made in turn, and our time to compile without g++."""
    torch._dynamo.reset()
    x = torch.randn(shapes[0])
    own, new = (torch.compile(function, dynamic=is_dynamic, **settings) for settings in ({}, ours))

    def timed(compiled: Any) -> float:
        start = time.process_time()
        compiled(x)
        return time.process_time() - start

    timed(own)
    seconds = timed(new)
    torch.testing.assert_close(new(x), function(x))
    return statistics.median(timed(new) / timed(own) for _ in range(100)), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs")
    parser.add_argument("names", nargs="*")
    parser.add_argument("--cpp", action="store_true")
    args = parser.parse_args()
    file, measure = runpy.run_path(args.programs), on_cpp if args.cpp else on_triton
    torch.set_num_threads(1)
    torch._inductor.config.fx_graph_cache = torch._functorch.config.enable_autograd_cache = False
    # The first compilation of a process loads much.
    measure(lambda x: x.t().flatten() * 2, [(11, 13)] * 2, True, {"backend": inductor.backend})
    for mode in ("static", "dynamic"):
        ratios, shares = [], []
        for name in args.names or file["PROGRAMS"]:
            function, *shapes = file["PROGRAMS"][name]
            if mode == "dynamic" and name in file.get("STATIC_ONLY", ()):
                continue
            report = inductor.InductorReport()
            settings = {"backend": inductor.backend, "options": {"report": report}}
            ratio, seconds = measure(function, shapes, mode == "dynamic", settings)
            ours = sum(kernel.seconds for kernel in report)
            ratios.append(ratio)
            shares.append(ours / seconds)
            print(
                f"{mode:8}{name:20}{ratios[-1]:5.2f}  {ours * 1000:4.0f} ms of {seconds:.1f} s",
                flush=True,
            )
        mean, share = statistics.geometric_mean(ratios), statistics.mean(shares)
        print(
            f"{mode}: {mean:.2f}, at worst {max(ratios):.2f}; our share of the time is {share:.0%}"
        )


if __name__ == "__main__":
    main()
