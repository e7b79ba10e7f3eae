"""Is it my chip or the library? The assembler is asked about what the library refused."""

import re
from dataclasses import replace

from ..._facts.hardware import GENERATIONS
from ..._facts.loading import Code, loads
from ..._facts.releases import dotted
from ..._facts.targets import GpuModel, Target, build_flags
from ..._results.rows.explain import Finding
from ..._toolchain.compilers import ptxas
from ..._toolchain.toolkits import first_cuda
from .features import Feature, data_type, family_of, mnemonic_of
from .library_errors import LibraryError
from .log_facts import LogFacts
from .requirement import Requirement
from .toolkit import DOCTOR, too_old_for
from .wording import MNEMONICS, sentences

_NAME_IT = "Name it with --arch, or paste the output of nvidia-smi into the log."
_ONLY_A_WARNING = "This is only a warning: if the program failed, the reason is elsewhere."
_FIRST_BLACKWELL = min(GENERATIONS["blackwell"])
_FLASHINFER_HAS_NO_TARGET = "FlashInfer requires GPUs with sm75 or higher"
_KV_CACHE = re.compile(r"kv.?cache", re.IGNORECASE)
_WEIGHTS = re.compile("quantization method", re.IGNORECASE)
_WEIGHT_ONLY = ("mxf4nvf4", "mxf4", "mxf8f6f4", "f8f6f4", "i4")


def explain_library_error(error: LibraryError, facts: LogFacts, gpu: GpuModel | None) -> Finding:
    finding = _judged(error, facts, gpu)
    if not error.is_warning:
        return finding
    if error.feature or error.tool:
        return replace(finding, advice=f"{finding.advice} {_ONLY_A_WARNING}")
    advice = f"A library leaves out a part that it lacks for {gpu or 'this GPU'}. {_ONLY_A_WARNING}"
    return replace(finding, cause="harmless", advice=advice, command=None)


def _judged(error: LibraryError, facts: LogFacts, gpu: GpuModel | None) -> Finding:
    finding = Finding(
        cause=None,
        target=str(gpu.target) if gpu else None,
        count=error.count,
        message=error.message,
        advice="",
    )
    if error.unbuilt:
        advice = (
            f"It is the installation, not the chip: this build of {error.library or 'the library'} "
            f"lacks {error.unbuilt}, a back end that objects to neither the GPU nor the inputs. "
            "Install a build that matches your PyTorch and CUDA, or do without the library."
        )
        return replace(finding, cause="library", advice=advice)
    if error.has_other_reasons:
        advice = (
            "I cannot tell whether the GPU is at fault. The library rejected some of its back ends "
            "for the GPU, but others for their inputs: read the reasons given for those."
        )
        return replace(finding, advice=advice)
    feature = error.feature
    is_on = feature.is_on(gpu) if feature and gpu else None
    is_met = bool(gpu and error.wanted.admits(gpu.capability))
    # A library that admits a chip without the type converts it, so the type is not what it lacks.
    is_converted = is_met and error.wanted.lowest and feature and feature.kind
    if feature and gpu and is_on is False and not is_converted:
        if feature.kind and _KV_CACHE.search(error.message):
            return _only_stored(finding, feature, gpu)
        lowest = error.wanted.lowest
        is_storage = feature.kind in _WEIGHT_ONLY and _WEIGHTS.search(error.message)
        if is_storage or (feature.kind and lowest and feature.is_on(GpuModel(lowest)) is False):
            return _could_be_converted(finding, error, feature, gpu)
        return chip_lacks(finding, feature, gpu, _asks_for(error) if feature.kind else None)
    if error.cuda and error.cuda_found and error.cuda_found >= error.cuda and not error.wanted:
        advice = (
            f"CUDA {dotted(error.cuda_found)} meets the stated requirement, so it is most likely "
            f"too new for this release of {error.library or 'the library'}. Upgrade that."
        )
        return replace(finding, cause="library", advice=advice)
    # LLVM also cannot select an instruction that it knows, if the target lacks it.
    if gpu is None and error.tool == "llvm" and feature:
        return _without_gpu(finding, error)
    if (error.tool and not error.wanted) or (error.cuda and (not error.wanted or is_met)):
        return _old_tool(finding, error, gpu, is_on)
    if gpu is None:
        return _without_gpu(finding, error)
    if feature and is_on:
        finding = replace(
            finding, fix=feature.example_on(gpu), is_example=True, command=feature.probe(gpu.target)
        )
        if _lacks_suffix(error, facts, gpu) and feature.trial_on(Target(gpu.capability)).refusal:
            return _suffix(finding, gpu, f"{gpu} has {feature.route_on(gpu)}")
    else:
        finding = replace(finding, command=f"ptxbench inspect PATH --arch {gpu.target}")
    if is_met:
        return _requirement_met(finding, error, facts, gpu)
    if feature and is_on:
        advice = sentences(
            f"It is the library, not the chip: {gpu} has {feature.route_on(gpu)}.",
            _its_kernels(error, gpu) or "This release does not use that here.",
            too_old_for(gpu, facts),
            _upgrade(error.library),
        )
        return replace(finding, cause="library", advice=advice)
    return _by_architecture(finding, error, facts, gpu)


