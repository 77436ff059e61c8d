import math
import runpy
import shutil
from pathlib import Path

import pytest

torch = pytest.importorskip("torch", reason="torch is not installed")
EXAMPLE = Path(__file__).parents[2] / "examples" / "torch_compile.py"


@pytest.mark.skipif(not shutil.which("g++"), reason="g++ is not installed")
def test_torch_compile_uses_our_indices_and_gives_the_same_outputs():
    from torch._inductor.utils import run_and_get_cpp_code

    shape = 64, 96, 28, 28  # at this size, careless coefficients leave 64 bits
    example = runpy.run_path(str(EXAMPLE))
    program, x = example["reshape_chain"], torch.arange(math.prod(shape)).float().reshape(shape)
    with example["simplified_indices"]() as log:
        output, code = run_and_get_cpp_code(torch.compile(program), x)
    assert torch.equal(output, program(x)) and "cpp_fused" in code
    assert any(example["cost"](after) < example["cost"](before) for before, after in log)
