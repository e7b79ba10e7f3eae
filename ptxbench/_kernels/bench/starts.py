"""What it costs to start a block and a launch. The kernel does nothing but read its clocks."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ..._base.templates import render
from ..._facts.targets import Target
from ..contract import Assembled, CountedLoop, Unchecked, Workload
from ..launch import ENTRY, Given, Machine, Program
from .question import Chip, Question
from .repeated import file_name

BLOCK, LAUNCH = "start of a block", "start of a launch"
IN_TURN, SIDE_BY_SIDE = "after one ends", "beside others"
_WAVES = 256


@dataclass(frozen=True, kw_only=True)
class Starts(Workload):
    template = "bench/starts.cu.j2"

    threads: int
    blocks: int
    shared_bytes: int = 0  # enough of it leaves room for only one block on an SM
    of_launches: bool = False

    @property
    def id(self) -> str:
        return file_name(self.target, "starts")

    @property
    def work_per_pass(self) -> int:
        return 1

    def source(self) -> str:
        return render(self.template, kernel=self, entry=ENTRY)

    def expected(self, probe: Mapping[str, int]) -> CountedLoop:
        return CountedLoop("", 0)

    def timed(self, code: Assembled, data: str) -> Program:
        return Program(
            ptx=code.ptx,
            cubin=code.cubin,
            grid=(self.blocks, 1, 1),
            threads=self.threads,
            shared_bytes=self.shared_bytes,
            arguments=(Given.STAMPS,),
        )

    def check(self, code: Assembled, machine: Machine, model: Machine) -> str | None:
        raise Unchecked("it has no result")


def start_questions(target: Target, chip: Chip | None) -> Iterator[Question]:
    sms, crowding_out = (chip.sms, chip.most_shared_bytes) if chip else (1, 0)
    for how, shared_bytes in (IN_TURN, crowding_out), (SIDE_BY_SIDE, 0):
        for threads in (32, 256, 1024) if how == IN_TURN else (32, 128):
            starts = Starts(
                target=target, threads=threads, blocks=_WAVES * sms, shared_bytes=shared_bytes
            )
            variant = f"{how}, {threads} threads"
            yield Question(group="launch", instruction=BLOCK, variant=variant, latency=starts)
    starts = Starts(target=target, threads=128, blocks=sms, of_launches=True)
    yield Question(group="launch", instruction=LAUNCH, variant="in a graph", latency=starts)
