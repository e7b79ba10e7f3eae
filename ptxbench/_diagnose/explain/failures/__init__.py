"""Failures at run time, from the finite lists of CUDA, cuBLAS, the driver and compute-sanitizer."""

import re
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from ...._facts.targets import GpuModel
from ...._results.rows.explain import Finding
from ..features import family_of, foreign_family
from ..log_facts import LogFacts
from ..toolkit import needs_cuda, too_old_for
from ..tracebacks import frames_before, line_at, without_paths
from ..wording import SIMULATE, sentences
from .cublas import explain_not_supported
from .meanings import MEANINGS, ReportedFailure, Source
from .sanitizer import sanitizer_reports_in
from .statuses import assertions_in, exceptions_in, statuses_in, xids_in

_MOST_FAILURES = 8
_REFUSALS = ("handle", "invalid-argument", "not-supported")
_FAILED_LAUNCHES = ("invalid-argument", "cutlass-internal", "cutlass-too-large")
_NAMED_FOR = re.compile(r"(?<![a-z])sm_?(\d{2,3})[af]?(?![\da-z])", re.IGNORECASE)
_ASSERTS = ("assert", "assertion")  # most often the caller's data is at fault
_FIND_THE_LAUNCH = (
    "CUDA reports a fault at a later call, so a traceback may name the wrong kernel: "
    "CUDA_LAUNCH_BLOCKING=1 finds the launch."
)
_FIND_THE_LINE = (
    "compute-sanitizer finds the line. With no GPU, so does `ptxbench simulate` for one kernel, "
    "or `ptxbench run` for a small program."
)
_WHOSE = "If the kernel is a library's, look for a release that fixes it, or use another back end."


def failures_in(text: str) -> list[ReportedFailure]:
    """One for each meaning and place, in the log's order."""
    readers = (sanitizer_reports_in, assertions_in, exceptions_in, xids_in, statuses_in)
    first: dict[tuple[str, str | None], ReportedFailure] = {}
    counts: Counter[tuple[str, str | None]] = Counter()
    for failure in (failure for read in readers for failure in read(text)):
        key = failure.meaning, failure.place
        counts[key] += first.setdefault(key, failure).message == failure.message
    counted = (replace(failure, count=counts[key]) for key, failure in first.items())
    return sorted(counted, key=lambda failure: failure.position)


def explain_failures(
    failures: Sequence[ReportedFailure],
    known: Sequence[Finding],
    facts: LogFacts,
    gpu: GpuModel | None,
) -> list[Finding]:
    """What the failures add to the errors that are `known` from the same log."""
    failures = [failure for failure in failures if MEANINGS[failure.meaning].holds_on(gpu)]
    causes = {finding.cause for finding in known}
    faults = [f.source for f in failures if MEANINGS[f.meaning].cause == "kernel-fault"]
    outranked = {name for failure in failures for name in MEANINGS[failure.meaning].outranks}
    kept = []
    for failure in failures:
        if failure.meaning in outranked:
            continue
        meaning = MEANINGS[failure.meaning]
        is_repeated = meaning.cause == "kernel-fault" and failure.source < max(faults)
        is_known = failure.source is Source.STATUS and (
            (meaning.own_message and known) or meaning.cause in causes
        )
        if not (is_repeated or is_known or (meaning.symptom and known)):
            kept.append(failure)
    exact = [failure for failure in kept if not MEANINGS[failure.meaning].symptom]
    # After a fault, every call returns that fault's status. So another status came first.
    if exact and exact[0].source is Source.STATUS and exact[0].meaning == "illegal-address":
        earlier = [f for f in kept if f.position < exact[0].position and f.meaning in _REFUSALS]
        exact = earlier[:1] + exact
    # A fault of the hardware explains whatever the program reported.
    exact.sort(key=lambda failure: MEANINGS[failure.meaning].cause != "hardware")
    kept.sort(key=lambda failure: MEANINGS[failure.meaning].cause is None)
    return [_finding(failure, facts, gpu) for failure in exact[:_MOST_FAILURES] or kept[:1]]


def _finding(failure: ReportedFailure, facts: LogFacts, gpu: GpuModel | None) -> Finding:
    meaning = MEANINGS[failure.meaning]
    is_fault = meaning.cause == "kernel-fault" or meaning.finds_line
    advice = sentences(
        meaning.advice.format(text=failure.text),
        f"It is at {failure.place}." if failure.place else None,
        too_old_for(gpu, facts) if gpu and meaning.cause in (None, "wrong-binary") else None,
        needs_cuda(gpu) if gpu and failure.meaning == "extension-toolkit" else None,
        _FIND_THE_LAUNCH if is_fault and failure.source is Source.STATUS else None,
        _how_to_find_the_line(failure) if is_fault else None,
        _WHOSE if meaning.cause == "kernel-fault" and failure.meaning not in _ASSERTS else None,
    )
    command = SIMULATE if is_fault else meaning.command
    finding = Finding(
        cause=meaning.cause,
        target=str(gpu.target) if gpu else None,
        count=failure.count,
        message=failure.message,
        advice=advice,
        command=command and command.format(target=_as_argument(gpu)),
    )
    if failure.meaning == "cublas-not-supported" and gpu:
        text = facts.lines
        call = frames_before(text, failure.position) + line_at(text, failure.position)
        return explain_not_supported(finding, without_paths(call), gpu)
    if failure.meaning in _FAILED_LAUNCHES and gpu:
        return _foreign_kernel(finding, line_at(facts.lines, failure.position), gpu) or finding
    return finding


def _foreign_kernel(finding: Finding, line: str, gpu: GpuModel) -> Finding | None:
    """A launch that is refused in a file of another chip's kernels."""
    named = {family_of(int(number)): number for number in _NAMED_FOR.findall(line)}
    if family := foreign_family(line, gpu):
        whose = f"{family.name}, which {gpu} does not have"
    elif named and not {None, "mma", family_of(gpu.capability)} & {*named}:
        whose = f"sm_{min(named.values())}, whose MMAs {gpu} does not have"
    else:
        return None
    advice = (
        f"Most likely a kernel for another chip was launched: the call is in code for {whose}. "
        "Upgrade the library, or choose another back end. From CUDA 12.9 on, "
        "CUDA_LOG_FILE=stderr makes the driver say what it refused."
    )
    command = f"ptxbench inspect PATH --arch {_as_argument(gpu)}"
    return replace(finding, cause="wrong-binary", advice=advice, command=command)


def _as_argument(gpu: GpuModel | None) -> str:
    """By its product's name: under a crash, a target reads as advice to build for it."""
    if gpu is None:
        return "GPU"
    return shlex.quote(gpu.product.name) if gpu.product else str(gpu.target)


def _how_to_find_the_line(failure: ReportedFailure) -> str | None:
    if failure.place:
        return None
    if failure.source is not Source.SANITIZER:
        return _FIND_THE_LINE
    return "Compile with -lineinfo, and the sanitizer names the line."
