"""The softmax of each of 4096 rows of 8192 floats, by the way a program covers its row."""

import torch
import triton
import triton.language as tl
from family import CHECK, output, plural, randn, run

ROWS, COLS = (3, 2048) if CHECK else (4096, 8192)
RESIDENT = 2 if CHECK else 2 * 132  # two programs on each SM of an H100


@triton.jit
def softmax_row(x, y, row, cols, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    values = tl.load(x + row * cols + at, mask=at < cols, other=-float("inf"))
    powers = tl.exp(values - tl.max(values))
    tl.store(y + row * cols + at, powers / tl.sum(powers), mask=at < cols)


@triton.jit
def whole_row(x, y, rows, cols, BLOCK: tl.constexpr):
    softmax_row(x, y, tl.program_id(0), cols, BLOCK)


@triton.jit
def persistent(x, y, rows, cols, BLOCK: tl.constexpr):
    for row in tl.range(tl.program_id(0), rows, tl.num_programs(0), num_stages=3):
        softmax_row(x, y, row, cols, BLOCK)


@triton.jit
def online(x, y, rows, cols, BLOCK: tl.constexpr):
    first = tl.program_id(0) * cols + tl.arange(0, BLOCK)
    peak = -float("inf")
    total = 0.0
    for at in range(0, cols, BLOCK):
        values = tl.load(x + first + at)
        new_peak = tl.maximum(peak, tl.max(values))
        total = total * tl.exp(peak - new_peak) + tl.sum(tl.exp(values - new_peak))
        peak = new_peak
    for at in range(0, cols, BLOCK):
        tl.store(y + first + at, tl.exp(tl.load(x + first + at) - peak) / total)


@triton.jit
def three_passes(x, y, rows, cols, BLOCK: tl.constexpr):
    first = tl.program_id(0) * cols + tl.arange(0, BLOCK)
    peaks = tl.full((BLOCK,), -float("inf"), tl.float32)
    for at in range(0, cols, BLOCK):
        peaks = tl.maximum(peaks, tl.load(x + first + at))
    peak = tl.max(peaks)
    totals = tl.zeros((BLOCK,), tl.float32)
    for at in range(0, cols, BLOCK):
        totals += tl.exp(tl.load(x + first + at) - peak)
    total = tl.sum(totals)
    for at in range(0, cols, BLOCK):
        tl.store(y + first + at, tl.exp(tl.load(x + first + at) - peak) / total)


def softmax(x, kernel, programs, block, warps):
    y = output(ROWS, COLS, dtype=x.dtype)
    kernel[(programs,)](x, y, ROWS, COLS, block, num_warps=warps)
    return y


MEMBERS = [
    *(
        (f"whole row, {plural(w, 'warp')}", softmax, (whole_row, ROWS, COLS, w))
        for w in (1, 4, 8, 16)
    ),
    ("online, blocks of 128, 4 warps", softmax, (online, ROWS, 128, 4)),
    ("online, blocks of 1024, 4 warps", softmax, (online, ROWS, 1024, 4)),
    ("three passes, blocks of 1024, 4 warps", softmax, (three_passes, ROWS, 1024, 4)),
    ("persistent, 8 warps, 3 stages", softmax, (persistent, RESIDENT, COLS, 8)),
]

if __name__ == "__main__":
    inputs = [randn(ROWS, COLS, dtype=torch.float32)]
    run(MEMBERS, lambda x: x.softmax(1), inputs, rtol=1e-4, atol=1e-9)
