"""A library's own errors, in any words: what is refused, on which GPU, and what it wants.

English alone cannot tell "FP8 is not supported" about a chip from the same words about a file. So a
line counts only if the failure itself has evidence of the GPU.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

from ..._facts.hardware import GENERATIONS
from ..._facts.releases import Version, version_key
from .back_ends import BackEnd, back_ends_in
from .conditions import failed_conditions
from .features import Feature, family_in, instructions_in, types_in
from .requirement import NO, ONLY, Requirement, chips_in
from .tracebacks import (
    frames_before,
    is_kernels_frame,
    is_source_code,
    is_warning,
    library_at,
    without_paths,
)

_MOST_LINES = 300

_REFUSES = re.compile(rf"(?P<no>{NO})|{ONLY}")
_EXCEPT = re.compile(r"(?:\b(?:is|are) not|\bcannot|\bnot) (?:\w+ ){1,2}except\b")
_TELLTALES = re.compile(
    "support|implement|availab|compatib|compiled|built|enabled|cannot|too |no |unknown|invalid"
    "|unrecognized|only|requir|expect|must|should|need|least|min"
)
# Words that can only mean an NVIDIA GPU's architecture.
_ARCHITECTURE = re.compile(
    r"(?<![\w/-])(?:sm[_ -]?\d{1,3}(?:[afx]|\.[\dx])?|compute_\d{2,3}[af]?)(?![\w-]|\.\w)"
    r"|(?:compute|cuda|device|gpu|min|current)[ _]?(?:capabilit|cap\b)|(?:cuda|gpu) arch"
    r"|\bsm version"
)
# "This GPU", not any GPU: "the weights must be on the GPU" is not about the chip.
_THIS_GPU = re.compile(
    r"\b(?:this|your|current|these|older|pre-\w+) (?:cuda device|gpu|graphics card)"
    r"|\b(?:the )?gpu (?:does(?: not|n't)|is too)|by the gpu|unsupported gpu"
    r"|(?:on|for) (?:nvidia |geforce )*(?:rtx ?\d{4}|g?[abhv][1-3]00|t4|jetson)\b(?![\w/-])"
)
# These mean the GPU only beside another sign of it.
_THIS_DEVICE = re.compile(
    r"\b(?:on|by|for|in) (?:the )?(?:this|your|current) (?:device|platform|hardware|cuda arch)"
    r"|\b(?:device|platform|hardware) does|support (?:the )?current device"
)
_NEEDS_HARDWARE = re.compile(r"requires? (?:hardware|a gpu|gpus) with (?:native )?\w+ support")
_CHIP_WORD = r"\b(?:arch(?:itecture)?s?|(?:compute ?)?capability|sm version|sm(?=[.)]|$))\b"
_NO_ARCHITECTURE = re.compile(
    rf"(?:{NO})\w*:?(?: (?:on|in|for|by|this|your|the|current|gpu|cuda|compute|device|sm))* "
    rf"{_CHIP_WORD}|{_CHIP_WORD}(?: is| are)? (?:{NO})|(?:unknown|invalid) (?:gpu|cuda) arch"
    rf"|(?:{NO})\w*(?: yet)? (?:on|for) (?:nvidia )?(?:{'|'.join(GENERATIONS)}) (?:gpu|arch)"
)
# All of a kernel or a library is refused, and no feature is blamed.
_NO_GPU = re.compile(
    r"(?:unsupported (?:gpu|cuda device)|(?:attention|kernel|gemm|matmul) is not "
    r"(?:implemented|supported) (?:for|on) (?:this|your|the current) (?:gpu|device))\W*$"
)
# The instruction itself is refused, not some use of it.
_INSTRUCTION = r"(?:tma|w?gmma|tcgen05|[a-z\d]+(?:\.[\w:]+)+|setmaxnreg|(?:ld|st)matrix)"
_NO_INSTRUCTION = re.compile(
    r"cannot select\W+(?:intrinsic|llvm)"
    rf"|(?:^|: ){_INSTRUCTION}(?: instructions?)?(?: is| are)? (?:{NO})\w*\W*$"
)
_GPU_WORD = re.compile(
    r"(?<![\w/-])(?:gpus?|cuda|nvidia|nvfp4|fp8e4nv|tensor ?cores?|cc)(?![\w/:-])"
)
_OTHER_HARDWARE = re.compile(
    r"model.{0,3}arch|forcausallm|forconditional|amd64|arm64|x86|aarch64|wheel|altra|gfx\d"
    r"|(?<![a-z])(?:cpu|mps|rocm|hip|amd|[txn]pu|metal|vulkan|opencl|webgpu|directml|intel)(?![a-z])"
)
_NOT_INSTALLED = re.compile(r"not installed|no module named|no such file|filenotfound")
_TRAP = re.compile(r"(?:[^\n]{0,500}\n){1,3}[^\n]{0,200}unspecified launch failure")
# How TensorRT, TVM's libraries and DeepGEMM report an error.
_GPU_FORMATS = re.compile(
    r"\[TRT\]|nvinfer1::|IBuilder::|Tllm[A-Z]|\[T(?:ensor)?RT.LLM\]|tvm\.error\."
    r"|Assertion error \(\S{1,300}\.hpp:\d+\)"
)
_HEXADECIMAL_SM = re.compile(r"\bSM:? 0x([3-9a-fA-F])0(\d)\b")  # TensorRT's 0x809 is sm_89
_ASSEMBLERS = re.compile(r"(?:ptxas\S* .{0,200}|nvcc )(?:error|fatal|warning|info)\s*:")
_PREFIX = re.compile(
    r"^(?:\([^()]{1,60}\) |\[[^\[\]]{1,80}\]:? ?|(?:ERROR|WARNING|INFO) [\d :-]+)+"
)
_TIME = re.compile(r"\d\d:\d\d:[\d.]+")
_BROKEN_AT_A_WORD = re.compile(
    r"(?<=[^\n]{60}[\w,])\n(?!ptxas|nvcc|[a-z ]{1,20}: )(?=[a-z]+ |\d+\.\d |sm_?\d|SM\d)"
)
_ERROR = re.compile("error|exception|fatal|assert|panic")
_TOOL = re.compile(r"\b(ptxas|nvcc|nvrtc|llvm|cuda_select_nvcc)")
_OLD_TOOL = re.compile(r"error.*\b(?:ptxas|nvcc|nvrtc)(?: version)?(?: is)? too old")
# vLLM's and SGLang's words for a kernel that their build left out.
_NOT_COMPILED = re.compile(
    r"error: (?:no compiled \w*(?:fp4|fp8|cutlass)|int8 not supported for this architecture)"
)
_CUDA_NEEDED = re.compile(
    r"\b(?:cuda|nvcc|cublas(?:lt)?)(?: toolkit)?(?: version)?(?: (?:should|must) be)?"
    r"(?: ?(?:>=?|at least) ?(1\d\.\d)"
    r"| (1\d\.\d)(?=\+| (?:or|and) (?:higher|newer|later|above|greater)))"
)
_CUDA_FOUND = re.compile(r"\b(?:got|found|detected)(?: cuda| version)*:? (1\d\.\d)")


@dataclass(frozen=True)
class LibraryError:
    message: str
    library: str | None  # by the traceback
    is_error: bool
    is_warning: bool  # it says that it is only that
    feature: Feature | None
    theirs: int | None  # the compute capability that it says the user has
    wanted: Requirement
    tool: str | None  # a compiler that it blames
    cuda: Version | None  # a release that it asks for
    names_architecture: bool  # as what it refuses or wants
    cuda_found: Version | None = None  # the release that it says the user has
    has_other_reasons: bool = False  # another back end was rejected, and not for the GPU
    unbuilt: str | None = None  # a back end that would serve, had it been built
    refuses_whole_gpu: bool = False  # and blames no feature
    count: int = 1


def library_errors_in(text: str, is_explained: Callable[[str], bool]) -> list[LibraryError]:
    """One for each thing that is refused: errors first, and of those the log's last."""
    text = _BROKEN_AT_A_WORD.sub(" ", text)
    found: dict[object, LibraryError] = {}
    positions = []
    for error, position in _errors(text, is_explained):
        positions.append(position)
        key = error.feature or error.tool or error.cuda
        earlier = found.pop(key, None)
        best = earlier if earlier and earlier.is_error > error.is_error else error
        found[key] = replace(best, count=earlier.count + 1 if earlier else 1)
    back_ends = list(back_ends_in(text, positions))
    others = [back_end for back_end in back_ends if not back_end.refuses_gpu]
    names_gpu = len(others) < len(back_ends)
    unbuilt = next((back_end for back_end in others if back_end.lacks_only_a_build), None)
    if unbuilt and (names_gpu or "CUDA" in (unbuilt.not_built or "")):
        theirs = next((error.theirs for error in found.values() if error.theirs), None)
        # The reasons in the list are no errors of their own, but an exception elsewhere is.
        found = {key: error for key, error in found.items() if error.is_error}
        found[unbuilt] = _not_built(unbuilt, library_at(text, unbuilt.position), theirs)
    # A back end that only finds the GPU too new would have served, whatever the others say.
    elif names_gpu and others and not any(back_end.is_only_too_new for back_end in back_ends):
        found = {key: replace(error, has_other_reasons=True) for key, error in found.items()}
    return sorted(found.values(), key=lambda error: (error.is_error, not error.is_warning))[::-1]


