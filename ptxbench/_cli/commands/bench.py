from pathlib import Path
from typing import Annotated

import typer

from .. import completion
from ..options import Archs, Device, Emit, Format, Output

_GROUPS = (
    "arithmetic, conversion, warp, sync, shared, global, access, atomic, launch or tensor-memory. "
    "Repeatable."
)


def bench(
    instr: Annotated[
        list[str] | None,
        typer.Option("--instr", metavar="OPCODE", help="Any PTX instruction. Repeatable."),
    ] = None,
    group: Annotated[
        list[str] | None,
        typer.Option("--group", metavar="G", help=_GROUPS, autocompletion=completion.groups),
    ] = None,
    ptx: Annotated[
        list[Path] | None,
        typer.Option(
            "--ptx",
            metavar="FILE",
            help="A file of your own PTX lines. Give two files to compare them.",
        ),
    ] = None,
    arch: Archs = None,
    device: Device = "0",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Build and audit only. Needs no GPU.")
    ] = False,
    simulate: Annotated[
        bool,
        typer.Option(
            "--simulate", help="Build, audit, and check the results on the CPU. Needs no GPU."
        ),
    ] = False,
    emit: Emit = None,
    output_format: Format = None,
    output: Output = None,
) -> None:
    """What are the latency and throughput of an instruction, a load or my own PTX?

    Example: ptxbench bench --instr ex2.approx.ftz.f32
    """
    from ..._api.bench import bench
    from ..._report.bench import bench_view
    from ..kernel_rows import run_and_deliver
    from ..output import refuse_to_overwrite

    refuse_to_overwrite(ptx or [], output)
    run_and_deliver(
        "bench",
        lambda rows, listener: bench(
            instr,
            group=group,
            ptx=ptx,
            arch=arch,
            device=device,
            dry_run=dry_run,
            simulate=simulate,
            emit=emit,
            into=rows,
            listener=listener,
        ),
        bench_view,
        output_format,
        output,
    )
