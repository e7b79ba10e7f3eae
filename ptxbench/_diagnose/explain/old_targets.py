"""`requires .target sm_90 or higher`, which an old PTX version draws as well as an old target."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from ..._facts.catalog import Instruction, name_of, parse_pasted
from ..._facts.targets import GpuModel, Target, build_flags
from ..._results.rows.explain import Finding
from ..._results.rows.probe import Fix
from ..._toolchain.compilers import ptxas
from ..._toolchain.trials import lowest_ptx_version
from .candidates import records_with
from .features import Feature, mnemonic_of
from .known_messages import Occurrence
from .log_facts import LogFacts
from .ptxas_errors import About, PtxLine
from .toolkit import cuda_for, toolkit_finding
from .wording import listed, sentences

_MOST_TRIED = 4
_FP8_MMA = "mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32"


def explain_old_targets(
    lines: Sequence[PtxLine], facts: LogFacts, gpu: GpuModel | None
) -> list[Finding]:
    """The message names no instruction and no target, so those of one cause are one finding."""
    newer = [_only_a_newer_version(line, facts, gpu) for line in lines[:_MOST_TRIED]]
    findings = list(filter(None, newer))
    rest = [line for line, finding in zip(lines, newer, strict=False) if not finding]
    rest += lines[_MOST_TRIED:] if rest else []
    return [*findings, *_too_old(rest, facts, gpu)]


def _only_a_newer_version(line: PtxLine, facts: LogFacts, gpu: GpuModel | None) -> Finding | None:
    """The assembler is believed only if ours refuses the instruction on that target too."""
    error = line.about(About.OLD_TARGET)[0]
    said = re.findall(r" on (sm_\d+)", " ".join(c.subject for c in line.about(About.OLD_PTX)))
    built = [line.nvcc_pass] if line.nvcc_pass else [*map(Target.named, said)] or [*facts.asked]
    target = min(built, default=Target(gpu.capability) if gpu else None)
    instruction = _plainest(error.subject)
    if not (instruction and target in ptxas().targets and target < Target.named(error.value)):
        return None
    version = lowest_ptx_version(ptxas(), instruction, target)
    if version is None:
        return None
    advice = (
        f"The toolkit is too old, not the GPU: {target} has {error.subject} from PTX {version} "
        f"on. Use {cuda_for(version)}; {ptxas()} has just assembled it for that target."
    )
    finding = toolkit_finding(Occurrence((), error.text, line.count), target, advice)
    return replace(finding, fix=Fix(str(target), name_of(instruction)), is_example=True)


def _plainest(subject: str) -> Instruction | None:
    """Of `cvt with .e4m3x2/.e5m2x2`. A bare modifier could be any instruction's."""
    words = re.findall(r"^[\w.:]+|(?<= )\.[\w:]+", subject)
    is_specific = words and words[0][0] != "." and (len(words) > 1 or " " not in subject)
    records = records_with("".join(words)) if is_specific else ()
    return min(records, key=lambda record: record.opcode.count("."), default=None)


def _too_old(lines: Sequence[PtxLine], facts: LogFacts, gpu: GpuModel | None) -> list[Finding]:
    errors = [c for line in lines for c in line.about(About.OLD_TARGET)]
    if not errors:
        return []
    needed = max(Target.named(error.value) for error in errors)
    passes = {line.nvcc_pass for line in lines if line.nvcc_pass}
    seen = Occurrence((), errors[0].text, sum(line.count for line in lines))
    return [needs_later_target(listed(c.subject for c in errors), needed, seen, facts, gpu, passes)]


def _about_fp8_emulation(subject: str, gpu: GpuModel | None) -> str | None:
    if not (subject.startswith("mma with FP8") and gpu and gpu.target in ptxas().targets):
        return None
    if Feature(subject, tuple(parse_pasted(_FP8_MMA))).trial_on(gpu.target).verdict != "emulated":
        return None
    return f"{gpu} then emulates it with FP16: its FP8 rate needs {mnemonic_of(gpu)}."


def needs_later_target(
    subject: str,
    needed: Target,
    seen: Occurrence,
    facts: LogFacts,
    gpu: GpuModel | None,
    passes: Collection[Target] = (),
) -> Finding:
    older = sorted(passes or {target for target in facts.asked if target < needed})
    is_too_old = gpu is not None and gpu.target.number < needed.number
    if is_too_old:
        remedy = f"The GPU, {gpu}, is older too: it needs another code path or data type."
    elif facts.triton and gpu is None:
        remedy = "Triton compiles for the GPU at hand, which needs another code path or data type."
    else:
        remedy = (
            f"Build only for {needed} and later, or put that code under "
            f"`#if __CUDA_ARCH__ >= {needed.number}0`."
        )
    advice = sentences(
        f"The code uses {subject}, for which it needs {needed} or later, and was compiled for "
        f"{listed(older) or 'an older target'}.",
        remedy,
        _about_fp8_emulation(subject, gpu),
        None if older or facts.triton else "Without an -arch flag, nvcc takes an old default.",
    )
    wanted = Target(gpu.target.number if gpu else needed.number)
    has_flags = not (is_too_old or facts.triton) and (gpu or wanted in ptxas().targets)
    return Finding(
        cause="wrong-binary" if gpu and not is_too_old else "absent",
        target=str(older[0]) if older else None,
        count=seen.count,
        message=seen.message,
        advice=advice,
        flags=build_flags(wanted) if has_flags else None,
    )
