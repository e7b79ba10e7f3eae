"""The kernels of the memory path move the right bytes, and their checks can fail."""

import re
from dataclasses import replace

import numpy as np
import pytest

import ptxbench
from ptxbench._facts.targets import Target
from ptxbench._gpu.context import SustainedChunk
from ptxbench._gpu.machine import GpuMachine
from ptxbench._kernels.bench.access import access_questions
from ptxbench._kernels.bench.chase import chase_questions
from ptxbench._kernels.bench.question import Chip
from ptxbench._kernels.bench.shared import shared_questions
from ptxbench._kernels.bench.stream import stream_questions
from ptxbench._kernels.bench.tensor_memory import tensor_memory_questions
from ptxbench._kernels.launch import STAMP
from ptxbench._measure.building import build_all
from ptxbench._measure.checking import Simulator, check
from tests import stand_in_gpu

THOR = Target(110, "a")
MIB = 1 << 20
QUESTIONS = {
    f"{question.instruction} {question.variant}": question
    for question in (
        *shared_questions(THOR),
        *stream_questions(THOR, None),
        *chase_questions(THOR, None),
        *access_questions(THOR, None),
        *tensor_memory_questions(THOR),
    )
}
FAULTS = {
    "ldmatrix.sync.aligned.m8n8.x4.shared.b16 None": (
        r"(ldmatrix\S+) \{%x0, %v1,",
        r"\1 {%v1, %x0,",
    ),
    "st.shared.v2.b32 None": (r"\{%v0, %v1\}", "{%v1, %v0}"),
    "ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 None": (r"x1\.trans", "x1"),
    "st.global.v2.b32 None": (r"(st\.global\.v2\.b32 \S+ \{ \S+) %r\d+", r"\1 0"),
    "ld.global.cg.b32 lanes 32 bytes apart": (r"(ld\.global\.cg\S+ \{.*\}, \[%rd\d+)", r"\1+4"),
    "ld.global.u64 chase": (r"%line, 17;", "%line, 19;"),
    "cp.async.bulk.tensor.2d 4 x 16 KiB": (r"(expect_tx\S+ _, \S+) %r\d+;", r"\1 8192;"),
    "tcgen05.ld.sync.aligned.16x256b.x2.b32 None": (r"16x256b\.x2", "16x128b.x4"),
    "tcgen05.st.sync.aligned.16x64b.x8.b32 None": (r"16x64b\.x8", "16x128b.x4"),
    "tcgen05.cp.cta_group::1.128x256b None": ("0x0000400800800000", "0x0000400800400000"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_caught(name):
    (build,) = build_all([QUESTIONS[name].throughput or QUESTIONS[name].latency])
    assert (build.failure, check(build, Simulator())) == (None, None)
    spoiled = re.sub(*FAULTS[name], build.code.ptx)
    assert spoiled != build.code.ptx
    assert check(replace(build, code=build.code._replace(ptx=spoiled)), Simulator())


@pytest.mark.parametrize(
    "name", ["cp.async.bulk.tensor.2d.multicast 4 x 16 KiB", "tcgen05.commit + wait None"]
)
def test_a_wait_that_never_ends_gives_up(name):
    (build,) = build_all([QUESTIONS[name].throughput or QUESTIONS[name].latency])
    assert "gave up waiting" in check(build, Simulator(expire_waits=True))


def test_buffers_outgrow_l2_and_leave_a_jetson_its_memory():
    def largest(free_bytes):
        chip = Chip(sms=20, l2_bytes=32 * MIB, free_bytes=free_bytes)
        questions = [*stream_questions(THOR, chip), *chase_questions(THOR, chip)]
        return max(q.working_set_bytes for q in questions), {q.level for q in questions}

    assert largest(100_000 * MIB) == (640 * MIB, {"l1", "l2", "dram", None})
    assert largest(400 * MIB) == (80 * MIB, {"l1", "l2", None})  # too small to be called DRAM


def test_bandwidth_counts_every_sm(monkeypatch):
    stand_in_gpu.install(monkeypatch, lambda program: 4096 - stand_in_gpu.LOOP_CYCLES)
    from_l2, from_dram = ptxbench.bench("cp.async.cg.shared.global")
    assert (from_l2.level, from_dram.level, from_dram.verified) == ("l2", "dram", True)
    assert (from_dram.bytes_per_clk_sm, from_dram.gb_per_s) == (16, pytest.approx(16 * 132 * 2))


def test_a_multicast_is_not_credited_with_more_than_memory_gave(monkeypatch):
    stand_in_gpu.install(monkeypatch, lambda program: 4096 - stand_in_gpu.LOOP_CYCLES)
    *_, row = ptxbench.bench("cp.async.bulk.tensor.2d.multicast")
    assert row.instruction.endswith("multicast")
    assert (row.bytes_per_clk_sm, row.gb_per_s) == (16, pytest.approx(16 * 132))


def test_an_atomic_that_loses_an_update_gets_no_figure(monkeypatch):
    def lose_one(program, outcome):
        words = np.frombuffer(outcome.outputs[0], np.uint32).copy()
        words[5] -= 1
        return replace(outcome, outputs={0: words.tobytes()})

    stand_in_gpu.install(monkeypatch, lambda program: 800)
    (row,) = ptxbench.bench("atom.shared.add.u32")
    assert (row.verified, row.latency_cycles) == (True, pytest.approx(100))
    stand_in_gpu.install(monkeypatch, lambda program: 800, lose_one)
    (row,) = ptxbench.bench("atom.shared.add.u32")
    assert (row.verified, row.latency_cycles) == (False, None)


def test_starts_are_timed_on_each_sms_own_clock(monkeypatch):
    """Each SM's counter starts anywhere. A block lasts 40 cycles, and one starts every 300."""

    def stamps_of(turns):
        stamps = np.zeros((turns, 4), STAMP)
        stamps["sm"] = np.arange(4)
        stamps["start_cycle"] = 10**9 * stamps["sm"] + 300 * np.arange(turns)[:, None]
        stamps["end_cycle"] = stamps["start_cycle"] + 40
        return stamps

    stand_in_gpu.install(monkeypatch, None)
    launches = np.stack([stamps_of(256).reshape(-1)[::-1]] * 2)
    monkeypatch.setattr(GpuMachine, "time", lambda *_: (launches, []))
    monkeypatch.setattr(GpuMachine, "sustain", lambda *_: [SustainedChunk(stamps_of(9), 0)] * 2)
    cycles = [row.latency_cycles for row in ptxbench.bench(group="launch")]
    assert cycles == pytest.approx([260, 260, 260, 300, 300, 300], rel=0.005)


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("targets", "groups"),
    [
        ("100a 103a 110a 110f", ["tensor-memory"]),
        *(
            (target, ["sync", "shared", "global", "access"])
            for target in ("100a", "110a", "120a", "75")
        ),
    ],
)
def test_every_kernel_passes_the_audit_and_the_simulator(targets, groups):
    rows = ptxbench.bench(group=groups, arch=targets, simulate=True)
    assert {row.group for row in rows} == set(groups)
    assert {row.evidence for row in rows} == {"simulated"}
    # Only a barrier has no result.
    assert {
        row.id: row.message
        for row in rows
        if row.verified is not (None if row.group == "sync" else True)
    } == {}


def test_a_stream_into_tensor_memory_waits_once_in_a_pass():
    """Then 2N less N holds no round trip."""
    streams = [q.throughput for q in tensor_memory_questions(THOR) if q.throughput]
    for stream in streams:
        loops = re.findall(r"BENCH_LOOP:(.*?)bra BENCH_LOOP", stream.source(), re.DOTALL)
        assert [len(re.findall(r"tcgen05\.(?:wait|commit)", loop)) for loop in loops] == [1, 1]
    assert len(streams) == 15


@pytest.mark.parametrize(
    "name", ["ld.global.u64 chase", "tcgen05.ld.sync.aligned.32x32b.x32.b32 None"]
)
def test_the_doubled_loop_adds_only_the_work(name):
    (build,) = build_all([QUESTIONS[name].throughput or QUESTIONS[name].latency])
    assert (build.failure, build.audit.stray_moves) == (None, 0)
    assert {opcode.partition(".")[0] for opcode in build.audit.work} <= {"LDG", "LDTM", "IADD3"}
