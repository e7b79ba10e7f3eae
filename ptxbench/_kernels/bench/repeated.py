"""Workloads that repeat a few lines of PTX, N times in a pass and 2N times."""

import re
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ..._base.arrays import Array
from ..._base.templates import render
from ..._base.text import counted
from ..contract import CHECKED_PASSES, Assembled, CountedLoop, Unchecked, Workload
from ..launch import ENTRY, Argument, Given, KernelFault, Machine, Program, require_finished

DOUBLED = f"{ENTRY}_doubled"
_ALIGNMENT = 1024


def file_name(*parts: object) -> str:
    return re.sub(r"[^\w.]+", "-", "-".join(str(part) for part in parts if part), flags=re.ASCII)


@dataclass(frozen=True, kw_only=True)
class Repeated(Workload):
    # Is a repetition the work of the whole block, as a barrier is, or of each warp alone?
    is_block_wide: ClassVar[bool] = False

    threads: int
    repetitions: int  # N
    cluster: int = 1

    @property
    def entries(self) -> dict[str, int]:
        return {ENTRY: self.repetitions, DOUBLED: 2 * self.repetitions}

    @property
    def work_per_pass(self) -> int:
        return self.repetitions * self.threads

    @property
    def block_sizes(self) -> tuple[int, ...]:
        """Those to time, of which the best counts."""
        return (self.threads,)

    @property
    def output_words(self) -> int:
        """Of each thread."""
        return 1

    @property
    def shared_bytes(self) -> int:
        return 0

    @property
    @abstractmethod
    def machine_code(self) -> str:
        """A pattern for what each repetition must become, at least once."""

    def input(self, for_timing: bool) -> Argument:
        return np.zeros(1, np.uint32)

    def wanted(self, repetitions: int) -> Array:
        """A block's output by (thread, word) after so many repetitions. Raises Unchecked."""
        raise Unchecked

    def source(self) -> str:
        return render(self.template, kernel=self)

    def expected(self, probe: Mapping[str, int]) -> CountedLoop:
        return CountedLoop(self.machine_code, self.repetitions, DOUBLED)

    def timed(self, code: Assembled, data: str) -> Program:
        return self.program(code, for_timing=True)

    def program(self, code: Assembled, for_timing: bool = False) -> Program:
        return Program(
            ptx=code.ptx,
            cubin=code.cubin,
            threads=self.threads,
            cluster=self.cluster,
            shared_bytes=self.shared_bytes and self.shared_bytes + _ALIGNMENT,
            arguments=(self.input(for_timing), Given.OUTPUT, Given.STAMPS, Given.PASSES),
            output_bytes=4 * self.output_words * self.threads,
        )

    def check(self, code: Assembled, machine: Machine, model: Machine) -> str | None:
        for passes in CHECKED_PASSES:
            outcome = machine.run(self.program(code), passes)
            require_finished(outcome.stamps)
            wanted = np.tile(self.wanted(passes * self.repetitions).reshape(-1), self.cluster)
            for block, output in outcome.outputs.items():
                if wrong := mismatch(np.frombuffer(output, np.uint32), wanted):
                    after = counted(passes, "pass", "passes")
                    return f"wrong result after {after} in block {block}: {wrong}"
        return None


def against_the_simulator(
    program: Program, machine: Machine, model: Machine, is_exact: bool = True
) -> str | None:
    """One warp, bit for bit. The simulator was written from the ISA. Raises Unchecked."""
    program = replace(program, grid=(1, 1, 1), threads=32)
    if machine == model:
        raise Unchecked("the simulator would be checked against itself, so it was not run")
    found = np.frombuffer(machine.run(program, 1).outputs[0], np.uint32)
    if not is_exact:
        raise Unchecked
    try:
        wanted = np.frombuffer(model.run(program, 1).outputs[0], np.uint32)
    except KernelFault as gap:
        raise Unchecked from gap
    wrong = mismatch(found, wanted)
    return wrong and f"the result is not the simulator's: {wrong}"


def mismatch(found: Array, wanted: Array) -> str | None:
    places = np.flatnonzero(found != wanted)
    if not len(places):
        return None
    first = places[0]
    example = f"word {first} is {found[first]:#x}, not {wanted[first]:#x}"
    return f"{len(places)} of {len(wanted)} words differ; {example}"
