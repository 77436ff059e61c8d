"""The launches that no GPU takes. A rewriting may rest on these limits, so none may be broken."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from egraph_simp.errors import Error
from egraph_simp.lowering.launch import gpu, nvrtc

MAX_SHARED_BYTES = 227 << 10  # for one block, on sm_90 and sm_100; the others have less

_TOO_LARGE = re.compile(r"uses too much .*|Formal parameter space overflowed .*")


@dataclass(frozen=True)
class Limits:
    """What a kernel's own declaration adds to the limits of the hardware."""

    threads: int | None = None  # in a block
    cluster: Sequence[int] = (1, 1, 1)
    shared_bytes: int = 0  # static

    def check(self, grid: Sequence[int], block: Sequence[int], shared_bytes: int) -> None:
        if self.threads and (count := math.prod(block)) > self.threads:
            raise Error(f"a block has {count} threads, but __launch_bounds__ allows {self.threads}")
        if any(blocks % size for blocks, size in zip(grid, self.cluster, strict=True)):
            raise Error(f"the grid {grid} is not made of whole clusters of {self.cluster}")
        if (total := self.shared_bytes + shared_bytes) > MAX_SHARED_BYTES:
            raise Error(
                f"a block needs {total} bytes of shared memory, {self.shared_bytes} of them static,"
                f" but no GPU has more than {MAX_SHARED_BYTES}"
            )


def limits_in(cubin: nvrtc.Cubin, name: str) -> Limits:
    symbol = cubin.symbols[name]
    head = cubin.ptx.partition(f".entry {symbol}(")[2].partition("{")[0]
    shapes = {
        directive: (*map(int, sizes.split(",")), 1, 1)[:3]
        for directive, sizes in re.findall(r"\.(maxntid|reqnctapercluster) (\d+(?:, \d+)*)", head)
    }
    threads = math.prod(shapes["maxntid"]) if "maxntid" in shapes else None
    return Limits(threads, shapes.get("reqnctapercluster", (1, 1, 1)), cubin.shared_bytes(symbol))


def limits_of(source: str, name: str) -> Limits:
    """For the host, whose compiler knows nothing of them. Without NVRTC none is known."""
    if not nvrtc.available():
        return Limits()
    try:
        return limits_in(nvrtc.compile_cubin(source, options=gpu.OPTIONS, kernels=[name]), name)
    except nvrtc.CompileError as error:
        if found := _TOO_LARGE.search(str(error)):
            raise Error(f"no GPU can run {name}: {found[0]}") from None
        return Limits()  # The host's compiler has standard headers, and may yet accept it.
