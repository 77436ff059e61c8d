"""Random loop nests: the interpreter, the optimised kernel and its CUDA must all agree."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from random_kernels import defined_cases, interpreted, random_kernel

import egraph_simp as es
from egraph_simp import kernels
from egraph_simp.lowering.launch.compare import difference


def differences(expected, found):
    return [name + place for name in expected if (place := difference(expected[name], found[name]))]


@settings(max_examples=40)
@given(st.integers(0, 2**32), st.sampled_from([es.QUICK_FUEL, 100]), st.sampled_from([1, 16]))
def test_optimising_keeps_the_meaning(seed, fuel, max_live):
    rng = random.Random(seed)
    before = random_kernel(rng, rng.choice([3, 6, 12]))
    after = kernels.optimize(before, fuel=fuel, max_live=max_live)
    for args, expected in defined_cases(before, rng, 4):
        assert not differences(expected, interpreted(after, args))


@pytest.mark.parametrize("seed", range(4))
def test_the_printed_result_does_what_the_interpreter_says_of_the_original(seed):
    rng = random.Random(seed)
    before = random_kernel(rng)
    args, expected = next(defined_cases(before, rng, 20))
    found = kernels.run(kernels.optimize(before), args, backend="host")
    assert not differences(expected, found)
