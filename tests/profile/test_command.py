"""What `profile` and `run --profile` print and write."""

import json

import pytest

from ptxbench._results.saved import load
from tests.command_line import ROOT
from tests.profile.kit import TRANSPOSE

ARRAYS = "--arg", "zeros:512x512:f32", "--arg", "zeros:512x512:f32", "--arg", 512
LAUNCH = "--entry", "tiled<32>", "--grid", "16,16", "--block", "32,8", *ARRAYS


def test_the_answer_comes_first_and_says_that_it_is_an_estimate(cli):
    text = " ".join(cli("profile", TRANSPOSE, "--arch", "B200", *LAUNCH).stdout.split())
    assert text.startswith("tiled takes an estimated ")
    assert "Without the bank conflicts at transpose.cu:18" in text
    assert "Nothing ran on a GPU" in text and "No estimate for this chip has been checked" in text


def test_the_row_is_saved_and_the_trace_has_the_stalls(cli, tmp_path):
    saved, trace = tmp_path / "profile.json", tmp_path / "trace.json"
    cli("profile", TRANSPOSE, "--arch", "H200", *LAUNCH, "--output", saved, "--trace", trace)
    (row,) = load(saved)[0].rows
    assert (row.gpu, row.evidence, row.shared_wavefronts) == ("H200", "simulated", 33 * 8192)
    on_lines = sum(line.estimated_share for line in row.lines)
    assert on_lines + row.estimated_shares["launch"] == pytest.approx(1, abs=0.02)
    stalls = [x for x in json.loads(trace.read_text())["traceEvents"] if x["ph"] == "X"]
    assert "stalls at transpose.cu:18: shared memory" in {x["name"] for x in stalls}
    assert max(x["ts"] + x["dur"] for x in stalls) <= 1.01e6 * row.estimated_seconds
    assert cli("report", saved, "--output", tmp_path / "report.html").returncode == 0


def test_a_folder_that_is_named_like_a_page_gets_the_row(cli, tmp_path):
    cli("profile", TRANSPOSE, "--arch", "H200", *LAUNCH, "--output", f"{tmp_path}/runs.html/")
    (saved,) = (tmp_path / "runs.html").iterdir()
    assert load(saved)[0].rows[0].kernel == "tiled"


@pytest.mark.parametrize(
    ("more", "complaint"),
    [
        (("--arch", "T4"), "no timing model"),
        (("--arch", "5090", "--shared", 120_000), "needs more shared memory than an SM"),
        (("--arch", "H100", "--cluster", 3), "Cannot launch tiled"),
        (("--arch", "H100", "--trace", TRANSPOSE), "also an input"),
        (("--arch", "H100", "--results", TRANSPOSE), "transpose.cu"),
    ],
)
def test_bad_input_is_named(cli, more, complaint):
    done = cli("profile", TRANSPOSE, *LAUNCH, *more)
    assert (done.returncode, complaint in done.stderr) == (2, True), done.stderr


def test_ptx_for_another_chip_is_refused(cli, tmp_path):
    cli("profile", TRANSPOSE, "--arch", "B200", *LAUNCH, "--emit", tmp_path)
    done = cli(
        "profile", tmp_path / "transpose.ptx", "--arch", "H100", *LAUNCH[2:], "--entry", "direct"
    )
    assert (done.returncode, "cannot run on the H100" in done.stderr) == (2, True), done.stderr


def test_launches_of_one_shape_differ_by_their_numbers_and_not_their_arrays(cli, tmp_path):
    program, saved = tmp_path / "main.cu", tmp_path / "profiles.json"
    program.write_text(
        "__global__ void fill(int* x, int apart) { x[apart * threadIdx.x] = 1; }\n"
        "int main() { int* x; cudaMalloc(&x, 8192); fill<<<1, 32>>>(x + 8, 0);\n"
        "for (int apart = 0; apart < 20; ++apart) fill<<<1, 32>>>(x, apart); }\n"
    )
    done = cli("run", "--arch", "H100", "--profile-only", "--profile-output", saved, program)
    assert [row.store_sectors for row in load(saved)[0].rows] == [1, 4, 8, 12, 16, 20, 24, 28]
    assert " ".join(done.stderr.split()).count("further ones get no profile") == 1


@pytest.mark.parametrize(("flag", "status"), [("--profile", 0), ("--profile-only", 1)])
def test_a_whole_program_is_profiled(cli, tmp_path, flag, status):
    """Its own check passes only if the launch ran, once."""
    program, saved = tmp_path / "main.cu", tmp_path / "profiles.json"
    program.write_text(
        "__global__ void twice(int* x) { x[8 * threadIdx.x] += 2; }\n"
        "int main() { int *x, y; cudaMalloc(&x, 1024); cudaMemset(x, 0, 1024);\n"
        "twice<<<1, 32>>>(x); cudaMemcpy(&y, x, 4, cudaMemcpyDefault); return y != 2; }\n"
    )
    done = cli("run", "--arch", "B200", flag, "--profile-output", saved, program, cwd=ROOT)
    (row,) = load(saved)[0].rows
    assert (done.returncode, row.kernel, row.launch, row.load_sectors) == (status, "twice", 1, 32)
    assert "twice takes an estimated" in done.stderr
    assert ("none of them ran" in done.stderr) == bool(status)
