"""Programs that were built, and do not run."""

import pytest

from ptxbench._facts.targets import Target
from ptxbench._gpu.devices import Gpu
from ptxbench._toolchain.compilers import ptxas
from tests.logs import Notes, case, findings_in, only_finding

NO_IMAGE = "RuntimeError: CUDA error: no kernel image is available for execution on the device\n"
ABORT = "ERROR : Arch conditional MMA instruction used without targeting {} compute capability.\n"
GENERIC, HOPPER = ABORT.format("appropriate"), ABORT.format("sm90a")
CUTE = "Attempting to use SM100_MMA_S8_SS without CUTE_ARCH_TCGEN05_S8_MMA_ENABLED\n"


def test_code_for_a_b200_alone_on_a_b300():
    finding = only_finding(case("no-kernel-image"), "B300")
    assert "sm_100a cubin loads on compute capability 10.0 only" in finding.advice
    assert "sm_100f would serve both" in finding.advice
    assert finding.flags["torch"] == "TORCH_CUDA_ARCH_LIST=10.3a"
    assert finding.command == "ptxbench inspect PATH --arch sm_103a"


@pytest.mark.parametrize(
    ("build", "would_load"),
    [
        ("TORCH_CUDA_ARCH_LIST='8.0 9.0'", None),
        ("TORCH_CUDA_ARCH_LIST='8.0 9.0+PTX'", "sm_90 PTX"),
        ("TORCH_CUDA_ARCH_LIST=9.0a+PTX;12.0a", None),
        ("-DCMAKE_CUDA_ARCHITECTURES=90-real;100a", None),
        ("CMAKE_CUDA_ARCHITECTURES:STRING=90", "sm_90 PTX"),
        ('nvcc "--generate-code=arch=compute_120f,code=[sm_120f]"', "sm_120f cubin"),
        ("nvcc -arch=sm_90a", "sm_90 PTX"),
        ("['sm_80', 'sm_120']", "sm_120 cubin"),
    ],
)
def test_a_build_that_would_load_is_not_blamed(build, would_load):
    finding = only_finding(f"{build}\n{NO_IMAGE}", "DGX Spark")
    assert (f"{would_load} would load" if would_load else "does not serve") in finding.advice
    assert (finding.flags is None) == bool(would_load)


def test_pytorch_names_the_gpu_and_its_own_targets():
    log = (
        "NVIDIA GeForce RTX 5080 with CUDA capability sm_120 is not compatible with the current "
        "PyTorch installation.\n"
        "The current PyTorch install supports CUDA capabilities sm_80 sm_90.\n"
    )
    finding = only_finding(log + NO_IMAGE)
    assert (finding.target, finding.count) == ("sm_120a", 2)
    assert "sm_80 and sm_90" in finding.advice


def test_without_a_gpu_it_asks_for_one():
    finding = only_finding(NO_IMAGE)
    assert (finding.cause, finding.target, finding.flags) == ("wrong-binary", None, None)
    assert "--arch" in finding.advice


def test_the_installed_gpu_is_the_default_and_is_named(monkeypatch):
    gpu, notes = Gpu(0, "NVIDIA H200", 90, 132, "", 0, "13.0"), Notes()
    monkeypatch.setattr("ptxbench._diagnose.explain.gpu.gpu_if_any", lambda: gpu)
    assert findings_in(NO_IMAGE, notes=notes)[0].target == "sm_90a"
    assert "H200" in notes.said


@pytest.mark.parametrize(
    ("log", "arch", "cause", "says"),
    [
        (GENERIC, None, "suffix", "cannot tell"),
        (GENERIC, "RTX 5090", "suffix", "cannot tell"),
        (f"nvcc -arch=sm_120a g.cu\n{GENERIC}", "RTX 5090", "wrong-binary", "has sm_120a"),
        (f"nvcc -arch=sm_120a g.cu\n{GENERIC}", "DGX Spark", "suffix", "sm_121a"),
        (GENERIC, "RTX 4090", "wrong-binary", "no such MMA"),
        (HOPPER, "H100", "suffix", "sm_90a"),
        (HOPPER, "B200", "wrong-binary", "no flag helps"),
        (CUTE, "thor", "suffix", "sm_110a"),
        (CUTE, "B300", "wrong-binary", "no flag helps"),
    ],
)
def test_cutlass_aborts(log, arch, cause, says):
    finding = only_finding(log * 384, arch)
    assert (finding.cause, finding.count) == (cause, 384)
    assert says in finding.advice


@pytest.mark.parametrize("written", [Target(90, "a"), Target(100, "f"), Target(121)])
def test_ptx_assembled_for_another_chip(written):
    log = ptxas().assemble(ptxas().compile("", written).ptx, Target(120)).log
    assert only_finding(log).cause == "wrong-binary"


@pytest.mark.parametrize(
    ("after", "says"),
    [
        ("Compile with `TORCH_USE_CUDA_DSA` to enable assertions.", "install a PyTorch for"),
        ("It is not compatible with the current PyTorch installation.", "build of PyTorch"),
        ("", "Add sm_120a to the build"),
    ],
)
def test_no_kernel_image_names_pytorch_where_the_log_does(after, says):
    log = f"CUDA error: no kernel image is available for execution on the device\n{after}"
    assert says in only_finding(log, "RTX 5090").advice
