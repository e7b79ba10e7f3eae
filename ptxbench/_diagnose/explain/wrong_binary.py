"""Code that was built, and then met a GPU or a target that it was not built for."""

import re
from dataclasses import replace

from ..._facts.catalog import Instruction, name_of
from ..._facts.loading import Code, is_disputed, loads, preferred, refusal
from ..._facts.releases import dotted
from ..._facts.targets import GpuModel, Target, build_flags
from ..._probe.causes import diagnose
from ..._results.rows.explain import Finding
from ..._results.rows.probe import Fix
from ..._toolchain.compilers import nvrtc
from ..._toolchain.toolkits import first_cuda
from .candidates import records_with
from .chip_or_library import chip_lacks
from .features import family_of, foreign_family
from .known_messages import KnownMessage, Occurrence
from .log_facts import LogFacts
from .reader import phrase
from .toolkit import needs_cuda
from .tracebacks import last_exception
from .wording import listed, probe_command, sentences

_TARGET = r"'(sm_\d{2,3}[af]?)'"
# Words of CuTe's feature macros, and of the instructions that they guard.
_GUARDED = {
    "sm90a": "wgmma.mma_async",
    "MMA_SM90A": "wgmma.mma_async",
    "TCGEN05_S8_MMA": "tcgen05.mma.kind::i8",
    "TCGEN05": "tcgen05.mma.kind::f16",
    "F8F6F4_MMA": "mma.kind::f8f6f4.e2m1",
    "MXF8F6F4_MMA": "mma.kind::mxf8f6f4",
    "MXF4NVF4": "mma.kind::mxf4nvf4",
}
_MACRO = "|".join(word for word in _GUARDED if word.isupper())
_TORCH_WARNS = phrase("is not compatible with the current PyTorch installation")
_TORCH_REPORTS = re.compile(r"TORCH_USE_CUDA_DSA|torch\.AcceleratorError|CUDA_LAUNCH_BLOCKING=1")
_LIBRARY_FAILED = re.compile(r"CU(?:DNN|BLAS)_STATUS_(?!SUCCESS|ALLOC)")


def _finding(seen: Occurrence, gpu: GpuModel | None, *advice: str | None) -> Finding:
    command = f"ptxbench inspect PATH --arch {gpu.target if gpu else 'GPU'}"
    return replace(seen.finding("wrong-binary", gpu, sentences(*advice)), command=command)


def _with_untried_flags(finding: Finding, facts: LogFacts, gpu: GpuModel | None) -> Finding:
    """The GPU's build flags, unless the log shows that build failing."""
    if gpu is None or gpu.target in facts.asked:
        return finding
    return replace(finding, flags=build_flags(gpu.target))


def _how_to_get_a_build(seen: Occurrence, facts: LogFacts, gpu: GpuModel) -> str:
    for_torch = first_cuda(Target(gpu.target.number))
    if for_torch and ("torch" in seen.message.lower() or _TORCH_WARNS.search(facts.lines)):
        return f"Install a build of PyTorch for this GPU, with CUDA {dotted(for_torch)} or later."
    if for_torch and not facts.built and _TORCH_REPORTS.search(facts.lines):
        return (
            "torch.cuda.get_arch_list() lists PyTorch's targets. If none is of this GPU's "
            f"generation, install a PyTorch for CUDA {dotted(for_torch)} or later. Otherwise the "
            f"kernel is an extension's: build that for {gpu.target}, if its project serves this "
            "GPU."
        )
    needed = first_cuda(gpu.target)
    return sentences(
        f"Add {gpu.target} to the build, or install one that has it.",
        f"That takes CUDA {dotted(needed)} or later." if needed else None,
        None
        if facts.built
        else "Check first that the project serves this GPU: its kernels may need another.",
    )


