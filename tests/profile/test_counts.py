"""Wavefronts and sectors."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptxbench._profile.coalescing import IDLE, collision, sectors, wavefronts
from tests.profile.kit import line_with, profiled, transposed, zeros

LANES = np.arange(32)


@pytest.mark.parametrize(
    ("addresses", "size", "needed", "ideal"),
    [
        # These are the conflicts whose cycles bench measures.
        *((4 * ways * LANES, 4, ways, 1) for ways in (1, 2, 4, 8, 16, 32)),
        (8 * LANES, 8, 2, 2),
        (32 * LANES, 16, 8, 4),
        # Nsight Compute on an H100, in thread 373160 of NVIDIA's forum.
        (32 * (LANES % 16), 16, 8, 4),
        (32 * (LANES // 16), 16, 2, 2),
        (LANES, 1, 1, 1),
        (132 * LANES, 4, 1, 1),
        (8 * (LANES // 2), 8, 1, 1),
        (np.where(LANES < 8, 16 * LANES, IDLE), 16, 1, 1),
    ],
)
def test_the_wavefronts_of_a_load(addresses, size, needed, ideal):
    assert [x.item() for x in wavefronts(addresses[None], size, reads=True)] == [needed, ideal]


def test_lanes_at_one_address_share_a_wavefront_unless_they_are_atomics():
    assert wavefronts(0 * LANES[None], 4, reads=False).needed == 1
    assert wavefronts(0 * LANES[None], 4, reads=False, merges=False).needed == 32


def test_the_lanes_that_collide_are_named():
    assert collision(np.where(np.isin(LANES, (3, 20)), 128 * LANES + 36, 4 * LANES), 4) == (
        [3, 9, 20],
        9,
    )


@given(st.lists(st.integers(-40, 300), min_size=64, max_size=64), st.sampled_from([1, 4, 8, 16]))
def test_the_counts_equal_those_of_plain_loops(places, size):
    addresses = np.array([size * x if x >= 0 else IDLE for x in places]).reshape(2, 32)
    found, stored = sectors(addresses, size), wavefronts(addresses, size, reads=False)
    for warp, own in enumerate(addresses.tolist()):
        assert found.needed[warp] == len({x // 32 for x in own if x != IDLE})
        assert found.lines[warp] == len({x // 128 for x in own if x != IDLE})
        lanes, total = min(32, 128 // size), 0
        for first in range(0, 32, lanes):
            starts = [x for x in own[first : first + lanes] if x != IDLE]
            words = {(x + byte) // 4 for x in starts for byte in range(size)}
            total += max(Counter(word % 32 for word in words).values(), default=0)
        assert stored.needed[warp] == total


@pytest.mark.parametrize(("stride", "each"), [(1, 4), (2, 8), (8, 32), (0, 1)])
def test_sectors_by_stride(stride, each):
    row = profiled("copy", [zeros(8 << 10), zeros(1 << 10), stride], 8, 128)
    assert (line_with(row, "the load").load_sectors, row.store_sectors) == (32 * each, 32 * 4)
    assert row.load_sectors_ideal == 32 * min(each, 4)


def test_loads_that_the_assembler_merges_count_as_it_made_them():
    """The PTX has 64 loads in each step, and an H100 counts 48 wavefronts."""
    row = profiled("tiled", [zeros(64, 64), zeros(64, 64), zeros(64, 64), 64], (2, 2), 1024)
    line = line_with(row, "the products")
    assert line.shared_wavefronts == line.shared_wavefronts_ideal == 4 * 32 * 2 * 48


@pytest.mark.parametrize(("pitch", "ways"), [(24, 1), (16, 2), (64, 8)])
def test_wmma_counts_as_the_loads_that_it_becomes(pitch, ways):
    row = profiled("fragments", [zeros(512, dtype=np.uint32), zeros(256), pitch], 1, 32)
    assert row.shared_wavefronts - row.shared_wavefronts_ideal == 4 * (ways - 1)
    # Each of four loads takes 16 bytes from eight rows, and each of four stores 32.
    assert (row.load_sectors, row.store_sectors, row.tensor_ops) == (32, 32, 2 * 16**3)


def test_a_sample_stands_for_the_whole_grid():
    row = transposed("tiled<32>")
    warps = 2048**2 // 32
    assert row.simulated_blocks < row.blocks / 10
    assert (row.shared_wavefronts, row.shared_wavefronts_ideal) == (33 * warps, 2 * warps)
    assert row.load_sectors == row.store_sectors == 4 * warps
    assert line_with(row, "= tile[").colliding_lanes == list(range(32))


def test_a_local_array_is_counted_and_named():
    row = profiled("indexed", [zeros(1 + 2640 * 256), 1, 2], 2640, 256)
    assert row.stack_bytes == 1024
    assert line_with(row, "the array").local_bytes == 2640 * 256 * 1024
    assert (row.bound, row.remedies[0].kind) == ("local", "local")
    assert "does not fit in L1" in row.notes[0]
