"""Comparing the figures of bench."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from .rows.bench import BenchRow
from .rows.compare import CompareRow
from .speeds import CLOCK_TOLERANCE, by_checks

_ON_SM_TOLERANCE = 0.02  # what leaves the SM depends on clocks and on where its buffer fell


class Figure(NamedTuple):
    row: BenchRow
    unit: str
    value: float | None


def named_figures(row: BenchRow) -> Iterator[tuple[str, str | None, Figure]]:
    """A row without figures stands for both, so that one that now fails is seen to."""
    rate = (
        Figure(row, "GB/s", row.gb_per_s)
        if row.is_bandwidth
        else Figure(row, "per clk/SM", row.per_clk_sm)
    )
    figures = {"latency": Figure(row, "cycles", row.latency_cycles), "rate": rate}
    for point, figure in figures.items():
        if figure.value or (row.verified is False and row.evidence != "simulated"):
            yield row.name, point, figure


def has_figure(figure: Figure) -> bool:
    return bool(figure.value) or figure.row.verified is False


def judge_figures(
    row: CompareRow, old: Figure | None, new: Figure | None, percent: float | None
) -> CompareRow:
    before, after = old.value if old else None, new.value if new else None
    either = new or old
    assert either is not None
    row = replace(
        row,
        unit=either.unit,
        old_value=before,
        new_value=after,
        message=new.row.message if new else None,
    )
    if verdict := by_checks(
        old.row if old else None, new.row if new else None, bool(before), bool(after)
    ):
        return replace(row, verdict=verdict, regression=verdict == "now-fails")
    assert old and new and before and after
    gain = before / after - 1 if row.unit == "cycles" else after / before - 1
    noise = 2 * math.hypot(old.row.noise or 0, new.row.noise or 0)
    is_off_sm = new.row.group == "launch" or new.row.is_bandwidth or ".global" in new.row.name
    allowed = (
        (CLOCK_TOLERANCE if is_off_sm else _ON_SM_TOLERANCE) if percent is None else percent / 100
    )
    if abs(gain) > max(allowed, noise):
        verdict = "faster" if gain > 0 else "slower"
    else:
        verdict = "too-noisy" if noise > max(allowed, _ON_SM_TOLERANCE) else "same"
    return replace(
        row, verdict=verdict, regression=verdict == "slower", efficiency_change=gain, noise=noise
    )