def _no_kernel_image(seen: Occurrence, facts: LogFacts, gpu: GpuModel | None) -> Finding:
    inspect = "Inspect the library or wheel that launched the kernel, to see what it holds."
    built = sorted(facts.built)
    if gpu is None:
        names = listed(code.target for code in built)
        return _finding(
            seen,
            gpu,
            "The program has no code that loads on its GPU, and the log does not say which GPU "
            "that is: name it with --arch.",
            f"The log names builds for {names}." if built else None,
            inspect,
        )
    number = gpu.target.number
    lacks = f"The kernel has no build that loads on {gpu}."
    if family := foreign_family(seen.context, gpu):
        return chip_lacks(_finding(seen, gpu), family, gpu)
    loadable = [code for code in built if loads(code, number)]
    if loadable and "PyTorch" in seen.message and not facts.failed_to_load:
        best = preferred(loadable, number) or loadable[0]
        if best.target.number // 10 < number // 10:
            return _only_old_ptx(seen, facts, gpu, best)
        return _harmless(seen, gpu, best)
    if loadable:
        other = (
            f"The log's {listed(loadable)} would load, so this kernel was built without that: it "
            "is in another library, an older build, or a file with targets of its own."
        )
        return _finding(seen, gpu, lacks, other, inspect)
    nearest = sorted(built, key=lambda code: (abs(code.target.number - number), code.is_ptx))
    why = (
        f"The log names {listed(code.target for code in built)}. The nearest "
        f"{'may' if is_disputed(nearest[0], number) else 'does'} not serve: "
        f"{refusal(nearest[0], number)}."
        if built
        else f"The log does not say what it was built for. {inspect}"
    )
    if gpu.target not in nvrtc().targets:
        age = "an older" if gpu.target < nvrtc().targets[0] else "a newer"
        other = f"{nvrtc()} has no {gpu.target} either: it takes a build with {age} CUDA."
        return _finding(seen, gpu, lacks, why, other)
    add = _how_to_get_a_build(seen, facts, gpu)
    both = next((Target(c.target.number, "f") for c in nearest if c.target.suffix == "a"), None)
    if both and both in nvrtc().targets and loads(Code(both), number):
        add = f"{add} {both} would serve both chips, without their `a`-only instructions."
    elif both and all(
        code.target.suffix and family_of(code.target.number) != family_of(number) for code in built
    ):
        add = f"{add} If its kernels use those chips' own MMAs, that will not compile."
    return replace(_finding(seen, gpu, lacks, why, add), flags=build_flags(gpu.target))


def _only_old_ptx(seen: Occurrence, facts: LogFacts, gpu: GpuModel, code: Code) -> Finding:
    """PyTorch's own PTX loads, but the cuDNN and cuBLAS that come with it may not serve the GPU."""
    remedy = sentences("Install a PyTorch that was built for this GPU.", needs_cuda(gpu))
    if _LIBRARY_FAILED.search(facts.lines):
        advice = (
            f"This PyTorch is older than {gpu}. Its {code} loads, but the cuDNN or cuBLAS that "
            f"came with it has failed, most likely for that reason. {remedy}"
        )
        return seen.finding("wrong-binary", gpu, advice)
    risks = (
        f"The driver can compile its {code}, which may take many minutes, but its cuDNN and cuBLAS "
        f"may fail. {remedy}"
    )
    if last_exception(facts.lines):
        doubt = f"I cannot tell whether the program failed because PyTorch is older than {gpu}."
        return seen.finding(None, gpu, f"{doubt} {risks}")
    return seen.finding("wrong-binary", gpu, f"This PyTorch has no machine code for {gpu}. {risks}")


def _harmless(seen: Occurrence, gpu: GpuModel, code: Code) -> Finding:
    needed = first_cuda(Target(gpu.capability))
    advice = sentences(
        f"This warning is harmless: PyTorch's {code} loads on {gpu}.",
        (
            needed
            and f"Only what is compiled at run time, by Triton, NVRTC or an extension, needs tools "
            f"from CUDA {dotted(needed)} or later."
        )
        or None,
    )
    return replace(seen.finding("harmless", gpu, advice), command="ptxbench doctor")


