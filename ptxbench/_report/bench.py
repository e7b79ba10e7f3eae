"""The tables of bench: a few rows in full, or the main ones of many."""

import re
from collections.abc import Iterator, Sequence

from .._base.text import counted
from .._results.rows.bench import BenchRow
from .verify import figure
from .view import Cell, Styled, Table, View, wrapped

_MOST_IN_FULL, _MOST_LISTED, _MOST_EXPLAINED = 3, 56, 5
_LISTING_LINES = 36  # for all rows together
_MAIN = re.compile(
    r"fma\.rn\.f(32|64|16x2)|mad\.lo\.s32|(ex2\.approx\.ftz|tanh\.approx|div\.rn)\.f32|"
    r"cvt\.rn\.(bf16x2|satfinite\.e(4m3|2m1)x2)\.f32|cvt\.rn\.f16x2\.e(4m3|2m1)x2|shfl.*bfly.*|redux.*add.*|"
    r".*, (2 blocks of 128|128 threads)|(ld|st)\.shared(::cluster)?\.v4\.b32(, another.*)?|"
    r".*32-way.*|..matrix.*x4\.shared\.b16|atom\..*|start of a launch.*|"
    r"tcgen05\.(.*x32\.b32|cp.*256b|commit.*)"
)
_SIGNATURES = (
    "UTC",
    "UTMA",
    "UBLK",
    "LDTM",
    "STTM",
    "UCGA",
    "LDG",
    "STG",
    "ELECT",
    "SYNCS",
    "BAR",
    "FENCE",
    "MEMBAR",
)
_LEVELS = {"l1": "L1", "l2": "L2", "dram": "DRAM"}


