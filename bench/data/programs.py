"""Programs for `torch.compile` that move data as real layers do. The hook was tuned on these.

PROGRAMS gives each a function of one tensor, a small shape and a real one. The two differ in every
size that is free, so that a dynamic kernel meets new divisors.
"""

import torch
import torch.nn.functional as F


def reshape_chain(x):
    return x.transpose(1, 3).reshape(-1, 21).t().reshape(-1, 16).t().flatten() * 2


def flip_roll_chain(x):
    return x.flip(1, 2).transpose(1, 2).reshape(-1, 21).flip(0).t().reshape(-1, 12).roll(5, 1) * 2


def window_partition(x):
    b, h, w, c = x.shape
    x = torch.roll(x, (-3, -3), (1, 2)).view(b, h // 7, 7, w // 7, 7, c)
    return x.permute(0, 1, 3, 2, 4, 5).reshape(-1, 49, c) * 2


def channel_shuffle(x):
    b, c, h, w = x.shape
    return x.view(b, 3, c // 3, h, w).transpose(1, 2).reshape(b, c, h, w).relu()


def patchify(x):
    b, c, h, w = x.shape
    x = x.view(b, c, h // 14, 14, w // 14, 14)
    return x.permute(0, 2, 4, 3, 5, 1).reshape(b, -1, 196 * c) * 2


def repeat_kv(x):
    b, h, s, d = x.shape
    return x[:, :, None].expand(b, h, 7, s, d).reshape(b, h * 7, s, d).transpose(1, 2).contiguous()


def pixel_shuffle(x):
    return F.pixel_shuffle(x, 3) * 2


def unfold(x):
    return F.unfold(x, 3, padding=1)


def reflection_pad(x):
    return F.pad(x, (3, 3, 3, 3), mode="reflect")


def avg_pool(x):
    return F.avg_pool2d(x, 3, 2, 1)


def tile_flip(x):
    return x.repeat(1, 2, 3).flip(1).reshape(-1, 35).t().contiguous()


PROGRAMS = {
    "reshape_chain": (reshape_chain, (64, 96, 28, 28), (128, 48, 56, 56)),
    "flip_roll_chain": (flip_roll_chain, (8, 12, 14, 14), (128, 48, 56, 56)),
    "window_partition": (window_partition, (5, 35, 35, 72), (128, 56, 56, 96)),
    "channel_shuffle": (channel_shuffle, (11, 120, 19, 19), (256, 240, 28, 28)),
    "patchify": (patchify, (9, 4, 126, 126), (256, 3, 224, 224)),
    "repeat_kv": (repeat_kv, (3, 2, 150, 80), (8, 4, 2000, 96)),
    "pixel_shuffle": (pixel_shuffle, (3, 45, 50, 70), (16, 108, 135, 240)),
    "unfold": (unfold, (5, 12, 30, 30), (32, 48, 56, 56)),
    "reflection_pad": (reflection_pad, (5, 20, 67, 67), (32, 48, 150, 150)),
    "avg_pool": (avg_pool, (5, 24, 75, 75), (64, 96, 110, 110)),
    "tile_flip": (tile_flip, (14, 90, 65), (70, 300, 350)),
}
STATIC_ONLY = {"reshape_chain", "flip_roll_chain"}  # dynamic, Inductor alone needs minutes
