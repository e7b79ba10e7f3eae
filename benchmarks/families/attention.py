"""Non-causal FP16 flash attention, forward: 32 heads of 2048 tokens, head size 128."""

import math

import torch
import triton
import triton.language as tl
from family import CHECK, output, plural, randn, run

HEADS, TOKENS = (1, 256) if CHECK else (32, 2048)
HEAD_SIZE = 128
# BM, BN, warps, stages
CONFIGS = [
    (16, 32, 4, 2),
    (32, 32, 2, 2),
    (64, 32, 4, 2),
    (64, 64, 4, 1),
    (64, 64, 4, 3),
    (128, 64, 4, 2),
    (128, 64, 8, 3),
    (128, 128, 8, 2),
]


@triton.jit
def flash_forward(q, k, v, o, tokens, scale, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    head = tl.program_id(1) * tokens * D + tl.arange(0, D)[None, :]
    mine = head + (tl.program_id(0) * BM + tl.arange(0, BM))[:, None] * D
    theirs = head + tl.arange(0, BN)[:, None] * D
    queries = tl.load(q + mine)
    peak = tl.full((BM,), -float("inf"), tl.float32)
    total = tl.zeros((BM,), tl.float32)
    acc = tl.zeros((BM, D), tl.float32)
    for at in range(0, tokens, BN):
        scores = tl.dot(queries, tl.trans(tl.load(k + at * D + theirs)))
        new_peak = tl.maximum(peak, tl.max(scores, 1) * scale)
        weights = tl.exp2(scores * scale - new_peak[:, None])
        decay = tl.exp2(peak - new_peak)
        total = total * decay + tl.sum(weights, 1)
        acc = tl.dot(weights.to(tl.float16), tl.load(v + at * D + theirs), acc * decay[:, None])
        peak = new_peak
    tl.store(o + mine, (acc / total[:, None]).to(tl.float16))


def attention(q, k, v, bm, bn, warps, stages):
    o = output(*q.shape, dtype=q.dtype)
    scale = math.log2(math.e) / math.sqrt(HEAD_SIZE)
    flash_forward[TOKENS // bm, HEADS](
        q, k, v, o, TOKENS, scale, HEAD_SIZE, bm, bn, num_warps=warps, num_stages=stages
    )
    return o


def label(bm, bn, warps, stages):
    return f"{bm}x{bn}, {warps} warps, {plural(stages, 'stage')}"


if __name__ == "__main__":
    inputs = [randn(HEADS, TOKENS, HEAD_SIZE, dtype=torch.float16) for _ in "qkv"]
    members = [(label(*c), attention, c) for c in CONFIGS]
    run(members, torch.nn.functional.scaled_dot_product_attention, inputs, rtol=2e-3, atol=1e-3)
