"""Instructions that a target refused: one finding for each cause."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ..._facts.catalog import Instruction, completions, mma_of, name_of
from ..._facts.catalog.reading import read_opcode, stem_of
from ..._facts.hardware import limits_of
from ..._facts.targets import GpuModel, Target, build_flags
from ..._probe.causes import Diagnosis, Investigator
from ..._probe.experiments import Case
from ..._results.rows.explain import Finding
from ..._results.rows.probe import Fix
from ..._toolchain.compilers import ptxas
from .candidates import Candidates, identify, root_of
from .features import Feature
from .log_facts import LogFacts
from .ptxas_errors import About, PtxasError, PtxLine
from .toolkit import is_foreign
from .wording import MNEMONICS, listed, probe_command, sentences

SHORTHAND = "nvcc-shorthand"
_DRY_RUN = "nvcc --dryrun lists the passes that a command makes."


@dataclass(frozen=True)
class _Refusal:
    """One instruction at one line."""

    line: PtxLine
    count: int  # a line's messages count for its first instruction
    instruction: Instruction | None
    diagnosis: Diagnosis
    rival: tuple[Instruction, Diagnosis] | None = None  # refused alike, for another cause

    @property
    def error(self) -> PtxasError:
        """Of those at its line, the one that says most of this instruction."""
        own = _words(self.instruction.opcode) if self.instruction else set()
        said = self.line.about(About.TARGET)
        return max(said, key=lambda c: (c.subject[0] != ".", len(own & _words(c.subject))))


def _words(text: str) -> set[str]:
    return set(re.findall(r"[\w:]+", text))


def explain_target_errors(
    lines: Sequence[PtxLine], facts: LogFacts, gpu: GpuModel | None
) -> list[Finding]:
    by_pass: dict[tuple[Target, Target], list[PtxLine]] = defaultdict(list)
    for line in lines:
        if line.target:
            by_pass[line.target, _asked_for(line, line.target, facts)].append(line)
    if not by_pass:
        return []
    investigator = Investigator(ptxas())
    return [
        _finding(group, failed, asked, facts, gpu)
        for (failed, asked), own in by_pass.items()
        for group in _folded(_diagnosed(own, failed, asked, investigator))
    ]


def _asked_for(line: PtxLine, failed: Target, facts: LogFacts) -> Target:
    """The target of `-arch=sm_110a`, if the failed pass is the plain one that it brings along."""
    shorthand = [target for target in facts.shorthand if target.number == failed.number]
    if failed.suffix or not shorthand or (failed in facts.asked and not line.nvcc_pass):
        return failed
    return min(shorthand)


def _diagnosed(
    lines: Sequence[PtxLine], failed: Target, asked: Target, investigator: Investigator
) -> Iterator[_Refusal]:
    target = asked.as_named_today()
    found: list[list[Candidates]] = [[] for _ in lines]
    if target in ptxas().targets:
        found = identify(lines, failed.as_named_today(), investigator.verdicts)
    records = list(dict.fromkeys(r for one in found for candidates in one for r in candidates))
    diagnoses = investigator.diagnose([Case(record, target) for record in records])
    verdicts = {
        record: diagnosis if diagnosis.cause else _assembles(record, failed, asked)
        for record, diagnosis in zip(records, diagnoses, strict=True)
    }
    for line, instructions in zip(lines, found, strict=True):
        if not instructions:
            yield _Refusal(line, line.count, None, Diagnosis(None))
        for index, (first, *others) in enumerate(instructions):
            cause = verdicts[first].cause
            rival = next(((r, verdicts[r]) for r in others if verdicts[r].cause != cause), None)
            count = 0 if index else line.count
            yield _Refusal(line, count, first, verdicts[first], rival)


def _assembles(record: Instruction, failed: Target, asked: Target) -> Diagnosis:
    fix = Fix(str(asked.as_named_today()), name_of(record))
    if asked != failed:
        return Diagnosis(SHORTHAND, fix, None)
    return Diagnosis("toolkit", fix, f"{ptxas()} accepts it there, so that ptxas is too old.")


def _folded(refusals: Iterator[_Refusal]) -> list[list[_Refusal]]:
    """A change of target mends all that it applies to; a rewrite mends one family."""
    groups: dict[tuple[str | None, str], list[_Refusal]] = defaultdict(list)
    for refusal in refusals:
        cause, instruction = refusal.diagnosis.cause, refusal.instruction
        is_rewrite = instruction and cause in ("spelling", "other-family", "absent")
        groups[cause, root_of(instruction) if instruction and is_rewrite else ""].append(refusal)
    # A family's fences, allocations and copies go when its MMA does.
    for cause, root in list(groups):
        if cause == "absent" and ("other-family", root) in groups:
            groups["other-family", root] += groups.pop((cause, root))
    absent = [key for key in groups if key[0] == "absent"]
    for key in absent[1:]:
        groups[absent[0]] += groups.pop(key)
    # What we cannot identify is mentioned, after all that we can.
    return [groups[key] for key in sorted(groups, key=lambda key: key[0] is None)]


def _finding(
    group: list[_Refusal], failed: Target, asked: Target, facts: LogFacts, gpu: GpuModel | None
) -> Finding:
    lead = next((r for r in group if r.instruction and mma_of(r.instruction)), group[0])
    cause, fix = lead.diagnosis.cause, lead.diagnosis.fix
    finding = Finding(
        cause=cause,
        target=str(failed),
        count=sum(refusal.count for refusal in group) or lead.line.count,
        message=lead.error.text,
        advice="",
    )
    route = sentences(*_how_it_was_asked_for(group, failed, asked, facts))
    if lead.instruction is None:
        return _unidentified(finding, group, failed, asked, route)
    target = asked.as_named_today()
    advice = sentences(
        _answer(listed(refusal.error.subject for refusal in group), lead, failed, asked),
        _further_rewrites(group, fix),
        route,
        _family_instead(lead.instruction, target) if cause == "absent" else None,
        _beside_other_targets(failed, facts) if cause in ("other-family", "absent") else None,
        *_caveats(group, asked),
    )
    is_elsewhere = gpu and gpu.target in ptxas().targets and not _serves(fix, target, gpu)
    if gpu and is_elsewhere:
        advice, fix = _for_another_gpu(lead, failed, gpu)
        target = gpu.target
        if fix is None:
            cause = "other-family" if _family_instead(lead.instruction, target) else "absent"
        elif cause in ("other-family", "absent"):
            cause = "wrong-binary"  # the GPU has it, and only the build's target does not
    needs_flags = fix and (fix.target != str(target) or asked != failed or is_elsewhere)
    # A log names only some of an opcode's words. We ask the probe about no more than those.
    said = _words(" ".join(error.text for error in lead.line.errors))
    words = lead.instruction.opcode.split(".")
    stem = _words(stem_of(lead.instruction.opcode) or words[0])
    fragment = ".".join(word for word in words if word in said | stem)
    is_example = not {*words} <= {*said, "sync", "aligned"}
    is_fragment = is_example and lead.instruction in completions(fragment)
    return replace(
        finding,
        cause=cause,
        is_example=is_example,
        instruction=name_of(lead.instruction),
        advice=advice,
        fix=fix,
        flags=build_flags(Target.named(fix.target)) if fix and needs_flags else None,
        command=probe_command(target, fragment if is_fragment else name_of(lead.instruction)),
    )


def _serves(fix: Fix | None, target: Target, gpu: GpuModel) -> bool:
    """Does the diagnosis hold for this GPU? sm_120 loads on a Spark, but sm_120a does not."""
    if fix is None:
        return target.number == gpu.capability
    return not (is_foreign(target, gpu) or is_foreign(Target.named(fix.target), gpu))


def _answer(subjects: str, lead: _Refusal, failed: Target, asked: Target) -> str | None:
    diagnosis, chip = lead.diagnosis, f"compute capability {asked.as_named_today().capability}"
    if diagnosis.cause == "toolkit":
        return sentences(f"The toolkit is too old for {subjects}.", diagnosis.advice)
    if diagnosis.fix is None:
        return (
            f"No GPU of {chip} has {subjects}, so no flag helps. The kernel must do without it: if "
            "it is a library's, upgrade that or choose another back end."
        )
    other = mma_of(read_opcode(diagnosis.fix.instruction.split()[0]))
    match diagnosis.cause:
        case "suffix":
            return f"Build for {diagnosis.fix.target}, not {failed}: the chip has {subjects}."
        case "spelling":
            return f"{asked} has this under another spelling than {subjects}."
        case "other-family" if other:
            return f"No GPU of {chip} has {subjects}: use {other.mnemonic}."
        case "nvcc-shorthand":
            return f"Use -gencode, not -arch={asked}: the chip has {subjects}."
    return f"No GPU of {chip} has {subjects}, but another form does the same arithmetic."


def _for_another_gpu(lead: _Refusal, failed: Target, gpu: GpuModel) -> tuple[str, Fix | None]:
    """Mending the failed pass would give the user's GPU nothing."""
    assert lead.instruction is not None
    subject, out = lead.error.subject, f"take {failed} out of the build"
    trial = Feature(subject, (lead.instruction,)).trial_on(gpu.target)
    if trial.refusal is None:
        has = f"has {subject}" if trial.verdict == "native" else f"runs {subject} by emulation"
        advice = f"Build for {gpu.target}, and {out}: {gpu} {has}."
        return advice, Fix(str(gpu.target), name_of(lead.instruction))
    advice = sentences(
        f"No rebuild brings this code to {gpu}, which has no {subject}.",
        _family_instead(lead.instruction, gpu.target),
        f"If the project has other kernels for it, {out} and build for {gpu.target}.",
    )
    return advice, None


