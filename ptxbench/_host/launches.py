"""One launch: refused as a GPU would refuse it, or run in the simulator."""

import threading
import time
from dataclasses import dataclass
from math import prod
from typing import TYPE_CHECKING

import numpy as np

from .._base.listener import Listener
from .._facts.hardware.occupancy import threads_for
from .._numerics.arithmetic import ChipDot
from .._simulator import Level, Request, Result, Rule, Simulation, SimulationError
from .._simulator.instructions.library import MAX_PRINTED
from .clocks import Moment
from .effects import Effect, digest_of_inputs, outputs_of
from .errors import Halt, Status, require
from .footprints import Use
from .memory import Allocation, Kind
from .model import MAX_BLOCK, MAX_GRID
from .modules import Kernel
from .overlaps import Usage
from .profiles import add_profile
from .tracing import SUSPICIONS, Reach, Trace

if TYPE_CHECKING:
    from .gpu import Gpu

Shape = tuple[int, ...]
_SECONDS_TO_JUDGE = 2.0
_LONG_SECONDS = 45
_ONE_AT_A_TIME = threading.RLock()  # The processes of a run share the simulator's caches.


@dataclass(frozen=True)
class Configuration:
    grid: Shape
    block: Shape
    shared: int = 0
    cluster: Shape | None = None
    is_cooperative: bool = False
    is_dependent: bool = False  # It may start before the previous kernel has ended.


def check(kernel: Kernel, asked: Configuration) -> None:
    model, threads = kernel.module.model, prod(asked.block)

    def need(condition: object, reason: str, status: Status = Status.INVALID_VALUE) -> None:
        require(condition, status, f"{kernel.name} does not start, since {reason}")

    for name, shape, most in ("grid", asked.grid, MAX_GRID), ("block", asked.block, MAX_BLOCK):
        fits = all(1 <= size <= limit for size, limit in zip(shape, most, strict=True))
        need(fits, f"its {name} is {shape}, and the sizes go from 1 to {most}")
    tuning = kernel.function.tuning
    bound = min(MAX_BLOCK[0], prod(tuning.get("maxntid", MAX_BLOCK)))
    need(threads <= bound, f"a block has {threads} threads, and it takes {bound} at most")
    exact = tuning.get("reqntid", asked.block)
    need(exact == asked.block, f"its block is {asked.block}, and it was built for {exact}")
    need(
        threads <= threads_for(kernel.registers),
        f"{threads} threads with {kernel.registers} registers each do not fit on an SM",
        Status.OUT_OF_RESOURCES,
    )
    room = model.shared_per_block - kernel.built.shared_bytes
    need(
        asked.shared <= kernel.most_dynamic_shared,
        f"it asks for {asked.shared:,} bytes of dynamic shared memory, and "
        + (
            f"{model.name} has {room:,} for it"
            if asked.shared > room
            else f"its limit is {kernel.most_dynamic_shared:,}: raise that with "
            "cudaFuncAttributeMaxDynamicSharedMemorySize"
        ),
    )
    own, bad_size = kernel.own_cluster, Status.INVALID_CLUSTER_SIZE
    if cluster := asked.cluster or own:
        need(cluster == (own or cluster), f"it was built for clusters of {own}", bad_size)
        most_blocks = kernel.largest_cluster
        need(
            1 <= prod(cluster) <= most_blocks, f"a cluster has 1 to {most_blocks} blocks", bad_size
        )
        whole = not any(size % unit for size, unit in zip(asked.grid, cluster, strict=True))
        whole = whole or "blocksareclusters" in tuning
        need(whole, f"the grid {asked.grid} is no multiple of the cluster {cluster}", bad_size)
    need(cluster or "explicitcluster" not in tuning, "it needs a cluster size", bad_size)
    if asked.is_cooperative:
        resident = model.sms * kernel.resident_blocks(threads, asked.shared)
        reason = f"a cooperative grid must fit at once, and {resident} blocks do"
        need(prod(asked.grid) <= resident, reason, Status.COOPERATIVE_TOO_LARGE)


class _Pace(Listener):
    """Speaks only of a launch that takes a while."""

    def __init__(self, listener: Listener, name: str) -> None:
        self._listener, self._name = listener, name
        self._start, self._has_warned = time.monotonic(), False

    def progress(self, activity: str, done: int, total: int) -> None:
        seconds = time.monotonic() - self._start
        if seconds < _SECONDS_TO_JUDGE:
            return
        expected = seconds * total / max(1, done)
        if expected > _LONG_SECONDS and not self._has_warned:
            self._has_warned = True
            self._listener.note(
                f"ptxbench: {self._name} has {total:,} blocks, and will take "
                f"{'about' if done else 'over'} {max(1, round(expected / 60))} min to simulate. "
                "Smaller sizes are quicker, and --sms 4 shrinks a grid that fills the GPU."
            )
        self._listener.progress(f"ptxbench: blocks of {self._name}", done, total)


