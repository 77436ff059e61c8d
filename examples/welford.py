"""Mean and variance of each column of a matrix, by Welford's method, four columns a thread.

Each column has its own count, and all four are always equal. The optimiser sees that, keeps one,
and converts it to a float once a row. With `reciprocal` it also divides only once a row.

    python examples/welford.py
"""

import numpy as np

import egraph_simp as es
from egraph_simp import kernels

LANES, THREADS = 4, 32


def welford() -> kernels.Kernel:
    k = kernels.Builder("welford")
    rows, groups = k.parameter("rows", "int32", 1, 65536), k.parameter("groups", "int32", 1, 4096)
    x, keep = k.buffer("x", "float32"), k.buffer("keep", "bool")
    means, variances = k.buffer("means", "float32"), k.buffer("variances", "float32")

    group = k.let("group", k.blockIdx.x * k.blockDim.x + k.threadIdx.x)
    with k.if_(group >= groups):
        k.return_()
    count = k.local("count", "int32", LANES)
    mean, m2 = k.local("mean", "float32", LANES), k.local("m2", "float32", LANES)
    with k.loop("row", rows) as row, k.loop("v", LANES, unroll=True) as v, k.if_(keep[row]):
        value = k.let("value", x[(row * groups + group) * LANES + v])
        count[v] += 1
        delta = k.let("delta", value - mean[v])
        mean[v] += delta / kernels.apply("float32", count[v])
        m2[v] += delta * (value - mean[v])
    with k.loop("lane", LANES, unroll=True) as lane:
        means[group * LANES + lane] = mean[lane]
        variances[group * LANES + lane] = m2[lane] / kernels.apply("float32", count[lane])
    return k.build(grid=es.ceildiv(groups, THREADS), block=THREADS)


def main() -> None:
    rng = np.random.default_rng(0)
    rows, groups = 500, 40
    x = rng.normal(10, 2, (rows, groups * LANES)).astype(np.float32)
    keep = rng.random(rows) < 0.8
    empty = {name: np.zeros(groups * LANES, np.float32) for name in ("means", "variances")}
    args = {"rows": rows, "groups": groups, "x": x, "keep": keep, **empty}

    original = welford()
    exact = kernels.optimize(original)
    fast = kernels.optimize(original, allow=["reciprocal"])
    print(kernels.to_cuda(fast))

    same = kernels.verify(original, exact, args)
    assert same.ok, same.mismatch
    print(f"Without permissions every bit is the same (backend: {same.backend}).")
    for name, kernel in (("exact", exact), ("reciprocal", fast)):
        found = kernels.run(kernel, args)
        np.testing.assert_allclose(found["means"], x[keep].mean(0, dtype=float), rtol=1e-5)
        np.testing.assert_allclose(found["variances"], x[keep].var(0, dtype=float), rtol=1e-4)
        print(f"The {name} kernel agrees with NumPy's mean and variance.")


if __name__ == "__main__":
    main()
