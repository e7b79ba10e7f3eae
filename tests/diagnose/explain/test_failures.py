"""Failures at run time: CUDA's and cuBLAS's errors, Xids, the sanitizer, and dumped tensor maps."""

import json
import re
import shlex

import pytest
from cuda.bindings import driver, runtime

from ptxbench._diagnose.explain.failures import failures_in
from ptxbench._diagnose.explain.failures.meanings import CODES, MEANINGS
from ptxbench._facts.hardware import PRODUCTS
from ptxbench._facts.targets import parse_targets
from tests.diagnose.explain.test_reading import SAVED_AS
from tests.logs import CASES, case, findings_in, only_finding

FAILURES = json.loads((CASES / "failures.json").read_text())
each_failure = pytest.mark.parametrize("row", FAILURES, ids=lambda row: row["file"])
XID = "[812.4] NVRM: Xid (PCI:0000:3b:00): {}, pid=7, name=python, {}\n"
ILLEGAL_ACCESS = "RuntimeError: CUDA error: an illegal memory access was encountered\n"
AT = "=========     at gemm(float *)+0x160 in /src/gemm.cu:42\n"
SCALED_MM = (
    '  File "/src/nvfp4/run.py", line 3, in f\n    torch._scaled_mm(a, b, sa, sb)\n'
    "RuntimeError: CUDA error: CUBLAS_STATUS_NOT_SUPPORTED when calling `cublasLtMatmul`\n"
)


@each_failure
def test_shared_case(row):
    finding = only_finding((CASES / row["file"]).read_text(), row["arch"])
    said = f"{finding.advice} {finding.flags} {finding.fix}"
    assert finding.cause
    assert [pattern for pattern in row["says"] if not re.search(pattern, said, re.I)] == []
    printed = f"{said} {finding.command}"
    assert [pattern for pattern in row["never"] if re.search(pattern, printed, re.I)] == []


@each_failure
def test_the_way_a_log_was_saved_changes_nothing(row):
    def answers(log):
        return [(finding.cause, finding.advice) for finding in findings_in(log, row["arch"])]

    text = (CASES / row["file"]).read_text()
    ways = [name for name in SAVED_AS if name != "msbuild" or "==PROF==" not in text]
    assert [name for name in ways if answers(SAVED_AS[name](text)) != answers(text)] == []


def test_the_table_agrees_with_cudas_own_lists():
    """Up to the table's release: a later error falls to the text that CUDA prints with it."""
    ours = {error.number: error for error in CODES.cuda}
    for theirs, prefix, field in (
        (runtime.cudaError_t, "cudaError", "runtime_name"),
        (driver.CUresult, "CUDA_ERROR_", "driver_name"),
    ):
        listed = [error for error in theirs if int(error) in ours]
        assert len(listed) > 0.9 * len(theirs)
        assert [e.name for e in listed] == [prefix + getattr(ours[e], field) for e in listed]


def test_every_code_has_a_meaning_and_every_meaning_a_code():
    tables = (CODES.cublas, CODES.xids, CODES.sanitizer)
    used = {meaning for table in tables for meaning in table.values()}
    used |= {error.meaning for error in CODES.cuda} | {m for m, *_ in CODES.exceptions.values()}
    used |= {name for name, meaning in MEANINGS.items() if meaning.messages}
    assert used | {"other-xid", "nonfatal-xid", "assertion"} == set(MEANINGS)
    assert all(m.cause or m.advice.startswith("I cannot tell") for m in MEANINGS.values())


def test_every_error_is_read_by_its_names_and_its_text():
    for error in CODES.cuda:
        logs = [f"CUDA error: {error.text}"] if error.text else []
        logs += [f"failed with cudaError{error.runtime_name}"] if error.runtime_name else []
        logs += [f"got CUDA_ERROR_{error.driver_name}"] if error.driver_name else []
        assert {only_finding(log).cause for log in logs} == {MEANINGS[error.meaning].cause}, error


