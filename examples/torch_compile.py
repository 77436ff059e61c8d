"""Lets `torch.compile` use egraph-simp in place of Inductor's own index simplification.

    python examples/torch_compile.py

It replaces a private method of Inductor, as found in torch 2.13.
"""

import contextlib
from unittest import mock

import sympy
import torch
from torch._inductor.sizevars import SizeVarAllocator

import egraph_simp as es
from egraph_simp.interop import from_sympy, range_facts, to_sympy


@contextlib.contextmanager
def simplified_indices(fuel=es.DEFAULT_FUEL):
    """Yields a list, which gains a pair (before, after) for each index that is simplified."""
    inductors_own = SizeVarAllocator._simplify_with_ranges
    log = []

    def simplify_with_ranges(sizevars, index, loops):
        index = sizevars.simplify(index)
        sizes = sizevars.shape_env.var_to_range
        ranges = {s: (sizes[s].lower, sizes[s].upper) for s in index.free_symbols if s in sizes}
        try:
            term = from_sympy(index, ranges | dict(loops))
            facts = range_facts(term)
            result = to_sympy(es.simplify(term, assume=facts, fuel=fuel), facts, inductor=True)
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


def shuffle_and_partition(x):
    """A pixel shuffle, then the cut into windows of a Swin transformer."""
    x = torch.nn.functional.pixel_shuffle(x, 2).permute(0, 2, 3, 1)
    batch, height, width, channels = x.shape
    x = x.reshape(batch, height // 7, 7, width // 7, 7, channels).transpose(2, 3)
    return x.reshape(-1, 49, channels) * 2


def main():
    x = torch.randn(2, 12, 14, 14, generator=torch.Generator().manual_seed(0))
    with simplified_indices() as log:
        output = torch.compile(shuffle_and_partition)(x)
    torch.testing.assert_close(output, shuffle_and_partition(x), rtol=0, atol=0)
    changed = dict.fromkeys(pair for pair in log if pair[0] != pair[1])
    for before, after in changed:
        print(f"{before}\n  -> {after}")
    print(f"The outputs are equal. {len(changed)} of {len(set(log))} indices changed.")


if __name__ == "__main__":
    main()
