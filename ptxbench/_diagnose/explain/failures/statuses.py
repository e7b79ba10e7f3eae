"""The errors of CUDA and cuBLAS, Xids and exceptions, by their names, numbers and words."""

import re
from collections.abc import Iterator

from ..tracebacks import (
    is_near_gpu_code,
    is_source_code,
    is_survived,
    is_warning,
    line_at,
    without_paths,
)
from .meanings import CODES, MEANINGS, CudaError, Meaning, ReportedFailure, Source

_MOST_MATCHES = 200  # of one pattern: a fault is reported by every thread or process
_BY_NAME = {f"cudaError{e.runtime_name}": e for e in CODES.cuda if e.runtime_name} | {
    f"CUDA_ERROR_{e.driver_name}": e for e in CODES.cuda if e.driver_name
}
_BY_NUMBER = {error.number: error for error in CODES.cuda}
_NAME = re.compile(r"(?:cudaError(?!Enum)[A-Z]|CUDA_ERROR_(?!CHECK)|CUBLAS_STATUS_(?!SUCCESS))\w+")
# CUDA 10.1 renumbered the errors below 100.
_NUMBER = re.compile(
    r"(?:CUDA|Cuda|cuda) (?:runtime |driver )?(?:error|Error|failure)(?: code)?[:= (]{1,3}"
    r"(?P<number>[1-9]\d\d)\b(?![.,]\d)"
    r"|(?:TMA descriptor |cuda(?:rt| driver library) init failure: |\berr (?=\d+ != CUDA_SUCCESS)"
    r"|\bcu(?:da)?[A-Z]\w{3,40} (?:err|failed): (?=\d{3}(?:\n|$)))(?P<bare>[1-9]\d\d)\b"
)
# Other programs say "out of memory" and "invalid argument" too.
_FROM_CUDA = re.compile(
    r"(?i:cuda[ _]?(?:\w+ ){0,2}(?:err|fail|assert|exception)|error: cuda runtime|\[cuda\]"
    r"|gpu ?assert|kernel (?:execution )?error|cuda runtime \(|gpu api call|pycuda\.)"
    r"|\bcu(?:da)?[A-Z][a-z]\w+"
)
_IN_A_CUDA_FILE = re.compile(r" at line \d+ in file \S{1,300}\.cu\b")
# Its own words, or a text too long to recur by chance.
_ONLY_CUDA_SAYS = re.compile(
    "CUDA|PTX|NVLink|ECC|MPS|kernel|launch|illegal|device-side|device (?:function|ordinal)|captur"
    r"|configuration argument|peer access|tensor memory|system not yet|\S(?: \S+){6}"
)
_XID = re.compile(r"\b(?:Xid|XID)(?: \([\w:. ]{4,30}\):| error)? (\d{1,3})\b")
_REPORTS_EXCEPTIONS = re.compile(
    "(?:Xid|CUDA Exception|Warp (?:Exception|MMU|Illegal|Misaligned|Out)|CUDBG_EXCEPTION_"
    "|========= ).*"
)
_ASSERTION = re.compile(
    r"block: \[[\d,]{5,40}\], thread: \[[\d,]{5,20}\],? (Assertion `([^\n]{1,300}?)` failed)"
)
_ADVICE = re.compile(r"\s*If you (?:get|see|encounter)\b")
_SOURCE_LINE = re.compile(r"[^\s/\\]{1,100}\.\w{1,4}:\d+(?=: )")
# A path that was compiled out for this GPU ends in one of these, and that is no fault of a kernel.
_GUARD = re.compile(r"^\W*(?:0|false)\W*(?:&&|$)|^\W*!\"|_ARCH|(?i:sm_?\d\d)")


