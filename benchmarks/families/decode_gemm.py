"""16 tokens times BF16 weights of 8192 x 8192, by the tile, the stages and the split of K."""

import torch
import triton
import triton.language as tl
from family import CHECK, output, plural, randn, run

M = 16
N, K = (256, 1024) if CHECK else (8192, 8192)
# BN, BK, stages, parts of K
CONFIGS = [
    (256, 64, 3, 1),
    (128, 64, 2, 1),
    (64, 32, 1, 1),
    (64, 64, 3, 1),
    (64, 256, 4, 1),
    (32, 128, 4, 1),
    (128, 64, 3, 4),
    (64, 64, 3, 16),
]


@triton.jit
def decode(
    x, w, y, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, SPLIT: tl.constexpr
):
    rows = tl.arange(0, BM)
    cols = tl.program_id(0) * BN + tl.arange(0, BN)
    ks = tl.program_id(1) * BK + tl.arange(0, BK)
    x_tile = x + rows[:, None] * k + ks[None, :]
    w_tile = w + cols[None, :] * k + ks[:, None]  # N x K, as in torch.nn.Linear
    acc = tl.zeros((BM, BN), tl.float32)
    for _ in range(0, k, BK * SPLIT):
        acc = tl.dot(tl.load(x_tile), tl.load(w_tile), acc)
        x_tile += BK * SPLIT
        w_tile += BK * SPLIT
    y_tile = y + rows[:, None] * n + cols[None, :]
    if SPLIT == 1:
        tl.store(y_tile, acc)
    else:
        tl.atomic_add(y_tile, acc, sem="relaxed")


def linear(x, w, bn, bk, stages, split):
    y = output(M, N, dtype=torch.float32) if split == 1 else torch.zeros(M, N).cuda()
    decode[N // bn, split](x, w, y, N, K, M, bn, bk, split, num_warps=4, num_stages=stages)
    return y


def label(bn, bk, stages, split):
    return f"{M}x{bn}x{bk}, {plural(stages, 'stage')}" + (f", split K {split}" if split > 1 else "")


if __name__ == "__main__":
    inputs = randn(M, K, dtype=torch.bfloat16), randn(N, K, dtype=torch.bfloat16)
    members = [(label(*c), linear, c) for c in CONFIGS]
    run(members, torch.nn.functional.linear, inputs, rtol=1e-3, atol=1e-2)
