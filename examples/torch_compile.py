"""Compiles a chain of reshapes with cheaper index arithmetic, on the GPU if there is one.

python examples/torch_compile.py
"""

import torch

from egraph_simp.interop import inductor


def reshape_chain(x):
    return x.transpose(1, 3).reshape(-1, 21).t().reshape(-1, 16).t().flatten() * 2


def main():
    x = torch.randn(64, 96, 28, 28, device="cuda" if torch.cuda.is_available() else "cpu")
    with inductor.enabled() as report:
        output = torch.compile(reshape_chain)(x)
    torch.testing.assert_close(output, reshape_chain(x), rtol=0, atol=0)
    print(f"The output equals eager PyTorch's.\n{report}")


if __name__ == "__main__":
    main()
