"""Builds the kernel of bench/data/kernels/im2col.cu, optimises it, and verifies the result.

The loop over `k` divides its index three times. It becomes three nested loops that do not divide.
"""

import numpy as np

import egraph_simp as es
from egraph_simp import kernels

RANGES = {
    "N": (1, 8),
    "C": (1, 128),
    "H": (7, 128),
    "W": (7, 128),
    "KH": (1, 7),
    "KW": (1, 7),
    "stride": (1, 4),
    "pad": (0, 3),
}


def im2col(ranges=RANGES):
    k = kernels.Builder("im2col")
    image, columns = k.buffer("image", "float32"), k.buffer("columns", "float32")
    sizes = [k.parameter(name, "int32", *ends) for name, ends in ranges.items()]
    batch, channels, height, width, kernel_h, kernel_w, stride, pad = sizes
    out_h = k.let("OH", (height + 2 * pad - kernel_h) // stride + 1)
    out_w = k.let("OW", (width + 2 * pad - kernel_w) // stride + 1)
    p = k.let("p", k.blockIdx.x * k.blockDim.x + k.threadIdx.x)
    with k.if_(p >= batch * out_h * out_w):
        k.return_()
    with k.loop("k", channels * kernel_h * kernel_w) as i:
        ow, oh = k.let("ow", p % out_w), k.let("oh", p // out_w % out_h)
        n = k.let("n", p // (out_w * out_h))
        kw, kh = k.let("kw", i % kernel_w), k.let("kh", i // kernel_w % kernel_h)
        c = k.let("c", i // (kernel_w * kernel_h))
        h, w = k.let("h", oh * stride - pad + kh), k.let("w", ow * stride - pad + kw)
        inside = k.let("inside", (h >= 0) & (h < height) & (w >= 0) & (w < width))
        row = ((n * channels + c) * kernel_h + kh) * kernel_w + kw
        pixel = image[((n * channels + c) * height + h) * width + w]
        columns[(row * out_h + oh) * out_w + ow] = es.where(inside, pixel, 0.0)
    return k.build(grid=562, block=256)


def arguments(n, c, h, w, kernel_h, kernel_w, stride, pad):
    pixels = n * ((h + 2 * pad - kernel_h) // stride + 1) * ((w + 2 * pad - kernel_w) // stride + 1)
    return {
        "image": np.arange(1, 1 + n * c * h * w, dtype="f"),
        "columns": np.full(pixels * c * kernel_h * kernel_w, -1, "f"),
        **dict(zip(RANGES, (n, c, h, w, kernel_h, kernel_w, stride, pad), strict=True)),
    }


if __name__ == "__main__":
    before = im2col()
    after = kernels.optimize(before)
    print(kernels.to_cuda(after))
    print(kernels.verify(before, after, arguments(2, 3, 11, 9, 3, 5, 2, 1)))