@dataclass(frozen=True)
class Launch:
    kernel: Kernel
    configuration: Configuration
    arguments: tuple[bytes, ...]

    def run(self, gpu: "Gpu", moment: Moment) -> None:
        if gpu.fault:
            return
        number = gpu.count_launch(self.kernel.name)
        name = f"launch {number} ({self.kernel.name})"
        for variable in gpu.registry.managed:
            gpu.refresh(variable)
        if profiling := gpu.options.profiling:
            with _ONE_AT_A_TIME:
                add_profile(gpu, profiling, self, self._request(gpu), number)
            if profiling.only:
                return
        if effect := gpu.effects.find(self, gpu.refresh):
            gpu.log.repeats += 1
            unchanged = effect.apply()
        else:
            with _ONE_AT_A_TIME:
                effect, unchanged = self._simulate(gpu, name)
        for allocation, footprint in effect.footprints.items():
            for use, marks in footprint.marks.items():
                if use.writes:
                    gpu.written(allocation, marks.span, marks.sites != 0)
        for variable in gpu.registry.managed:
            gpu.process.write(variable.address, variable.data.tobytes())
        usage = Usage(name, moment, effect.footprints, unchanged, is_kernel=True)
        findings = self._findings(gpu, effect, usage)
        gpu.overlaps.add(usage)
        self._tell(gpu, effect.result)
        gpu.report(findings, self.kernel.name, number)
        if not effect.result.finished:
            gpu.fail(_status_after(findings))

    def _request(self, gpu: "Gpu") -> Request:
        asked, module = self.configuration, self.kernel.module
        gpu.device.allocations = Reach(gpu.memory, gpu.refresh)
        return Request(
            asked.grid,
            asked.block,
            self.arguments,
            asked.cluster or self.kernel.own_cluster,
            asked.shared,
            dot=ChipDot(module.model.capability),
            policy=gpu.options.policy,
        )

    def _simulate(self, gpu: "Gpu", name: str) -> tuple[Effect, frozenset[Allocation]]:
        module = self.kernel.module
        variables = gpu.variables(module)
        try:
            simulation = Simulation(gpu.device, self.kernel.program, self._request(gpu))
        except SimulationError as error:  # The GPU would take it, so the limit is the simulator's.
            gap = SimulationError(Rule.NOT_MODELLED, error.cause, error.site)
            return Effect(Result([gap], finished=False), {}, {}, {}, {}), frozenset()
        aliases = {gpu.device.variables(module.parsed).buffer: variables}
        trace = Trace(simulation.launch.events, aliases)
        result = simulation.run(_Pace(gpu.listener, name))
        effect, unchanged = Effect(result, {}, trace.early_lines, {}, {}), set()
        for allocation, track in trace.tracks.items():
            footprint = effect.footprints[allocation] = track.footprint()
            before = allocation.data if track.before is None else track.before
            effect.inputs[allocation] = digest_of_inputs(footprint, before)
            effect.outputs[allocation] = outputs_of(footprint, allocation.data)
            if track.before is None or np.array_equal(track.before, allocation.data):
                unchanged.add(allocation)
        # Whether memory was written is no input, so that finding could be repeated wrongly.
        if result.finished and all(x.rule is not Rule.UNWRITTEN_MEMORY for x in result.findings):
            gpu.effects.keep(self, effect)
        return effect, frozenset(unchanged)

    def _findings(self, gpu: "Gpu", effect: Effect, usage: Usage) -> list[SimulationError]:
        found, asked = effect.result.findings, self.configuration
        polls_host = any(
            each.kind is not Kind.DEVICE and Use.ATOMIC_READ in footprint.marks
            for each, footprint in effect.footprints.items()
        )
        if polls_host and found and found[0].rule is Rule.DEADLOCK:
            cause = "may be waiting for the host, but here the host waits until a launch has ended"
            return [SimulationError(Rule.NOT_MODELLED, cause, found[0].site)]
        early = []
        if asked.is_dependent:
            waits = self.kernel.program.flow.waits_for_earlier_grids
            early = list(gpu.overlaps.early_uses(usage, effect.early_lines if waits else None))
        # One launch can only suspect an early access. Here the kernel before it may be known.
        if early or not (asked.is_dependent and gpu.process.has_unseen_work):
            found = [each for each in found if each.rule not in SUSPICIONS]
        return [*found, *early, *gpu.overlaps.races(usage)]

    def _tell(self, gpu: "Gpu", result: Result) -> None:
        if result.printed:
            gpu.process.print(result.printed)
        gpu.log.unchecked |= result.leniencies
        if not result.printed_all:
            gpu.log.unchecked.add(f"what a launch printed after {MAX_PRINTED:,} calls of printf")
        if result.unmodelled:
            gpu.log.unchecked.add("the last bits of some MMAs, whose rounding has no model")
        if gpu.overlaps.has_forgotten and gpu.streams.has_several:
            gpu.log.unchecked.add("races with work that lies far back in another stream")


def _status_after(findings: list[SimulationError]) -> Status:
    """What a GPU reports after the finding that ended a launch."""
    last = next(each for each in findings if each.rule.stops)
    if last.level is not Level.ERROR or last.rule is Rule.DEADLOCK:
        raise Halt
    if last.rule is Rule.TRAP and "assertion" in last.cause:
        return Status.ASSERT
    if last.rule is Rule.BAD_ADDRESS and last.cause.startswith("misaligned"):
        return Status.MISALIGNED_ADDRESS
    is_address = last.rule in (Rule.BAD_ADDRESS, Rule.USE_AFTER_FREE)
    return Status.ILLEGAL_ADDRESS if is_address else Status.LAUNCH_FAILURE
