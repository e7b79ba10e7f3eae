"""What does this log mean, and what is the fix? One pass reads it; the compiler is asked after."""

import re
from collections import defaultdict
from collections.abc import Sequence

from ..._base.errors import quoted
from ..._base.listener import Listener
from ..._facts.targets import GpuModel
from ..._results.rows.explain import Finding
from . import (
    advisories,
    build_settings,
    missing_names,
    runtime,
    shared_memory,
    toolkit,
    wrong_binary,
)
from .bottlenecks import explain_launches
from .chip_or_library import explain_library_error
from .failures import explain_failures, failures_in
from .failures.meanings import MEANINGS, ReportedFailure, Source
from .failures.statuses import statuses_in
from .gpu import installed_gpu, named_gpu
from .kernel_checks import explain_kernel_check
from .known_messages import MessageCounter, Occurrence
from .library_errors import LibraryError, library_errors_in
from .library_faults import explain_library_fault
from .log_facts import LogFacts
from .ncu import Launches
from .ncu_report import as_text
from .old_targets import explain_old_targets
from .profiler import Profile
from .ptxas_errors import About, PtxasErrors, PtxLine, ptxas_errors_in
from .rates import explain_rates
from .reader import Log, phrase, windows
from .target_errors import explain_target_errors
from .tensor_map_dump import explain_tensor_map
from .tracebacks import last_exception
from .unknown_words import explain_unknown_words

MAX_TARGETS = 12  # each costs a second or two of assembling
MAX_LIBRARY_ERRORS = 3
_ANY_FAILURE = phrase(
    r"ptxas(?:-blackwell)? (?:[^\n]{0,300}?; )?(?:error|fatal)\s*: (?!Ptx assembly)([^\n]{1,200})"
)
_OTHER_VENDOR = re.compile(r"\b(?:ROCm|HIP|gfx\d{3,4}\w?|MI\d{3}X?)\b|\+rocm|/opt/rocm")
_NO_ERROR = ("slow", "harmless")


def explain_log(log: Log, gpu: GpuModel | None, listener: Listener) -> list[Finding]:
    facts, errors, profile, launches = LogFacts(), PtxasErrors(), Profile(), Launches()
    at_build_time = (*toolkit.MESSAGES, *build_settings.MESSAGES, *missing_names.MESSAGES)
    building = [MessageCounter(known) for known in at_build_time]
    at_run_time = (*wrong_binary.MESSAGES, *shared_memory.MESSAGES, *runtime.MESSAGES)
    running = [MessageCounter(known) for known in at_run_time]
    remarks = [MessageCounter(known) for known in advisories.MESSAGES]
    counters = [*building, *running, *remarks]
    failure = None
    for window in windows(as_text(log), listener):
        for read in (facts.read, errors.read, profile.read, launches.read):
            read(window)
        for counter in counters:
            counter.read(window)
        failure = failure or next((match[1] for match in window.find(_ANY_FAILURE)), None)
    for gatherer in (facts, profile, launches):
        gatherer.finish()
    facts.capabilities |= launches.capabilities
    lines, left_out = _first_targets(list(errors.lines()))
    failures = failures_in(facts.lines)
    library_errors = library_errors_in(facts.lines, lambda line: _is_explained(line, counters))

    gpu = gpu or named_gpu(facts, listener)
    gpu = gpu or next((GpuModel(error.theirs) for error in library_errors if error.theirs), None)
    # A build may be for any GPU, but a program that ran had one.
    has_run = profile.best or library_errors or failures or any(c.counts for c in running)
    if gpu is None and has_run:
        gpu = installed_gpu(listener)
    findings = [
        *_explain_messages(building, facts, gpu),
        *_explain_lines(lines, facts, gpu),
        *_explain_messages(running, facts, gpu),
        *explain_tensor_map(facts.lines, gpu),
    ]
    findings = _with_run_time_errors(findings, failures, library_errors, facts, gpu)
    findings += [
        *explain_rates(profile, gpu),
        *explain_launches(launches, gpu),
        *_explain_messages(remarks, facts, gpu),
    ]

    left_out += errors.left_out + launches.left_out + sum(w.left_out for w in counters)
    if left_out:
        listener.note(f"The log has too many different errors: {left_out} later ones are left out.")
    for reason, count in profile.skipped.items():
        listener.note(f"Profiler results left out for {reason}: {count}.")
    if failure and not findings:
        listener.note(f"ptxas failed, for a reason that explain does not know: {quoted(failure)}")
    if facts.is_abridged and not findings:
        listener.note("In so long a log, most errors are looked for only at both ends.")
    return sorted(toolkit.fold_symptoms(findings), key=lambda finding: finding.cause in _NO_ERROR)


