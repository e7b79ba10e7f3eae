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
        (frame("flash_attn/cute") + raised(DSL, UNSET), "bug of flash_attn"),
        (raised("flashinfer", "NameError: name 'gen_module' is not defined"), "bug of flashinfer"),
        (raised("deep_gemm", UNSET) + "RuntimeError: The engine failed to start", "deep_gemm"),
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
        raised("vllm/entrypoints", UNSET),
        raised("own_kernels", "cutlass.base_dsl.DSLRuntimeError: ICE"),
        frame("own_kernels") + raised("triton/compiler", TRITON),
        UNCOMPILABLE.format("nvidia/cutlass"),
    ],
)
def test_the_caller_may_be_at_fault(log):
    assert findings_in(log, "RTX 5090") == []
