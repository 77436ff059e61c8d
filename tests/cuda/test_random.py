import random

import pytest
from cuda_checks import KERNELS, needs_clang, spoil_multipliers, unmeasured
from random_cuda import outcomes

from egraph_simp.errors import Error
from egraph_simp.frontend.parsing.tokens import tokenize

pytestmark = needs_clang


def test_random_kernels_agree_with_the_compiler():
    agreed, failures = outcomes(range(5))
    assert not failures, failures[0]
    assert agreed > 60


def test_the_comparison_notices_a_wrong_multiplier(monkeypatch):
    spoil_multipliers(monkeypatch)
    assert outcomes([1005])[1]


def mutated(text, generator):
    pieces = [token.text + "\n" * (token.kind == "directive") for token in tokenize(text)]
    strays = ["(", ")", "{", "}", ";", "\n#if X\n", "\n#endif\n", '"', "/*", "\0", "é", "0", "&"]
    for _ in range(generator.randint(1, 2)):
        at = generator.randrange(len(pieces))
        new = generator.choice([[], [generator.choice(pieces)], [generator.choice(strays)]])
        pieces[at : at + generator.randint(0, 1)] = new
    return " ".join("\n" * piece.startswith("#") + piece for piece in pieces)


@pytest.mark.parametrize("name", ["permute_struct", "macro_stencil"])
def test_damaged_files_give_a_result_or_an_error(name):
    generator, text, refused = random.Random(name), (KERNELS / f"{name}.cu").read_text(), 0
    for _ in range(6):
        try:
            unmeasured(mutated(text, generator))
        except Error:
            refused += 1
    assert 0 < refused < 6
