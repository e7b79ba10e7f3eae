"""From a question to its row: audit, check, and only then time."""

from collections.abc import Mapping
from dataclasses import replace
from statistics import fmean, median, stdev

from ..._base.text import counted, joined
from ..._facts.targets import Target
from ..._gpu.machine import GpuMachine
from ..._kernels.bench.question import Chip, Question, size_in_words
from ..._kernels.bench.repeated import DOUBLED, Repeated, file_name
from ..._kernels.bench.starts import Starts
from ..._kernels.contract import Pace, Unchecked, Workload
from ..._kernels.launch import KernelFault, Machine
from ..._results.rows.bench import BenchRow
from ..._results.rows.kernels import Audit
from ..._toolchain.compilers import Compiled
from ..building import Build, complaints
from ..checking import check
from ..timing import DISTURBED_NOISE, Effort, Timing, passes_for, time_program
from .starts import timed_starts

Builds = Mapping[Workload, Build[Workload]]
_EFFORT = {
    Pace.EXACT: Effort(0.001, most_bursts=3),
    Pace.JITTERY: Effort(0.001, most_bursts=60),
    Pace.MEMORY: Effort(0.004, fewest_bursts=2, most_bursts=3, warming_launches=30),
}
_ACCURACY = 0.005  # of 2N less N


def workloads_of(question: Question) -> list[Workload]:
    return [one for one in (question.throughput, question.latency, question.helper) if one]


def bench_row(question: Question, builds: Builds, machine: Machine | None) -> BenchRow:
    own = [builds[workload] for workload in workloads_of(question)]
    row = _built(question, own)
    if machine is None or row.verified is False or row.verdict == "unsupported":
        return row
    row = replace(row, evidence=machine.evidence, verified=True)
    for build in own:
        try:
            if failure := check(build, machine):
                return replace(row, verified=False, message=failure)
        except Unchecked as reason:
            ran = isinstance(machine, GpuMachine) or not reason.args
            row = replace(row, verified=None, evidence=row.evidence if ran else "assembled")
    if not isinstance(machine, GpuMachine):
        return row
    try:
        return _timed(row, question, builds, machine)
    except KernelFault as fault:
        return replace(row, verified=False, message=f"while timed: {fault}")


def _built(question: Question, builds: list[Build[Workload]]) -> BenchRow:
    first, workload = builds[0], builds[0].workload
    row = BenchRow(
        id=file_name(workload.target, question.instruction, question.variant),
        instruction=question.instruction,
        variant=question.variant,
        group=question.group,
        target=str(workload.target),
        level=question.level,
        working_set_bytes=question.working_set_bytes,
    )
    if first.audit is None:
        refused = Compiled(first.log, first.code.ptx, None)
        reason = workload.refusal(refused.ptx, refused.errors) or complaints(refused)
        return replace(row, verdict="unsupported", message=reason)
    failure = next((build.failure for build in builds if build.failure), None)
    each = first.audit.expected
    remarks = question.remark, workload.remark(first.audit.found, first.log)
    stray = next(filter(None, map(_stray_moves, builds)), None)
    counts = {op: n / each for op, n in sorted(first.audit.work.items(), key=lambda item: -item[1])}
    return replace(
        row,
        verified=False if failure else None,
        audit=Audit(first.audit.expected, first.audit.found),
        sass=list(counts),
        sass_counts=counts,
        listing=[*map(str, first.audit.loop)] if question.is_named else None,
        message=failure or joined(*remarks, None if question.remark else stray),
    )


def _stray_moves(build: Build[Workload]) -> str | None:
    if not build.audit or build.audit.stray_moves <= _ACCURACY * sum(build.audit.work.values()):
        return None
    moves = counted(build.audit.stray_moves, "register move")
    return f"the assembler added {moves} to a loop of {sum(build.audit.work.values())}"


