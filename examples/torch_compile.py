"""Lets `torch.compile` use egraph-simp in place of Inductor's own index simplification.

    python examples/torch_compile.py

It replaces a private method of Inductor, as found in torch 2.13.
"""

import contextlib
from unittest import mock

import sympy
import torch
from torch._inductor.sizevars import SizeVarAllocator
from torch.utils._sympy.functions import FloorDiv, ModularIndexing, PythonMod

import egraph_simp as es
from egraph_simp.interop import from_sympy, range_facts, to_sympy


@contextlib.contextmanager
def simplified_indices(fuel=es.DEFAULT_FUEL):
    """Yields a list, which gains a pair (before, after) for each index that is simplified."""
    inductors_own = SizeVarAllocator._simplify_with_ranges
    log = []

    def simplify_with_ranges(sizevars, index, loops):
        index = sizevars.simplify(index)
        try:
            term = from_sympy(index, {**sizevars.shape_env.var_to_range, **loops})
            facts = range_facts(term)
            # With dynamic shapes no range shows that a kernel's indices have 32 bits.
            simple = es.simplify(term, assume=facts, fuel=fuel, no_new_overflow=True)
            result = to_sympy(simple, facts, inductor=True)
        except es.Error:  # a float, or a loop of no iterations
            return inductors_own(sizevars, index, loops)
        log.append((index, sympy.expand(result)))  # Inductor reads strides off a flat sum
        return log[-1][1]

    # A cached graph would have been compiled without us.
    with (
        mock.patch.object(SizeVarAllocator, "_simplify_with_ranges", simplify_with_ranges),
        torch._inductor.config.patch(fx_graph_cache=False),
        torch._functorch.config.patch(enable_autograd_cache=False),
    ):
        yield log


def cost(*indices):
    """The portable cost of computing the indices together."""
    # Whatever its signs, a ModularIndexing is to count as a division and a remainder.
    with sympy.evaluate(False):
        spelt = [index.replace(ModularIndexing, _quotient_and_remainder) for index in indices]
    return es.Simplifier().report(from_sympy(spelt), fuel=0).cost_before


def _quotient_and_remainder(base, divisor, modulus):
    quotient = base if divisor == 1 else FloorDiv(base, divisor)
    return PythonMod(quotient, modulus)


def reshape_chain(x):
    return x.transpose(1, 3).reshape(-1, 21).t().reshape(-1, 16).t().flatten() * 2


def main():
    x = torch.randn(2, 12, 14, 14, generator=torch.Generator().manual_seed(0))
    with simplified_indices() as log:
        output = torch.compile(reshape_chain)(x)
    torch.testing.assert_close(output, reshape_chain(x), rtol=0, atol=0)
    changed = dict.fromkeys(pair for pair in log if pair[0] != pair[1])
    for before, after in changed:
        print(f"{before}\n  -> {after}\n  cost {cost(before)} -> {cost(after)}")
    print(f"The outputs are equal. {len(changed)} of {len(set(log))} indices changed.")


if __name__ == "__main__":
    main()