def _only_stored(finding: Finding, feature: Feature, gpu: GpuModel) -> Finding:
    advice = (
        f"It is this attention back end's limit. {gpu} has no {feature.name} tensor cores, but a "
        "KV cache only stores the type, and other kernels convert it as they read. Try another "
        "attention back end, or a 16-bit cache."
    )
    return replace(finding, cause="library", advice=advice)


def _could_be_converted(
    finding: Finding, error: LibraryError, feature: Feature, gpu: GpuModel
) -> Finding:
    advice = sentences(
        f"It is the library's own limit on {gpu}.",
        _asks_for(error),
        f"This chip has no {feature.name} tensor cores, but libraries serve such chips by "
        "converting the type. So a later release may run the model, without that type's speed.",
        _upgrade(error.library),
    )
    return replace(finding, cause="library", advice=advice)


def _upgrade(library: str | None = None) -> str:
    return f"Upgrade {library or 'the library'}, or choose another back end."


def chip_lacks(
    finding: Finding, feature: Feature, gpu: GpuModel, asked: str | None = None
) -> Finding:
    finding = replace(finding, flags=None, command=feature.probe(gpu.target))
    if gpu.target not in ptxas().targets:
        finding = replace(finding, command=None)
    if feature.family and (own := mnemonic_of(gpu)):
        advice = (
            f"No rebuild helps: this kernel is written with {feature.family}, which {gpu} does not "
            f"have. Its tensor cores are reached through {own}, so it takes other kernels. "
            f"{_upgrade()}"
        )
        example = data_type("FP16", "f16").example_on(gpu)
        return replace(finding, cause="other-family", advice=advice, fix=example, is_example=True)
    first = feature.first_after(gpu)
    instead = "choose a wider type" if feature.kind else "turn that path off"
    if feature.kind == "bf16":
        instead = "use FP16, or FP32 if the values overflow FP16"
    advice = sentences(
        f"It is the chip: {gpu} has no {feature.name}{' tensor cores' if feature.kind else ''}.",
        f"That comes with {Target(first.number)}." if first else None,
        asked,
        f"No flag or upgrade adds it to the chip: {instead}.",
        "A weight-only kernel, which converts to 16 bits, can still read such a model, and a "
        "later release of the library may have one."
        if feature.kind in _WEIGHT_ONLY
        else None,
    )
    return replace(finding, cause="absent", advice=advice)


def _lacks_suffix(error: LibraryError, facts: LogFacts, gpu: GpuModel) -> bool:
    """Does the log show a build for the plain target, or ask for the `a` one, and not have that?"""
    if gpu.target in facts.asked or not gpu.target.suffix:
        return False
    is_asked_for = any(chips.target == gpu.target for chips in error.wanted.named)
    return is_asked_for or Target(gpu.capability) in facts.asked


