"""Listens to one cluster in the simulator, and keeps its `Trace`."""

from bisect import bisect_left
from collections import Counter
from math import prod

import numpy as np

from .._simulator import events
from .._simulator.events import Proxy, Work
from .._simulator.lanes import Lanes
from .._simulator.operands.matrices import BITS
from .._simulator.ptx.instruction import Instruction
from .._simulator.state.barriers import Barrier, MBarrier, NamedBarrier
from .._simulator.state.cluster import Block, Cluster
from .._simulator.state.shared_memory import SharedMemory
from . import trace
from .accesses import Accesses
from .chip import Chip
from .coalescing import LINE, SECTOR
from .machine_code import MachineCode
from .pipes import shape_of
from .trace import Action, Phase, Stretch, Trace
from .traffic import Traffic

_KINDS = {"e4m3": "f8f6f4", "e5m2": "f8f6f4", "s8": "i8", "u8": "i8"}
_CELL_BYTES = 4


class _Warp:
    def __init__(self) -> None:
        self.stretches: list[Stretch] = [Stretch([], [])]
        self.next_step = 0
        self.fresh: list[Action] = []  # Of steps that have not been announced yet.
        self.spins = False  # In its last stretch. How long it does is the simulator's doing.
        self.barrier_line = 0  # Where it last arrived at a named barrier.


