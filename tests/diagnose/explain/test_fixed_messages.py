"""The messages in failures/meanings, and where each of them must not count."""

import pytest

from ptxbench._diagnose.explain.failures.meanings import MEANINGS
from tests.logs import findings_in, only_finding

MISSING = "k.cu:1:10: fatal error: {}: No such file or directory"
NO_GPU_BUILD = (
    "UserWarning: The installed version of bitsandbytes was compiled without GPU support."
)
NO_PYTHON = "/tmp/a/main.c:5:10: fatal error: Python.h: No such file or directory"
OLD_GLIBC = "ImportError: libc.so.6: version `GLIBC_2.32' not found (required by /env/{}.so)"
NO_NUMA = "ImportError: libnuma.so.1: cannot open shared object file: No such file or directory"
NO_BUFFER = "RESOURCE_EXHAUSTED: Out of memory while trying to allocate 8 bytes."
NO_NINJA = "FileNotFoundError: [Errno 2] No such file or directory: 'ninja'"
NO_BINARIES = "W TensorFlow was not built with CUDA kernel binaries compatible with this GPU."
NO_DLL = "ImportError: DLL load failed while importing {}"
NO_FAMILY = "  CMAKE_CUDA_ARCHITECTURES:\n\n    120f-real\n\n  is not one of the following:"
TOO_ALIGNED = "error C2719: 'p': formal parameter with requested alignment of 128 won't be aligned"
OWN_CHECK = "Assertion failed: include/k.cuh:13, condition: scale > 0"
NEEDS_DRIVER = "CUDA error: API call is not supported in the installed CUDA driver"


