"""One message, on GPUs for which its answer differs."""

import pytest

from tests.logs import UNKNOWN, errors, findings_in, refused

OLD_TORCH = (
    "UserWarning: NVIDIA RTX A6000 with CUDA capability sm_86 is not compatible with the current "
    "PyTorch installation. The current PyTorch install supports CUDA capabilities sm_37 sm_50 "
    "sm_60 sm_70 sm_75 compute_37.\n"
)
CUDNN = "RuntimeError: cuDNN error: CUDNN_STATUS_EXECUTION_FAILED\n"
TRITON = "OutOfResources: out of resource: shared memory, Required: {}, Hardware limit: {}."
STATIC = "ptxas error   : Entry function '_Z1kv' uses too much shared data ({:#x} bytes, {:#x} max)"
MISMATCH = (
    "RuntimeError: The detected CUDA version (13.0) mismatches the version that was used to "
    "compile PyTorch (12.8)."
)
TOO_NEW = "ptxas k.ptx, line 5; fatal   : Unsupported .version 8.7; current version is '8.4'"
RELEASE = "Cuda compilation tools, release {}, V0\n"
OLD_NVCC = "RuntimeError: NVCC version should be >= 12.3"
NO_FP4 = "NotImplementedError: No compiled nvfp4 quantization kernel"
SAGE = "AssertionError: SM{} kernel is not available. Make sure that the GPU has it."
FP8_MMA = errors("Feature 'mma with FP8 floating point type' requires .target sm_89 or higher")
PLAIN_PTXAS = "ptxas fatal : PTX with .target 'sm_90a' cannot be compiled for architecture 'sm_90'"
NO_KERNELS = "Your installed torch==2.13.0+cu126 does not include kernels for this GPU."
NO_INT4 = "Error: Unsupported GPU architecture 90 due to the lack of 4-bit tensorcores."
NOT_VALIDATED = "ValueError: this is only supported on SM120 GPUs; SM121 has not been validated."
NO_GEMM = "RuntimeError: runner.cu:3: Error occurred when running GEMM!\n  (Kernel: bmm_t128_{})"
NOT_FOR_TORCH = (
    "A GPU with CUDA capability sm_120 is not compatible with the current PyTorch installation."
)
TORCH_ARCH = "ValueError: Unknown CUDA arch ({}) or GPU not supported"
QUANTIZATION = (
    "ValueError: The quantization method {} is not supported for the current GPU. Minimum "
    "capability: {}. Current capability: {}."
)
WGMMA = errors("Instruction 'wgmma.fence' not supported on .target 'sm_120a'")
LDMATRIX = errors("Feature 'ldmatrix' requires .target sm_75 or higher")


