"""Small structs that divide by multiplying. A kernel that uses one declares it for itself.

With k = 31 + ceil(log2(d)), the multiplier m = ceil(2**k / d) is below 2**32, and its excess
e = m*d - 2**k is below 2**(k - 31). So x*e < 2**k, and x*m >> k is x // d, for x up to 2**31.
"""

from __future__ import annotations

import re

from egraph_simp.terms.c_types import Integer

DIVISOR, SIGNED_DIVISOR = Integer("Divisor", 32, False), Integer("SignedDivisor", 32, True)

_DECLARATIONS = {
    DIVISOR: """\
// Divides by a multiplication. Exact for x up to 2^31, and d from 1 to 2^31.
struct Divisor {
\tunsigned shift, inverse;
\t__device__ explicit Divisor(unsigned d)
\t\t: shift(63 - __clz(d - 1)), inverse(((1ull << shift) - 1) / d + 1) {}
\t__device__ unsigned quotient(unsigned x) const { return 1ull * x * inverse >> shift; }
};""",
    SIGNED_DIVISOR: """\
// Divides by a multiplication. Exact wherever x / d is defined.
struct SignedDivisor {
\tunsigned shift, inverse, sign;
\t__device__ explicit SignedDivisor(int d) : sign(d >> 31) {
\t\tconst unsigned size = max((d ^ sign) - sign, 1u);
\t\tshift = 63 - __clz(size - 1);
\t\tinverse = ((1ull << shift) - 1) / size + 1;
\t}
\t__device__ int quotient(int x) const {
\t\tconst unsigned size = x < 0 ? 0u - x : x, flip = (x >> 31) ^ sign;
\t\treturn (unsigned(1ull * size * inverse >> shift) ^ flip) - flip;
\t}
};""",
}
WORDS = frozenset(re.findall(r"\w+", re.sub(r"//.*", "", "\n".join(_DECLARATIONS.values()))))
"""No macro may have one of these names."""


def declaration(kind: Integer, indent: str) -> list[str]:
    return _DECLARATIONS[kind].replace("\t", indent).split("\n")