def _arch_conditional(seen: Occurrence, facts: LogFacts, gpu: GpuModel | None) -> Finding:
    """CUTLASS compiles such a kernel for any target, and leaves this message as its body."""
    empty = "CUTLASS left this kernel empty, since it was compiled for a target without its MMA."
    guarded = _GUARDED.get(seen.values[0])
    instruction = records_with(guarded)[0] if guarded else None
    if gpu is None:
        plain = [target for target in facts.asked if not target.suffix]
        numbers = {90} if guarded == "wgmma.mma_async" else {t.number for t in plain}
        suffixed = [t for t in map(Target.fullest, sorted(numbers)) if t.suffix]
        doubt = (
            "The log cannot tell a missing suffix (sm_90 for sm_90a) from a kernel that was "
            "written for another architecture than the GPU's. Name the GPU with --arch, and "
            "inspect the program to see its targets."
        )
        finding = replace(_finding(seen, gpu, empty, doubt), cause="suffix")
        return replace(finding, flags=build_flags(suffixed[0]) if len(suffixed) == 1 else None)
    target = gpu.target
    if instruction and target in nvrtc().targets:
        return _guarded_instruction(seen, gpu, instruction, empty)
    own = {code.target for code in facts.built if code.target.number == target.number}
    if not target.suffix or target in own:
        why = f"The build has {target}" if target.suffix else f"{gpu} has no such MMA"
        other = (
            f"{why}, so the kernel is written for another architecture. Choose one for {target}."
        )
        return _finding(seen, gpu, empty, other)
    doubt = (
        f"Build for {target}, with the suffix. The log cannot tell whether the kernel is written "
        f"for this architecture at all: if inspect shows {target} code already, it is not. Then "
        "choose another back end."
    )
    finding = _finding(seen, gpu, empty, doubt)
    return replace(finding, cause="suffix", flags=build_flags(target))


def _not_implemented(seen: Occurrence, facts: LogFacts, gpu: GpuModel | None) -> Finding:
    finding = _finding(
        seen,
        gpu,
        f"CUTLASS left {seen.values[0]} empty, since it was compiled for a target without that "
        "instruction, such as nvcc's default.",
        f"Build for {gpu.target if gpu else 'your GPU'}. If inspect shows such code already, the "
        "kernel is written for another chip.",
    )
    return _with_untried_flags(finding, facts, gpu)


def _guarded_by_number(seen: Occurrence, facts: LogFacts, gpu: GpuModel | None) -> Finding:
    """These of CuTe's guards let every later chip through."""
    first = Target.named(seen.values[0])
    if gpu and gpu.capability < first.number:
        advice = (
            f"The GPU is too old for this kernel, whose instruction needs {first} or later: it is "
            f"{gpu}. No build flag helps. Choose another back end or data type."
        )
        return seen.finding("absent", gpu, advice)
    finding = _finding(
        seen,
        gpu,
        "CuTe left an instruction out of this kernel, because of the target or the toolkit that "
        f"it was built with. It needs {first} or later.",
        f"Build for {gpu.target} with a recent CUDA."
        if gpu
        else "Name the GPU with --arch: if that is older, no rebuild helps.",
    )
    return _with_untried_flags(finding, facts, gpu)


