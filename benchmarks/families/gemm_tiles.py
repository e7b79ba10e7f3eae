"""A BF16 GEMM of 4096 x 4096 x 4096, by the size of the tile and the number of warps."""

import torch
from family import CHECK, gemm, randn, run

M, N, K = (128, 256, 128) if CHECK else (4096, 4096, 4096)
# BM, BN, BK, warps, stages
CONFIGS = [
    (32, 32, 32, 4, 3),
    (64, 64, 32, 4, 3),
    (64, 64, 64, 8, 3),
    (64, 128, 64, 4, 3),
    (128, 128, 32, 4, 3),
    (128, 128, 64, 4, 3),
    (128, 128, 64, 8, 3),
    (128, 256, 64, 8, 3),
]

if __name__ == "__main__":
    inputs = randn(M, K, dtype=torch.bfloat16), randn(K, N, dtype=torch.bfloat16)
    members = [("{}x{}x{}, {} warps, {} stages".format(*c), gemm, c) for c in CONFIGS]
    run(members, torch.matmul, inputs, rtol=1e-2, atol=1e-2)