def _errors(text: str, is_explained: Callable[[str], bool]) -> Iterator[tuple[LibraryError, int]]:
    for line, position in _lines(text):
        if not is_explained(line) and (error := _read(line, text, position)):
            yield error, position
    for source, words, position in islice(failed_conditions(text), _MOST_LINES):
        if error := _read(words, text, position):
            yield replace(error, message=source[:300]), position


def _not_built(back_end: BackEnd, library: str | None, theirs: int | None) -> LibraryError:
    return LibraryError(
        message=f"{back_end.name}: {back_end.not_built}"[:300],
        library=library,
        is_error=False,  # a caller may catch it and go on
        is_warning=False,
        feature=None,
        theirs=theirs,
        wanted=Requirement(),
        tool=None,
        cuda=None,
        names_architecture=False,
        unbuilt=back_end.name,
    )


def _lines(text: str) -> Iterator[tuple[str, int]]:
    """The last few hundred that may refuse something, each with its place in the text."""
    lines, start = [], 0
    for line in text.split("\n"):
        lower = _EXCEPT.sub("only", line[:2000]).lower()
        if _TELLTALES.search(lower) and _REFUSES.search(lower):
            lines.append((line[:2000], start))
        start += len(line) + 1
    for line, start in lines[-_MOST_LINES:]:
        if not (is_source_code(line) or _ASSEMBLERS.search(line)):
            yield line, start