def test_every_status_xid_and_exception_is_read():
    logs = {f"CUBLAS_STATUS_{name}": meaning for name, meaning in CODES.cublas.items()}
    logs |= {XID.format(number, ""): meaning for number, meaning in CODES.xids.items()}
    for name, (meaning, *spellings) in CODES.exceptions.items():
        logs[f"CUDA Exception: CUDBG_EXCEPTION_{name}"] = meaning
        logs |= {XID.format(13, f"Warp Exception: {s.title()}"): meaning for s in spellings}
    for log, meaning in logs.items():
        assert only_finding(log).advice.startswith(MEANINGS[meaning].advice[:25]), log


@pytest.mark.parametrize(
    ("heading", "detail", "says"),
    [
        ("Invalid __global__ write of size 4 bytes", "Address 0x7f01 is misaligned", "misaligned"),
        ("Invalid __global__ read of size 16", "Address 0x7f00 is out of bounds", "out of bounds"),
        ("Invalid __shared__ read of size 4 bytes", "Address 0x400 is out of bounds", "dynamic"),
        (
            "Potential invalid __shared__ read of size 4 bytes",
            "Address 0x1000400 is located in a block that might have already exited",
            "before any block exits",
        ),
        ("Error: Potential WAW hazard detected at __shared__ 0x0", "", "no barrier between"),
        ("Barrier error detected. Divergent thread(s) in warp", "", "together"),
        ("Barrier error detected. Missing init", "", "mbarrier"),
        ("Uninitialized __global__ memory read of size 4 bytes", "", "nothing has written"),
        ("Malloc/Free error encountered : Double free", "", "freed once"),
        ("Tensor Memory column 64 being accessed by instruction tcgen05.ld", "", "allocated"),
        ("Warp illegal instruction", "", "illegal instruction"),
    ],
)
def test_sanitizer_report(heading, detail, says):
    report = f"========= {heading}\n{AT}=========     by thread (0,0,0)\n=========     {detail}\n"
    after = "========= Program hit cudaErrorLaunchFailure (error 719) on CUDA API call\n"
    finding = only_finding(f"========= COMPUTE-SANITIZER\n{report * 3}{after}{ILLEGAL_ACCESS}")
    assert (finding.cause, finding.count) == ("kernel-fault", 3)
    assert says in finding.advice
    assert "/src/gemm.cu:42" in finding.advice or heading.startswith("Warp")


def test_an_exception_is_counted_once_for_each_line():
    line = XID.format(13, "Graphics SM Warp Exception on (GPC 0): Warp Illegal Instruction")
    assert only_finding(line * 2).count == 2


def asserted(condition):
    line = "/src/gather.cu:31: gather: block: [2,0,0], thread: [{},0,0] Assertion `{}` failed.\n"
    return "".join(line.format(thread, condition) for thread in range(3))


@pytest.mark.parametrize("condition", ["row < rows", "0 <= row && row < rows"])
@pytest.mark.parametrize(
    "after", ["", "CUBLAS_STATUS_NOT_INITIALIZED", "CUDA error: device-side assert triggered"]
)
def test_a_kernels_assertion_explains_the_errors_after_it(condition, after):
    finding = only_finding(asserted(condition) + after)
    assert (finding.cause, finding.count) == ("kernel-fault", 3)
    assert condition in finding.message and "gather.cu:31" in finding.advice


@pytest.mark.parametrize(
    "log",
    [
        asserted("0"),
        asserted('false && "this path was compiled out"'),
        "app: main.cu:9: int main(): Assertion `rows > 0' failed.",
    ],
)
def test_a_guard_or_the_hosts_assertion_is_no_kernels_fault(log):
    assert findings_in(log) == []


def test_a_race_names_both_lines():
    log = (
        "========= Error: Race reported between Write access at k()+0x90 in k.cu:8\n"
        "=========     and Read access at k()+0xf0 in k.cu:11 [512 hazards]\n"
    )
    assert "k.cu:8 and k.cu:11" in only_finding(log).advice


