"""Profiles one launch."""

from dataclasses import dataclass, replace
from math import prod
from typing import Any

from .._base.errors import UsageError
from .._base.listener import Listener
from .._facts.hardware.occupancy import room_on_an_sm
from .._facts.targets import Target
from .._results.rows.profile import ProfileRow
from .._simulator import Device, Request, Simulation
from .._simulator.running.program import Program
from .._simulator.state.tensor_memory import COLUMNS
from .._toolchain.schedule import schedule_of
from .causes import Unit
from .chip import Chip
from .coalescing import SECTOR
from .doubts import doubts
from .estimate import STEPS, Estimate, Timing
from .lines import COUNTS, SourceLines, line_profiles
from .lowering import Lowering
from .machine_code import MachineCode
from .remedies import remedies
from .sampling import Sampler
from .timeline import Timeline
from .units import Change

_UNITS_SHOWN = {
    Unit.TENSOR: "tensor",
    Unit.ISSUE: "issue",
    Unit.FP32: "fp32",
    Unit.FP64: "fp64",
    Unit.ALU: "integer",
    Unit.SPECIAL: "special",
    Unit.LOAD_STORE: "shared",
    Unit.L2: "l2",
    Unit.DRAM: "dram",
}


@dataclass(frozen=True)
class Profile:
    row: ProfileRow
    sources: SourceLines
    timeline: Timeline | None


def profile_launch(
    device: Device, program: Program, request: Request, chip: Chip, name: str, listener: Listener
) -> Profile:
    """Raises `SimulationError` if the launch is refused, or cannot run."""
    policy = replace(request.policy, seed=0, sampled=True, patient=True)
    simulation = Simulation(device, program, replace(request, policy=policy, dot=None))
    launch, target = simulation.launch, _target_for(program, chip)
    schedule = schedule_of(program.text, program.kernel.name, target)
    shared = launch.own_shared_length
    room = room_on_an_sm(chip.capability, launch.threads, schedule.registers, shared)
    limit = min(room, key=lambda resource: room[resource])
    if not (resident := room[limit]):
        raise UsageError(
            f"A block of {launch.threads} threads, with {schedule.registers} registers each and "
            f"{shared:,} bytes of shared memory, needs more {limit} than an SM of the "
            f"{chip.product.name} has."
        )
    size, blocks = prod(launch.cluster), prod(launch.grid)
    code, sources = MachineCode(program, schedule), SourceLines(program.instructions)
    at_once = max(1, chip.sms // size) * resident
    sharing = min(resident, -(-blocks // chip.sms))
    l1_sectors = int(chip.constants.l1_kib * 1024 / sharing - shared) // SECTOR * size
    sample = Sampler(simulation, code, chip, l1_sectors, at_once).run(listener)
    if (columns := max(trace.tensor_columns for trace in sample.traces)) * resident > COLUMNS:
        limit, resident = "tensor memory", max(1, COLUMNS // columns)
    lowering = Lowering(code, chip)
    paths = {trace.number: lowering.paths(trace) for trace in sample.traces}
    timing, timeline = Timing(chip, sample, paths, size, resident), None
    mhz, estimate = timing.clock(), None
    if not sample.one_takes_all:
        shown = next(x for x in sample.traces if x.number == timing.numbers(STEPS)[0])
        timeline = Timeline(shown.warps[0])
        estimate = timing.estimate(mhz, Change(), STEPS, timeline)
    lines = line_profiles(sources, sample, estimate.critical_path if estimate else None)
    totals: dict[str, Any] = {name: sum(getattr(x, name) for x in lines) for name in COUNTS}
    stacks = (schedule.stack_bytes or 0) * launch.threads * size if totals["local_bytes"] else 0
    row = ProfileRow(
        kernel=name,
        gpu=chip.product.name,
        target=str(target),
        grid=list(launch.grid),
        block=list(launch.block),
        blocks=blocks,
        simulated_blocks=len(sample.traces) * size,
        registers=schedule.registers,
        spills=schedule.spills,
        stack_bytes=schedule.stack_bytes,
        shared_bytes=shared,
        blocks_per_sm=resident,
        occupancy_limit=limit,
        waves=round(blocks / size / timing.places / resident, 2),
        basis=chip.basis,
        lines=lines,
        notes=list(doubts(chip, sample, timing, estimate, stacks > l1_sectors * SECTOR)),
        **totals,
    )
    if not estimate:
        return Profile(row, sources, None)
    row = replace(
        _estimated(row, estimate, mhz), remedies=remedies(timing, mhz, estimate, lines, sources)
    )
    return Profile(row, sources, timeline)


def _target_for(program: Program, chip: Chip) -> Target:
    """PTX for a plain target is assembled for the chip, as the driver would."""
    written = Target.named(program.module.target).as_named_today()
    if written.suffix == "f" and written.number // 10 == chip.capability // 10:
        return Target(chip.capability, "f")
    if written.number != chip.capability and (written.suffix or written.number > chip.capability):
        raise UsageError(f"This PTX is for {written}, so it cannot run on the {chip.product.name}.")
    return Target(chip.capability, written.suffix)


def _estimated(row: ProfileRow, estimate: Estimate, mhz: float) -> ProfileRow:
    shares = sorted(estimate.shares().items(), key=lambda item: -item[1])
    return replace(
        row,
        estimated_cycles=round(estimate.cycles),
        estimated_seconds=estimate.cycles / mhz / 1e6,
        estimated_mhz=round(mhz),
        bound=shares[0][0].value,
        estimated_shares={cause.value: round(x, 3) for cause, x in shares if round(x, 3) > 0},
        estimated_busy={name: round(estimate.busy[unit], 3) for unit, name in _UNITS_SHOWN.items()},
    )
