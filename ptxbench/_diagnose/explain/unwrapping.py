"""Joining the lines that a terminal broke at its last column, or a person between two words."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, pairwise

from ..._base.listener import Listener

_WIDTHS = range(40, 301)
_USUAL_WIDTHS = (72, 80, 100, 120, 132, 160)
_OPEN_QUOTE = re.compile(r" '[^' ]*$")
_EXCEPTION = re.compile(r"[A-Z][A-Za-z]{1,30}Error: ")
_SAMPLE = 1 << 16
# An exception goes on in indented lines that are no frames or list, after a comma, or
# in the middle of a sentence.
_CONTINUED = re.compile(
    r"^(?=.{0,300}?Error: ).{1,900}(?:"
    r"(?:\n {1,4}(?!File |at |[-*] )[^\s^~].{0,600}){1,4}"
    r"|(?:,\n[a-z/].{0,600}){1,4}"
    r"|(?<=.{57}[\w,:])\n(?![a-z ]{1,20}: )[a-z(].{0,600})",
    re.MULTILINE,
)


def with_whole_exceptions(text: str) -> str:
    """Each exception's message on one line."""
    return _CONTINUED.sub(lambda message: re.sub(r"\s*\n\s*", " ", message[0]), text)


def unwrapped(pieces: Iterator[str], listener: Listener) -> Iterator[str]:
    """The log's beginning tells whether it is wrapped, and at which column."""
    first = ""
    while len(first) < _SAMPLE and (piece := next(pieces, None)) is not None:
        first += piece
    width = _width(first[:_SAMPLE].split("\n"))
    if width is None:
        yield from chain([first], pieces)
        return
    listener.note(f"The log seems wrapped at {width} columns, so its lines were joined there.")
    previous, start, rest = None, "", ""
    for piece in chain([first], pieces, ["\n"]):
        *lines, rest = (rest + piece).split("\n")
        if len(rest) > _SAMPLE:  # a line without an end is not kept in memory
            lines, rest = [*lines, rest], ""
        joined = []
        for line in lines:
            if previous is None or not _continues(start, previous, line, width):
                joined.append("" if previous is None or len(previous) > _SAMPLE else "\n")
                start = line
            joined.append(previous := line)
        yield "".join(joined)
    yield "\n"


def _width(lines: list[str]) -> int | None:
    """A column at which lines break off and go on, and which few if any pass."""
    lengths = Counter(map(len, lines))
    longest = max(lengths)
    for width in dict.fromkeys(
        [*(w for w in _USUAL_WIDTHS if w >= longest), longest, *_USUAL_WIDTHS]
    ):
        if width not in _WIDTHS:
            continue
        # A set, since a message that is repeated is no more evidence than one.
        ends = {pair for pair in pairwise(lines) if len(pair[1]) < width}
        breaks = sum(_continues(line, line, after, width) for line, after in ends)
        longer = sum(count for length, count in lengths.items() if length > width)
        # Wrapping between words leaves most lines a little short.
        ragged = sum(width - 8 < len(line) < width and not line.endswith(" ") for line in lines)
        # One break may be chance, unless it is at a usual width or inside quotes.
        is_quoted = any(len(line) == width and _OPEN_QUOTE.search(line) for line in lines)
        by_chance = 0 if width in _USUAL_WIDTHS or is_quoted else 1
        if breaks > 2 * longer + by_chance and breaks >= ragged:
            return width
    return None


def _continues(start: str, previous: str, line: str, width: int) -> bool:
    """Rows of a table and repeated messages are of one length too, but they begin alike."""
    if not line or _beginning(line) == _beginning(start) or _EXCEPTION.match(line):
        return False
    # `fold -s` breaks after a space, where the next word has no room.
    is_before_word = previous.endswith(" ") and len(previous) + len(line.partition(" ")[0]) >= width
    return len(previous) == width or (len(previous) < width and is_before_word)


def _beginning(line: str) -> str:
    if indent := len(line) - len(line.lstrip(" ")):
        return " " * indent
    return "|" if line.startswith(("|", "+")) else re.sub(r"\d+", "0", line[:12])[:4]