@pytest.mark.parametrize(
    ("log", "arch", "cause", "says"),
    [
        (OLD_TORCH + CUDNN, None, "wrong-binary", "CUDA 11.1 or later"),
        (OLD_TORCH, None, "wrong-binary", "cuDNN and cuBLAS may fail"),
        (TRITON.format(98304, 49152), "P40", "resources", "no build flag helps"),
        (TRITON.format(65538, 65536), "T4", "resources", "65,538 bytes"),
        (STATIC.format(256 << 10, 48 << 10), None, "resources", "Shrink the tile."),
        (STATIC.format(128 << 10, 99 << 10), "H100", "resources", "out of the build"),
        (STATIC.format(128 << 10, 99 << 10), "RTX 5090", "resources", "no build flag helps"),
        (UNKNOWN.format(50), "V100", "toolkit", "needs an older toolkit"),
        (UNKNOWN.format(35), "V100", "toolkit", "Take sm_35 out"),
        (UNKNOWN.format(75), "H100", "toolkit", "does not know sm_75 either."),
        ("'sm_90a' is not a recognized processor", "B200", "toolkit", "their own LLVM"),
        (UNKNOWN.format(61), "GTX 1060", "toolkit", "Only CUDA 8.0 to 12.9 know sm_61"),
        (RELEASE.format("8.0") + UNKNOWN.format(70), "V100", "toolkit", "too old for sm_70"),
        (RELEASE.format("13.0") + UNKNOWN.format(70), "V100", "toolkit", "CUDA 13 has dropped"),
        (UNKNOWN.format(51), "sm_53", "invalid", "never been a sm_51"),
        (UNKNOWN.format(75), "T4", "toolkit", "needs CUDA 10.0 or later"),
        (UNKNOWN.format(80), "T4", "toolkit", "Take sm_80 out"),
        (RELEASE.format("12.6") + UNKNOWN.format(101), "thor", "toolkit", "needs 13.0 or later"),
        (TORCH_ARCH.format("8.6,8.9"), "RTX 4090", "invalid", "semicolon"),
        (TORCH_ARCH.format(""), "orin", "invalid", "an empty item"),
        (TORCH_ARCH.format("3.0"), None, "toolkit", "take it out of"),
        (TORCH_ARCH.format("10.1"), "RTX 5090", "toolkit", "Take 10.1 out"),
        (OLD_NVCC, "RTX 5090", "toolkit", "takes CUDA 12.8"),
        (OLD_NVCC, "H100", "toolkit", "takes CUDA 12.3"),
        ("XlaRuntimeError: UNIMPLEMENTED: ptxas too old", "B200", "toolkit", "takes CUDA 12.8"),
        (NO_FP4, "H100", "absent", "no NVFP4 tensor cores"),
        (NO_FP4, "RTX 5090", "library", "not the chip"),
        (SAGE.format(89), "RTX 5090", "library", "could not import"),
        (SAGE.format(89), "RTX 3090", "wrong-binary", "cannot run"),
        (SAGE.format(90), "B200", "wrong-binary", "cannot run"),
        ("SIGFPE in libown.so\nLoaded: libcublasLt.so.12", "H20", None, "cannot tell"),
        (FP8_MMA, "H100", "wrong-binary", "emulates it with FP16: its FP8 rate needs wgmma"),
        (FP8_MMA, "RTX 4090", "wrong-binary", "890`. Without"),
        (PLAIN_PTXAS, "H100", "suffix", "assemble it for sm_90a"),
        ("CUDA driver version is insufficient", "RTX 5060", "driver", "finds no driver, or"),
        ("RuntimeError: Int8 not supported for this architecture", "RTX 5090", "library", "INT8"),
        ("failed (exitcode: -8) local_rank: 0", "H20", None, "nvidia-cublas-cu12"),
        (NO_INT4, None, "absent", "no INT4 tensor cores"),
        (NOT_VALIDATED, "spark", "library", "It takes only sm_120"),
        (NO_GEMM.format("sm100f"), "spark", "wrong-binary", "code for sm_100"),
        (NO_GEMM.format("sm100f"), "B300", None, "cannot tell"),
        (NO_GEMM.format("sm120"), "spark", None, "cannot tell"),
        (NO_GEMM.format("sm80"), "B200", None, "cannot tell"),
        ("Floating point exception (core dumped)", "H20", None, "nvidia-cublas-cu12"),
        ("Signal 8 (SIGFPE)\n 1 libcublasLt.so.12(+0x8)", "H20", "toolkit", "bug of cuBLAS"),
        (NOT_FOR_TORCH, None, "wrong-binary", "Install a build of PyTorch"),
        (NO_KERNELS, "RTX 5060", "wrong-binary", "Install a build of PyTorch"),
        ("no kernel image is available", "H100", "wrong-binary", "the project serves this GPU"),
        ("Error: compute cap 120 is not supported", None, "library", "no kernel for"),
        ("tvm.error.InternalError: Unsupported architecture", "spark", "library", "no kernel"),
        (TORCH_ARCH.format("10.1"), "thor", "toolkit", "sm_110"),
        ("Failed to detect a default CUDA architecture.", "T4", "toolkit", "no nvcc that works"),
        (QUANTIZATION.format("fp8", 90, 86), None, "library", "converting the type"),
        (QUANTIZATION.format("mxfp4", 100, 90), None, "library", "no MXFP4 tensor cores"),
        (MISMATCH, "thor", "toolkit", "needs CUDA 13.0 or later"),
        (MISMATCH, "V100", "toolkit", "needs a CUDA before 13.0"),
        (TOO_NEW, "thor", "toolkit", "needs CUDA 13.0 or later"),
        (WGMMA, "H100", "wrong-binary", "Build for sm_90a"),
        (LDMATRIX, "A100", "wrong-binary", "Build only for sm_75"),
        (LDMATRIX, "V100", "absent", "older too"),
    ],
)
def test_the_answer(log, arch, cause, says):
    first = findings_in(log, arch)[0]
    assert (first.cause, says in first.advice) == (cause, True), first.advice


def test_a_release_that_a_library_asks_for_is_not_lost_behind_its_later_error():
    log = (
        "Failed to get device capability: SM 12.x requires CUDA >= 12.9.\n"
        "RuntimeError: FlashInfer requires GPUs with sm75 or higher\n"
    )
    assert any("CUDA 12.9 or later" in finding.advice for finding in findings_in(log, "RTX 5090"))


def test_an_error_that_a_warning_only_foretells_is_none():
    assert findings_in("If you get `CUDA error: invalid device function` errors, ...", "T4") == []


def test_a_gpu_that_only_emulates_the_instruction_is_not_said_to_have_it():
    log = refused("sm_120", "mma.sync.aligned.m16n8k32.row.col.kind::f8f6f4.f32.e4m3.e4m3.f32")
    assert "emulation" in findings_in(log, "B200")[0].advice
