"""Which binds a GEMM, the tensor cores or DRAM, and how fast can it be at best?"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from .._facts.hardware import Product, ops_limit
from .datasheet import datasheet_tflops, rated_tflops
from .rows.bench import BenchRow
from .rows.kernels import PeakRow
from .rows.roofline import RooflineRow
from .speeds import conditions

USUAL_SHAPES = tuple((m, 8192, 8192) for m in (1, 16, 128, 1024, 4096))
# The bits of an element, and how many elements share a scale of one byte.
_STORAGE = {
    "mxf4nvf4": (4, 16),
    "mxf4": (4, 32),
    "mxf8f6f4": (8, 32),
    "f8f6f4": (8, None),
    "f16": (16, None),
    "bf16": (16, None),
    "tf32": (32, None),
    "f64": (64, None),
    "i8": (8, None),
    "i4": (4, None),
    "b1": (1, None),
}


@dataclass(frozen=True)
class Limit:
    value: float
    basis: str  # datasheet or measured
    conditions: str | None = None  # of a measured rate


@dataclass(frozen=True)
class Roof:
    product: str
    kind: str
    sparse: bool  # the N x K operand, which holds the weights
    tflops: Limit
    gb_per_s: Limit

    def gemm(self, m: int, n: int, k: int) -> RooflineRow:
        """Each operand is read once, and D is written in 16 bits, or in the operands' if wider."""
        size = m * k * self._bytes_each(False) + n * k * self._bytes_each(self.sparse)
        size += m * n * max(2, _STORAGE[self.kind][0] // 8)
        return self._row(2 * m * n * k, size, shape=(m, n, k))

    def decoding(self, weights: float) -> RooflineRow:
        """One token for one user reads every weight once."""
        return self._row(2 * weights, weights * self._bytes_each(self.sparse), weights=weights)

    def _bytes_each(self, sparse: bool) -> float:
        bits, block = _STORAGE[self.kind]
        dense = bits / 8 + (1 / block if block else 0)
        # Half the values and half the scales, and a nibble for each 4; for 8 of FP4, 2 of TF32.
        return dense / 2 + 0.5 / {4: 8, 32: 2}.get(bits, 4) if sparse else dense

    def _row(
        self,
        ops: float,
        size: float,
        shape: tuple[int, int, int] | None = None,
        weights: float | None = None,
    ) -> RooflineRow:
        computing, moving = ops / self.tflops.value / 1e12, size / self.gb_per_s.value / 1e9
        seconds, is_memory = max(computing, moving), moving > computing
        return RooflineRow(
            product=self.product,
            kind=self.kind,
            sparse=self.sparse,
            shape=shape,
            weights=weights,
            bound="memory" if is_memory else "compute",
            bytes=math.ceil(size),
            seconds=seconds,
            tflops=ops / seconds / 1e12,
            tokens_per_s=1 / seconds if weights else None,
            basis=(self.gb_per_s if is_memory else self.tflops).basis,
            peak_tflops=self.tflops.value,
            peak_basis=self.tflops.basis,
            peak_conditions=self.tflops.conditions,
            memory_gb_per_s=self.gb_per_s.value,
            memory_basis=self.gb_per_s.basis,
        )


def compute_limit(
    product: Product | None, kind: str, sparse: bool, rows: Sequence[object] = ()
) -> Limit | None:
    """With 32-bit accumulators, as a GEMM has."""
    timed = [
        row
        for row in rows
        if isinstance(row, PeakRow)
        and (row.kind, row.sparse) == (kind, sparse)
        and row.tflops
        and row.d != "f16"
    ]
    if timed:
        return _measured_rate(timed)
    if product is None:
        return None
    limit = ops_limit(product.capability, kind, sparse=sparse, accumulator="f32", product=product)
    tflops = limit and (
        datasheet_tflops(product, kind, limit) or rated_tflops(product, limit, kind)
    )
    return Limit(tflops, "datasheet") if tflops else None


def _measured_rate(rows: Sequence[PeakRow]) -> Limit:
    """Of the fastest instruction, as real work runs: on random data, and for long."""
    rows = [row for row in rows if row.data == "random"] or rows
    fastest = max(rows, key=lambda row: row.tflops or 0)
    lasting = [r.sustained.tflops for r in rows if r.sustained and r.feature == fastest.feature]
    rate = max(lasting, default=0)
    return Limit(
        rate or fastest.tflops or 0, "measured", conditions(fastest.data, is_sustained=bool(rate))
    )


def memory_limit(product: Product | None, rows: Sequence[object] = ()) -> Limit | None:
    from_dram = [
        row.gb_per_s
        for row in rows
        if isinstance(row, BenchRow)
        and (row.group, row.level) == ("global", "dram")
        and row.gb_per_s
    ]
    if from_dram:
        return Limit(max(from_dram), "measured")
    return (
        Limit(product.memory_gb_per_s, "datasheet") if product and product.memory_gb_per_s else None
    )


def roof_of(
    product: Product | None,
    kind: str,
    sparse: bool = False,
    rows: Sequence[object] = (),
    name: str = "",
) -> Roof | None:
    """From measured rows where they tell, and else from the datasheet; None if neither does."""
    tflops, gb_per_s = compute_limit(product, kind, sparse, rows), memory_limit(product, rows)
    return (
        Roof(product.name if product else name, kind, sparse, tflops, gb_per_s)
        if tflops and gb_per_s
        else None
    )
