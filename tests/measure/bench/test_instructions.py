"""bench --instr: the chains that are chosen, and the arithmetic on their times."""

from dataclasses import replace

import pytest

import ptxbench
from ptxbench._facts.catalog import read_opcode
from ptxbench._facts.targets import Target
from ptxbench._kernels.bench.chain import Chain
from ptxbench._kernels.launch import KernelFault
from ptxbench._measure.building import build_all
from tests import stand_in_gpu

FP8_FROM_F16 = "cvt.rn.satfinite.e4m3x2.f16x2"


def test_a_folded_loop_fails_the_audit():
    plain = Chain(
        target=Target(90, "a"),
        instruction=read_opcode("xor.b32"),
        wiring="plain",
        chains=4,
        threads=32,
        repetitions=16,
    )
    folded, guarded = build_all([plain, replace(plain, wiring="guarded")])
    assert "folded the timed loop: it holds 0 of 16" in folded.failure
    assert (guarded.failure, guarded.audit.found) == (None, 16)


def test_each_chain_is_wired_until_its_machine_code_is_the_instruction_alone():
    # Wired plainly, these are folded, merged in pairs, joined by a PRMT, and half hoisted.
    opcodes = ["xor.b32", "max.s32", "cvt.rn.satfinite.e4m3x2.f32", "div.approx.ftz.f32"]
    rows = ptxbench.bench(opcodes, arch="H100", dry_run=True)
    assert [row.message for row in rows] == [None] * 4
    assert [[op.partition(".")[0] for op in sorted(row.sass)] for row in rows] == [
        ["LOP3"],
        ["VIMNMX"],
        ["F2FP"],
        ["FMUL", "MUFU"],
    ]
    assert all(set(row.sass_counts.values()) == {1} and row.listing for row in rows)


def test_what_cannot_be_wired_cleanly_says_so():
    compared, gone = ptxbench.bench(["setp.lt.f32", "mov.b32"], arch="H100", dry_run=True)
    assert "includes 1 more SEL each" in compared.message and "no latency" in compared.message
    assert gone.verified is False or gone.message


def test_the_loops_own_time_and_the_helpers_are_taken_off(monkeypatch):
    def cycles(program):
        if program.threads > 32:  # 64 steps, at 48 threads in a clock, and less with few warps
            return 64 * max(program.threads, 512) / 48
        return 16 * (11 if "cvt.rn.satfinite" in program.ptx else 4)

    stand_in_gpu.install(monkeypatch, cycles)
    (row,) = ptxbench.bench(FP8_FROM_F16)
    assert (row.latency_cycles, row.per_clk_sm) == (
        pytest.approx(7, rel=1e-3),
        pytest.approx(48, rel=1e-3),
    )
    assert (row.evidence, row.verified, row.warps) == ("executed", True, 32)
    assert "one PRMT has been taken off" in row.message


def test_a_wrong_result_or_a_fault_costs_its_row_only(monkeypatch):
    def spoil(program, outcome):
        if "popc.b32 %" in program.ptx:
            raise KernelFault("no answer in 15 s, so the worker was killed")
        flipped = bytes([outcome.outputs[0][0] ^ 1]) + outcome.outputs[0][1:]
        return replace(outcome, outputs={0: flipped}) if "mul.rn.f32" in program.ptx else outcome

    stand_in_gpu.install(monkeypatch, lambda program: 64, spoil)
    wrong, hung, approximate = ptxbench.bench(["mul.rn.f32", "popc.b32", "ex2.approx.ftz.f32"])
    assert "not the simulator's: 1 of" in wrong.message and "was killed" in hung.message
    assert [(row.verified, row.latency_cycles) for row in (wrong, hung)] == [(False, None)] * 2
    assert (approximate.verified, approximate.latency_cycles) == (None, pytest.approx(4))


