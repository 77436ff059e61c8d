"""How the time to optimise a kernel grows with its length.

    python bench/kernel_scaling.py [--fuel F]

The kernels are a seeded mix of guarded loop nests over tiled, permuted and padded tensors, no two
with the same shapes, and one that is a single long loop body. Times are CPU seconds, for the
short kernels a mean of five. It exits with 1 if 200 statements take over 2 s, or 2,000 over 15
times as long.
"""

import argparse
import random
import statistics
import sys
import time

import egraph_simp as es
from egraph_simp import kernels
from egraph_simp.ir.structure import statements

SMALL, LARGE = 200, 2000
SECONDS, GROWTH = 2, 15


def permute(k, rng, x, y, n, first):
    """Ten statements, counting the loop, the guard and the load."""
    c, h, w = rng.choice([3, 24, 64, 96]), rng.randint(5, 60), rng.randint(5, 60)
    with k.loop("i", first, n * c * h * w, k.gridDim.x * k.blockDim.x) as i:
        copy(k, rng, x, y, i, c, h, w)


def copy(k, rng, x, y, i, c, h, w):
    """Nine statements."""
    channel, column = k.let("c", i % c), k.let("w", i // c % w)
    row, image = k.let("h", i // (c * w) % h), k.let("b", i // (c * w * h))
    source = k.let("source", ((image * c + channel) * h + row) * w + column)
    with k.if_(column < w - rng.randint(0, 2)):
        y[((image * h + row) * w + column) * c + channel] = k.let("value", x[source]) * 2


def reduce(k, rng, x, y, n, first):
    """Ten statements."""
    lanes, width = rng.choice([2, 4, 8]), rng.randint(3, 200) * 8
    total = k.mutable("total", "float32")
    with k.loop("r", n) as r, k.loop("v", lanes, unroll=True) as v:
        at = k.let("at", (r * width + first % width) * lanes + v)
        with k.if_(at // lanes // width < n - 1):
            total.value += x[at + first // width * rng.randint(1, 99)]
    y[first] = total.value


def kernel(size, one_loop, seed=0):
    rng, k = random.Random(size + seed), kernels.Builder("long")
    n, x, y = k.parameter("n", "int32", 1, 64), k.buffer("x", "float32"), k.buffer("y", "float32")
    first = k.blockIdx.x * k.blockDim.x + k.threadIdx.x
    if one_loop:
        with k.loop("i", first, n * 4096, k.gridDim.x * k.blockDim.x) as i:
            for _ in range(size // 9):
                copy(k, rng, x, y, i, *(rng.randint(3, 60) for _ in range(3)))
    for _ in range(0 if one_loop else size // 10):
        rng.choice([permute, reduce])(k, rng, x, y, n, first)
    return k.build(grid=1024, block=256)


def seconds(built, fuel):
    start = time.process_time()
    kernels.optimize(built, fuel=fuel)
    return time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--fuel", type=float, default=es.DEFAULT_FUEL)
    fuel = parser.parse_args().fuel
    seconds(kernel(20, False), fuel)  # imports and rule loading are paid once a process
    print("| Kernel | Statements | Seconds | Statements | Seconds | Growth |")
    print("|---" * 6 + "|")
    met = True
    for name, one_loop in (("many nests", False), ("one loop", True)):
        built = [kernel(size, one_loop) for size in (SMALL, LARGE)]
        counts = [sum(1 for _ in statements(b.body)) for b in built]
        small = statistics.mean(seconds(kernel(SMALL, one_loop, seed), fuel) for seed in range(5))
        large = seconds(built[1], fuel)
        cells = [name, counts[0], f"{small:.2f}", counts[1], f"{large:.2f}", f"{large / small:.1f}"]
        print(f"| {' | '.join(map(str, cells))} |")
        met &= small <= SECONDS and large <= GROWTH * small
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
