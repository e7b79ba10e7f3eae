"""The tables of run-time failures, and a failure as it is found in a log."""

from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import msgspec

from ....._facts.targets import GpuModel


class Meaning(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """An entry of this folder's tables. codes.toml points to it, or it has `messages`."""

    advice: str  # its first sentence is the answer
    cause: str | None = None  # none if the log cannot tell
    command: str | None = None
    messages: tuple[str, ...] = ()  # patterns, of which none may fit a healthy machine's log
    near_gpu_code: bool = False  # other programs print those messages too
    only_on: tuple[int, ...] = ()  # the compute capabilities on which the messages mean this
    survivable: bool = False  # programs go on after them, so a later exception is another matter
    not_as_warning: bool = False  # a library that tries several ways prints them as warnings
    outranks: tuple[str, ...] = ()  # entries that would misread the same failure
    symptom: bool = False  # it often follows from another failure, and is shown only without one
    own_message: bool = False  # a KnownMessage explains CUDA's usual words for it better
    finds_line: bool = False  # a kernel stopped, although the cause is not known

    def holds_on(self, gpu: GpuModel | None) -> bool:
        return not self.only_on or (gpu is not None and gpu.capability in self.only_on)


class CudaError(NamedTuple):
    number: int
    runtime_name: str
    driver_name: str
    text: str
    meaning: str


class Codes(msgspec.Struct, frozen=True):
    cuda: list[CudaError]
    cublas: dict[str, str]
    xids: dict[int, str]
    exceptions: dict[str, list[str]]
    sanitizer: dict[str, str]


_HERE = Path(__file__).parent
CODES = msgspec.toml.decode((_HERE.parent / "codes.toml").read_bytes(), type=Codes)
# As one document, so that a name in two tables is an error.
MEANINGS = msgspec.toml.decode(
    b"".join(table.read_bytes() for table in sorted(_HERE.glob("*.toml"))), type=dict[str, Meaning]
)


class Source(IntEnum):
    """Who reported a failure. A later one says more of the same fault."""

    STATUS = 0
    XID = 1
    EXCEPTION = 2
    SANITIZER = 3


@dataclass(frozen=True)
class ReportedFailure:
    meaning: str
    source: Source
    message: str
    position: int  # in the log
    text: str = ""  # CUDA's own words for it
    place: str | None = None  # in the kernel's source
    count: int = 1