def _suffix(finding: Finding, gpu: GpuModel, why: str) -> Finding:
    advice = f"Build for {gpu.target}, not {Target(gpu.capability)}: {why}."
    return replace(finding, cause="suffix", advice=advice, flags=build_flags(gpu.target))


def _requirement_met(
    finding: Finding, error: LibraryError, facts: LogFacts, gpu: GpuModel
) -> Finding:
    whose = f"{error.library}'s" if error.library else "the library's"
    if error.theirs == gpu.capability and _lacks_suffix(error, facts, gpu):
        return _suffix(finding, gpu, f"the GPU is one that {whose} check asks for")
    if error.wanted.has_other_conditions:
        advice = (
            f"I cannot tell which of the message's conditions failed, but {gpu} meets the one "
            f"about the chip ({error.wanted}). Check the others."
        )
        return replace(finding, advice=advice, fix=None, is_example=False, command=None)
    own = family_of(gpu.capability)
    # "sm_90 or later" and "Blackwell" often stand for one family's kernels.
    meant = {family_of(chip) for chip in error.wanted.first_chips}
    other = None if own in meant or "mma" in meant else min(filter(None, meant), default=None)
    remedy = _upgrade(error.library)
    if error.theirs and error.theirs != gpu.capability:
        why = (
            f"It detected {Target(error.theirs)}: check CUDA_VISIBLE_DEVICES, and any setting that "
            "names an architecture, such as TORCH_CUDA_ARCH_LIST."
        )
    elif gpu.capability // 10 == 12 and _FLASHINFER_HAS_NO_TARGET in error.message:
        why = "The usual reason is a CUDA before 12.9, with which FlashInfer leaves this GPU out."
        remedy = "Point CUDA_HOME at CUDA 12.9 or later, or choose another back end."
    elif other and own:
        why = (
            f"The check is most likely narrower than its message: if the kernels use "
            f"{MNEMONICS[other]}, no rebuild helps, since this chip has {MNEMONICS[own]}."
        )
    else:
        why = (
            "Either the check is narrower than its message, or it does not see this GPU: it may "
            "read TORCH_CUDA_ARCH_LIST, the targets that it was built for, or another GPU. A "
            "library that compiles as it runs may also leave out a GPU if its nvcc is too old."
        )
    advice = sentences(
        f"The GPU is not at fault: {gpu} meets the stated requirement ({error.wanted}), so "
        f"{whose} own check or its detection of the GPU is wrong.",
        why,
        too_old_for(gpu, facts),
        remedy,
    )
    return replace(finding, cause="library", advice=advice)


def _by_architecture(
    finding: Finding, error: LibraryError, facts: LogFacts, gpu: GpuModel
) -> Finding:
    """The message names no data type and no instruction."""
    # An older GPU may as well lack something that the message does not name.
    is_too_new = error.refuses_whole_gpu and gpu.capability >= _FIRST_BLACKWELL
    if not (error.names_architecture or is_too_new):
        advice = (
            f"I cannot tell whether {gpu} lacks something or {error.library or 'the library'} "
            "does: the message names no data type, instruction or architecture."
        )
        return replace(finding, advice=advice)
    if _is_too_old(gpu, error.wanted):
        advice = (
            f"The GPU is too old for this code, which wants {error.wanted}: it is {gpu}. "
            "No build flag helps. Turn off the option that needs that chip, or choose another back "
            "end or data type, or a release that still serves this GPU."
        )
        return replace(finding, cause="absent", advice=advice, command=None)
    if gpu.target < ptxas().targets[0]:
        advice = (
            f"This release of {error.library or 'the library'} does not serve {gpu} on this path. "
            "CUDA itself has dropped that chip, so an upgrade is unlikely to help. Choose another "
            "back end or option, or look for an older release."
        )
        return replace(finding, cause="library", advice=advice, command=None)
    own = mnemonic_of(gpu)
    advice = sentences(
        f"This release of {error.library or 'the library'} has no kernel for {gpu} on this path.",
        _its_kernels(error, gpu)
        or _asks_for(error)
        or (own and f"The message does not say what it needs; this chip's MMA is {own}."),
        too_old_for(gpu, facts),
        _upgrade(error.library),
        "Given its source, inspect lists the lines that this chip refuses.",
    )
    return replace(finding, cause="library", advice=advice)


