"""How long does an instruction take, and how many fit in a clock?"""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from .._base.errors import MachineError
from .._base.listener import SILENT, Listener
from .._facts.arguments import WITHOUT_A_GPU, AnyPath, OneOrMore, as_list, chosen_targets
from .._facts.targets import Target
from .._gpu.devices import gpu_if_any
from .._gpu.machine import GpuMachine
from .._kernels.bench.question import Chip
from .._kernels.launch import Machine
from .._measure.bench.asking import Asked
from .._measure.bench.mma import mma_row
from .._measure.bench.rows import bench_row, copy_row, workloads_of
from .._measure.building import build_all
from .._measure.checking import Simulator
from .._measure.placement import placements, warn_of_conditions
from .._results.rows.bench import BenchRow
from .._toolchain.compilers import nvrtc


def bench(
    instr: OneOrMore = None,
    *,
    group: OneOrMore = None,
    ptx: AnyPath | Sequence[AnyPath] | None = None,
    arch: OneOrMore = None,
    device: int | str = 0,
    dry_run: bool = False,
    simulate: bool = False,
    emit: AnyPath | None = None,
    into: list[BenchRow] | None = None,
    listener: Listener = SILENT,
) -> list[BenchRow]:
    """Latency and throughput of opcodes, of groups (default: all), or of files of PTX.

    `dry_run` only builds and audits, and `simulate` also checks on the CPU; neither needs a GPU.
    `into` gets each row as it is finished, so that an exception loses none.
    """
    rows = [] if into is None else into
    files = [ptx] if isinstance(ptx, str | os.PathLike) else ptx or ()
    asked = Asked.of(as_list(instr), as_list(group), [Path(file) for file in files])
    targets, folder = chosen_targets(arch, listener), Path(emit) if emit else None
    for target in targets:
        nvrtc().require(target)

    def answer(target: Target, machine: Machine | None, chip: Chip | None = None) -> None:
        index = machine.gpu.index if isinstance(machine, GpuMachine) else None
        rows.extend(
            replace(mma_row(mma, target, machine, folder), device=index) for mma in asked.mmas
        )
        questions = asked.questions(target, chip, listener)
        builds = build_all([one for question in questions for one in workloads_of(question)])
        for done, question in enumerate(questions, 1):
            own = {build.workload: build for build in islice(builds, len(workloads_of(question)))}
            row = bench_row(question, own, machine)
            if question.is_named or row.verdict != "unsupported":
                rows.append(replace(row, device=index))
                if folder:
                    for build in own.values():
                        build.emit(folder)
            listener.progress(
                f"{'Timing' if chip else 'Building'} for {target}", done, len(questions)
            )
        if chip and isinstance(machine, GpuMachine) and "global" in asked.groups:
            rows.append(replace(copy_row(target, chip, machine), device=index))
        if "tensor-memory" in as_list(group) and all(q.group != "tensor-memory" for q in questions):
            listener.note(
                "Tensor memory can be timed on the a and f targets of sm_100, sm_103 and sm_110, "
                f"but not on {target}."
            )

    if dry_run or simulate:
        for target in targets or [_default_target(listener)]:
            answer(target, Simulator() if simulate else None)
        return rows
    try:
        placed = placements(device, targets, lambda target: target, listener)
    except MachineError as error:
        advice = "The kernels can still be built and audited: add --dry-run --arch TARGET."
        raise MachineError(f"Nothing was timed. {error}\n{advice}") from error
    for gpu, target in placed:
        warn_of_conditions(gpu, listener)
        with GpuMachine(gpu) as machine:
            answer(target, machine, Chip(gpu.sms, *machine.memory(), gpu.max_shared_bytes))
    if all(row.verdict == "unsupported" for row in rows):
        raise MachineError(
            f"Nothing was timed: the {placed[0][0].name} has none of these instructions."
        )
    return rows


def _default_target(listener: Listener) -> Target:
    if gpu := gpu_if_any():
        return gpu.target
    listener.note(
        f"No GPU was found, so this is for {WITHOUT_A_GPU[0]}. Choose another with --arch."
    )
    return WITHOUT_A_GPU[0]
