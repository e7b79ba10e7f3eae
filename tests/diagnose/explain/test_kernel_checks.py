"""What a kernel's own checks and guards refuse."""

import pytest

from tests.logs import findings_in, only_finding, raised

CUTE = "Attempting to use SM80_16x8x16_F32F16F16F32_TN without CUTE_ARCH_MMA_SM80_ENABLED"
GGML = "ERROR: CUDA kernel mul_mat_vec has no device code compatible with CUDA arch {}."
TRAP = "CUDA error: unspecified launch failure"
OF_CTRANSLATE2 = "RuntimeError: cuBLAS failed with status CUBLAS_STATUS_NOT_SUPPORTED"
OF_TENSORRT = (
    "[E] Error[9]: IBuilder::buildSerializedNetwork: Error Code 9: API Usage Error (Networks with "
    "FP8 Q/DQ layers require hardware with FP8 support.)"
)


@pytest.mark.parametrize(
    ("log", "subject"),
    [
        ("RuntimeError: FlashAttention forward only supports head dimension at most 256", "head"),
        (raised("flash_attn", "RuntimeError: q must have contiguous last dimension"), "layout"),
        (raised("flash_attn", "RuntimeError: cu_seqlens_q must have dtype int32"), "data type"),
        (raised("triton", "ValueError: arange's range must be a power of 2"), "shape"),
        (raised("triton", "ValueError: numel (9) exceeds triton maximum tensor numel"), "smaller"),
        (raised("deep_gemm", "AssertionError", "assert n % 64 == 0"), "shape"),
        (raised("deep_gemm", "AssertionError", "assert n % 64 == 0\n           ^^^^^^"), "shape"),
        ("RuntimeError: Assertion error (csrc/gemm.cu:45): k % 128 == 0", "shape"),
        ("RuntimeError: The SM120 attention kernel requires head_dim 128, got 96", "head"),
        ("RuntimeError: Assertion error (csrc/mqa.hpp:2):\n  next_n == 1", "arguments"),
        (raised("flashinfer", "ValueError: out must have shape (4, 8)"), "call's shape."),
        (raised("flashinfer", "ValueError: v must have the shape and dtype of k"), "arguments"),
        (raised("flash_attn", "AssertionError: sinks are not supported"), "do not support"),
        (raised("flash_attn", "ValueError: head_dim 256 is not supported with masks"), "option"),
        ("RuntimeError: Failed: Assertion error csrc/k.hpp:1 'mn % 4 == 0'", "alignment"),
        (
            "RuntimeError: Check failed:\n  (n == 1) is false:\n  scale should have shape [1]",
            "shape",
        ),
        ("size_n = 8608 is not divisible by tile_n_size = 64", "alignment"),
        ("RuntimeError: strides should be multiple of 16 bytes", "alignment"),
        ("RuntimeError: Expected trailing dimension of mat1 to be divisible by 16", "alignment"),
        ("RuntimeError: Expect headDim <= 2048 && numTokensPerPage <= 128", "arguments"),
        ("RuntimeError: cache, csrc/cache.cu:9,\npe_dim must be 64 for fp8", "arguments"),
        ("  what():  flashinfer: head_dim must be 128", "head"),
        (raised("vllm/layers/fused_moe", "AssertionError", "assert k % 128 == 0"), "alignment"),
        ("ValueError: partition_size = 192 is not divisible by quantization block_n", "parallel"),
        ("triton.compiler.errors.CompileTimeAssertionFailure: at 38:8:", "static_assert"),
        ('cute/layout.hpp(9): error: static assertion failed with "Shape mismatch"', "template"),
    ],
)
def test_a_check_of_the_inputs(log, subject):
    finding = only_finding(log, "H100")
    assert (finding.cause, subject in finding.advice) == ("input", True)


@pytest.mark.parametrize(
    "log",
    [
        raised("vllm", "ValueError: The number of heads must be divisible by the parallel size"),
        raised("numpy", "ValueError: the array must be contiguous"),
        raised("flash_attn", "ValueError: dropout must be positive"),
        raised("flashinfer", "AssertionError", "assert page_size is not None"),
        raised("transformers", "ValueError: No suitable backend for this audio file"),
        raised("triton", "TypeError: unsupported operand type(s) for /: 'Path' and 'NoneType'"),
        raised("flashinfer", "RuntimeError: not supported with cudnn version below 9"),
        "RuntimeError: Assertion error (csrc/runtime.hpp:45): names.size() == 1",
        "NotImplementedError: No operator found for `memory_efficient_attention_forward`",
        "WARNING Skipping a cutlass tactic: RuntimeError: k must be a multiple of 16",
        "Using the SM90 attention kernel, which only supports head_dim 128\nServer is ready",
        "Using FlashInfer attention backend, head_dim=128, expected speedup 1.4x",
        "e.cu(7): error: invalid alignment value specified by attribute",
        raised("vllm/fused_moe", "RuntimeError: shape '[2]' is invalid for input of size 3"),
        'boost/any.hpp(9): error: static assertion failed with "Shape mismatch"',
    ],
)
def test_other_checks_get_no_cause(log):
    assert findings_in(log, "H100") == []


