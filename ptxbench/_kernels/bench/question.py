"""What one row of `bench` asks, and the workloads that answer it."""

from dataclasses import dataclass

from ..contract import Workload

GROUPS = (
    *("arithmetic", "conversion", "warp", "sync", "shared", "global"),
    *("access", "atomic", "launch", "tensor-memory"),
)


@dataclass(frozen=True, kw_only=True)
class Question:
    group: str
    instruction: str
    variant: str | None = None  # what tells it from the instruction's other rows
    latency: Workload | None = None  # timed for the cycles of one repetition
    throughput: Workload | None = None  # timed for the work that an SM does in a clock
    bytes_each: float | None = None  # that one unit of that work moves
    latency_gives_rate: bool = False  # one kernel answers both questions, as a user's does
    level: str | None = None
    working_set_bytes: int | None = None
    is_named: bool = False  # the user asked for it by name, so the row shows its machine code
    remark: str | None = None  # why a figure is not of the instruction alone
    helper: Workload | None = None  # an instruction that closes the chain; its latency is taken off


@dataclass(frozen=True)
class Chip:
    """What the sizes of the buffers follow."""

    sms: int
    l2_bytes: int
    free_bytes: int
    most_shared_bytes: int = 0  # of one block

    def level(self, working_set_bytes: int) -> str | None:
        """Between these, a level is left unsaid: a part of the set hits, and the rest misses."""
        if working_set_bytes <= 32 << 10:
            return "l1"
        # An SM sees half of a large GPU's L2, and the two halves may hold copies.
        if 512 << 10 <= working_set_bytes <= self.l2_bytes // 3:
            return "l2"
        return "dram" if working_set_bytes >= 4 * self.l2_bytes else None

    def largest(self, times_l2: int) -> int:
        """A Jetson shares its memory with the system, which keeps most of what is free."""
        return min(times_l2 * self.l2_bytes, self.free_bytes // 4)


def size_in_words(size: int) -> str:
    return f"{size / (1 << 20):.4g} MiB" if size >= 1 << 20 else f"{size / 1024:.4g} KiB"
