"""What the Triton families share: their inputs, their launches and a plain GEMM kernel.

A family does one job in several ways. With no argument it launches each member once at the full
size, and no other kernel. With `check` it compares each member with PyTorch at a tiny size.
"""

import sys

import torch
import triton
import triton.language as tl

if sys.argv[1:] not in ([], ["check"]):
    sys.exit(f"usage: {sys.argv[0]} [check]")
CHECK = sys.argv[1:] == ["check"]
torch.manual_seed(0)


def randn(*shape, dtype):
    return torch.randn(shape).to(dtype).cuda()


def output(*shape, dtype):
    if CHECK:  # an element that is never written must not pass
        return torch.full(shape, torch.nan, dtype=dtype).cuda()
    return torch.empty(shape, dtype=dtype, device="cuda")


def plural(count, noun):
    return f"{count} {noun}{'' if count == 1 else 's'}"


def run(members, reference, inputs, *, rtol, atol):
    """Launch each (label, function, configuration) as `function(*inputs, *configuration)`."""
    expected = reference(*(x.cpu().float() for x in inputs)) if CHECK else None
    failed = False
    for label, function, configuration in members:
        print(label, flush=True)
        result = function(*inputs, *configuration)
        torch.cuda.synchronize()
        if CHECK and not torch.allclose(result.cpu().float(), expected, rtol=rtol, atol=atol):
            print(f"mismatch: {label}", file=sys.stderr)
            failed = True
    if failed:
        sys.exit(1)


@triton.jit
def tile_origin(m, n, BM: tl.constexpr, BN: tl.constexpr):
    """Walk the tiles in bands of eight rows, so that neighbours share operands in L2."""
    per_band = 8 * tl.cdiv(n, BN)
    first = tl.program_id(0) // per_band * 8
    within = tl.program_id(0) % per_band
    height = tl.minimum(tl.cdiv(m, BM) - first, 8)
    return (first + within % height) * BM, within // height * BN


@triton.jit
def gemm_pointers(a, b, c, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    row, col = tile_origin(m, n, BM, BN)
    rows = row + tl.arange(0, BM)
    cols = col + tl.arange(0, BN)
    ks = tl.arange(0, BK)
    a_tile = a + rows[:, None] * k + ks[None, :]
    b_tile = b + ks[:, None] * n + cols[None, :]
    acc = tl.zeros((BM, BN), tl.float32)
    for _ in range(0, k, BK):
        acc = tl.dot(tl.load(a_tile), tl.load(b_tile), acc)
        a_tile += BK
        b_tile += BK * n
    tl.store(c + rows[:, None] * n + cols[None, :], acc.to(c.dtype.element_ty))


def gemm(a, b, bm, bn, bk, warps, stages):
    """Multiply row-major matrices whose sizes are multiples of the tile's."""
    (m, k), n = a.shape, b.shape[1]
    c = output(m, n, dtype=a.dtype)
    grid = (m // bm * (n // bn),)
    gemm_pointers[grid](a, b, c, m, n, k, bm, bn, bk, num_warps=warps, num_stages=stages)
    return c
