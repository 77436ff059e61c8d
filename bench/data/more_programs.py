"""More programs in the form of programs.py. They were written after the hook was tuned."""

import torch
import torch.nn.functional as F


def patch_merging(x):
    parts = [x[:, 0::2, 0::2], x[:, 1::2, 0::2], x[:, 0::2, 1::2], x[:, 1::2, 1::2]]
    return torch.cat(parts, -1).flatten(1, 2) * 2


def pixel_unshuffle(x):
    return F.pixel_unshuffle(x, 3) + 1


def grid_partition(x):
    b, c, h, w = x.shape
    x = x.view(b, c, 7, h // 7, 7, w // 7).permute(0, 3, 5, 2, 4, 1)
    return x.reshape(-1, 49, c) * 2


def circular_pad(x):
    return F.pad(x, (2, 2, 2, 2), mode="circular") * 2


def replicate_pad(x):
    return F.pad(x, (1, 2, 1, 2), mode="replicate")


def tubelets(x):
    b, t, h, w = x.shape
    x = x.view(b, t // 2, 2, h // 12, 12, w // 12, 12).permute(0, 1, 3, 5, 2, 4, 6)
    return x.reshape(b, -1, 288) + 1


def relative_shift(x):
    b, h, q, k = x.shape
    return F.pad(x, (1, 0)).view(b, h, k + 1, q)[:, :, 1:].reshape(b, h, q, k) * 2


def frames(x):
    return x.unfold(-1, 400, 160).transpose(1, 2).flatten(2) * 2


def interleaved_rotary(x):
    return torch.stack([-x[..., 1::2], x[..., ::2]], -1).flatten(-2).transpose(1, 2) + 1


def head_means(x):
    b, s, c = x.shape
    return x.view(b, s, 6, c // 6).transpose(1, 2).reshape(b, 6, -1).mean(-1)


PROGRAMS = {
    "patch_merging": (patch_merging, (3, 10, 10, 24), (64, 56, 56, 96)),
    "pixel_unshuffle": (pixel_unshuffle, (3, 5, 30, 42), (16, 12, 405, 720)),
    "grid_partition": (grid_partition, (3, 20, 21, 21), (64, 96, 56, 56)),
    "circular_pad": (circular_pad, (3, 5, 20, 20), (32, 48, 90, 90)),
    "replicate_pad": (replicate_pad, (3, 5, 20, 20), (32, 48, 150, 150)),
    "tubelets": (tubelets, (3, 6, 36, 36), (32, 16, 216, 216)),
    "relative_shift": (relative_shift, (3, 5, 20, 33), (16, 10, 384, 500)),
    "frames": (frames, (3, 2, 2000), (32, 6, 48000)),
    "interleaved_rotary": (interleaved_rotary, (3, 5, 20, 12), (8, 24, 1500, 80)),
    "head_means": (head_means, (3, 20, 60), (256, 197, 384)),
}