def test_an_instruction_that_the_gpu_lacks(monkeypatch):
    stand_in_gpu.install(monkeypatch, lambda program: 64)
    rows = []
    with pytest.raises(ptxbench.MachineError, match="has none of these"):
        ptxbench.bench("cvt.rn.satfinite.e2m1x2.f32", into=rows)
    assert [(row.verdict, "sm_90a" in row.message) for row in rows] == [("unsupported", True)]


def test_an_mma_goes_through_the_kernels_of_peak():
    (row,) = ptxbench.bench(
        "wgmma.mma_async.sync.aligned.m64n40k16.f32.f16.f16", arch="H100", simulate=True
    )
    assert (row.group, row.verified, row.sass) == ("mma", True, ["HGMMA.64x40x16.F32"])


def test_a_load_is_answered_by_the_rows_of_its_group():
    rows = ptxbench.bench(
        "ld.shared.v4.f32 {%f1, %f2, %f3, %f4}, [%r1];", arch="H100", dry_run=True
    )
    assert [row.name for row in rows] == ["ld.shared.v4.b32", "ld.shared.v4.b32, 2-way conflict"]


LDMATRIX = "ldmatrix.sync.aligned.m8n8.x2{}.shared.b16"


@pytest.mark.parametrize(
    ("typed", "timed"),
    [
        ("shfl.sync.bfly", {"shfl.sync.bfly.b32"}),
        ("lg2", {"lg2.approx.ftz.f32"}),
        ("barrier.sync", {"barrier.sync"}),
        ("st.shared.f64", {"st.shared.v2.b32"}),
        ("ld.shared.f32", {"ld.shared.b32"}),
        ("st.global.f64", {"st.global.v2.b32"}),
        ("elect.sync", {"elect.sync"}),
        ("atom.shared.cas.b32", {"atom.shared.cas.b32"}),
        ("red.global.add.v4.f32", {"red.global.add.v4.f32"}),
        *((name, {name}) for name in (LDMATRIX.format(""), LDMATRIX.format(".trans"))),
    ],
)
def test_an_instruction_as_people_name_it(typed, timed):
    rows = ptxbench.bench(typed, arch="H100", dry_run=True)
    assert {(row.instruction, row.verdict) for row in rows} == {(one, "native") for one in timed}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--group", "share"], "Did you mean shared?"),
        (["--instr", "atom.global.exch.b128"], "give that to --ptx"),
        (["--instr", "gather4"], "not a whole opcode"),
        (["--ptx", "missing.ptx"], "Cannot read missing.ptx"),
    ],
)
def test_bad_usage(cli, arguments, words):
    done = cli("bench", *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr


def test_without_a_gpu_it_offers_the_dry_run(cli, tmp_path):
    done = cli("bench", "--instr", "fma.rn.f32")
    assert done.returncode == 3 and "--dry-run" in done.stderr
    done = cli("bench", "--instr", "fma.rn.f32", "--dry-run", "--arch", "thor", "--emit", tmp_path)
    assert "Nothing ran on a GPU" in done.stdout and "FFMA" in done.stdout
    assert {path.suffix for path in tmp_path.iterdir()} == {".ptx", ".cubin", ".sass"}


@pytest.mark.exhaustive
@pytest.mark.parametrize("group", ["arithmetic", "conversion", "warp"])
@pytest.mark.parametrize("target", ["sm_110a", "sm_100a", "sm_120a"])
def test_every_instruction_passes_the_audit(target, group):
    rows = ptxbench.bench(group=group, arch=target, dry_run=True, simulate=target == "sm_110a")
    assert len(rows) >= 12
    assert {row.id: row.message for row in rows if row.verified is False} == {}


def test_packed_fp32_is_timed_alone_on_blackwell():
    opcodes = [f"{name}.rn.f32x2" for name in ("add", "mul", "fma")]
    rows = ptxbench.bench(opcodes, arch="B200", dry_run=True)
    assert [row.sass_counts for row in rows] == [{"FADD2": 1}, {"FMUL2": 1}, {"FFMA2": 1}]
    assert [row.message for row in rows] == [None] * 3