def _further_rewrites(group: list[_Refusal], fix: Fix | None) -> str | None:
    rewrites = [
        other.instruction
        for refusal in group
        if (other := refusal.diagnosis.fix) and fix and other.instruction != fix.instruction
        if refusal.instruction and other.instruction != name_of(refusal.instruction)
    ]
    return f"For the others, for example, {listed(rewrites)}." if rewrites else None


def _caveats(group: list[_Refusal], asked: Target) -> Iterator[str]:
    target = asked.as_named_today()
    if unknown := listed(c.subject for r in group for c in r.line.about(About.UNKNOWN_WORD)):
        yield f"The ptxas that ran does not know {unknown} either."
    if doubt := next((refusal.rival for refusal in group if refusal.rival), None):
        rival, diagnosis = doubt
        yield (
            f"The log cannot tell this from {rival.feature}, which is refused in the same words "
            f"for the cause `{diagnosis.cause}`. Give the line from your source to: "
            f"{probe_command(target, 'OPCODE')}"
        )
    if asked != target:
        yield "Thor was tried under today's name. With CUDA 12.8 or 12.9, write 101 for 110."


def _how_it_was_asked_for(
    group: list[_Refusal], failed: Target, asked: Target, facts: LogFacts
) -> Iterator[str]:
    """How a plain target got into a build that needs the suffix."""
    plain = f"compute_{failed.number}"
    fullest = Target.fullest(failed.number)
    if asked != failed:
        yield (
            f"nvcc's shorthand -arch={asked} also compiles the source for plain {plain}, and "
            f"that pass failed. Replace it with {build_flags(asked)['nvcc']}."
        )
        if failed in facts.asked:
            yield (
                f"The log also asks for plain {failed} by name, which fails in the same way. "
                f"{_DRY_RUN}"
            )
    elif group[0].diagnosis.cause != "suffix" or failed.suffix:
        return
    elif any(target.number == failed.number for target in facts.plain_front_end):
        yield f"In -gencode, arch={plain} decides what is allowed: it needs the suffix too."
    elif failed in facts.asked:
        yield f"Take plain {failed} out of the build: adding {fullest} beside it is not enough."
    elif facts.arch_native:
        yield "-arch=native chooses the plain target."
    elif any(refusal.line.nvcc_pass for refusal in group):
        yield (
            f"The log cannot tell whether the build asks for plain {failed}, or uses the "
            f"shorthand -arch={fullest}, which also compiles for plain {plain}. {_DRY_RUN} The "
            "flags below fix both."
        )