class Recorder:
    def __init__(
        self, cluster: Cluster, code: MachineCode, chip: Chip, traffic: Traffic, accesses: Accesses
    ) -> None:
        self._cluster, self._code, self._chip = cluster, code, chip
        self._traffic, self._accesses = traffic, accesses
        self._each = cluster.launch.warps_per_block
        self._warps = [_Warp() for _ in range(self._each * len(cluster.blocks))]
        self._trace = Trace(cluster.number, [])
        self._phases: dict[tuple[Barrier, int], Phase] = {}
        self._signals: dict[object, trace.Arrive] = {}
        self._operand_bytes: Counter[int] = Counter()  # Of the MMA that is being issued, by rank.
        traffic.begin(cluster.number)
        for kind, handler in (
            (events.Advance, self._advance),
            (events.Access, self._access),
            (events.OperandRead, self._operand),
            (events.TensorAccess, self._tensor_access),
            (events.Commit, self._commit),
            (events.Await, self._await),
            (events.Signal, self._signal),
            (events.Arrive, self._arrive),
            (events.Pass, self._pass),
        ):
            cluster.events.subscribe(kind, handler)  # type: ignore[arg-type]

    def finish(self) -> Trace:
        for warp in self._warps:
            warp.stretches[-1].actions.extend(warp.fresh)
        stretches = [warp.stretches for warp in self._warps]
        self._trace.warps = [
            stretches[first : first + self._each] for first in range(0, len(stretches), self._each)
        ]
        return self._trace

    @property
    def _instruction(self) -> Instruction:
        return self._cluster.instruction

    def _of(self, block: Block, lanes: Lanes) -> list[_Warp]:
        return [self._warps[number] for number in block.warps(lanes).tolist()]

    def _add(self, block: Block, lanes: Lanes, action: Action) -> None:
        for warp in self._of(block, lanes):
            warp.fresh.append(action)

    def _advance(self, event: events.Advance) -> None:
        start, stop, leaders = event.steps.start, event.steps.stop, self._code.leaders
        passed = leaders[bisect_left(leaders, start) : bisect_left(leaders, stop)]
        warps = self._of(event.block, event.lanes)
        self._trace.steps += (stop - start) * len(warps)
        for warp in warps:
            if start < warp.next_step:
                if warp.spins and all(type(x) is trace.Global for x in warp.stretches[-1].actions):
                    warp.stretches.pop()
                warp.spins = False
                warp.stretches.append(Stretch(passed.copy(), warp.fresh))
                warp.fresh = []
            else:
                blocks, actions = warp.stretches[-1]
                blocks += passed
                actions += warp.fresh
                warp.fresh.clear()
            warp.next_step, warp.spins = stop, warp.spins or event.is_in_vain

    def _access(self, event: events.Access) -> None:
        route, line = event.route, self._instruction.line
        if route.proxy is Proxy.TENSOR_MAP:
            return
        if route.proxy is Proxy.ASYNC or isinstance(route.ends, MBarrier):
            self._bulk(event, line)
        elif forms := self._code.accesses.get(line):  # Or the assembler has merged it away.
            for warp, action in self._accesses.actions(event, forms, self._trace.counts):
                self._warps[warp].fresh.append(action)

    def _bulk(self, event: events.Access, line: int) -> None:
        block, lanes, writes = event.block, event.who.lanes, event.values is not None
        size = len(event.offsets) * event.size
        if isinstance(event.memory, SharedMemory):
            if writes:
                self._add(block, lanes, trace.Land(line, event.memory.rank, size))
            return
        self._trace.counts[line, "tma_store_bytes" if writes else "tma_load_bytes"] += size
        sectors = event.offsets // SECTOR
        sectors = sectors[np.diff(sectors, prepend=-1) != 0]  # It asks once for each run of bytes.
        lines = int(np.count_nonzero(np.diff(sectors // (LINE // SECTOR)))) + 1
        stream = self._traffic.stream(event.memory, writes)
        self._traffic.touch(stream, np.unique(sectors), cached=False)
        self._traffic.count(stream, len(sectors), lines, len(sectors))
        self._add(block, lanes, trace.Bulk(line, stream.number, len(sectors), lines))

    def _operand(self, event: events.OperandRead) -> None:
        layout, rank, instruction = event.layout, event.memory.rank, self._instruction
        self._operand_bytes[rank] += layout.rows * layout.row_bytes
        if instruction.name == "wgmma.mma_async" and layout.operand == "B":
            d, a = [word for word in instruction.words if word in BITS][:2]
            ops = 2 * prod(shape_of(instruction))
            self._multiply(event.block, event.lanes, rank, ops, _KINDS.get(a, a), d)

    def _tensor_access(self, event: events.TensorAccess) -> None:
        block, lanes, owner, operation, region, writes, chain = event
        instruction = self._instruction
        if operation in ("ld", "st"):
            size = region.lanes.bit_count() * region.columns.bit_count() * _CELL_BYTES
            work = Work.TENSOR_STORE if writes else Work.TENSOR_LOAD
            self._add(block, lanes, trace.TensorMove(instruction.line, size, work))
        elif operation == "dealloc":
            self._trace.tensor_columns = max(self._trace.tensor_columns, region.columns.bit_count())
        elif operation == "cp":
            self._multiply(block, lanes, owner.rank, 0, "f16", "f32")
        elif operation == "mma" and region.name == "D" and isinstance(chain, tuple):
            kind = next(x for x in instruction.words if x.startswith("kind::")).partition("::")[2]
            m, n, k = chain[-3:]
            rows = m // 2 if "cta_group::2" in instruction.words else m
            # One block with 64 rows leaves half of its tensor cores idle.
            idle = m == 64 and "ws" not in instruction.words
            self._multiply(block, lanes, owner.rank, 2 * rows * n * k, kind, "f32", 1 + idle)

    def _multiply(
        self, block: Block, lanes: Lanes, rank: int, ops: int, kind: str, d: str, slower: int = 1
    ) -> None:
        instruction, size = self._instruction, self._operand_bytes.pop(rank, 0)
        rate = self._chip.tensor_rate(kind, sparse="sp" in instruction.words, accumulator=d)
        self._trace.counts[instruction.line, "tensor_ops"] += ops
        is_wgmma = instruction.name == "wgmma.mma_async"
        action = trace.Multiply(instruction.line, rank, slower * ops / rate, size, is_wgmma)
        self._add(block, lanes, action)

    def _commit(self, event: events.Commit) -> None:
        self._add(event.block, event.lanes, trace.Commit(self._instruction.line, event.work))

    def _await(self, event: events.Await) -> None:
        block, lanes, work, remaining = event
        self._add(block, lanes, trace.Await(self._instruction.line, work, remaining))

    def _phase(self, barrier: Barrier, number: int) -> Phase:
        if (barrier, number) not in self._phases:
            self._phases[barrier, number] = Phase(type(barrier))
        return self._phases[barrier, number]

    def _signal(self, event: events.Signal) -> None:
        block, lanes, mbarrier, work, token = event
        is_remote = mbarrier.rank != block.rank and work is not None
        signal = trace.Arrive(self._instruction.line, None, is_remote, True, work)
        self._signals[token] = signal
        self._add(block, lanes, signal)

    def _arrive(self, event: events.Arrive) -> None:
        block, lanes, barrier, number, token = event
        phase, line = self._phase(barrier, number), self._instruction.line
        phase.arrivals += len(lanes.warps)
        if token:
            self._signals.pop(token).phase = phase
            return
        is_remote = isinstance(barrier, MBarrier) and barrier.rank != block.rank
        arrival = trace.Arrive(line, phase, is_remote)
        for warp in self._of(block, lanes):
            warp.fresh.append(arrival)
            warp.barrier_line = line

    def _pass(self, event: events.Pass) -> None:
        block, lanes, barrier = event
        if phase := self._phases.get((barrier, barrier.phase - 1)):
            # The warp that completes a named barrier lets the others through from its own step.
            is_named, line = isinstance(barrier, NamedBarrier), self._instruction.line
            for warp in self._of(block, lanes):
                warp.fresh.append(trace.Pass(warp.barrier_line if is_named else line, phase))