def _read(line: str, text: str, position: int) -> LibraryError | None:
    message = " ".join(_PREFIX.sub("", line.strip()).split())
    words = _TIME.sub(" ", without_paths(message))
    words = _EXCEPT.sub("is only supported", words)
    words = _HEXADECIMAL_SM.sub(lambda sm: f"SM {int(sm[1], 16)}{sm[2]}", words)
    lower = words.lower()
    refusals = list(_REFUSES.finditer(lower))
    if not refusals or _NOT_INSTALLED.search(lower):
        return None
    refusal = next((match for match in refusals if match["no"]), refusals[0])
    frames = f"{frames_before(text, position)}\n{line}"
    theirs, wanted = chips_in(lower)
    instruction = _nearest(instructions_in(words), refusal)
    feature = instruction or _nearest(types_in(words), refusal)
    cuda = max((version_key(a or b) for a, b in _CUDA_NEEDED.findall(lower)), default=None)
    tool, only_warns = _TOOL.search(lower), is_warning(line)

    names_architecture = bool(_ARCHITECTURE.search(lower))
    is_gpu_code = bool(
        _GPU_WORD.search(lower) or is_kernels_frame(frames) or _GPU_FORMATS.search(line)
    )
    if _OTHER_HARDWARE.search(lower) and not (names_architecture and (theirs or wanted)):
        return None
    refuses_architecture = (names_architecture or is_gpu_code) and _NO_ARCHITECTURE.search(lower)
    # A kernel prints its guard, and then traps.
    is_guard = bool(_THIS_DEVICE.search(lower) and _TRAP.match(text, position))
    refuses_gpu = _THIS_GPU.search(lower) or (is_gpu_code and _THIS_DEVICE.search(lower))
    is_left_out = _NOT_COMPILED.search(lower)
    if theirs or wanted:
        has_evidence = names_architecture or is_gpu_code or bool(tool) or _is_about_kernels(words)
    elif refusal["no"]:
        is_refused = (refuses_architecture or refuses_gpu or is_guard) and (
            feature or not only_warns
        )
        has_evidence = bool(is_refused or (instruction and _NO_INSTRUCTION.search(lower)))
        has_evidence |= bool(_OLD_TOOL.search(lower) or is_left_out)
    else:
        has_evidence = bool(cuda) and "nvidia_require" not in lower  # a container's variable
        has_evidence |= bool(is_gpu_code and feature and _NEEDS_HARDWARE.search(lower))
    if not has_evidence:
        return None
    return LibraryError(
        message=message[:300],
        library=library_at(text, position),
        is_error=not only_warns and (is_guard or bool(_ERROR.search(line.lower()))),
        is_warning=only_warns,
        feature=feature or family_in(frames),
        theirs=theirs,
        wanted=wanted,
        tool=tool[1] if tool else None,
        cuda=cuda,
        cuda_found=version_key(found[1]) if (found := _CUDA_FOUND.search(lower)) else None,
        names_architecture=bool(theirs or wanted or refuses_architecture or is_left_out),
        refuses_whole_gpu=bool(_NO_GPU.search(lower)),
    )


def _is_about_kernels(words: str) -> bool:
    """For a message whose only chip is a generation: Hopper and Ada name other things too."""
    return bool(re.search(r"kernel|gemm|\barch", words.lower()) or any(types_in(words)))


def _nearest(features: Iterator[tuple[int, Feature]], refusal: re.Match[str]) -> Feature | None:
    """In "INT8 is not supported. Use FP8", it is INT8: another sentence is far away."""

    def distance(found: tuple[int, Feature]) -> tuple[bool, int]:
        start, end = sorted((found[0], refusal.start()))
        return ". " in refusal.string[start:end], end - start

    return min(features, key=distance, default=(0, None))[1]
