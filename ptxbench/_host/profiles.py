"""`run --profile`: each kernel is profiled once for each shape of launch and set of numbers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import TYPE_CHECKING

from .._base.errors import PtxbenchError
from .._base.listener import SILENT
from .._profile.chip import Chip
from .._simulator import Request, SimulationError

if TYPE_CHECKING:
    from .gpu import Gpu
    from .launches import Launch

_MOST_OF_A_SHAPE = 8  # A counter among the arguments would make every launch a new one.
_POINTER_BYTES = 8


@dataclass(frozen=True)
class Profiling:
    """It travels to other processes as JSON."""

    chip: Chip
    only: bool  # Launches are profiled and do not run.


def add_profile(
    gpu: "Gpu", asked: Profiling, launch: "Launch", request: Request, number: int
) -> None:
    """A launch that cannot be profiled costs only its own row."""
    from .._profile.launch import profile_launch  # It would slow the start of every run.

    kernel, arguments = launch.kernel, launch.arguments
    sizes = request.grid, request.block, request.cluster, request.shared_bytes
    shape = _digest(kernel.module.ptx, kernel.function.name, sizes)
    key = shape + _digest(*(word for each in arguments for word in _numbers_in(each, gpu)))
    alike = [known for known in gpu.log.profiles if known.startswith(shape)]
    if key in alike or len(alike) > _MOST_OF_A_SHAPE:
        return
    gpu.log.profiles[key] = None
    if len(alike) == _MOST_OF_A_SHAPE:
        gpu.listener.note(
            f"ptxbench: {kernel.name} has been profiled with {len(alike)} sets of arguments. From "
            f"launch {number} on, further ones get no profile."
        )
        return
    try:
        found = profile_launch(gpu.device, kernel.program, request, asked.chip, kernel.name, SILENT)
    except (SimulationError, PtxbenchError) as error:
        gpu.listener.note(f"ptxbench: launch {number} ({kernel.name}) has no profile: {error}")
    else:
        gpu.log.profiles[key] = replace(found.row, launch=number)


def _digest(*parts: object) -> str:
    return sha256(repr(parts).encode()).hexdigest()


def _numbers_in(argument: bytes, gpu: "Gpu") -> Iterator[bytes]:
    """All but its pointers: the same work on other arrays takes as long."""
    for start in range(0, len(argument), _POINTER_BYTES):
        word = argument[start : start + _POINTER_BYTES]
        yield b"" if gpu.memory.meant_by(int.from_bytes(word, "little")) else word
