"""A run of bench: the steps of memory, and every row in a table that sorts."""

from collections.abc import Callable, Iterator, Sequence

from ..._results.rows.bench import BenchRow
from ..bench import machine_code
from .charts import Chart, Note, Series, figure, line_chart

_KIB = 1024


def bench_section(rows: Sequence[BenchRow]) -> dict[str, object]:
    sized = [
        row
        for row in rows
        if (row.working_set_bytes or 0) > 0
        and row.group == "global"
        and "ld.global" in row.instruction
    ]
    charts = [
        _steps("Latency of a load, in cycles", sized, lambda row: row.latency_cycles, 0),
        _steps("Bandwidth of ld.global, in GB/s", sized, lambda row: row.gb_per_s, 1),
    ]
    is_timed = any(row.evidence == "executed" for row in rows)
    return {
        "charts": [chart for chart in charts if chart],
        "rows": rows,
        "codes": [*map(machine_code, rows)],
        "is_timed": is_timed,
    }


def _steps(
    title: str, rows: Sequence[BenchRow], read: Callable[[BenchRow], float | None], colour: int
) -> Chart | None:
    points = [
        ((row.working_set_bytes or 0) / _KIB, value)
        for row in rows
        if (value := read(row)) and value > 0
    ]
    labels = {
        kib: f"{kib:.0f} KiB" if kib < _KIB else f"{kib / _KIB:.0f} MiB"
        for kib, _ in sorted(points)
    }
    series = [Series(title, points, colour)]
    return line_chart(
        title,
        "working set",
        series,
        is_sweep=True,
        x_labels=labels,
        is_log_log=bool(colour),
        notes=list(_levels(rows, read)),
    )


def _levels(rows: Sequence[BenchRow], read: Callable[[BenchRow], float | None]) -> Iterator[Note]:
    """Each level's name and value, at its middle point."""
    for level in ("l1", "l2", "dram"):
        own = sorted(
            ((row.working_set_bytes or 0) / _KIB, value)
            for row in rows
            if row.level == level and (value := read(row)) and value > 0
        )
        if own:
            kib, value = own[(len(own) - 1) // 2]
            yield Note(kib, value, f"{level.upper()}: {figure(float(round(value)))}")
