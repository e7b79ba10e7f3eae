"""A log as a stream of clean text, in bounded memory whatever the length of its lines."""

import codecs
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import IO

from ..._base.errors import UsageError
from ..._base.files import MIB
from ..._base.listener import Listener
from ..._base.text import encoding_of, plain, without_colour
from .prefixes import without_prefixes
from .unwrapping import unwrapped

Log = str | os.PathLike[str] | IO[bytes] | IO[str]

NCU_REPORT_MAGIC = b"NVR\0"
CHUNK = MIB
MARGIN = 4096  # the most that a recogniser may look before or after the start of its match

# A colour code's first character as JSON and Python escape it, and as pagers and pages show it.
_ESCAPES = (r"\u001b", r"\x1b", r"\033", "^[", "\u241b")
_PLAIN_SPELLINGS = {
    "\xa0": " ",
    **dict.fromkeys("\u201c\u201d", '"'),
    **dict.fromkeys(("\u2018", "\u2019", r"\'", r"\u0027", "&#39;", "&#x27;", "&apos;"), "'"),
}


@dataclass(frozen=True)
class Window:
    """A stretch of the log, from `start` to `end`, with a margin of its neighbours on each side."""

    text: str
    start: int
    end: int
    _has: dict[str, bool] = field(default_factory=dict, init=False, repr=False, compare=False)

    def has_any(self, words: Iterable[str]) -> bool:
        """Many messages share their words, so each word is looked for once."""
        for word in words:
            if word not in self._has:
                self._has[word] = word in self.text
            if self._has[word]:
                return True
        return False

    def find(self, pattern: re.Pattern[str]) -> Iterator[re.Match[str]]:
        """The matches that begin in this stretch, so each is seen once and whole."""
        for match in pattern.finditer(self.text, self.start):
            if match.start() >= self.end:
                return
            yield match

    def line_before(self, position: int, reach: int = MARGIN) -> str:
        return self.text[max(0, position - reach) : position].rpartition("\n")[2]


def phrase(pattern: str) -> re.Pattern[str]:
    """A pattern whose spaces match any white space or none, as wrapping and pasting leave them."""
    return re.compile(pattern.replace(" ", r"\s{0,40}"), re.ASCII)


def windows(log: Log, listener: Listener) -> Iterator[Window]:
    name = os.fspath(log) if isinstance(log, str | os.PathLike) else "The input"
    try:
        if isinstance(log, str | os.PathLike):
            if "\n" in name or "\0" in name:
                raise UsageError("Give the log's path, or wrap its text in io.StringIO.")
            with Path(log).open("rb") as file:
                size = os.fstat(file.fileno()).st_size
                for index, window in enumerate(_windows(file, name, listener)):
                    if size > CHUNK:
                        listener.progress("Reading MiB", min(index, size // CHUNK), size // CHUNK)
                    yield window
        else:
            yield from _windows(log, name, listener)
    except OSError as error:
        raise UsageError(f"Cannot read {name}: {error.strerror or error}.") from error


def _windows(file: IO[bytes] | IO[str], name: str, listener: Listener) -> Iterator[Window]:
    text, start, is_blank = "", 0, True
    for piece in map(without_prefixes, unwrapped(_cleaned(_decoded(file, name)), listener)):
        is_blank = is_blank and not piece.strip()
        text += piece
        if len(text) > start + 2 * MARGIN:
            yield Window(text, start, len(text) - MARGIN)
            text, start = text[-2 * MARGIN :], MARGIN
    if is_blank:
        raise UsageError(f"{name} is empty. Compilers write errors to standard error: add 2>&1.")
    yield Window(text, start, len(text))


def _decoded(file: IO[bytes] | IO[str], name: str) -> Iterator[str]:
    decoder = None
    while chunk := file.read(CHUNK):
        if isinstance(chunk, str):
            yield chunk
            continue
        decoder = decoder or codecs.getincrementaldecoder(_encoding(chunk, name))("replace")
        yield decoder.decode(chunk)


def _cleaned(pieces: Iterator[str]) -> Iterator[str]:
    rest = ""
    for piece in pieces:
        text = rest + piece
        # Nothing that cleaning replaces goes on past a space or a line feed.
        tail = max(0, len(text) - MARGIN)
        cut = max(text.rfind(" ", tail), text.rfind("\n", tail)) + 1 or tail
        yield _clean(text[:cut])
        rest = text[cut:]
    yield _clean(rest)


def _encoding(head: bytes, name: str) -> str:
    if head.startswith(b"\x1f\x8b"):
        raise UsageError(f"{name} is compressed. Unpack it: zcat FILE | ptxbench explain")
    if head.startswith(NCU_REPORT_MAGIC):
        raise UsageError(f"{name} is a report of Nsight Compute. Give its path, not its content.")
    if encoding := encoding_of(head):
        return encoding
    raise UsageError(f"{name} is binary, not a log. For compiled code, use: ptxbench inspect")


def _clean(text: str) -> str:
    text = plain(text)
    for spelling, meaning in _PLAIN_SPELLINGS.items():
        if spelling[0] in text:  # looking for one character is many times faster
            text = text.replace(spelling, meaning)
    return reduce(without_colour, _ESCAPES, text)