@pytest.mark.parametrize(
    ("meaning", "log"),
    [
        ("out-of-memory", "torch.OutOfMemoryError: Allocation on device"),
        ("out-of-memory", "OOM when allocating tensor with shape[8] on /task:0/device:GPU:0"),
        ("out-of-memory", "RuntimeError: not enough GPU memory for the model"),
        (
            "unreported-out-of-memory",
            'NVML_SUCCESS == r INTERNAL ASSERT FAILED at "CUDACachingAllocator.cpp"',
        ),
        ("no-room-for-cache", "ValueError: No available memory for the cache blocks."),
        (
            "share-not-free",
            "Free memory on device (3/24 GiB) is less than desired GPU memory utilization",
        ),
        (
            "triton-pointer",
            "ValueError: Pointer argument cannot be accessed from Triton (cpu tensor?)",
        ),
        ("other-device", "Input type (torch.FloatTensor) and weight type (torch.cuda.FloatTensor)"),
        ("overwritten-output", "accessing tensor output of CUDAGraphs that has been overwritten"),
        (
            "no-triton-allocator",
            "Kernel requires a runtime memory allocation, but no allocator was set.",
        ),
        ("no-managed-hints", "CUDA Error: invalid device ordinal while calling cuMemAdvise"),
        ("misaligned", "Kernel execution error: misaligned address"),
        ("no-variable", "CUDA error: invalid device symbol"),
        ("torch-capture", "Cannot call CUDAGeneratorImpl::current_seed during CUDA graph capture"),
        ("custom-all-reduce", "Cuda error /csrc/custom_all_reduce.cuh:164 'invalid argument'"),
        ("no-kernel-for-type", "RuntimeError: \"mul_cuda\" not implemented for 'Float8_e4m3fn'"),
        ("nvshmem-network", "init.cu:1007: non-zero status: 7 nvshmem setup connections failed"),
        ("no-mmq-tile", "mmq_x_best=0\nmmq.cuh:4135: fatal error"),
        ("mixed-tensorrt", "Internal Error (Assertion validateCaskKLibSize(buffer.size) failed.)"),
        ("flashinfer-download", "AssertionError: BatchedGemmEnums.h not found"),
        ("no-extension", "ModuleNotFoundError: No module named 'mmcv._ext'"),
        ("no-pinned-memory", "RuntimeError: UVA is not available"),
        ("other-architecture", "Rebuild this file with -gpu=cc120 to use NVIDIA Tesla GPU 0"),
        ("other-interface", "AttributeError: 'CompiledKernel' object has no attribute 'shared'"),
        ("no-operator", "Could not run 'ops::f' with arguments from the 'CUDA' backend."),
        ("cpu-library", "RuntimeError: nms_impl: implementation for device cuda:0 not found."),
        ("cpu-fallback", NO_GPU_BUILD),
        ("no-extension", "ModuleNotFoundError: No module named 'fused_layer_norm_cuda'"),
        ("other-architecture", "FATAL: kernel `fmha` is for sm80-sm100, but was built for sm37"),
        ("attention-guard", "FATAL: kernel `fmha` is for sm80-sm100, but was built for sm121"),
        ("other-cccl", MISSING.format("thrust/system/cuda/experimental/pinned_allocator.h")),
        ("no-standard-header", 'k.cu(3): error: identifier "FLT_MAX" is undefined'),
        ("older-torch", 'k.cu(3): error: identifier "AT_CHECK" is undefined'),
        ("other-cccl", 'k.cu(1): error: namespace "thrust::cuda" has no member "par_nosync"'),
        ("configuration", "RuntimeError: launch failed: invalid configuration argument"),
        ("compiler-killed", "Killed\nKilled\nmake[2]: *** [k.dir/k.cu.o] Error 255"),
        ("triton-crash", "UNREACHABLE executed at /src/lib/Dialect/TritonGPU/Hoist.cpp:418!"),
        (
            "device-side-wait",
            "fatal : Unsupported Function 'cudaDeviceSynchronize' on arch 'sm_90'",
        ),
        ("x86-option", "nvcc -c k.cu\ngcc: error: unrecognized command-line option '-mavx2'"),
        ("unknown-toolkit", "Unsupported cuda toolkit version: `13.0`."),
        ("no-other-header", MISSING.format("cuda/own_kernels.h")),
        ("no-nvcc", "The CMAKE_CUDA_COMPILER:\n\n  /a/nvcc\n\n  is not a full path to a compiler"),
        ("path-not-ascii", 'Catastrophic error: cannot open source file "C:\\Users\\黄\\k.cu"'),
        ("library-not-named", "ld: k.o: undefined reference to symbol 'cublasGetStream_v2'"),
        ("mixed-libraries", "k.so: undefined symbol: cudaLibraryLoad, version libcudart.so.12"),
        ("library-symbol", "k.so: undefined symbol: __cudaPopCallConfiguration"),
        ("no-architecture", "CUDA enabled but no NVIDIA GPU architecture currently enabled and"),
        ("no-runtime", "k.cu:(.text+0x1): undefined reference to `__cudaRegisterFatBinary'"),
        ("tensorrt-unknown-gpu", "Unknown embedded device detected. Please update the table"),
        ("cudnn-no-plan", "RuntimeError: cuDNN Frontend error: No valid execution plans built."),
        (
            "no-kernel-module",
            "nvidia-container-cli: initialization error: nvml error: driver not loaded",
        ),
        ("no-container-toolkit", "docker: unknown or invalid runtime name: nvidia."),
        ("triton-without-gpu", "RuntimeError: 0 active drivers ([]). There should only be one."),
        ("lost-devices", "Failed to initialize NVML: Unknown Error"),
        ("entry-point", f"Failed to get driver entry point 'cuDeviceGetUuid'\n{NEEDS_DRIVER}"),
        ("profiler-driver", "==ERROR== Cuda driver is not compatible with Nsight Compute."),
        (
            "counters-in-use",
            "==ERROR== Profiling failed because a driver resource was unavailable.",
        ),
        ("no-toolkit-library", "ImportError: libcupti.so.12: cannot open shared object file"),
        ("other-cudnn", "RuntimeError: cuDNN error: CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH"),
        ("old-library", "AssertionError: CublasLt version 12.1.3.x or higher required for FP8"),
        ("no-zlib", "Could not locate zlibwapi.dll. Please make sure it is in your library path!"),
        ("other-torch", "ImportError: libtorch_cuda_cu.so: cannot open shared object file"),
        ("no-system-library", f"    from sgl_kernel import common_ops\n{NO_NUMA}"),
        ("old-system-library", OLD_GLIBC.format("flash_attn_2_cuda")),
        ("no-dll", "ImportError: DLL load failed while importing flash_attn_2_cuda"),
        ("other-interface", "AttributeError: module 'triton' has no attribute 'set_allocator'"),
        ("no-triton", "RuntimeError: Cannot find a working triton installation."),
        (
            "no-nvprof",
            "Warning: nvprof is not supported on devices with compute capability 8.0 and higher.",
        ),
        ("no-ptxas", "RuntimeError: Cannot find ptxas"),
        ("no-nvcc", "nvcc_wrapper: line 562: nvcc: command not found"),
        ("no-nvcc", "sh: 1: nvcc: not found"),
        ("no-rowwise-kernel", "Rowwise scaling is not currently supported on your device"),
        ("nunchaku-type", 'Please use "fp4" quantization for Blackwell GPUs.'),
        ("no-common-ops", "ImportError: Could not load any common_ops library!"),
        ("no-tile", "RuntimeError: Unsupported tile shape config 256256128 for MoE gemm"),
        (
            "unsigned-char",
            'k.cuh(2): error: invalid narrowing conversion from "char" to "signed char"',
        ),
        ("cmake-lacks-library", "  Could NOT find CUDA (missing: CUDA_TOOLKIT_ROOT_DIR)"),
        ("clang-lacks-cuda", "clang: error: cannot find libdevice for sm_52."),
        ("mixed-headers", '#error "CUDA compiler and CUDA toolkit headers are incompatible"'),
        ("no-header", "k.cu:1:10: fatal error: cub/cub.cuh: Datei oder Verzeichnis nicht gefunden"),
        ("no-submodule", MISSING.format("cutlass/numeric_types.h")),
        ("no-sample-header", MISSING.format("helper_cuda.h")),
        ("no-python-header", f"{NO_PYTHON}\nCommand ['gcc', '/tmp/a/main.c', '-lcuda'] failed"),
        ("no-c-compiler", "Failed to find C compiler. Please specify via CC environment variable."),
        ("older-torch", MISSING.format("THC/THC.h")),
        (
            "compiler-crash",
            "nvcc error   : 'cicc' died due to signal 11 (Invalid memory reference)",
        ),
        ("front-end-crash", "nvcc error   : 'cudafe++' died with status 0xC0000005"),
        ("triton-crash", "RuntimeError: PassManager::run failed"),
        ("defined-twice", "nvlink error   : Multiple definition of '_Z1fv' in 'b.o'"),
        (
            "no-shared-segment",
            "NCCL WARN Error: failed to extend /dev/shm/nccl-oA7T4J to 5967876 bytes",
        ),
        ("locked-memory", "NCCL WARN Call to ibv_reg_mr failed with error Cannot allocate memory"),
        ("no-interface", "NCCL WARN Bootstrap : no socket interface found"),
        ("nccl", "ncclUnhandledCudaError: Call to CUDA function failed."),
        ("cudnn-start", "RuntimeError: cuDNN error: CUDNN_STATUS_EXECUTION_FAILED"),
        ("cudnn-refusal", "RuntimeError: cuDNN error: CUDNN_STATUS_NOT_SUPPORTED."),
        ("cufft", "RuntimeError: cuFFT error: CUFFT_INTERNAL_ERROR"),
        ("cutlass-alignment", "Got cutlass error: Error Misaligned Operand at: 80"),
        ("cutlass-problem", "Got cutlass error: Error Invalid Problem at: 80"),
        ("allocator-out-of-memory", f"on GPU_0_bfc\n{NO_BUFFER}"),
        ("out-of-memory", "heap.cpp:9: non-zero status: 2 cuMemCreate failed"),
        ("module-start", "CUDA error: shared object initialization failed"),
        ("illegal-instruction", "failed with message: err 715 != CUDA_SUCCESS"),
        ("illegal-instruction", "========= Illegal instruction\n=========     at 0x10 in k"),
        ("shared-range", "========= Out-of-range Shared or Local Address"),
        ("misaligned", "========= Misaligned shared or local address"),
        ("stack", "========= Stack overflow"),
        ("own-assertion", f"{OWN_CHECK}\nCUDA error: unspecified launch failure"),
        ("kernel-left-out", "ImportError: _C.so: undefined symbol: _Z13moe_mm_sm100Pv"),
        ("other-cutlass", 'k.cu(2): error: namespace "cutlass::epilogue" has no member "Wide"'),
        ("unlisted-target", "KeyError: 'sm_107a'"),
        ("deep-gemm-chip", "RuntimeError: Assertion error (csrc/layout.hpp:7): Unknown recipe"),
        ("cudnn-no-plan", "RuntimeError: cuDNN Frontend error: No valid execution\n  plans built."),
        ("cudnn-attention", "Expected mha_graph.execute(handle).is_good() to be true"),
        ("no-attention-kernel", "RuntimeError: No available kernel. Aborting execution."),
        ("int8-layouts", "Exception: cublasLt ran into an error!"),
        ("memory-query", "    nvmlDeviceGetMemoryInfo(h)\npynvml.NVMLError_NotSupported"),
        ("flashinfer-parts", "flashinfer-cubin version (0.5.2) does not match flashinfer"),
        ("no-registered-operator", "'_OpNamespace' '_moe_C' object has no attribute 'topk'"),
        ("no-ninja", f"flashinfer/jit.py\n{NO_NINJA}"),
        ("aligned-parameter", f"k.cudafe1.stub.c(6): {TOO_ALIGNED}"),
        ("function-type", 'k.cu(4): error: identifier "PFN_cuTensorMapEncodeTiled" is undefined'),
        ("cmake-family", NO_FAMILY),
        (
            "unknown-gpu",
            "installed in this system is not supported by the NVIDIA 550.1 driver release",
        ),
        ("other-architecture", "FATAL: this function is for sm80, but was built for sm370"),
        (
            "other-architecture",
            f"{NO_BINARIES}\n'cuLaunchKernel' failed: CUDA_ERROR_INVALID_HANDLE",
        ),
        ("no-dll", f"sageattention\\quant.py\n    from . import _fused\n{NO_DLL.format('_fused')}"),
        ("triton-crash", "LLVM ERROR: Unsupported rounding mode for conversion."),
        ("cutlass-internal", "Got cutlass error: Error Internal at: 80"),
    ],
)
def test_a_message_gets_its_meaning(meaning, log):
    finding, expected = only_finding(log), MEANINGS[meaning]
    assert finding.cause == expected.cause
    assert finding.advice.startswith(expected.advice[:40])


