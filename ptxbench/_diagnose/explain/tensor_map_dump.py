"""The tensor map that a library prints when the driver refuses it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..._facts.targets import GpuModel
from ..._results.rows.explain import Finding
from ..._simulator.errors import Fault, Gap
from ..._simulator.operands.tensor_maps import (
    ELEMENT_BITS,
    ELEMENTS,
    ENCODING,
    MAP_ALIGNMENT,
    MAX_RANK,
    Map,
    packed,
)
from .chip_or_library import chip_lacks
from .features import instructions_in
from .wording import sentences

_HEADING = "TMA Desc Addr:"
_LONGEST_DUMP = 3000  # with a prefix on every line
_FIELD = re.compile(
    r"\b(TMA Desc Addr:|format|dim|gmem_address|globalDim|globalStrides|boxDim|elementStrides"
    r"|interleave|swizzle) +"
    r"[(\[]?((?:0x[0-9a-f]{1,16}|\d{1,20})(?:, ?\d{1,20}){0,4})[)\]]?(?![\w,(])"
)
# TensorRT-LLM and FlashInfer have other names, and put spaces between the values.
_OTHER_HEADING = "tmaFormat:"
_OTHER_NAMES = {
    "tmaFormat": "format",
    "dim": "dim",
    "gmem": "gmem_address",
    "Shape": "globalDim",
    "Stride": "globalStrides",
    "tileShapes": "boxDim",
    "tileStrides": "elementStrides",
    "swizzleType": "swizzle",
}
_OTHER_FIELD = re.compile(
    rf"\b({'|'.join(_OTHER_NAMES)}): +((?:0x[0-9a-f]{{1,16}}|\d{{1,20}})(?: \d{{1,20}}\b){{0,4}})"
)
# With any other status, the map is not at fault. TileLang prints the map's name in its place.
_REFUSED = re.compile(
    r"Failed to initialize the TMA descriptor (?:1|due to invalid argument|\w+_desc\w*)\b"
)
_THE_RULES = (
    "The driver most likely refused a field of a tensor map, which the log does not show whole. "
    "The address and each stride must be multiples of 16 bytes, no dimension may be 0, and a box "
    "has at most 256 elements on each side. Pad or copy the tensor, or use a kernel without TMA."
)
# In the order of CUtensorMapDataType, which is not that of tensormap.replace.
_ELEMENTS = (
    *("u8", "u16", "u32", "s32", "u64", "s64", "f16", "f32", "f64", "bf16", "f32.ftz", "tf32"),
    *("tf32.ftz", "b4x16", "b4x16_p64", "b6x16_p32"),
)
_WAS_NEGATIVE = 2**60  # a negative count of bits, as an unsigned count of bytes
_WIDEST_SWIZZLE = 3  # CUtensorMapSwizzle's later values are kinds of it


@dataclass(frozen=True)
class _TensorMap:
    element: str
    address: int
    shape: list[int]
    strides: list[int]  # in bytes, without the innermost
    box: list[int]
    steps: list[int]
    swizzle: int

    def problem(self) -> str | None:
        """What the simulator has against it."""
        fields, rank = np.zeros((), ENCODING), len(self.shape)
        fields["global_address"], fields["rank"] = self.address, rank - 1
        fields["elemtype"], fields["swizzle_mode"] = ELEMENTS.index(self.element), self.swizzle
        for name, values in (
            ("global_dim", self.shape),
            ("global_stride", self.strides),
            ("box_dim", self.box),
            ("element_stride", self.steps),
        ):
            most = np.iinfo(fields[name].dtype).max // 256 * 256
            fields[name][: len(values)] = [min(value, most) for value in values]
        try:
            Map(packed(fields))
        except Gap:
            return None
        except Fault as fault:
            return str(fault).removeprefix("illegal tensor map: ")
        return None

    def made_legal(self) -> "_TensorMap":
        rank = len(self.shape)
        box = [128] + [1] * (rank - 1)
        return _TensorMap(self.element, 256, [128] * rank, [1024] * (rank - 1), box, [1] * rank, 0)


def explain_tensor_map(text: str, gpu: GpuModel | None) -> list[Finding]:
    """Of the first dump that can be read: several threads may print theirs into each other."""
    heading = _HEADING if _HEADING in text else _OTHER_HEADING
    dumps = (heading + part[:_LONGEST_DUMP] for part in text.split(heading, 50)[1:])
    fields = next(filter(_is_whole, map(_fields, dumps)), None)
    if fields is None and not _REFUSED.search(text):
        return []
    finding = Finding(
        cause="tensor-map",
        target=str(gpu.target) if gpu else None,
        count=text.count(heading) or 1,
        message="Failed to initialize the TMA descriptor",
        advice="",
    )
    _, tma = next(instructions_in("TMA"))
    if gpu and tma.is_on(gpu) is False:
        return [chip_lacks(finding, tma, gpu)]
    if fields is None:
        return [replace(finding, advice=_THE_RULES)]
    if problems := list(_problems(fields)):
        return [replace(finding, advice=sentences(*problems))]
    verdict = "is interleaved, which I cannot check" if fields["interleave"][0] else "looks legal"
    advice = (
        f"I cannot tell why the driver refused this tensor map: it {verdict}. The call also fails "
        "in a thread without a CUDA context, and after an earlier kernel's fault."
    )
    return [replace(finding, cause=None, advice=advice)]


def _fields(dump: str) -> dict[str, list[int]]:
    """All under CUTLASS's names."""
    is_other = dump.startswith(_OTHER_HEADING)
    fields: dict[str, list[int]] = {_HEADING: [0], "interleave": [0]} if is_other else {}
    for name, values in (_OTHER_FIELD if is_other else _FIELD).findall(dump):
        numbers = [int(v, 16 if "x" in v else 10) for v in values.replace(",", " ").split()]
        fields.setdefault(_OTHER_NAMES.get(name, name), numbers)
    if is_other and "globalStrides" in fields:
        # It has no innermost stride, and prints past the end of its arrays.
        fields["globalStrides"].insert(0, 0)
    return fields


