"""A library of kernels that fails in its own code, with a message that is meant for nobody."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

from ..._facts.targets import GpuModel
from ..._results.rows.explain import Finding
from .known_messages import Occurrence
from .log_facts import LogFacts
from .toolkit import DOCTOR, too_old_for
from .tracebacks import (
    ENGINES,
    KERNEL_LANGUAGES,
    KERNEL_LIBRARIES,
    LAST_CHARACTERS,
    frames_before,
    is_survived,
    is_warning,
    line_at,
)
from .wording import sentences

# A user's folder may be named after a library, but then it is neither installed nor deep.
_LIBRARY = re.compile(
    rf"-packages[/\\]+({KERNEL_LIBRARIES}|{ENGINES})[/\\]"
    rf"|[/\\](?!\w+-)({KERNEL_LIBRARIES}|{ENGINES})[/\\]+\w+[/\\]"
)
_ENGINE = re.compile(ENGINES)
_ONLY_COMPILES = re.compile(rf"[/\\](?:{KERNEL_LANGUAGES}|torch|tvm_ffi|nvidia_cutlass_dsl)[/\\]")
# Each compiler's name, its package, and how it says that it cannot compile a kernel.
_COMPILERS = (
    (
        "The CuTe DSL",
        "nvidia-cutlass-dsl",
        re.compile(
            r"DSLRuntimeError: [^\n]{0,40}\bICE\b|MLIRError: [^\n]{1,200}"
            r"|ValueError: Operation creation failed"
        ),
    ),
    ("Triton", "triton", re.compile(r"triton\.compiler\.errors\.CompilationError")),
)
_SLIP = re.compile(
    r"AttributeError: '(?P<owner>\w+)' object has no attribute '(?P<attribute>\w+)'(?!\. Did you)"
    r"|NameError: name '(?P<name>\w+)'|UnboundLocalError: [\w ]{1,40}'(?P<local>\w+)'"
)
# A caller draws the same exception with a wrong argument, or by running a wrapper before its plan.
_THE_CALLERS = re.compile(r"Tensor|ndarray|[a-z]+|\w+(?:Wrapper|Config)")
_OF_A_TENSOR = re.compile(
    r"shape|size|dtype|device|strides?|n?dim|numel|(?:is_)?(?:contiguous|cuda)|view|reshape|to|item"
    r"|data_ptr|(?:un)?squeeze|transpose|permute|flatten|float|half|element_size|requires_grad|cpu"
)
_OF_AN_ARCHITECTURE = re.compile(r"[a-z](?:Sm|SM)(?:90|1[0-2]\d)(?!\d)")
_IN_SHIPPED_SOURCE = re.compile(
    rf"(?:-packages|\.cache)[/\\]+({KERNEL_LIBRARIES}|sglang|vllm)[/\\][^\s(:\"]{{1,300}}"
    r"(?:\(\d+\)|:\d+:\d+): (error: [^\n]{1,200})"
)
_FRAME = re.compile(r'File "([^"\n]{1,400})"|^(\S{1,400}\.py)(?::\d+)?$', re.MULTILINE)
_TRACEBACK_CHARACTERS = 12_000
_MOST_REPEATS = 20


def explain_library_fault(facts: LogFacts, gpu: GpuModel | None) -> Finding | None:
    end = facts.lines[-LAST_CHARACTERS:]
    return _uncompilable_kernel(end, gpu) or _shipped_source(facts, gpu) or _slip(end, gpu)


def _uncompilable_kernel(text: str, gpu: GpuModel | None) -> Finding | None:
    for compiler, package, pattern in _COMPILERS:
        failed, library = _fatal(pattern, text)
        if failed and library:
            advice = (
                f"{compiler} cannot compile this kernel of {library}. The kernel may not handle "
                f"this call on this GPU, or be written for another release of {package}. Upgrade "
                f"{library} with the {package} that it asks for, or choose another back end."
            )
            return Occurrence((), failed[0], 1).finding("library", gpu, advice)
    return None


def _shipped_source(facts: LogFacts, gpu: GpuModel | None) -> Finding | None:
    """Source that comes in a wheel, and that the library compiles as it runs."""
    if not (failed := _IN_SHIPPED_SOURCE.search(facts.lines)):
        return None
    library, message = failed.groups()
    advice = sentences(
        f"The source that comes with {library} does not compile here. Most likely it is written "
        "for another CUDA release, or does not handle this GPU or these data types.",
        too_old_for(gpu, facts) if gpu else None,
        f"Check that nvcc is of a CUDA that {library} supports. Then upgrade {library} and delete "
        "its cache, or choose another back end.",
    )
    return replace(Occurrence((), message, 1).finding("library", gpu, advice), command=DOCTOR)


def _slip(text: str, gpu: GpuModel | None) -> Finding | None:
    """An exception that no caller is meant to see."""
    slip, library = _fatal(_SLIP, text)
    if not slip:
        return None
    owner, missing = slip["owner"] or "", slip[slip.lastgroup or 0]
    if _THE_CALLERS.fullmatch(owner) or _OF_A_TENSOR.fullmatch(missing):
        return None
    is_in_kernels = library and not _ENGINE.fullmatch(library)
    is_users = not library and 'File "' in frames_before(text, slip.start())
    if not (is_in_kernels or (_OF_AN_ARCHITECTURE.search(owner) and not is_users)):
        return None
    library = library or "the library"
    advice = (
        f"It is most likely a bug of {library}: its own code uses `{missing}`, which is not there. "
        f"This release may not handle {gpu or 'this GPU'} on this path, or a package that it needs "
        f"may be missing or of another release. Upgrade {library} with the packages that it asks "
        "for, or choose another back end."
    )
    return Occurrence((), slip[0], 1).finding("library", gpu, advice)


def _fatal(pattern: re.Pattern[str], text: str) -> tuple[re.Match[str] | None, str | None]:
    """The last of these exceptions, with its library, if the program did not survive it.

    One with a library's frames comes first: an engine repeats it later without them.
    """
    raised = list(pattern.finditer(text))[-_MOST_REPEATS:]
    if not raised:
        return None, None
    owned = ((match, _whose_kernel(text, match.start())) for match in reversed(raised))
    last, library = next((pair for pair in owned if pair[1]), (raised[-1], None))
    if is_warning(line_at(text, last.start())) or is_survived(last):
        return None, None
    return last, library


def _whose_kernel(text: str, position: int) -> str | None:
    """A library of kernels answers for the helpers that it calls."""
    libraries = list(_innermost_libraries(text, position))
    of_kernels = list(takewhile(lambda name: not _ENGINE.fullmatch(name), libraries))
    return of_kernels[-1] if of_kernels else next(iter(libraries), None)


def _innermost_libraries(text: str, position: int) -> Iterator[str]:
    """From the inside out, up to a frame of other code. A compiler's frames are skipped."""
    before = text[max(0, position - _TRACEBACK_CHARACTERS) : position]
    for frame in reversed(_FRAME.findall(before.rpartition("Traceback (most recent")[2])):
        path = f"/{''.join(frame)}"
        if found := _LIBRARY.findall(path):
            yield "".join(found[-1])
        elif not _ONLY_COMPILES.search(path):
            return
