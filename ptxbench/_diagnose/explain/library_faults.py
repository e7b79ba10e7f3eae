"""A library of kernels that fails in its own code, with a message that is meant for nobody."""

import re
from dataclasses import replace

from ..._facts.targets import GpuModel
from ..._results.rows.explain import Finding
from .known_messages import Occurrence
from .log_facts import LogFacts
from .toolkit import DOCTOR, too_old_for
from .tracebacks import (
    ENGINES,
    KERNEL_LANGUAGES,
    KERNEL_LIBRARIES,
    frames_before,
    is_warning,
    line_at,
)
from .wording import sentences

# A package's own folder, and not a file or a project that is named after it.
_IN_A_LIBRARY = re.compile(rf"[/\\]({KERNEL_LIBRARIES})\d?[/\\]")
_IN_A_LIBRARY_OR_ENGINE = re.compile(rf"[/\\]({KERNEL_LIBRARIES}|{ENGINES})\d?[/\\]")
_ONLY_COMPILES = re.compile(rf"[/\\](?:{KERNEL_LANGUAGES}|torch|tvm_ffi|nvidia_cutlass_dsl)[/\\]")
_LAST_EXCEPTION = re.compile(r"\b[A-Z]\w{0,40}(?:Error|Exception): [^\n]{1,300}")
_SLIP = re.compile(
    r"AttributeError: '(?P<owner>\w+)' object has no attribute '(?P<name>\w+)'"
    r"|NameError: name '|UnboundLocalError: "
)
# A caller that passes None or a list for a tensor draws the same exception.
_OF_A_TENSOR = re.compile(
    r"shape|size|dtype|device|strides?|n?dim|numel|(?:is_)?(?:contiguous|cuda)|view|reshape|to|data_ptr|item"
    r"|(?:un)?squeeze|transpose|permute|flatten|float|half|element_size|requires_grad|cpu"
)
_OF_AN_ARCHITECTURE = re.compile(r"[a-z](?:Sm|SM)(?:90|1[0-2]\d)(?!\d)")
_DSL_FAILED = re.compile(
    r"DSLRuntimeError: [^\n]{0,40}\bICE\b|MLIRError: [^\n]{1,200}"
    r"|error: failed to legalize [^\n]{1,200}"
)
_WRITTEN_IN_THE_DSL = re.compile(r"(?:flash_attn|flashinfer|quack|sglang|vllm)[/\\]")
_IN_SHIPPED_SOURCE = re.compile(
    rf"(?:-packages|\.cache)[/\\]+({KERNEL_LIBRARIES}|sglang|vllm)[/\\][^\s(:\"]{{1,300}}"
    r"(?:\(\d+\)|:\d+:\d+): (error: [^\n]{1,200})"
)
_TRITON_FAILED = re.compile(r"triton\.compiler\.errors\.CompilationError[^\n]{0,200}")
_MOST_FRAMES = 12
_TRACEBACK_CHARACTERS = 3000
_LAST_CHARACTERS = 200_000


def explain_library_fault(facts: LogFacts, gpu: GpuModel | None) -> Finding | None:
    text = facts.lines
    return (
        _dsl_failure(text, gpu)
        or _triton_failure(text, gpu)
        or _shipped_source(facts, gpu)
        or _slip(text[-_LAST_CHARACTERS:], gpu)
    )


def _dsl_failure(text: str, gpu: GpuModel | None) -> Finding | None:
    if not (failed := _DSL_FAILED.search(text)):
        return None
    frames = text[max(0, failed.start() - _TRACEBACK_CHARACTERS) : failed.end()]
    if not ("cutlass" in frames and _WRITTEN_IN_THE_DSL.search(frames)):
        return None
    advice = (
        "The CuTe DSL cannot compile this library's kernel. The kernel may not handle this "
        "call on this GPU, or be written for another release of the DSL. Upgrade the "
        "library with the nvidia-cutlass-dsl that it asks for, or choose another back end."
    )
    return Occurrence((), failed[0], 1).finding("library", gpu, advice)


def _triton_failure(text: str, gpu: GpuModel | None) -> Finding | None:
    failed = _TRITON_FAILED.search(text)
    library = failed and _innermost_library(text, failed.start(), _IN_A_LIBRARY_OR_ENGINE)
    if not (failed and library):
        return None
    advice = (
        f"Triton cannot compile this kernel of {library}. The kernel may not handle this call's "
        "types or sizes, or be written for another release of Triton. Upgrade the library with "
        "the Triton that it asks for, or choose another back end."
    )
    return Occurrence((), failed[0], 1).finding("library", gpu, advice)


def _shipped_source(facts: LogFacts, gpu: GpuModel | None) -> Finding | None:
    """Source that comes in a wheel, and that the library compiles as it runs."""
    if not (failed := _IN_SHIPPED_SOURCE.search(facts.lines)):
        return None
    library, message = failed.groups()
    advice = sentences(
        f"The source that comes with {library} does not compile here. Most likely this release "
        "does not fit the CUDA compiler that it found, or does not handle this GPU or these types.",
        too_old_for(gpu, facts) if gpu else None,
        "Give it the CUDA release that its documentation names. If it has that, install its "
        "latest release and delete its cache, or choose another back end.",
    )
    return replace(Occurrence((), message, 1).finding("library", gpu, advice), command=DOCTOR)


def _slip(text: str, gpu: GpuModel | None) -> Finding | None:
    """An exception that no caller is meant to see, and that the program did not survive."""
    raised = list(_LAST_EXCEPTION.finditer(text))
    # An engine reports its worker's death with an exception of its own.
    slips = (_SLIP.match(text, error.start()) for error in reversed(raised[-4:]))
    slip = next(filter(None, slips), None)
    if not slip or _OF_A_TENSOR.fullmatch(slip["name"] or "") or slip["owner"] == "Tensor":
        return None
    line = line_at(text, slip.start())
    library = _innermost_library(text, slip.start(), _IN_A_LIBRARY)
    if is_warning(line) or not (library or _OF_AN_ARCHITECTURE.search(slip["owner"] or "")):
        return None
    advice = (
        f"It is most likely a bug of {library or 'the library'}: its own code uses something that "
        f"it never set up. This release may not handle {gpu or 'this GPU'} on this path, or may "
        "not fit a package that it uses. Upgrade it together with the packages that it asks for, "
        "or choose another back end."
    )
    return Occurrence((), line[line.find(slip[0]) :][:300], 1).finding("library", gpu, advice)


def _innermost_library(text: str, position: int, folders: re.Pattern[str]) -> str | None:
    """A compiler's frames are skipped: the kernel that it was compiling is at fault."""
    frames = frames_before(text, position, most=_MOST_FRAMES).split('File "')[1:]
    paths = [frame.partition('"')[0] for frame in frames]
    own = [path for path in paths if folders.search(path) or not _ONLY_COMPILES.search(path)]
    found = folders.findall(own[-1]) if own else []
    return str(found[-1]) if found else None