def _ggml_stub(seen: Occurrence, facts: LogFacts, gpu: GpuModel | None) -> Finding | None:
    """ggml names the target of the code that ran. For a later GPU, the driver compiled its PTX."""
    ran = Target(int(seen.values[0]) // 10)
    if gpu is None or ran.number // 10 >= gpu.capability // 10:
        return None
    advice = (
        f"This build of ggml has no code for {gpu}. The driver fell back on its PTX for {ran}, "
        "which lacks this kernel. Build it again with this GPU in CMAKE_CUDA_ARCHITECTURES."
    )
    return replace(_finding(seen, gpu, advice), flags=build_flags(Target(gpu.capability)))


def _sage_extension(seen: Occurrence, facts: LogFacts, gpu: GpuModel | None) -> Finding:
    """The message blames the GPU, though it follows any failure to import the extension."""
    first = Target.named(seen.values[0])
    if gpu and (gpu.capability < first.number or first.number == 90 != gpu.capability):
        advice = (
            f"This kernel of SageAttention is for {first}, and cannot run on {gpu}. Call sageattn, "
            "which chooses one for the GPU, or use another attention back end."
        )
        return seen.finding("wrong-binary", gpu, advice)
    advice = (
        f"SageAttention could not import its compiled extension for {first}, and hides the reason. "
        "Install the build for your exact PyTorch and CUDA, or build it anew for this GPU."
    )
    return seen.finding("library", gpu, advice)


def _guarded_instruction(
    seen: Occurrence, gpu: GpuModel, instruction: Instruction, empty: str
) -> Finding:
    (diagnosis,) = diagnose([(instruction, gpu.target)])
    name = name_of(instruction)
    if diagnosis.cause:
        other = f"It needs {name.partition('.')[0]} in a form that {gpu} lacks, so no flag helps."
        finding = _finding(seen, gpu, empty, other, f"Choose a kernel written for {gpu.target}.")
        return replace(finding, command=probe_command(gpu.target, name))
    return replace(
        _finding(seen, gpu, empty, f"The GPU has it: build for {gpu.target}, with the suffix."),
        cause="suffix",
        fix=Fix(str(gpu.target), name),
        flags=build_flags(gpu.target),
    )


def _ptx_for_another_chip(seen: Occurrence, facts: LogFacts, gpu: GpuModel | None) -> Finding:
    source, wanted = (Target.named(name) if name else None for name in seen.values)
    assert source is not None
    if wanted and wanted.number == source.number and not wanted.suffix:
        advice = f"The PTX is written for {source}, so assemble it for {source}, not {wanted}."
        finding = seen.finding("suffix", gpu, advice)
        return replace(finding, target=str(wanted), flags=build_flags(source))
    scope = {"a": "that chip alone", "f": "that chip's family"}.get(source.suffix, "later chips")
    advice = (
        f"PTX written for {source} can be assembled for {scope}"
        f"{f', not for {wanted}' if wanted else ''}. Compile the source again for "
        f"{wanted or 'the other target'}."
    )
    finding = replace(_finding(seen, gpu, advice), command=None)
    return replace(finding, target=str(wanted), flags=build_flags(wanted)) if wanted else finding


def _ptx_for_later_chip(seen: Occurrence, facts: LogFacts, gpu: GpuModel | None) -> Finding:
    advice = (
        "The PTX's .target is later than the target that it was assembled for, which is ptxas's "
        "default or the GPU's own. Pass ptxas -arch, or compile the source for that GPU."
    )
    return _finding(seen, gpu, advice)


MESSAGES = (
    KnownMessage(
        [
            phrase(rf"PTX with \.target {_TARGET} cannot be compiled for architecture {_TARGET}"),
            phrase(
                rf"Program with \.target {_TARGET} cannot be compiled to (?:future|different)()"
            ),
        ],
        _ptx_for_another_chip,
    ),
    KnownMessage([phrase(r"SM version specified by \.target is higher")], _ptx_for_later_chip),
    KnownMessage(
        [
            phrase(r"no kernel image is available(?: for execution on the device)?"),
            phrase("No kernel image is available"),
            phrase("NoKernelImageForDevice"),
            phrase("CUDA_ERROR_NO_BINARY_FOR_GPU"),
            _TORCH_WARNS,
            phrase("capability supported by this version of PyTorch is"),
            phrase("PyTorch no longer supports this GPU"),
            phrase(r"torch==\S{1,40} does not include kernels for this GPU"),
            phrase("OpenCV was not built to work with the selected device"),
        ],
        _no_kernel_image,
    ),
    KnownMessage(
        [
            phrase(r"Arch conditional MMA instruction used without targeting (\w{1,20})"),
            phrase(rf"without CUTE_ARCH_({_MACRO})\w{{0,40}}_ENABLED"),
        ],
        _arch_conditional,
    ),
    KnownMessage(
        [phrase(r"without CUTE_ARCH_(?!MMA_SM70|MMA_B1)\w{1,30}?_SM([78]\d|90)_ENABLED")],
        _guarded_by_number,
    ),
    KnownMessage([phrase(r"SM(80|89|90) kernel is not available\. [Mm]ake sure")], _sage_extension),
    KnownMessage([phrase(r"has no device code compatible with CUDA arch (\d{3,4})")], _ggml_stub),
    KnownMessage(
        [phrase(r"void (cutlass::arch::\w{1,40})[^\n]{0,2000}?not implemented")],
        _not_implemented,
    ),
)