def _unidentified(
    finding: Finding, group: list[_Refusal], failed: Target, asked: Target, route: str
) -> Finding:
    subjects = listed(refusal.error.subject for refusal in group)
    target = asked.as_named_today()
    if target not in ptxas().targets:
        advice = f"{failed} refuses {subjects}. {ptxas()} has no such target to try a fix on."
        return replace(finding, advice=advice, command="ptxbench doctor")
    unknown = f"{failed} refuses {subjects}, which ptxbench has no record of, so it tried no fix."
    if asked != failed:
        advice = sentences(unknown, route)
        return replace(finding, cause=SHORTHAND, advice=advice, flags=build_flags(asked))
    fullest = Target.fullest(target.number)
    check = (
        f"The log cannot tell whether the chip lacks it or only this target does: build with "
        f"{build_flags(fullest)['nvcc']} to see."
    )
    return replace(finding, advice=sentences(unknown, check if target != fullest else None))


def _family_instead(instruction: Instruction, target: Target) -> str | None:
    limits = limits_of(target.number)
    if limits and root_of(instruction) in {"wgmma", "tcgen05"} - {limits.family}:
        return f"Its tensor cores are reached through {MNEMONICS[limits.family]}."
    return None


def _beside_other_targets(failed: Target, facts: LogFacts) -> str | None:
    if any(target.number != failed.number for target in facts.asked):
        return (
            "If this source is meant for the build's other targets, leave it out of the build "
            f"for {failed}."
        )
    return None
