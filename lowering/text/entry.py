"""The symbol of a printed kernel. It has C linkage, so it cannot overload a function of CUDA's."""

from __future__ import annotations

from egraph_simp.ir.statements import Call, Kernel
from egraph_simp.ir.structure import statements
from egraph_simp.lowering.text.names import identifier

_MATH = """
    acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh cospi cyl_bessel_i0
    cyl_bessel_i1 erf erfc erfcinv erfcx erfinv exp exp10 exp2 expm1 fdim fdivide floor fmax fmin
    fmod frexp hypot ilogb j0 j1 jn ldexp lgamma llrint llround log log10 log1p log2 logb lrint
    lround modf nan nearbyint nextafter norm norm3d norm4d normcdf normcdfinv pow rcbrt remainder
    remquo rhypot rint rnorm rnorm3d rnorm4d round rsqrt scalbln scalbn sin sincos sincospi sinh
    sinpi sqrt tan tanh tgamma trunc y0 y1 yn
"""
_OTHERS = """
    labs llabs umin umax llmin llmax ullmin ullmax saturate mulhi mul24 umul24
    clock clock64 free malloc memcpy memset printf vprintf dim3 half half2 nv std size_t ptrdiff_t
    div exit gamma index rand random remove select time
"""
_VECTORS = "char uchar short ushort int uint long ulong longlong ulonglong float double"
_DECLARED = frozenset(
    (
        *(name + suffix for name in _MATH.split() for suffix in ("", "f")),
        *(name + lanes for name in _VECTORS.split() for lanes in "1234"),
        *_OTHERS.split(),
    )
)


def entry_name(kernel: Kernel) -> str:
    """Returns the kernel's own name where C++ and CUDA allow it, else one that recalls it."""
    called = {s.function for s in statements(kernel.body) if isinstance(s, Call)}
    name = identifier(kernel.name)
    while name in _DECLARED or name in called:
        name += "_kernel"
    return name
