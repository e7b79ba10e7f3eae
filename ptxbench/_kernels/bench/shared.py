"""Shared memory: loads and stores by width and bank conflict, and another block's."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..._base.arrays import Array
from ..._facts.catalog.syntax import Words
from ..._facts.targets import Target
from .question import Question
from .repeated import Repeated, file_name

_TILES = 3  # in the ring. N is a power of two, so each count of passes ends in another
_WIDTHS = {".b32": 1, ".v2.b32": 2, ".v4.b32": 4}


@dataclass(frozen=True, kw_only=True)
class SharedAccess(Repeated):
    template = "bench/shared.ptx.j2"

    instruction: str
    conflict: int = 1  # how many times as many cycles the banks need as they could
    chains: int = 1

    @property
    def id(self) -> str:
        return file_name(self.target, self.instruction, f"{self.conflict}way", f"{self.chains}x")

    @property
    def opcode(self) -> str:
        """Volatile, or the assembler would load only the word that is used, and store once."""
        return self.instruction.replace("ld.", "ld.volatile.").replace("st.", "st.volatile.")

    @property
    def is_store(self) -> bool:
        return self.instruction.startswith("st")

    @property
    def is_matrix(self) -> bool:
        return "matrix" in self.instruction

    @property
    def is_turned(self) -> bool:
        return ".trans" in self.instruction

    @property
    def registers(self) -> int:
        return Words(self.instruction).number("x#" if self.is_matrix else "v#")

    @property
    def machine_code(self) -> str:
        if self.is_matrix:
            count = f"\\.{self.registers}" if self.registers > 1 else ""
            shape = "MT88" if self.is_turned else "M88"
            return f"{'ST' if self.is_store else 'LD'}SM.*{shape}{count}$"
        width = f".*{32 * self.registers}" if self.registers > 1 else ""
        return f"{'STS' if self.is_store else 'LDS' if self.cluster == 1 else 'LD'}\\b{width}"

    @property
    def output_words(self) -> int:
        return self._width // 4 if self.is_store else self.chains

    @property
    def shared_bytes(self) -> int:
        return self.threads * self._width if self.is_store else _TILES * self._tile_bytes

    @property
    def _width(self) -> int:
        """The bytes at each lane's address. A matrix's lanes each name a row."""
        return 16 if self.is_matrix else 4 * self.registers

    @property
    def _tile_bytes(self) -> int:
        return 32 * self._width * self.conflict

    def _offsets(self) -> Array:
        """Of each thread. The warps that store fill each other's gaps, so that none overlap."""
        warp, lane = np.divmod(np.arange(self.threads), 32)
        tile, gap = np.divmod(warp if self.is_store else 0 * warp, self.conflict)
        return np.asarray(tile * self._tile_bytes + (lane * self.conflict + gap) * self._width)

    def _after(self, steps: int) -> Array:
        tiles = 0 if self.is_store else (np.arange(self.chains) + steps) % _TILES
        return np.asarray(self._offsets()[:, None] + tiles * self._tile_bytes)

    def input(self, for_timing: bool) -> Array:
        image = np.zeros(self.shared_bytes // 4, np.uint32)
        if not self.is_store:
            own = self._offsets()[:32]
            for tile in range(_TILES):
                places = tile * self._tile_bytes // 2 + self._halves(0)[:32]
                following = own + (tile + 1) % _TILES * self._tile_bytes
                image.view(np.uint16)[places] = _in_halves(following)
        return np.concatenate([image, self._after(0).reshape(-1).astype(np.uint32)])

    def wanted(self, repetitions: int) -> Array:
        if not self.is_store:
            return self._after(repetitions // self.chains)
        image = np.zeros(self.shared_bytes // 4, np.uint32)
        for register in range(self.registers):
            values = 4 * np.arange(self.threads) + register
            image.view(np.uint16)[self._halves(register)] = _in_halves(values)
        return image

    def _halves(self, register: int) -> Array:
        """Where the two halves of each thread's register lie, in units of two bytes."""
        thread, half = np.arange(self.threads)[:, None], np.arange(2)
        if not self.is_matrix:
            return np.asarray(self._offsets()[thread] // 2 + 2 * register + half)
        # Lane 4r + w has elements 2w and 2w + 1 of the row that lane r names.
        row, column = thread % 32 // 4, thread % 4 * 2 + half
        if self.is_turned:
            row, column = column, row
        return np.asarray(self._offsets()[thread // 32 * 32 + 8 * register + row] // 2 + column)


def _in_halves(words: Array) -> Array:
    return words.astype(np.uint32).view(np.uint16).reshape(-1, 2)


def shared_questions(target: Target) -> Iterator[Question]:
    def question(instruction: str, conflict: int = 1, cluster: int = 1) -> Question:
        one = SharedAccess(
            target=target,
            instruction=instruction,
            conflict=conflict,
            cluster=cluster,
            threads=32,
            repetitions=16,
        )
        variant = (
            "another block's"
            if cluster > 1
            else f"{conflict}-way conflict"
            if conflict > 1
            else None
        )
        return Question(
            group="shared",
            instruction=instruction,
            variant=variant,
            latency=None if one.is_store else one,
            throughput=replace(one, threads=1024, chains=1 if one.is_store else 4, repetitions=32),
            bytes_each=4 * one.registers,
            level="shared",
        )

    for action in ("ld", "st"):
        yield from (question(f"{action}.shared{width}") for width in _WIDTHS)
        yield from (question(f"{action}.shared.b32", conflict) for conflict in (2, 4, 8, 16, 32))
        yield question(f"{action}.shared.v4.b32", conflict=2)
        if action == "ld" or target.number >= 90:
            matrix = f"{action}matrix.sync.aligned.m8n8.x{{}}.shared.b16"
            yield from (question(matrix.format(count)) for count in (1, 2, 4))
            yield question(matrix.format(4), conflict=8)  # 128-byte rows that are not swizzled
            yield from (question(matrix.format(f"{count}.trans")) for count in (1, 2, 4))
    if target.number >= 90:
        for name in ("ld.shared::cluster.b32", "ld.shared::cluster.v4.b32"):
            yield question(name, cluster=2)