@pytest.mark.parametrize(
    ("log", "cause", "says"),
    [
        ("ValueError: No valid attention backend found for cuda", "library", "this call on H100"),
        (
            raised("flashinfer", "ValueError: no decode kernel for this shape"),
            "library",
            "no kernel",
        ),
        (
            raised("flash_attn", "TypeError: unexpected keyword argument 'head_dim'"),
            "library",
            "releases",
        ),
        ("Check failed: unregistered op for Gemm(dtype=BF16, arch=Sm90)", "library", "no kernel"),
        (raised("flashinfer", "ValueError: workspace_buffer too small"), "resources", "Enlarge"),
        (raised("flash_attn", "AssertionError", "assert n <= TMEM_CAPACITY"), "resources", "an SM"),
        ("Error in function 'run' at k.cuh:9: Missing TRTLLM-GEN kernel", "library", "no kernel"),
        ("RuntimeError: It requires the fast path (sm100 + head_dim=128)", "library", "for sm_100"),
    ],
)
def test_an_error_that_is_no_demand(log, cause, says):
    finding = only_finding(log, "H100")
    assert (finding.cause, says in finding.advice) == (cause, True)


def test_another_vendors_kernels_get_no_cause():
    assert findings_in("torch 2.9+rocm7\nValueError: No FP8 MoE backend supports this") == []


def test_cudas_own_refusal_is_no_check_of_the_library():
    log = raised("transformer_engine", "RuntimeError: CUDA Error: operation not supported")
    assert only_finding(log, "H100").cause is None


def test_a_source_line_as_long_as_a_terminal_is_not_joined_to_its_error():
    said = "Only SM 10.x and 11.x are supported"
    source = f'assert arch <= sm_110f, "{said}"'.replace("arch", "a" * 43)
    assert len(source) == 100
    assert "(10.x or 11.x)" in only_finding(f"{source}\nAssertionError: {said}\n", "B300").advice


def test_a_check_of_the_chip_comes_first():
    log = raised("flash_attn", "RuntimeError: head dim > 192 requires sm_90 or later")
    assert only_finding(log, "RTX 3090").cause != "input"


@pytest.mark.parametrize(
    ("log", "arch", "cause"),
    [
        (CUTE, "T4", "absent"),
        (CUTE, "A100", "wrong-binary"),
        (GGML.format(520), "RTX 3090", "wrong-binary"),
        (GGML.format(860), "RTX 3090", None),
        (OF_CTRANSLATE2, "RTX 5070", "library"),
        (OF_CTRANSLATE2, "A100", None),
        (OF_TENSORRT, "RTX A6000", "absent"),
        (OF_TENSORRT, "H100", "library"),
        (
            "ValueError: The 'fa3' backend is not supported on Blackwell GPUs",
            "B200",
            "other-family",
        ),
        ("RuntimeError: This kernel is not supported on Hopper GPUs", "H100", "library"),
        (f"FP4 is not available on this device\n{TRAP}", "RTX 4090", "absent"),
    ],
)
def test_a_guard_is_set_against_the_gpu(log, arch, cause):
    assert only_finding(log, arch).cause == cause


@pytest.mark.parametrize(
    ("condition", "arch", "cause", "says"),
    [
        ("is_sm100_supported() or is_sm90_supported()", "RTX 5090", "library", "10.x or sm_90"),
        ("is_sm100_supported()", "B300", "library", "meets the stated requirement"),
        ("torch.cuda.get_device_capability()[0] >= 9", "A100", "absent", "sm_90 or later"),
        ("arch_major == 9 or arch_major == 10", "spark", "library", "9.x or 10.x"),
    ],
)
def test_a_condition_on_the_chip_is_read_as_a_requirement(condition, arch, cause, says):
    for log in (
        raised("sglang", "AssertionError", f"assert {condition}"),
        f"RuntimeError: Expected {condition} to be true, but got false.",
        f"RuntimeError: Assertion error (csrc/gemm.hpp:5): {condition}",
    ):
        finding = only_finding(log, arch)
        assert (finding.cause, says in finding.advice) == (cause, True)
        assert condition in finding.message


@pytest.mark.parametrize("condition", ["is_sm90 or is_causal", "not is_sm90", "is_sm90 and x"])
def test_a_condition_on_more_than_the_chip_is_no_requirement(condition):
    log = raised("model", "AssertionError", f"assert {condition}")
    assert findings_in(log, "RTX 5090") == []


@pytest.mark.parametrize(("arch", "cause"), [("spark", "library"), ("T4", None)])
def test_a_gpu_that_is_refused_for_no_stated_reason(arch, cause):
    assert only_finding("RuntimeError: Unsupported GPU", arch).cause == cause


def test_a_feature_that_is_refused_is_no_missing_kernel():
    log = "RuntimeError: Peer-to-peer access is not supported on this GPU."
    assert only_finding(log, "RTX 5090").cause is None


def test_a_minimum_among_other_conditions_is_no_other_chip():
    log = raised("flash_attn", "ValueError: requires contiguous inputs and >= sm_90, got strides")
    assert only_finding(log, "RTX 5090").cause != "library"


def test_a_folder_of_cutlass_kernels_is_not_cutlass():
    log = "RuntimeError: /src/csrc/w8a8/cutlass/c3x/helper.hpp:34, Int8 not supported on SM120."
    assert "Upgrade the library" in only_finding(log).advice


@pytest.mark.parametrize(("arch", "says"), [("RTX 5090", "CUDA 12.9"), ("H100", "Upgrade")])
def test_flashinfers_minimum_hides_an_old_nvcc_on_one_generation(arch, says):
    log = "RuntimeError: FlashInfer requires GPUs with sm75 or higher"
    assert says in only_finding(log, arch).advice
