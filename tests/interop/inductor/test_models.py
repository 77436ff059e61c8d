"""Whole models, forward and backward, against eager PyTorch."""

import pytest

torch = pytest.importorskip("torch", reason="torch is not installed")
pytest.importorskip("triton", reason="triton is not installed")

import torch.nn.functional as F  # noqa: E402
from torch import nn  # noqa: E402
from triton_host import triton_on_host  # noqa: E402

from egraph_simp.interop import inductor  # noqa: E402


class SwinBlock(nn.Module):
    """A block with shifted windows, from the third stage of Swin-T."""

    def __init__(self, channels=384, heads=12):
        super().__init__()
        self.heads, self.norm = heads, nn.LayerNorm(channels)
        self.qkv, self.out = nn.Linear(channels, channels * 3), nn.Linear(channels, channels)
        self.bias = nn.Parameter(torch.randn(heads, 49, 49))

    def forward(self, x):
        b, h, w, c = x.shape
        y = self.norm(x).roll((-3, -3), (1, 2)).view(b, h // 7, 7, w // 7, 7, c)
        y = y.transpose(2, 3).reshape(-1, 49, c)
        q, k, v = self.qkv(y).view(-1, 49, 3, self.heads, c // self.heads).permute(2, 0, 3, 1, 4)
        y = ((q * 0.18) @ k.mT + self.bias).softmax(-1) @ v
        y = self.out(y.transpose(1, 2).reshape(-1, 49, c)).view(b, h // 7, w // 7, 7, 7, c)
        return x + y.transpose(2, 3).reshape(b, h, w, c).roll((3, 3), (1, 2))


class ShuffleUnit(nn.Module):
    """A unit from the second stage of ShuffleNet V2, and the pooling after it."""

    def __init__(self, half=58):
        super().__init__()
        self.branch = nn.Sequential(
            nn.Conv2d(half, half, 3, padding=1, groups=half, bias=False),
            nn.BatchNorm2d(half),
            nn.Conv2d(half, half, 1),
            nn.Tanh(),
        )

    def forward(self, x):
        b, c, h, w = x.shape
        kept, changed = x.chunk(2, 1)
        y = torch.cat([kept, self.branch(changed)], 1).view(b, 2, c // 2, h, w)
        return F.avg_pool2d(y.transpose(1, 2).reshape(b, c, h, w), 3, 2, 1)


class GroupedQueryAttention(nn.Module):
    """The attention of Qwen2-0.5B: 14 heads share 2 keys and values, with rotary positions."""

    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(896, 18 * 64)
        self.turn = nn.Parameter(torch.randn(2, 512, 64))

    def forward(self, x):
        b, s, _ = x.shape
        q, k, v = self.qkv(x).view(b, s, 18, 64).transpose(1, 2).split([14, 2, 2], 1)
        cos, sin = self.turn[:, :s]
        q, k = (t * cos + torch.cat([-t[..., 32:], t[..., :32]], -1) * sin for t in (q, k))
        k, v = (t[:, :, None].expand(b, 2, 7, s, 64).reshape(b, 14, s, 64) for t in (k, v))
        is_past = torch.arange(s)[:, None] >= torch.arange(s)
        weights = torch.where(is_past, q @ k.mT / 8, -1e9).softmax(-1)
        return (weights @ v).transpose(1, 2).reshape(b, s, 896)


def outputs_and_gradients(function, model, x):
    y = function(x)
    weights = torch.linspace(-1, 1, y.numel()).view(y.shape)
    return y, *torch.autograd.grad(y, [x, *model.parameters()], weights)


@pytest.mark.parametrize(
    ("kind", "shapes"),
    [
        (SwinBlock, [(2, 14, 14, 384)]),
        (ShuffleUnit, [(3, 116, 28, 28)]),
        (GroupedQueryAttention, [(2, 75, 896), (3, 50, 896)]),
    ],
)
def test_a_model_matches_eager(kind, shapes):
    torch.manual_seed(0)
    model = kind()
    with triton_on_host() as kernels, inductor.enabled() as report:
        compiled = torch.compile(model, fullgraph=True)
        for shape in shapes:
            x = torch.randn(shape, requires_grad=True)
            if shape is shapes[0] and len(shapes) > 1:
                torch._dynamo.mark_dynamic(x, [0, 1])
            got, wanted = (outputs_and_gradients(f, model, x) for f in (compiled, model))
            for a, b in zip(got, wanted, strict=True):
                torch.testing.assert_close(
                    a, b, rtol=1e-3, atol=1e-4 * max(b.abs().max().item(), 1)
                )
    assert not [kernel.error for kernel in report if kernel.error]
    assert sum(kernel.cost_after < kernel.cost_before for kernel in report) >= 4
    assert any("tl.uint32" in kernel.source for kernel in kernels)
