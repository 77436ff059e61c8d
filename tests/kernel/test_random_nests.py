"""Random loop nests: the interpreter, the optimised kernel and its CUDA must all agree."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kernel_checks import assert_same
from random_kernels import random_arguments, random_kernel

import egraph_simp as es
from egraph_simp import kernels
from egraph_simp.errors import Undefined
from egraph_simp.lowering.kernels.compare import difference


def defined_cases(kernel, rng, count):
    for _ in range(count):
        args = random_arguments(rng)
        try:
            yield args, kernels.run(kernel, args, backend="interpreter")
        except Undefined:
            continue


@settings(max_examples=40)
@given(st.integers(0, 2**32), st.sampled_from([es.QUICK_FUEL, 100]), st.sampled_from([1, 16]))
def test_optimising_keeps_the_meaning(seed, fuel, max_live):
    rng = random.Random(seed)
    before = random_kernel(rng, rng.choice([3, 6, 12]))
    after = kernels.optimize(before, fuel=fuel, max_live=max_live)
    for args, _ in defined_cases(before, rng, 4):
        assert_same(before, after, args)


@pytest.mark.parametrize("seed", range(4))
def test_the_printed_result_does_what_the_interpreter_says_of_the_original(seed):
    rng = random.Random(seed)
    before = random_kernel(rng)
    args, expected = next(defined_cases(before, rng, 20))
    found = kernels.run(kernels.optimize(before), args, backend="host")
    assert [difference(expected[name], found[name]) for name in expected] == [None] * 4
