"""A BF16 GEMM of 2048 x 2048 x 2048, by the depth of the pipeline and the kind of load."""

import torch
import triton
import triton.language as tl
from family import CHECK, gemm, output, plural, randn, run, tile_origin
from triton.tools.tensor_descriptor import TensorDescriptor

M, N, K = (128, 128, 384) if CHECK else (2048, 2048, 2048)
TILE = (128, 128, 64, 4)  # BM, BN, BK, warps


@triton.jit
def gemm_descriptors(a, b, c, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    row, col = tile_origin(m, n, BM, BN)
    acc = tl.zeros((BM, BN), tl.float32)
    for at in range(0, k, BK):
        acc = tl.dot(a.load([row, at]), b.load([at, col]), acc)
    c.store([row, col], acc.to(tl.bfloat16))


def gemm_tma(a, b, bm, bn, bk, warps, stages):
    c = output(M, N, dtype=a.dtype)
    blocks = (a, [bm, bk]), (b, [bk, bn]), (c, [bm, bn])
    descriptors = [TensorDescriptor.from_tensor(x, block) for x, block in blocks]
    grid = (M // bm * (N // bn),)
    gemm_descriptors[grid](*descriptors, M, N, K, bm, bn, bk, num_warps=warps, num_stages=stages)
    return c


if __name__ == "__main__":
    inputs = randn(M, K, dtype=torch.bfloat16), randn(K, N, dtype=torch.bfloat16)
    members = [(f"pointers, {plural(s, 'stage')}", gemm, (*TILE, s)) for s in range(1, 6)]
    members += [(f"TMA, {s} stages", gemm_tma, (*TILE, s)) for s in (2, 4)]
    run(members, torch.matmul, inputs, rtol=1e-2, atol=1e-2)