def test_every_outranked_meaning_exists():
    assert {name for meaning in MEANINGS.values() for name in meaning.outranks} <= {*MEANINGS}


@pytest.mark.parametrize(
    "log",
    [
        NO_PYTHON,
        NO_NUMA,
        NO_BUFFER,
        OWN_CHECK,
        f"ValueError: {'this ' * 12}is not supported\ncuda device: compute capability 9.0",
        "Exception Type: torch.OutOfMemoryError\nException Message: HIP out of memory.",
        "ImportError: blas.so: undefined symbol: bli_gemm",
        NO_NINJA,
        TOO_ALIGNED,
        NO_FAMILY.replace("120f", "12.0"),
        f"torch\\__init__.py\n    from torch._C import *\n{NO_DLL.format('_C')}",
        "'_OpNamespace' '_C' object has no attribute 'silu_and_mul'",
        "Floating point exception (core dumped)",
        OLD_GLIBC.format("tokenizers"),
        f"{NO_GPU_BUILD}\nKeyError: 'labels'",
        "-- Could NOT find CUDNN (missing: CUDNN_LIBRARY_PATH)",
        "Could not run 'aten::add' with arguments from the 'CUDA' backend.",
        "k.cpp:1:10: fatal error: own.h: No such file or directory",
        "AttributeError: module 'triton' has no attribute 'jit'",
        "ModuleNotFoundError: No module named 'triton.language'",
        "UserWarning: Plan failed: CUDNN_STATUS_NOT_SUPPORTED\nValueError: Unsupported format",
        "Error: PyTorch not compiled with CUDA support or CUDA unavailable",
        "Loading the model on cuda:0\nKilled\n",
        "torch.OutOfMemoryError: HIP out of memory.",
        "runtime error: load of misaligned address 0x5 for type 'int'",
    ],
)
def test_what_may_be_about_something_else_gets_no_cause(log):
    assert findings_in(log) == []


