"""Gathers counts and the critical path by line of the source."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from itertools import pairwise
from pathlib import Path

from .._base.errors import UsageError
from .._base.files import MIB, read_text
from .._results.rows.profile import Counts, LineProfile
from .._simulator.ptx.instruction import Instruction
from .causes import Cause
from .sampling import Sample

COUNTS = tuple(each.name for each in fields(Counts))
_LONGEST_TEXT, _HELPER_LINES = 200, 3
_MAX_SOURCE_BYTES = 4 * MIB


class SourceLines:
    """A place is a line of the source, named by the first line of PTX that came from it."""

    def __init__(self, instructions: Sequence[Instruction]) -> None:
        self._first: dict[int, Instruction] = {}  # By line of the PTX.
        self._sources: dict[int, str | None] = {}
        self._files: dict[str, list[str]] = {}
        bodies, by_source = _inlined_bodies(instructions), dict[object, Instruction]()
        for each in sorted(instructions, key=lambda each: each.line):
            source = self._sources.setdefault(each.line, _source_of(each, bodies))
            self._first.setdefault(each.line, by_source.setdefault(source or each.line, each))

    def place(self, line: int) -> int:
        return self._first[line].line

    def source(self, line: int) -> str | None:
        return self._sources[line]

    def name(self, line: int) -> str:
        return name_of(self.source(line), line)

    def lines_at(self, place: int) -> frozenset[int]:
        return frozenset(line for line, first in self._first.items() if first.line == place)

    def file(self, path: str) -> list[str]:
        """Empty if the file is not here."""
        if path not in self._files:
            self._files[path] = []
            if os.path.isfile(path):  # noqa: PTH113
                with suppress(UsageError):
                    self._files[path] = read_text(Path(path), _MAX_SOURCE_BYTES).split("\n")
        return self._files[path]

    def text(self, line: int) -> str:
        path, _, number = (self.source(line) or ":0").rpartition(":")
        own = self.file(path)[int(number) - 1 :][:1] if int(number) else []
        return " ".join((own[0] if own else self._first[line].text).split())[:_LONGEST_TEXT]


def _inlined_bodies(instructions: Sequence[Instruction]) -> dict[str, set[str]]:
    """The lines that each call stands for."""
    bodies = defaultdict(set)
    for each in instructions:
        for call, line in pairwise((each.source or "", *each.inlined_sources)):
            bodies[call].add(line)
    return bodies


def _source_of(instruction: Instruction, bodies: Mapping[str, set[str]]) -> str | None:
    """A small helper or a library's function counts at its call, and a long one line by line."""
    source = instruction.source
    for inner in instruction.inlined_sources:
        is_long = source and len(bodies[source]) > _HELPER_LINES
        if not is_long or Path(inner).parent != Path(source or "").parent:
            break
        source = inner
    return source


def name_of(source: str | None, line: int) -> str:
    return Path(source).name if source else f"PTX line {line}"


def line_profiles(
    sources: SourceLines, sample: Sample, path: Mapping[tuple[int, Cause], float] | None
) -> list[LineProfile]:
    counts: dict[int, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for trace in sample.traces:
        for (line, name), count in trace.counts.items():
            counts[sources.place(line)][name] += count * sample.weights[trace.number]
    shares: dict[int, dict[Cause, float]] = defaultdict(lambda: defaultdict(float))
    for (line, cause), share in (path or {}).items():
        if cause is not Cause.LAUNCH:
            shares[sources.place(line)][cause] += share
    worst = sorted(sample.collisions.items(), key=lambda item: len(item[1].lanes))
    collisions = {sources.place(line): collision for line, collision in worst}
    return [
        LineProfile(
            source=sources.source(place),
            line=place,
            text=sources.text(place),
            estimated_share=None if path is None else round(sum(own.values()), 4),
            bound=max(own, key=lambda cause: own[cause]).value if own else None,
            colliding_lanes=collisions[place].lanes if place in collisions else None,
            colliding_bank=collisions[place].bank if place in collisions else None,
            **{name: round(counts[place][name]) for name in COUNTS},
        )
        for place in sorted({*counts, *shares})
        for own in [shares[place]]
    ]
