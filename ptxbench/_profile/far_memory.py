"""L2 and DRAM as one SM meets them, with all the other SMs at work too."""

from collections.abc import Sequence
from math import log
from random import Random
from typing import NamedTuple

from .chip import Chip, Constants
from .coalescing import LINE, SECTOR
from .traffic import Reuse

_SHARED_BY = 1.5  # Lines with more readers than this count as read at one time.
_SURE_L1 = 1 / 8  # About what is left of it when shared memory takes all that it can.
_FETCHED_TOGETHER = 2  # Sectors that DRAM reads for one.
LINES_OF_A_WARP = 4  # That a load of bench's asks for.
SLOWEST_OF_A_WARP = 1 + 1 / 2 + 1 / 3 + 1 / 4  # Of so many exponential delays with a mean of 1.
CROWDING = 3  # A load's wait in the queues grows with this power of their unit's busy share.


class Passage(NamedTuple):
    """What a stream's sectors cost an SM."""

    writes: bool
    l2_cycles: float  # For each sector that is read.
    dram_cycles: float
    from_dram: float  # Sectors through DRAM for each that passes through L2.
    contenders: float  # SMs whose atomics take turns with this one's.
    cold: float  # The share of its reads that have to wait for DRAM.
    stays_in_l1: bool  # An earlier block on the SM has fetched it.


def passages(
    chip: Chip, streams: Sequence[Reuse], mhz: float, at_work: float, at_once: int, waves: float
) -> list[Passage]:
    """`at_work` SMs hold `at_once` clusters."""
    constants = chip.constants

    def cycles_for_a_sector(gb_per_s: float) -> float:
        return SECTOR * at_work * mhz / (1000 * gb_per_s) if gb_per_s else 0

    far = [_through_dram(each, streams, constants, at_once) for each in streams]
    stored = sum(own for own, each in zip(far, streams, strict=True) if each.writes)
    share = _dram_share(constants, stored / max(1, sum(far)))
    found = []
    for own, stream in zip(far, streams, strict=True):
        is_merged = stream.sharers > _SHARED_BY and not stream.writes
        l2_bytes = constants.merged_l2_bytes if is_merged else constants.l2_bytes
        from_dram = own / stream.through_l2
        is_small = stream.distinct * SECTOR <= _SURE_L1 * constants.l1_kib * 1024
        found.append(
            Passage(
                stream.writes,
                cycles_for_a_sector(l2_bytes * chip.sms * constants.mhz / 1000),
                cycles_for_a_sector((chip.product.memory_gb_per_s or 0) * share),
                from_dram,
                at_work * stream.hottest_line,
                min(1, max(from_dram, stream.foreign / waves)),
                stream.is_common and is_small and waves >= 2,
            )
        )
    return found


def _through_dram(
    stream: Reuse, streams: Sequence[Reuse], constants: Constants, at_once: int
) -> float:
    """In sectors. Each half of L2 keeps copies of the other's lines, so only half is sure room."""
    room, distinct = constants.l2_mib * 2**20 / SECTOR / 2, min(stream.distinct, stream.through_l2)
    everything = sum(each.distinct for each in streams)
    if stream.writes:  # What is written last stays in L2, beside what is read last.
        written = sum(each.distinct for each in streams if each.writes)
        kept = min(1, room / written, 2 * room / everything)
        return distinct * (1 - kept + stream.is_patchy)
    own_share = everything / sum(each.distinct * each.sharers for each in streams)
    again = sum(
        sectors * min(1, max(0, min(everything, distance * at_once * own_share) / room - 1))
        for distance, sectors in stream.read_again.items()
    )
    fetched = max(distinct, min(stream.span, distinct * _FETCHED_TOGETHER * stream.lines_a_sector))
    return fetched * stream.foreign + again / stream.sharers


def _dram_share(constants: Constants, stores: float) -> float:
    """The parabola through loads alone, a copy, and stores alone."""
    ends = (1 - stores) * constants.dram_share + stores * constants.dram_store_share
    dip = (constants.dram_share + constants.dram_store_share) / 2 - constants.dram_copy_share
    return ends - 4 * stores * (1 - stores) * dip


def l2_work(constants: Constants, writes: bool, sectors: float, lines: float, whole: bool) -> float:
    """In sectors read. `whole` says that the bytes fill their sectors."""
    if not writes:
        return max(sectors, lines * constants.l2_request_cost)
    each = constants.l2_store_cost if whole else constants.l2_partial_store_cost
    return max(sectors * each, lines * constants.l2_store_request_cost)


class Latencies:
    """They vary, and a warp or a barrier waits for the slowest. They are drawn from one seed."""

    def __init__(self, constants: Constants) -> None:
        self._constants, self._draw = constants, Random(0).random

    def of_a_load(self, lines: float, cold: float, l2_busy: float, dram_busy: float) -> float:
        constants, lines = self._constants, max(1, lines)
        wide = min(1, (lines - 1) / (LINES_OF_A_WARP - 1))
        near = constants.l2_latency + wide * constants.l2_spread
        slowest = -log(1 - self._draw() ** (1 / lines))
        in_l2: float = constants.l2_queue_cycles * l2_busy**CROWDING
        in_dram: float = constants.dram_queue_cycles * dram_busy**CROWDING
        queued = ((1 - cold) * in_l2 + cold * in_dram) * slowest / SLOWEST_OF_A_WARP
        further = constants.dram_latency - constants.l2_latency
        return near + queued + cold * (further + (slowest - 1) * constants.dram_spread)


def lines_of(sectors: float) -> float:
    return sectors * SECTOR / LINE