def test_a_status_that_says_little_gives_way_to_its_reason():
    log = "ncclSystemError: System call failed.\nNCCL WARN Bootstrap : no socket interface found"
    assert only_finding(log).cause == "bad-call"


def test_an_image_needs_the_driver_of_its_minor_release():
    log = "CUDA Version: 12.4\nrequirement error: unsatisfied condition: cuda>=12.8, please update"
    assert "driver 570 or later" in only_finding(log).advice


def test_a_size_that_runs_into_the_next_word_is_read():
    log = "out of resource: shared memoryRequired: 65536Hardware limit: 49152"
    assert "wants 64 KB" in only_finding(log).advice


def test_a_refused_call_comes_before_the_fault_that_follows_it():
    refused = "CUDA error: invalid resource handle\n"
    fault = "CUDA error: an illegal memory access was encountered\n"
    assert [f.cause for f in findings_in(refused + fault)] == [None, "kernel-fault"]
    assert [f.cause for f in findings_in(fault + refused)] == ["kernel-fault"]


@pytest.mark.parametrize(
    "log",
    [
        "OutOfResources: shared memory, Required: 147456, Hardware limit: 101376",
        "out of resource: triton_tem_fused_1\nRequired: 147456 Hardware limit:101376",
    ],
)
def test_other_spellings_of_tritons_limit(log):
    assert "wants 144 KB" in only_finding(log).advice