@pytest.mark.parametrize(
    ("log", "causes"),
    [
        (ILLEGAL_ACCESS + "CUBLAS_STATUS_EXECUTION_FAILED", ["kernel-fault"]),
        ("CUBLAS_STATUS_EXECUTION_FAILED\nCUDA error: unspecified launch failure", [None]),
        ("CUDA error: unspecified launch failure\n" + XID.format(79, "fallen off"), ["hardware"]),
        (ILLEGAL_ACCESS + XID.format(48, "DBE"), ["hardware", "kernel-fault"]),
        (XID.format(31, "MMU Fault") + XID.format(43, "Ch 8") + ILLEGAL_ACCESS, ["kernel-fault"]),
        ("FP8 is not supported on this GPU, using Marlin\n" + ILLEGAL_ACCESS, ["kernel-fault"]),
        (
            "CUDA error: invalid argument\n  cudaFuncSetAttribute(k, "
            "cudaFuncAttributeMaxDynamicSharedMemorySize, bytes)",
            ["resources"],
        ),
        (XID.format(8, "channel 0x8"), [None]),
        (XID.format(8, "channel 0x8") + XID.format(119, "Timeout waiting for GSP"), ["driver"]),
        ("NVRM: GPU 0000:05:00.0: RmInitAdapter failed! (0x62:0x40:2168)", [None]),
        ("NVRM: Check failed: Out of memory [NV_ERR_NO_MEMORY] (0x00000051)", ["out-of-memory"]),
        (XID.format(45, "Ch 00000004 caused by previous Xid 149"), ["hardware"]),
        (XID.format(145, "RLW_RXPIPE Nonfatal XC0 i0 Link 02") + ILLEGAL_ACCESS, ["kernel-fault"]),
        ("Warp MMU Fault in scan_kernel", ["kernel-fault"]),
        ("Triton Error [CUDA]: out of memory", ["out-of-memory"]),
        ("CUDA error 716 at gemm.cu:9", ["kernel-fault"]),
        ("    if (status == cudaErrorNotReady) continue;", []),
        ('k.cu(3): error: identifier "cudaErrorContained" is undefined', ["toolkit"]),
    ],
)
def test_the_most_exact_report_is_the_answer(log, causes):
    assert [finding.cause for finding in findings_in(log, "A100")] == causes


@pytest.mark.parametrize(
    ("arch", "cause", "says_tn"),
    [("A100", "absent", False), ("H100", "library", True), ("B200", "library", False)],
)
def test_what_cublas_does_not_support_depends_on_the_chip(arch, cause, says_tn):
    finding = only_finding(SCALED_MM, arch)
    assert (finding.cause, "TN layout" in finding.advice) == (cause, says_tn)
    assert "13.6" not in finding.advice


def dump(**fields):
    text = case("tma-stride-h100").replace("2054", "2064")
    for name, value in fields.items():
        text = re.sub(rf"(?m)^({name} +).*", rf"\g<1>{value}", text)
    return text


@pytest.mark.parametrize(
    ("fields", "says"),
    [
        ({"gmem_address": "0"}, ["null pointer"]),
        ({"gmem_address": "0x7f2a40000008"}, ["address, 0x7f2a40000008"]),
        ({"globalDim": "(1027,0,1,1,1)"}, ["a dimension is 0"]),
        ({"boxDim": "(64,512,1,1,1)"}, ["1 to 256"]),
        ({"boxDim": "(128,128,1,1,1)"}, ["256 bytes, more than the swizzle"]),
        ({"elementStrides": "(1,9,1,1,1)"}, ["1 to 8"]),
        ({"format": "8"}, ["512 bytes"]),  # f64 in the driver's order
        ({"format": "9", "globalStrides": "[2, 2056]"}, ["multiple of 8 bf16"]),
        ({"globalStrides": "(2,24,0,0,0)", "boxDim": "(4,8,1,1,1)"}, ["24 is not", "8 bytes"]),
    ],
)
def test_a_tensor_map_is_checked_field_by_field(fields, says):
    finding = only_finding(dump(**fields), "H100")
    assert finding.cause == "tensor-map"
    assert [words for words in says if words not in finding.advice] == []


