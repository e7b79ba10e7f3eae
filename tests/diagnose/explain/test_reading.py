"""The shared cases, and the same logs as people really save them."""

import gzip
import io
import json
import random
import re
import time
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ptxbench import explain
from ptxbench._base.errors import UsageError
from ptxbench._diagnose.explain import ptxas_errors, reader
from tests.logs import CASES, Notes, case, errors, findings_in, only_finding

LOGS = json.loads((CASES / "logs.json").read_text())
each_case = pytest.mark.parametrize("row", LOGS, ids=lambda row: row["file"])
FENCE = "Instruction 'tcgen05.fence' not supported on .target 'sm_110'"


def each_line(template):
    return lambda text: "".join(template.format(line) for line in text.splitlines())


SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be, no mark": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "latin-1": lambda text: f"Répertoire: C:\\Zoë\n{text}".encode("latin-1"),
    "utf-16 appended": lambda text: b"step one\n" * 600 + text.encode("utf-16-le"),
    "stray NUL": lambda text: f"compiling\0\n{text}".encode(),
    "colours": lambda text: re.sub(r"\w+", "\x1b[1;31m\\g<0>\x1b[0m", text),
    "ray": each_line("\x1b[36m(RayWorkerWrapper pid=81, ip=10.0.0.7)\x1b[0m {}\n"),
    "vllm": each_line("(EngineCore_DP0 pid=73) ERROR 01-28 17:37:45 [core.py:866] {}\n"),
    "actions": each_line("2026-03-01T10:11:12.1234567Z ##[error]{}\n"),
    "msbuild": each_line("  3>CUDACOMPILE : {} [C:\\new folder\\ops.vcxproj]\r\n"),
    "json": lambda text: json.dumps({"stderr": f"\x1b[31m{text}"}),
    "python repr": lambda text: repr(f'"{text}'.encode()),
    "forum": lambda text: re.sub("'(.*?)'", "\u2018\\1\u2019", re.sub(" +", " ", text)),
}


@each_case
def test_shared_case(row):
    findings = explain(CASES / row["file"], row["arch"])
    assert findings[0].cause == row["cause"]
    assert len(findings) == 1


@each_case
def test_the_way_a_log_was_saved_changes_nothing(row):
    text = (CASES / row["file"]).read_text()
    expected = findings_in(text, row["arch"])
    for name, save in SAVED_AS.items():
        assert findings_in(save(text), row["arch"]) == expected, name


def test_messages_that_a_console_wrapped():
    wrapped = (
        case("container-build").replace("with block", "with \n block").replace(" on ", "\non ")
    )
    assert findings_in(wrapped) == findings_in(case("container-build"))


@pytest.mark.parametrize("line_end", ["\r\n", " "])
def test_no_message_is_lost_or_counted_twice_between_chunks(monkeypatch, line_end):
    monkeypatch.setattr(reader, "CHUNK", 1001)
    line = errors(FENCE).replace("\n", line_end).replace("error", "\x1b[31merror\x1b[0m")
    assert only_finding((line * 900).encode("utf-16")).count == 900


def test_interleaved_jobs_are_told_apart():
    one = case("container-build").splitlines()[1:5]
    other = case("shorthand").splitlines()[1:4]
    mixed = [line for pair in zip(one, [*other, ""], strict=True) for line in pair]
    findings = findings_in("\n".join(mixed))
    assert [(f.target, f.count) for f in findings] == [("sm_120", 4), ("sm_110", 3)]
    assert "mxf4nvf4" in findings[0].instruction


def test_memory_does_not_grow_with_the_log(monkeypatch):
    monkeypatch.setattr(reader, "CHUNK", 1 << 16)

    def peak(lines):
        messages = (errors(f"Unknown modifier '.m{n}'", line=n) for n in range(lines))
        log, gathered = (
            io.BytesIO("".join(messages).replace("\n", " ").encode()),
            ptxas_errors.PtxasErrors(),
        )
        tracemalloc.start()
        for window in reader.windows(log, Notes()):
            gathered.read(window)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert sum(line.count for line in gathered.lines()) + gathered.left_out == lines
        return most

    assert peak(30_000) < 1.3 * peak(6_000)


def test_errors_past_the_limit_are_counted_aloud():
    notes = Notes()
    log = "".join(f"Value 'sm_{n}' is not defined for option 'gpu-name'\n" for n in range(200, 230))
    assert len(findings_in(log, notes=notes)) == 8
    assert "22 later ones" in notes.said


@pytest.mark.parametrize(
    "piece",
    [
        "ptxas ",
        "Instruction '",
        " ",
        "-arch=sm_90a",
        "cutlass_",
        "Operation,GFLOPs,",
        "\x1b[1;",
        "8.0;",
        "RuntimeError: ",
        "error: ",
        "cutlass/",
    ],
)
def test_text_that_almost_matches_is_read_quickly(piece):
    start = time.process_time()
    assert findings_in("CUDA_ARCH_LIST=" + piece * (300_000 // len(piece))) == []
    assert time.process_time() - start < 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (" \r\n".encode("utf-16"), "empty"),
        (b"\x7fELF\x02\x01\x01" + bytes(57) + b"code", "binary"),
        (bytes(5000), "binary"),
        (random.Random(1).randbytes(5000).replace(b"\0", b"a"), "binary"),
        (gzip.compress(b"a log"), "zcat"),
    ],
    ids=["empty", "blank", "elf", "zeros", "random", "gzip"],
)
def test_input_that_is_no_log(content, message):
    with pytest.raises(UsageError, match=message):
        findings_in(content)