def _with_run_time_errors(
    findings: list[Finding],
    failures: Sequence[ReportedFailure],
    library_errors: Sequence[LibraryError],
    facts: LogFacts,
    gpu: GpuModel | None,
) -> list[Finding]:
    """Adds what CUDA and the libraries reported, where it says more than the findings so far."""
    # The sanitizer, or the exception's name, says more than "illegal instruction".
    if any(failure.source >= Source.EXCEPTION for failure in failures):
        findings = [finding for finding in findings if finding.cause != "kernel-fault"]
    warnings = [error for error in library_errors if error.is_warning]
    errors = [error for error in library_errors if not error.is_warning]
    # Beside a more exact message, a library's words add something only if they name what it lacks.
    if any(finding.cause not in _NO_ERROR for finding in findings):
        errors = [e for e in errors if e.feature and gpu and e.is_error and not e.tool]
        warnings = []
    # A remark on the way is no reason for a fault, but a kernel prints its guard before it traps.
    elif failures and not any(error.is_error for error in errors):
        errors = [error for error in errors if error.wanted or error.tool]
    findings += [explain_library_error(e, facts, gpu) for e in errors[:MAX_LIBRARY_ERRORS]]
    reported = explain_failures(failures, _explained_errors(findings), facts, gpu)
    if any(finding.cause for finding in reported):
        findings = [finding for finding in findings if finding.cause] + reported
    elif all(finding.cause for finding in findings):  # one "I cannot tell" is enough
        findings += reported
    is_open = not (errors or _explained_errors(findings))
    if is_open and (own := _in_a_kernel_library(facts, gpu)):
        findings.insert(0, own)
    has_error = any(finding.cause not in _NO_ERROR for finding in findings)
    warnings = [warning for warning in warnings if not has_error or warning.feature]
    if not has_error and (findings or warnings) and (exception := last_exception(facts.lines)):
        findings.insert(0, _unrelated(exception, gpu))
    return findings + [explain_library_error(w, facts, gpu) for w in warnings[:MAX_LIBRARY_ERRORS]]


def _in_a_kernel_library(facts: LogFacts, gpu: GpuModel | None) -> Finding | None:
    if gpu is None and _OTHER_VENDOR.search(facts.lines):
        return None
    return explain_kernel_check(facts.lines, gpu) or explain_library_fault(facts, gpu)


def _explained_errors(findings: Sequence[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.cause not in (*_NO_ERROR, None)]


def _unrelated(exception: str, gpu: GpuModel | None) -> Finding:
    advice = (
        "I cannot tell why the program failed: its error shows nothing of the GPU. The warnings "
        "below may have nothing to do with it."
    )
    return Occurrence((), exception, 1).finding(None, gpu, advice)


def _is_explained(line: str, counters: Sequence[MessageCounter]) -> bool:
    patterns = (
        pattern for counter in counters if counter.counts for pattern in counter.known.patterns
    )
    is_status = any(not MEANINGS[failure.meaning].symptom for failure in statuses_in(line))
    return is_status or bool(ptxas_errors_in(line)) or any(p.search(line) for p in patterns)


def _first_targets(lines: list[PtxLine]) -> tuple[list[PtxLine], int]:
    """The lines of the first `MAX_TARGETS` targets, and the number of messages at the others."""
    targets = list(dict.fromkeys(line.target for line in lines if line.target))
    late = set(targets[MAX_TARGETS:])
    kept = [line for line in lines if line.target not in late]
    return kept, sum(line.count for line in lines if line.target in late)


def _explain_messages(
    counters: Sequence[MessageCounter], facts: LogFacts, gpu: GpuModel | None
) -> list[Finding]:
    findings = (w.known.explain(seen, facts, gpu) for w in counters for seen in w.occurrences())
    return list(filter(None, findings))


def _explain_lines(
    lines: Sequence[PtxLine], facts: LogFacts, gpu: GpuModel | None
) -> list[Finding]:
    """An instruction draws several kinds of error at once. The most basic one is its cause."""
    order = (About.TARGET, About.UNKNOWN_WORD, About.OLD_TARGET, About.OLD_PTX, About.MALFORMED)
    by_topic = defaultdict(list)
    for line in lines:
        by_topic[next(topic for topic in order if line.about(topic))].append(line)
    unread = by_topic[About.UNKNOWN_WORD] + by_topic[About.MALFORMED]
    return [
        *explain_target_errors(by_topic[About.TARGET], facts, gpu),
        *explain_old_targets(by_topic[About.OLD_TARGET], facts, gpu),
        *toolkit.explain_old_ptx(by_topic[About.OLD_PTX]),
        *explain_unknown_words(unread, facts, gpu),
    ]
