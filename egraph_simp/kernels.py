"""Build a kernel, optimise it, print it as CUDA, and check the result by launching it.

>>> from egraph_simp import kernels
>>> k = kernels.Builder("fill")
>>> out = k.buffer("out", "int32")
>>> with k.loop("i", 8) as i:
...     out[i // 4 * 4 + i % 4] = i // 8
>>> print(kernels.to_cuda(kernels.optimize(k.build(grid=1, block=1))))
// Launch with grid (1, 1, 1) and block (1, 1, 1).
extern "C" __global__ void __launch_bounds__(1)
fill(int* out)
{
    for (int i = 0; i < 8; ++i) {
        out[i] = 0;
    }
}
<BLANKLINE>
"""

from egraph_simp.errors import Error
from egraph_simp.ir.builder import Builder
from egraph_simp.ir.dependence import loops_of
from egraph_simp.ir.optimize import optimize
from egraph_simp.ir.statements import Kernel
from egraph_simp.lowering.launch.verify_kernels import run, verify
from egraph_simp.lowering.text.kernel import to_cuda
from egraph_simp.terms.expr import Expr, Operand, call

__all__ = ["Builder", "Kernel", "apply", "loops_of", "optimize", "run", "to_cuda", "verify"]


def apply(function: str, *operands: Operand) -> Expr:
    """A function of the text notation, such as the conversion "float32" or the bit cast "bits"."""
    if not isinstance(function, str):
        raise Error(f"a function is given by its name, not as {function!r}")
    return call(function, *operands)