def test_paths_that_cannot_be_read(tmp_path):
    with pytest.raises(UsageError, match="No such file"):
        explain(tmp_path / "missing.log")
    with pytest.raises(UsageError, match="directory"):
        explain(tmp_path)
    with pytest.raises(UsageError, match="StringIO"):
        explain(case("shorthand"))


@pytest.mark.parametrize("assembler", ["ptxas", "ptxas-blackwell"])
def test_a_log_cut_inside_its_only_error_says_so(assembler):
    notes = Notes()
    assert findings_in(errors(FENCE)[:-12].replace("ptxas", assembler), notes=notes) == []
    assert "does not know" in notes.said


@pytest.mark.parametrize(
    "log",
    [
        "nvcc -c -arch=sm_110a gemm.cu\nptxas info    : Used 32 registers\n[100%] Built target\n",
        'gemm.cu(12): error: identifier "tcgen05" is undefined\n',
        "ValueError: Model architectures ['Qwen3ForCausalLM'] are not supported for now.\n",
        "RuntimeError: expected mat1 and mat2 to have the same dtype, but got: float != BFloat16\n",
        "RuntimeError: FlashAttention only support fp16 and bf16 data type\n",
        "ERROR: torch-2.7.0-cp311-linux_x86_64.whl is not a supported wheel on this platform.\n",
        "dpkg: error: unsupported architecture amd64\n",
        '    raise ValueError("FP8 is not supported on this GPU")\nKeyError: 3\n',
        "grep: No results\nIllegal instruction (core dumped)\n",
        errors("Arguments mismatch for instruction 'mov'"),
        f"ptxas k.ptx, line 3; warning : {FENCE}\n",
        "Building CUDA object cutlass_tensorop_s16816gemm_f16_256x128_32x3_tn_align8.cu.o\n",
        'TORCH_CUDA_ARCH_LIST="9.0a"\nfatal: out of memory\n',
    ],
)
def test_it_never_guesses(log):
    assert findings_in(log, "thor") == []


_PIECES = [
    *(line for row in LOGS for line in (CASES / row["file"]).read_text().splitlines()[:12]),
    "Problem,Provider,Operation,GFLOPs",
    "1,CUTLASS,cutlass_tensorop_s16816gemm_f16_1x1,1e999",
    "nvcc -gencode arch=compute_99a,code=[sm_00,compute_999f] -arch=native",
    "Unsupported .version 0.0; current version is '99.9'",
    "PTX .version 1.0 does not support .target sm_00f",
    "with CUDA capability sm_00 is not compatible with the current PyTorch installation",
    "Arch conditional MMA instruction used without targeting sm90a",
    "Feature '.' not supported on .target 'sm_110' Feature ' ' requires .target sm_00 or higher",
    "Feature 'x' not supported on .target 'sm_999f' Illegal modifier '.' for instruction 'mma'",
]


@settings(max_examples=80)
@given(
    st.lists(st.sampled_from(_PIECES) | st.text(max_size=20), min_size=1, max_size=6),
    st.sampled_from(["\n", " ", ","]),
    st.integers(0, 40),
    st.sampled_from([None, "thor", "sm_70"]),
)
def test_any_log_gives_findings_or_a_clear_error(pieces, joint, cut, arch):
    text = joint.join(pieces)
    try:
        findings = findings_in(text[: len(text) - cut].encode(errors="replace"), arch)
    except UsageError as error:
        assert re.search("empty|binary", str(error))
    else:
        assert all(finding.advice and finding.count > 0 for finding in findings)


@pytest.mark.parametrize("quote", ["", "`", '"'])
@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("Instruction 'cvt with .e2m1x2' not supported on .target 'sm_110'", "suffix"),
        ("Feature '.bf16' requires .target sm_80 or higher", "wrong-binary"),
        ("Feature 'elect' requires PTX ISA .version 8.0 or later", "toolkit"),
    ],
)
def test_the_assemblers_message_with_other_quotes_gets_the_same_answer(message, cause, quote):
    finding = only_finding(message.replace("'", quote), "thor")
    assert (finding, finding.cause) == (only_finding(message, "thor"), cause)


@pytest.mark.parametrize(
    "prefix",
    [
        "(EngineCore_DP0 pid=12) ERROR 10-12 10:00:01 [core.py:708] ",
        "(WorkerDict pid=72, ip=10.0.0.1) [rank3]: ",
        "2026-03-11T17:05:11.3753994Z ",
        "server-1  | ",
    ],
)
@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (
            "Minimum and Maximum cuda capability supported by this version of PyTorch is\n"
            "(8.0) - (12.0)",
            "harmless",
        ),
        ("RuntimeError: Assertion error (csrc/mqa.hpp:2):\n  next_n == 1", "input"),
    ],
)
def test_a_prefix_does_not_cut_a_message_apart(prefix, log, cause):
    prefixed = "".join(f"{prefix}{line}\n" for line in log.split("\n"))
    assert [finding.cause for finding in findings_in(prefixed, "spark")] == [cause]
