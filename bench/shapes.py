"""Large and explosive inputs, by size. The scaling benchmark and the tests share them."""

import functools

import egraph_simp as es

X, Y = es.var("x", 0, 1023), es.var("y", 0, 63)


def names(count: int) -> list[es.Expr]:
    return [es.var(f"v{i}", 0, 255) for i in range(count)]


def text_sum(terms: int) -> str:
    """Each variable comes twice, so half of the additions can go."""
    return " + ".join(f"v{i % (terms // 2)}*{i % 7 + 1}" for i in range(terms))


def grow(term: es.Expr, step: int) -> es.Expr:
    """One more operation on top of `term`, as a compiler builds an index."""
    match step % 5:
        case 0:
            return term * (step % 4 + 2)
        case 1:
            return term + Y
        case 2:
            return term // (step % 3 + 2)
        case 3:
            return term + X
    return term % (step + 4099)


def deep(depth: int) -> es.Expr:
    return functools.reduce(grow, range(depth), X)


def shared(levels: int) -> es.Expr:
    """Three nodes a level, and 2**levels paths."""
    term = X
    for level in range(levels):
        term = (term + Y) // 3 + term if level % 2 else es.min(term * 2, term + Y)
    return term


def many(count: int) -> list[es.Expr]:
    return [(X * 64 + Y + i * 64) // 64 * (i % 9 + 2) + (X * 64 + Y) % 64 for i in range(count)]


def cuda_file(lines: int) -> str:
    """Transposes of ten lines each, no two of one shape."""
    return "".join(
        f"""__global__ void transpose{k}(const float* in, float* out, int count) {{
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) {{
    int w = i % {k + 3};
    int h = i / {k + 3} % 14;
    int c = i / {k + 3} / 14;
    out[(h * {k + 3} + w) * 64 + c] = in[(c * 14 + h) * {k + 3} + w];
  }}
}}

"""
        for k in range(lines // 10)
    )


def sum_under_remainder(terms: int) -> es.Expr:
    return sum(v * (i * 6 + 1) for i, v in enumerate(names(terms))) % 96


def nested_extrema(depth: int) -> es.Expr:
    term = X
    for i, v in enumerate(names(depth)):
        term = (es.min, es.max)[i % 2](term + i % 3, v)
    return term


def nested_choices(depth: int) -> es.Expr:
    term = X
    for i, v in enumerate(names(depth)):
        term = es.where(v + Y > i, term // (v - i + Y), term % 7)
    return term


def product_of_sums(factors: int) -> es.Expr:
    """Expanded, it would have 3**factors terms."""
    return functools.reduce(es.Expr.__mul__, [v + X + 1 for v in names(factors)])


def xor_chain(terms: int) -> es.Expr:
    return functools.reduce(es.Expr.__xor__, [v & Y for v in names(terms // 2) * 2])


EXPLOSIVE = {
    "sum of 200 under a remainder": (sum_under_remainder, 200),
    "min and max 50 deep": (nested_extrema, 50),
    "guarded divisions 40 deep": (nested_choices, 40),
    "product of 40 sums": (product_of_sums, 40),
    "xor of 40 masks": (xor_chain, 40),
}
