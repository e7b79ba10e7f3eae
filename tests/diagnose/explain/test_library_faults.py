"""A library of kernels that fails in its own code."""

import pytest

from tests.logs import findings_in, frame, only_finding, raised

UNSET = "AttributeError: 'NoneType' object has no attribute '_trait'"
DSL = "nvidia_cutlass_dsl/python_packages/cutlass/cute"
TRITON = "triton.compiler.errors.CompilationError: at 3:4:"
UNCOMPILABLE = '/env/site-packages/{}/include/k.cuh(17): error: expected a ";"'


@pytest.mark.parametrize(
    ("log", "says"),
    [
        (frame("flash_attn/cute") + frame("quack") + raised(DSL, UNSET), "bug of flash_attn"),
        (frame("vllm") + raised("flashinfer", UNSET), "of flashinfer: its own code uses `_trait`"),
        (frame("flash_attn") + raised(DSL, "ValueError: Operation creation failed"), "CuTe DSL"),
        (frame("vllm") + frame("triton", "x" * 400) * 6 + TRITON, "kernel of vllm"),
        (raised("flashinfer", "NameError: name 'gen_module' is not defined"), "bug of flashinfer"),
        (raised("deep_gemm", UNSET) + "RuntimeError: Engine process failed to start", "deep_gemm"),
        ("AttributeError: 'ForwardSm120' object has no attribute 'is_split'", "bug of the library"),
        (raised("flash_attn", "cutlass.base_dsl.DSLRuntimeError: ICE"), "CuTe DSL"),
        (frame("vllm/layers") + raised("triton/compiler", TRITON), "kernel of vllm"),
        (UNCOMPILABLE.format("deep_gemm"), "comes with deep_gemm"),
    ],
)
def test_the_library_is_at_fault(log, says):
    finding = only_finding(log, "RTX 5090")
    assert (finding.cause, says in finding.advice) == ("library", True)


@pytest.mark.parametrize(
    "log",
    [
        UNSET,
        frame("flash_attn") + frame("own_kernels") + raised(DSL, UNSET),
        raised("flash_attn", "AttributeError: 'NoneType' object has no attribute 'shape'"),
        raised("flash_attn_demo", UNSET),
        raised("flash-attention", UNSET).replace("site-packages", "projects"),
        raised("flashinfer", "AttributeError: 'DecodeWrapper' object has no attribute '_plan'"),
        raised("liger_kernel", "AttributeError: 'dict' object has no attribute 'hidden_act'"),
        raised("own_kernels", "AttributeError: 'GemmSm120' object has no attribute 'tile'"),
        raised("flashinfer", UNSET) + "FileNotFoundError: data.json",
        "Exception ignored in: <function __del__>\n" + raised("deep_ep", UNSET),
        frame("vllm") + raised("triton", TRITON) + "KeyError: 'labels'",
        raised("vllm/entrypoints", UNSET),
        raised("own_kernels", "cutlass.base_dsl.DSLRuntimeError: ICE"),
        frame("own_kernels") + raised("triton/compiler", TRITON),
        UNCOMPILABLE.format("nvidia/cutlass"),
    ],
)
def test_the_caller_may_be_at_fault(log):
    assert findings_in(log, "RTX 5090") == []