def bench_view(rows: Sequence[BenchRow], gpu: str | None) -> View:
    is_summary = len(rows) > _MOST_LISTED and len({row.group for row in rows}) > 1
    shown = main_rows(rows) if is_summary else rows
    blocks: list[Table | Cell] = [Styled(wrapped(_answer(rows, gpu)), "bold"), _table(shown, gpu)]
    if is_summary:
        blocks.append(
            f"These are {len(shown)} of {len(rows)} rows. --group lists one group in full, and "
            "--format csv lists every row."
        )
    remarks: dict[str, list[BenchRow]] = {}  # by message, the failures first
    for row in sorted(shown, key=lambda row: row.verified is not False):
        if row.message:
            remarks.setdefault(row.message, []).append(row)
    lines = [
        wrapped(f"{_some_of(own)}: {message}.", "* ", "  ")
        for message, own in list(remarks.items())[:_MOST_EXPLAINED]
    ]
    if len(remarks) > _MOST_EXPLAINED:
        lines.append(
            "* For the remark on any other starred row, give it to --instr, or see the JSON."
        )
    blocks += ["\n".join(lines)] if lines else []
    if len(rows) <= _MOST_IN_FULL:
        blocks += [block for row in rows for block in _listing(row, _LISTING_LINES // len(rows))]
    return blocks


def _some_of(rows: Sequence[BenchRow]) -> str:
    first, *others = dict.fromkeys(row.instruction for row in rows)
    return f"{first} and {len(others)} more" if others else first


def main_rows(rows: Sequence[BenchRow]) -> list[BenchRow]:
    """The well-known instructions, the best of each way to each level of memory, and failures."""
    best: dict[object, BenchRow] = {}
    for row in sorted(rows, key=lambda row: row.gb_per_s or -(row.latency_cycles or 0)):
        if row.group == "global" and (row.level or row.working_set_bytes is None):
            best[row.target, row.instruction, row.level] = row
    return [
        row
        for row in rows
        if _MAIN.fullmatch(row.name) or row in best.values() or row.verified is False or row.listing
    ]


def _table(rows: Sequence[BenchRow], gpu: str | None) -> Table:
    columns: dict[str, list[Cell]] = {
        "target": [row.target for row in rows] if len({row.target for row in rows}) > 1 else [],
        "instruction": [_name(row) for row in rows],
        "level": [_LEVELS.get(row.level or "", "") for row in rows],
        "cycles": [_figure(row.latency_cycles, ".1f") for row in rows],
        "per clk/SM": [
            _figure(row.per_clk_sm, ".1f" if (row.per_clk_sm or 0) > 1 else ".3f") for row in rows
        ],
        "B/clk/SM": [_figure(row.bytes_per_clk_sm, ".1f") for row in rows],
        "GB/s": [_figure(row.gb_per_s if row.is_bandwidth else None, ".0f") for row in rows],
        "machine code": [machine_code(row) for row in rows],
        "result": [] if gpu else [_outcome(row) for row in rows],
    }
    kept = {name: cells for name, cells in columns.items() if any(cells)}
    figures = ["cycles", "per clk/SM", "B/clk/SM", "GB/s"]
    return Table(
        list(kept), list(zip(*kept.values(), strict=True)), figures, ["instruction"], _MOST_LISTED
    )


def _figure(value: float | None, form: str) -> str:
    return "" if value is None else figure(value, form)


def _name(row: BenchRow) -> Cell:
    name = re.sub(
        r"\.sync\.aligned(\.m8n8)?|\.shared(?=\.b16)|cp\.async\.bulk\.(?=tensor)", "", row.name
    )
    name = re.sub(r"^tensor\.2d(\.|\b)", "TMA ", name).replace(" ,", ",")
    if row.verified is False:
        return Styled(f"{name} FAILED", "bold red")
    return Styled(f"{name} *", "yellow") if row.message else name


def machine_code(row: BenchRow) -> str:
    if row.verdict == "unsupported":
        return "refused"
    counts = {opcode: count for opcode, count in row.sass_counts.items() if count >= 0.2}
    mnemonics = list(dict.fromkeys(opcode.partition(".")[0] for opcode in counts))
    if row.is_bandwidth or row.group in ("sync", "tensor-memory"):  # without addresses and waits
        return next(
            (name for main in _SIGNATURES for name in mnemonics if name.startswith(main)), ""
        )
    return (
        " ".join(mnemonics)
        if len(mnemonics) <= 2 or sum(counts.values()) < 3
        else f"{sum(counts.values()):.0f} instr."
    )


def _outcome(row: BenchRow) -> Cell:
    if row.verdict == "unsupported" or row.verified is False:
        return ""
    return Styled(
        "simulated: exact"
        if row.verified
        else "simulated"
        if row.evidence == "simulated"
        else "compiles; not run",
        "green",
    )


def _listing(row: BenchRow, most: int) -> Iterator[str]:
    if row.listing:
        most = most if row.group == "snippet" else min(most, 8)  # the others repeat one line
        lines = [f"  {line[:98]}" for line in row.listing[:most]]
        rest = len(row.listing) - most
        more = [f"  ... and {rest} more; --emit DIR writes them all"] if rest > 0 else []
        yield "\n".join([wrapped(f"The timed loop of {row.name}:"), *lines, *more])


def _answer(rows: Sequence[BenchRow], gpu: str | None) -> str:
    failed = sum(row.verified is False for row in rows)
    ending = f" {failed} failed a check." if failed else ""
    timed = [row for row in rows if row.latency_cycles or row.per_clk_sm or row.gb_per_s]
    refused = [row for row in rows if row.verdict == "unsupported"]
    if len(refused) == len(rows):
        return (
            f"{refused[0].target} does not have {refused[0].instruction}. ptxbench probe says "
            "why, and what works instead."
        )
    if gpu is None:
        good, targets = (
            len(rows) - failed - len(refused),
            ", ".join(dict.fromkeys(r.target for r in rows)),
        )
        exact = sum(bool(row.verified) for row in rows)
        checked = f"; {exact} gave the exact result in the simulator" if exact else ""
        return (
            f"{good} of {counted(len(rows), 'row')} compiled for {targets} and passed the "
            f"audit{checked}. Nothing ran on a GPU.{ending}"
        )
    if len(timed) == 2 and {row.group for row in timed} == {"snippet"}:
        quick, slow = sorted(timed, key=lambda row: row.latency_cycles or 0)
        ratio = (slow.latency_cycles or 0) / (quick.latency_cycles or 1)
        return f"{slow.name} takes {ratio:.2f} times the cycles of {quick.name}, on {gpu}.{ending}"
    if len(timed) == 1:
        return f"{_in_words(timed[0])}, on {gpu}.{ending}"
    dram = [
        row.gb_per_s or 0
        for row in timed
        if (row.group, row.level) == ("global", "dram") and row.verified and not row.message
    ]
    memory = f" DRAM is read at up to {max(dram):.0f} GB/s." if any(dram) else ""
    return (
        f"{counted(len(timed), 'row')} were timed on {gpu}. Rates count threads, so a warp's "
        f"instruction is 32.{memory}{ending}"
    )


def _in_words(row: BenchRow) -> str:
    if row.group == "snippet":
        return (
            f"One repetition of {row.name} takes {row.latency_cycles:.1f} cycles with "
            f"{counted(row.warps or 1, 'warp')} on an SM"
        )
    rate = (
        f"{row.ops_per_clk_sm:.0f} operations"
        if row.ops_per_clk_sm
        else f"{row.per_clk_sm or 0:.1f} threads"
    )
    facts = [
        f"has a latency of {row.latency_cycles:.1f} cycles" if row.latency_cycles else None,
        f"moves {row.gb_per_s:.0f} GB/s" if row.is_bandwidth and row.gb_per_s else None,
        f"runs at {rate} per clock per SM" if row.per_clk_sm else None,
    ]
    return f"{row.name} {' and '.join(filter(None, facts))}"