def _is_whole(fields: dict[str, list[int]]) -> bool:
    if len(fields) < 10 or fields["format"][0] >= len(_ELEMENTS):
        return False
    lengths = [len(fields[name]) for name in ("globalDim", "boxDim", "elementStrides")]
    return 1 <= fields["dim"][0] <= min(MAX_RANK, *lengths, len(fields["globalStrides"]) + 1)


def _problems(fields: dict[str, list[int]]) -> Iterator[str]:
    """Each field is put into a map that is otherwise legal, so that every bad one is named."""
    if fields["interleave"][0]:
        return
    rank, strides = fields["dim"][0], fields["globalStrides"]
    dumped = _TensorMap(
        element=_ELEMENTS[fields["format"][0]],
        address=fields["gmem_address"][0] % 2**64,
        shape=fields["globalDim"][:rank],
        strides=strides[1:rank] if len(strides) >= rank else strides,
        box=fields["boxDim"][:rank],
        steps=fields["elementStrides"][:rank],
        swizzle=min(fields["swizzle"][0], _WIDEST_SWIZZLE),
    )
    legal = dumped.made_legal()
    alignment = 32 if "_p" in dumped.element else 16
    if not dumped.address:
        yield "The tensor map's address is a null pointer. Pass a tensor that is allocated."
    elif replace(legal, address=dumped.address).problem():
        yield (
            f"The tensor map's address, {dumped.address:#x}, must be a multiple of {alignment} "
            "bytes. A slice can start anywhere: copy it to a tensor of its own."
        )
    for stride in dict.fromkeys(dumped.strides):
        problem = replace(legal, strides=[stride] * (rank - 1)).problem()
        if problem and stride % alignment:
            elements = 8 * alignment // ELEMENT_BITS[dumped.element]
            yield (
                f"A tensor map's stride must be a multiple of {alignment} bytes, and {stride} is "
                f"not. Pad the rows to a multiple of {elements} {dumped.element} elements, or use "
                "a kernel without TMA for this shape."
            )
            break
        if problem:
            yield f"The tensor map's stride {stride} is illegal: {problem}."
        if problem and stride >= _WAS_NEGATIVE:
            yield (
                "So large a stride most often comes from a product that overflowed 32 bits. Use a "
                "smaller tensor, or a release that computes it in 64 bits."
            )
    if problem := replace(legal, shape=dumped.shape).problem():
        reason = "a dimension is 0, as in an empty tensor" if 0 in dumped.shape else problem
        yield f"The tensor map's globalDim {dumped.shape} is illegal: {reason}."
    if problem := replace(legal, box=dumped.box, swizzle=dumped.swizzle).problem():
        yield f"The tensor map's boxDim {dumped.box} is illegal: {problem}. Change the tile."
    if problem := replace(legal, steps=dumped.steps).problem():
        yield f"The tensor map's elementStrides are illegal: {problem}."
    if fields[_HEADING][0] % MAP_ALIGNMENT:
        yield f"The CUtensorMap itself must lie on a {MAP_ALIGNMENT}-byte boundary: use alignas."
