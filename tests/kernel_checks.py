"""What the tests of kernels ask of a result."""

import numpy as np

from egraph_simp import kernels
from egraph_simp.ir.scope import walk
from egraph_simp.ir.structure import statements, values
from egraph_simp.lowering.launch.compare import difference
from egraph_simp.terms.expr import postorder


def ints(size=16, start=0):
    return np.arange(start, start + size, dtype=np.int32)


def assert_same(before, after, args):
    expected = kernels.run(before, args, backend="interpreter")
    found = kernels.run(after, args, backend="interpreter")
    for name in expected:
        assert difference(expected[name], found[name]) is None, name


def optimized(builder, *cases, block=1, **settings):
    """The builder's kernel, optimised, after the interpreter has agreed on each case."""
    before = builder.build(grid=1, block=block)
    after = kernels.optimize(before, **settings)
    assert cases
    for args in cases:
        assert_same(before, after, args)
    return after


def depths(kernel, *families):
    """For each operation of these kinds, as it is written, how many loops are around it."""
    return [
        len(scope.loops)
        for statement, scope in walk(kernel.body)
        for node in postorder(values(statement))
        if node.args and (not families or node.op.family in families)
    ]


def all_of(kernel, kind):
    return [statement for statement in statements(kernel.body) if isinstance(statement, kind)]