@pytest.mark.parametrize(
    ("strides", "cause", "says"),
    [
        ("128 2 4096", "tensor-map", "and 2 is not"),
        (f"128 2048 {2**61 - 2**31}", "tensor-map", "overflowed 32 bits"),
        ("128 2048 4096", None, "looks legal"),
    ],
)
def test_flashinfers_dump_is_read_without_what_lies_past_its_arrays(strides, cause, says):
    log = (
        "Error: Failed to initialize the TMA descriptor due to invalid argument\n"
        f"tmaFormat: 9 dim: 4 gmem: 0xf64d740000\nShape: 64 16 1 77 0\nStride: {strides} 337\n"
        "tileShapes: 64 16 1 1 1024\ntileStrides: 1 1 1 1 19697\nswizzleType: 3\n"
    )
    finding = only_finding(log, "B200")
    assert (finding.cause, says in finding.advice) == (cause, True)


@pytest.mark.parametrize(("status", "cause"), [("1", "tensor-map"), ("700", "kernel-fault")])
def test_a_refused_tensor_map_without_its_fields(status, cause):
    assert only_finding(f"Error: Failed to initialize the TMA descriptor {status}").cause == cause


def test_a_legal_tensor_map_is_not_blamed():
    assert only_finding(dump(), "H100").cause is None
    assert only_finding(dump(), "A100").cause == "absent"
    assert only_finding(dump().replace("A_desc", "700"), "H100").cause == "kernel-fault"


@pytest.mark.parametrize(
    ("log", "meaning"),
    [
        ("CUDA Exception: Warp Out-of-range Address", "shared-range"),
        ("CUDA Exception: Cluster Out-of-range Address", "cluster-range"),
        ("CUDA Exception: Cluster Block Not Present", "cluster-exit"),
        ("[ ERROR: CUDA Runtime ] cluster_launch.hpp:248: invalid argument", "invalid-argument"),
    ],
)
def test_the_spellings_of_cuda_gdb_and_cutlass(log, meaning):
    assert [failure.meaning for failure in failures_in(log)] == [meaning]


FA3 = "CUDA error (/src/third_party/flash-attention/hopper/flash_fwd_launch_template.h:188): {}\n"


@pytest.mark.parametrize(
    ("error", "arch", "cause"),
    [
        ("invalid argument", "RTX 5090", "wrong-binary"),
        ("invalid argument", "H100", None),
        ("invalid argument", "A100", None),
        ("no kernel image is available for execution on the device", "RTX 5090", "other-family"),
        ("no kernel image is available for execution on the device", "A100", "wrong-binary"),
        ("an illegal instruction was encountered", "A100", "kernel-fault"),
    ],
)
def test_flash_attention_3_is_foreign_only_to_chips_that_it_has_no_kernels_for(error, arch, cause):
    assert only_finding(FA3.format(error), arch).cause == cause


@pytest.mark.parametrize(
    ("log", "cause", "says"),
    [
        (
            "Loaded runtime CuDNN library: 9.1.0 but source was compiled with: 9.3.0.  CuDNN "
            "library needs to have matching major version and equal or higher minor version.",
            "toolkit",
            "LD_LIBRARY_PATH",
        ),
        (
            "RuntimeError: cuDNN version incompatibility: PyTorch was compiled  against (9, 10, 2) "
            "but found runtime version (9, 1, 0).",
            "toolkit",
            "LD_LIBRARY_PATH",
        ),
        ("ImportError: /env/gemm.so: undefined symbol: cuTensorMapEncodeTiled", None, "-lcuda"),
        ('error="your nvidia driver is too old or missing."', "driver", "has no driver"),
    ],
)
def test_libraries_of_the_wrong_release(log, cause, says):
    finding = only_finding(log, "H100")
    assert (finding.cause, says in finding.advice) == (cause, True)


def test_other_drivers_and_symbols_are_not_cudas():
    assert findings_in("Error: the ODBC driver is too old", "H100") == []
    assert findings_in("ImportError: a.so: undefined symbol: curl_easy_init", "H100") == []


def test_a_crashs_command_names_the_gpu_in_words_that_arch_takes():
    for product in PRODUCTS:
        *_, flag, name = shlex.split(only_finding(ILLEGAL_ACCESS, product.name).command)
        assert (flag, parse_targets(name).products) == ("--arch", (product,))
    assert only_finding(ILLEGAL_ACCESS, "sm_90").command.endswith("--arch sm_90a")