def statuses_in(text: str) -> Iterator[ReportedFailure]:
    for match, _ in _messages(_NAME, text):
        if match[0].startswith("CUBLAS"):
            if meaning := CODES.cublas.get(match[0].removeprefix("CUBLAS_STATUS_")):
                yield ReportedFailure(meaning, Source.STATUS, match[0], match.start())
        elif error := _BY_NAME.get(match[0]):
            yield _failure(error, match)
    for error in CODES.cuda:
        if error.text and error.text in text:
            yield from _by_text(error, text)
    for match, _ in _messages(_NUMBER, text):
        if error := _BY_NUMBER.get(int(match["number"] or match["bare"])):
            yield _failure(error, match)
    yield from _fixed_messages_in(text)


def _fixed_messages_in(text: str) -> Iterator[ReportedFailure]:
    for name, meaning in MEANINGS.items():
        for pattern in meaning.messages:
            for match, _ in _messages(re.compile(pattern), text):
                if _is_the_failure(meaning, match):
                    said = " ".join(match[0].split())
                    yield ReportedFailure(name, Source.STATUS, said, match.start())


def _is_the_failure(meaning: Meaning, match: re.Match[str]) -> bool:
    if meaning.near_gpu_code and not is_near_gpu_code(match.string, match.start()):
        return False
    if meaning.not_as_warning and is_warning(line_at(match.string, match.start())):
        return False
    return not (meaning.survivable and is_survived(match))


def xids_in(text: str) -> Iterator[ReportedFailure]:
    for match, line in _messages(_XID, text):
        if "NVRM" in line or int(match[1]) in CODES.xids:
            meaning = CODES.xids.get(int(match[1]), "other-xid")
            meaning = "nonfatal-xid" if "Nonfatal" in line else meaning
            yield ReportedFailure(meaning, Source.XID, f"Xid {match[1]}", match.start())


def exceptions_in(text: str) -> Iterator[ReportedFailure]:
    for match, line in _messages(_REPORTS_EXCEPTIONS, text):
        if "Program hit" in line:  # the sanitizer only repeats a status
            continue
        for name, (meaning, *spellings) in CODES.exceptions.items():
            words = "|".join(spellings).replace(" ", "[ -]")  # cuda-gdb writes "Out-of-range"
            if said := re.search(rf"CUDBG_EXCEPTION_{name}\b|{words}", line, re.I):
                yield ReportedFailure(meaning, Source.EXCEPTION, said[0], match.start())
                break


def assertions_in(text: str) -> Iterator[ReportedFailure]:
    """What a device-side assert prints. Only the block and thread tell it from the host's."""
    for match, line in _messages(_ASSERTION, text):
        if not _GUARD.search(match[2]):
            places = _SOURCE_LINE.findall(line.partition("block: [")[0])
            place = places[-1] if places else None
            yield ReportedFailure(
                "assertion", Source.EXCEPTION, match[1], match.start(), place=place
            )


def _by_text(error: CudaError, text: str) -> Iterator[ReportedFailure]:
    longer = [e.text for e in CODES.cuda if error.text in e.text and e.text != error.text]
    for match, line in _messages(re.compile(re.escape(error.text)), text):
        is_cudas = _ONLY_CUDA_SAYS.search(error.text) or _FROM_CUDA.search(without_paths(line))
        is_cudas = is_cudas or _IN_A_CUDA_FILE.match(text, match.end())
        if is_cudas and not any(other in line for other in longer):
            yield _failure(error, match)


def _failure(error: CudaError, match: re.Match[str]) -> ReportedFailure:
    return ReportedFailure(
        error.meaning, Source.STATUS, match[0], match.start(), error.text or match[0]
    )


def _messages(pattern: re.Pattern[str], text: str) -> Iterator[tuple[re.Match[str], str]]:
    """The first matches, each with its line, but for those in source code or in advice."""
    for _, match in zip(range(_MOST_MATCHES), pattern.finditer(text), strict=False):
        line = line_at(text, match.start())
        if not (is_source_code(line) or _ADVICE.match(line)):
            yield match, line
