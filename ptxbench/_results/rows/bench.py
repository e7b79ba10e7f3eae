"""The row of bench."""

from dataclasses import dataclass, field

from .kernels import Audit


@dataclass(frozen=True, kw_only=True)
class BenchRow:
    """A row that failed a check has a message and no figures."""

    id: str
    instruction: str  # or the name of a user's file
    variant: str | None = None  # what tells it from the instruction's other rows
    group: str
    target: str
    verdict: str = "native"  # or unsupported
    evidence: str = "assembled"
    verified: bool | None = None  # None: no result was computed, or none is defined
    sass: list[str] = field(default_factory=list)  # the opcodes of the timed loop
    sass_counts: dict[str, float] = field(default_factory=dict)  # in one repetition
    listing: list[str] | None = None  # the timed loop, for what was asked by name
    audit: Audit | None = None
    latency_cycles: float | None = None
    per_clk_sm: float | None = None  # counted per thread
    ops_per_clk_sm: float | None = None  # of an MMA
    bytes_per_clk_sm: float | None = None
    gb_per_s: float | None = None
    level: str | None = None
    working_set_bytes: int | None = None
    warps: int | None = None  # on each SM
    sm_mhz: float | None = None
    noise: float | None = None
    message: str | None = None
    device: int | None = None

    @property
    def is_bandwidth(self) -> bool:
        """Whether its rate is best told in GB/s."""
        return self.group in ("global", "access")

    @property
    def name(self) -> str:
        return f"{self.instruction}, {self.variant}" if self.variant else self.instruction