def _is_too_old(gpu: GpuModel, wanted: Requirement) -> bool:
    """A higher number in the same generation is another kind of chip, not a newer one."""
    oldest = min(wanted.first_chips, default=0)
    is_sibling = any({oldest, gpu.capability} <= {*chips} for chips in GENERATIONS.values())
    return gpu.capability < oldest and not is_sibling


def _its_kernels(error: LibraryError, gpu: GpuModel) -> str | None:
    """What the chips that it does serve say about a rebuild."""
    served = [chips.numbers[0] for chips in error.wanted.named]
    families = [family for chip in served if (family := family_of(chip))]
    own = family_of(gpu.capability)
    if not families or own is None:
        return None
    theirs = f"It takes only {error.wanted}"
    if any(
        loads(Code(Target(chip, "f")), gpu.capability)
        for chip in served
        if chip >= _FIRST_BLACKWELL
    ):
        return (
            f"{theirs}, though this GPU is of the same family. A rebuild alone does not help: the "
            f"library's guard must be widened to take __CUDA_ARCH__ {gpu.capability}0 too."
        )
    if own in families:
        return (
            f"{theirs}. This chip has {MNEMONICS[own]} too, so the library could serve "
            f"{gpu.target}, but a rebuild alone leaves that check in."
        )
    if "mma" in families:  # which every chip has
        return f"{theirs}."
    used = " or ".join(MNEMONICS[family] for family in dict.fromkeys(families))
    return f"{theirs}. If its kernels use {used}, no rebuild helps: this chip has {MNEMONICS[own]}."


def _old_tool(
    finding: Finding, error: LibraryError, gpu: GpuModel | None, is_on: bool | None
) -> Finding:
    tool = {"llvm": "LLVM", "cuda_select_nvcc": "CMake script"}.get(
        error.tool or "", error.tool or "CUDA"
    )
    for_gpu = first_cuda(Target(gpu.capability)) if gpu else None
    needed = max(filter(None, (error.cuda, for_gpu)), default=None)
    if gpu and gpu.target < ptxas().targets[0]:
        advice = f"The {tool} in use has dropped {gpu}, as {ptxas()} has. Use an older release."
        return replace(finding, cause="toolkit", advice=advice, command=DOCTOR)
    too_old = f"The {tool} in use is too old{f' for {gpu}' if gpu else ''}."
    if tool == "CMake script":
        advice = f"{too_old} It comes with the project, with PyTorch or with CMake: upgrade that."
        return replace(finding, cause="toolkit", advice=advice, command=DOCTOR)
    advice = sentences(
        too_old,
        f"The chip has {error.feature.route_on(gpu)}." if error.feature and gpu and is_on else None,
        f"That takes CUDA {dotted(needed)} or later." if needed else None,
        "A library such as Triton or JAX brings its own: upgrade that library."
        if tool == "LLVM"
        else "A library may bring its own, or take the first on PATH; doctor lists those it finds.",
    )
    return replace(finding, cause="toolkit", advice=advice, command=DOCTOR)


def _asks_for(error: LibraryError) -> str | None:
    return f"The library asks for {error.wanted}." if error.wanted else None


def _without_gpu(finding: Finding, error: LibraryError) -> Finding:
    feature = error.feature
    advice = sentences(
        "I cannot tell whether it is the chip or the library: the log does not name the GPU.",
        _NAME_IT,
        _asks_for(error),
    )
    return replace(finding, advice=advice, command=feature.probe("GPU") if feature else DOCTOR)