@pytest.mark.parametrize(
    ("meaning", "log"),
    [
        ("cutlass-too-large", "Failed to initialize cutlass TMA WS grouped gemm"),
        ("hadamard-kernel", "in function row_col_rht_gemm_ntt_w_sfc: CUDA Error: invalid argument"),
        (
            "stochastic-rounding",
            "cvt_stochastic_rounding: FP4 cvt PTX instructions are architecture-specific.",
        ),
        ("int8-layouts-gone", "Exception: cublasLt ran into an error!"),
        ("tensorflow-ptx", "tf_gpu_runtime_wrappers.cc:40] failed with 'CUDA_ERROR_INVALID_PTX'"),
    ],
)
def test_a_meaning_that_depends_on_the_chip(meaning, log):
    assert only_finding(log, "RTX 5090").advice.startswith(MEANINGS[meaning].advice)
    for arch in ("A100", None):
        assert not any(finding.cause for finding in findings_in(log, arch))


@pytest.mark.parametrize(
    "log",
    [
        "WARNING Skipping tactic: Failed to initialize cutlass TMA WS grouped gemm",
        "vllm: 500 Error Internal Server Error",
        "WARNING Cannot call Generator::current_seed during CUDA graph capture; running eagerly",
        "libNVVM failed while compiling generated device IR.\nError: unsupported operation",
    ],
)
def test_what_is_survived_or_vague_gets_no_cause_on_any_chip(log):
    assert not any(finding.cause for finding in findings_in(log, "RTX 5090"))


@pytest.mark.parametrize(
    "report",
    [
        "RuntimeError: Engine core initialization failed. See root cause above.",
        "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: train.py FAILED",
        "Exception ignored in: <function close>\nAttributeError: no socket",
    ],
)
def test_a_report_of_the_failure_does_not_hide_it(report):
    log = f"ModuleNotFoundError: No module named 'flash_attn_2_cuda'\n{report}"
    assert only_finding(log).cause == "library"


@pytest.mark.parametrize("log", ["cudaSetDevice err: 802", "cudart init failure: 802"])
def test_a_status_by_its_number_alone(log):
    assert "fabric" in only_finding(log).advice
