"""Barriers and fences: the cycles of one when no thread is late and no store is pending."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..._facts.targets import Target
from ..contract import Pace
from .question import Question
from .repeated import Repeated, file_name

_ELECT = "elect.sync"
_FENCES = {
    "fence.acq_rel.cta": 75,
    "fence.acq_rel.gpu": 75,
    "fence.proxy.async.shared::cta": 90,
    "fence.proxy.async": 90,
}


@dataclass(frozen=True, kw_only=True)
class Barrier(Repeated):
    template = "bench/sync.ptx.j2"
    pace = Pace.JITTERY
    is_block_wide = True

    opcode: str
    operands: str = ""
    repetitions: int = 8

    @property
    def id(self) -> str:
        return file_name(self.target, self.opcode, f"{self.cluster}x{self.threads}")

    @property
    def machine_code(self) -> str:
        return "ELECT" if self.opcode == _ELECT else ""

    @property
    def shared_bytes(self) -> int:
        return 8


def barrier_question(
    target: Target, opcode: str, operands: str = "", threads: int = 128, cluster: int = 1
) -> Question:
    barrier = Barrier(
        target=target, opcode=opcode, operands=operands, threads=threads, cluster=cluster
    )
    variant = f"{cluster} blocks of {threads}" if cluster > 1 else f"{threads} threads"
    return Question(group="sync", instruction=opcode, variant=variant, latency=barrier)


def sync_questions(target: Target) -> Iterator[Question]:
    for threads in (32, 128, 256, 1024):
        yield barrier_question(target, "bar.sync", "1", threads)
    if target.number >= 90:
        for threads in (32, 128, 256):
            yield barrier_question(target, "mbarrier.arrive + try_wait", threads=threads)
        for arrive, cluster in (("arrive", 2), ("arrive.relaxed", 2)):
            yield barrier_question(target, f"barrier.cluster.{arrive} + wait", cluster=cluster)
        remark = "it includes a store by the elected lane, or the assembler would merge them all"
        yield replace(barrier_question(target, _ELECT, threads=32), remark=remark)
    yield from (
        barrier_question(target, name) for name, first in _FENCES.items() if target.number >= first
    )
