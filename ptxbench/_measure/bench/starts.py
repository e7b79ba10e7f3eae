"""The cycles between blocks and between launches, from the stamps that the blocks leave."""

from dataclasses import replace

import numpy as np

from ..._base.arrays import Array
from ..._gpu.machine import GpuMachine
from ..._kernels.bench.starts import Starts
from ..._kernels.contract import Assembled
from ..._results.rows.bench import BenchRow
from ..timing import LaunchTiming

_LAUNCHES, _IN_A_GRAPH = 5, 200


def timed_starts(row: BenchRow, starts: Starts, code: Assembled, machine: GpuMachine) -> BenchRow:
    program = starts.timed(code, "random")
    if starts.of_launches:
        graphs = [chunk.stamps for chunk in machine.sustain(program, 1, _IN_A_GRAPH, 0)]
        cycles = np.array([_between_launches(stamps) for stamps in graphs])
    else:
        launches = machine.time(program, 1, _LAUNCHES)[0]
        cycles = np.array([_between_blocks(x, bool(starts.shared_bytes)) for x in launches])
    return replace(
        row,
        evidence=machine.evidence,
        latency_cycles=float(np.median(cycles)),
        noise=float(cycles.std(ddof=1) / cycles.mean()),
        warps=starts.threads // 32,
    )


def _between_blocks(stamps: Array, in_turn: bool) -> float:
    """On one SM, from the end of a block to the start of the next, or else from start to start."""
    if not in_turn:
        return 1 / LaunchTiming.of(stamps, 1).per_clk_sm
    ordered = np.sort(stamps, order=["sm", "start_cycle"])
    gaps = ordered["start_cycle"][1:] - ordered["end_cycle"][:-1]
    return float(np.median(gaps[np.diff(ordered["sm"]) == 0]))


def _between_launches(stamps: Array) -> float:
    """From the start of one to the start of the next, by the clock of the first block's SM."""
    first = np.sort(stamps[stamps["sm"] == stamps["sm"][0, 0]]["start_cycle"])
    return float(first[-1] - first[0]) / (len(stamps) - 1)