def _timed(row: BenchRow, question: Question, builds: Builds, machine: GpuMachine) -> BenchRow:
    if isinstance(starts := question.latency, Starts):
        return timed_starts(row, starts, builds[starts].code, machine)
    effort = _EFFORT[workloads_of(question)[0].pace]
    timings: list[Timing] = []
    if isinstance(question.latency, Repeated):
        cycles, threads, timings = _cycles_each(builds[question.latency], machine, effort)
        if question.helper:
            cycles -= _cycles_each(builds[question.helper], machine, effort)[0]
        warps = threads // 32 if question.latency.is_block_wide else 1
        row = replace(row, latency_cycles=cycles, warps=warps)
        row = replace(row, per_clk_sm=threads / cycles) if question.latency_gives_rate else row
    if isinstance(workload := question.throughput, Repeated):
        cycles, threads, last = _cycles_each(builds[workload], machine, effort)
        each = workload.work_per_pass / workload.repetitions * threads / workload.threads
        row, timings = replace(row, per_clk_sm=each / cycles, warps=threads // 32), timings + last
        if question.bytes_each:
            in_clock = question.bytes_each * each / cycles
            sms, mhz = len(last[0].median.sm_ids), last[0].median.mhz
            row = replace(row, bytes_per_clk_sm=in_clock, gb_per_s=in_clock * sms * mhz / 1e3)
    elif workload:
        program = workload.timed(builds[workload].code, "random")
        timings = [timing := time_program(program, workload.work_per_pass, machine, effort)]
        whole = timing.median  # the SMs end at different times, and the last one counts
        row = replace(
            row,
            bytes_per_clk_sm=whole.per_clk / len(whole.sm_ids),
            gb_per_s=whole.per_second / program.cluster / 1e9,  # a multicast reads a byte once
            warps=program.threads // 32,
            message=joined(row.message, timing.doubts()),
        )
    noise = max(timing.noise for timing in timings)
    if noise > DISTURBED_NOISE and isinstance(question.throughput or question.latency, Repeated):
        row = replace(row, message=joined(row.message, f"its launches differ by {noise:.0%}"))
    return replace(row, noise=noise, sm_mhz=timings[-1].median.mhz)


def _cycles_each(
    build: Build[Workload], machine: GpuMachine, effort: Effort
) -> tuple[float, int, list[Timing]]:
    """Of one repetition, from 2N of them less N; the threads that do best; and the timings."""
    workload = build.workload
    assert isinstance(workload, Repeated)
    single = workload.timed(build.code, "random")
    double = replace(single, entry=DOUBLED)
    passes = passes_for(effort.launch_seconds, double, machine)
    tried = {
        threads: time_program(replace(double, threads=threads), 1, machine, effort, passes)
        for threads in workload.block_sizes
    }
    # The first that is as good as any, so that a tie falls the same way in every run.
    rates = {threads: threads * timing.median.per_clk_sm for threads, timing in tried.items()}
    threads = next(count for count, rate in rates.items() if rate > 0.99 * max(rates.values()))
    once = time_program(replace(single, threads=threads), 1, machine, effort, passes)
    cycles = (
        1 / tried[threads].median.per_clk_sm - 1 / once.median.per_clk_sm
    ) / workload.repetitions
    if cycles <= 0:
        raise KernelFault("twice the repetitions took no longer, so there is nothing to time")
    return cycles, threads, [tried[threads], once]


def copy_row(target: Target, chip: Chip, machine: GpuMachine) -> BenchRow:
    """The driver's own copy, as a yardstick for DRAM."""
    size = chip.largest(times_l2=16) // 2 // 4096 * 4096
    row = BenchRow(
        id=file_name(target, "cuMemcpyDtoD"),
        instruction="cuMemcpyDtoD",
        variant=f"reads and writes, {size_in_words(2 * size)}",
        group="global",
        target=str(target),
        evidence=machine.evidence,
        level=chip.level(2 * size),
        working_set_bytes=2 * size,
    )
    try:
        times = machine.time_copies(size, 60 if machine.clock_follows_load else 12)[-10:]
    except KernelFault as fault:
        return replace(row, verified=False, message=str(fault))
    return replace(row, gb_per_s=2 * size / median(times) / 1e6, noise=stdev(times) / fmean(times))
