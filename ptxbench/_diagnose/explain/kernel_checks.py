"""A kernel library's own checks: of what it is given, and of whether it has a kernel for that."""

import re
from collections.abc import Iterator

from ..._facts.targets import GpuModel, Target
from ..._results.rows.explain import Finding
from .failures.statuses import statuses_in
from .known_messages import Occurrence
from .tracebacks import (
    ENGINES,
    KERNEL_LANGUAGES,
    KERNEL_LIBRARIES,
    LAST_CHARACTERS,
    frames_before,
    innermost_frame,
    is_source_code,
    is_warning,
    line_at,
    without_paths,
)
from .wording import listed

_KERNELS = re.compile(
    rf"(?<![a-z])(?:{KERNEL_LIBRARIES}|{KERNEL_LANGUAGES}|marlin|machete|paged_?attention"
    r"|_(?:scaled|grouped|scaled_grouped)_mm|_custom_ops)(?![a-z])|\w\.cuh?\b",
    re.IGNORECASE,
)
_ENGINES_KERNELS = re.compile(
    rf"(?:{ENGINES})[/\\]\S{{0,200}}?(?:(?<![a-z])kernels?|attention.(?:ops|backends)|fused_moe"
    r"|moe_runner|(?:fp[48]|w8a8)_utils|mx_formats|float8_ops)\b"
)
# Words that only a GPU kernel's check has.
_OF_A_KERNEL = re.compile(
    r"(?i:(?<![a-z])sm_?(?:[789]\d|1[0-2]\d)[af]?(?!\d)|\bcudnn|(?:attention|moe|gemm) back.?end"
    r"|memory_efficient_attention|fused.moe|moe gemm|(?<![a-z])(?:fmha|tmem|tma_\w+)(?![a-z])"
    r"|trt.?llm.gen)|(?:Hopper|Blackwell) GPUs|\bcuBLASLt\b|flash attention build"
    # How libraries print a check.
    r"|Assertion error \(?\S{1,300}\.hpp:\d+|Check failed: \(.{1,300}\) is false:|\w\.cuh?:\d+, "
    r"|TensorRT.LLM\]\[ERROR|CompileTimeAssertionFailure"
    # The names of their tiles and blocks.
    r"|min_thread_[nk]|tile_[nk](?:_size|\b)|quantization block_[nk]|numTokensPerPage"
    # The FP8 products of PyTorch and Transformer Engine.
    r"|FP8 execution requires|Invalid scaling configuration|(?:Tensor|Row|Block)Wise scal"
    r"|(?:of mat1 to|mat2 shape \(\w+\)? must) be divisible by 16|should be multiple of 16 bytes"
)
_RAISED = re.compile(
    r"(?:(?:Runtime|Value|Assertion|NotImplemented|Op|Internal|Type|Supported)Error\b"
    r"|Check failed|CompileTimeAssertionFailure|Assertion |Error in function '|what\(\): "
    r"|\.cu:\d+ in function )[^\n]{0,600}"
)
# A dialog or a person gives the message without the exception's name.
_PASTED_ALONE = re.compile(
    r"\A(?!.*(?:ptxas|\d\)?: error|(?i:warn|note:)))(?=.*\b(?i:must|not|no|invalid)\b)"
    r"\S.{0,600}(?=\s*\Z)"
)
_BARE_ASSERT = re.compile(r"\bassert [^\n]{1,300}(?=\n(?:[^\n]*[~^]{3}\s*\n)?[^\n]*$)")
_DEMANDS = re.compile(
    r"must|should|only|expect|requir|need|not (?:support|divisible|a multiple)|unsupported"
    r"|at (?:most|least)|exceeds|assert|check failed|invalid|not (?:valid|implemented|fit)",
    re.IGNORECASE,
)
# Python's own errors, and demands for a release.
_NOT_OF_THE_CALL = re.compile(
    r"unsupported operand|not supported between|\bversion\b|is invalid for input of size",
    re.IGNORECASE,
)
_TYPE = r"(?:torch\.|k)?(?:b?f(?:p|loat)?(?:8|16|32)|half|u?int(?:8|32|64))"
_MEET_IT = (
    "Meet the condition in the message. If a framework made the call, upgrade it or choose another "
    "back end."
)
# Errors with a remedy of their own. Each has its words, its cause and its advice.
_COMPLAINTS = (
    (
        r"unexpected keyword argument|required positional argument|positional arguments? but"
        r"|argument\(s\) but received|incompatible function arguments",
        "library",
        "A call does not fit the parameters of the library's function. If you did not write that "
        "call, the caller and the library are most likely of different releases. Install the "
        "release that the caller asks for.",
    ),
    (
        r"workspace.{0,40}too small|increase the workspace|insufficient workspace",
        "resources",
        "The library's workspace buffer is too small for this call. Enlarge it, or use a smaller "
        "batch or a shorter sequence.",
    ),
    (
        r"(?:per_partition|partition_size|output_size of gate).{0,80}not divisible",
        "input",
        "The part of this weight that each GPU holds is no multiple of the kernel's block. If "
        "tensor parallelism splits the weight, use a smaller tensor-parallel size. Otherwise "
        "choose another back end.",
    ),
    (
        r"CompileTimeAssertionFailure",
        "input",
        "A static_assert of this Triton kernel refuses the call's options. Meet the condition that "
        "the traceback shows. If a framework made the call, upgrade the framework and its kernel "
        "library together, or choose another back end.",
    ),
    (
        r"<=? ?[\w.]*[st]mem_capacity",
        "resources",
        "The kernel needs more shared or tensor memory for these sizes than an SM has. Use a "
        "smaller tile or head size, or another back end.",
    ),
    (
        r"\b(?:no|missing|(?:not|n't|failed to|unable to) (?:find|construct)) (?:[\w-]+ ){0,4}"
        r"(?:kernel|back.?end|tactic|engine config|execution plan|fused moe op"
        r"|valid config)|(?:kernel|tactic)s? (?:is |are |was )?not found|unregistered op"
        r"|does not support backend \S+ with capability",
        "library",
        "The library has no kernel for this call on {gpu}. Its choice depends on the GPU, on the "
        "shapes, types and options, and on the CUDA that built it. Upgrade it, check that it finds "
        "a recent CUDA, or choose another back end.",
    ),
)
# What a demand is about. Each has its name, its words and its remedy.
_SUBJECTS = (
    (
        "head size",
        r"head.?(?:dim|size)",
        "Use a release or an attention back end that has this size on your GPU.",
    ),
    ("tile size", "maximum tensor numel|swizzled? .{0,20}box", "Use smaller blocks."),
    ("page size", r"tokens_?per_?page", _MEET_IT),
    (
        "shape or alignment",
        r"divisible by|multiple of|% ?\w+ ?== ?0|power.of.(?:2|two)|\baligned|\balignment"
        r"|input shapes should|-mode to be",
        "Pad the tensor or change the tile to meet that condition, or choose another back end.",
    ),
    (
        "memory layout",
        r"contiguous|\bstrides?\b(?!.{0,20}multiple of)|be swizzled|(?:row|col(?:umn)?)[_ -]major",
        "Copy the tensor into the layout that the message names. "
        "For row-major, .contiguous() does that.",
    ),
    (
        "data type",
        rf"(?:only supports?|must (?:have|be)(?: of)?)(?: dtype| type)? {_TYPE}"
        r"|dtype(?!=)|scalar.type|data ?type",
        "Convert the tensor to a type that the kernel takes, or choose another back end.",
    ),
)
# Most of those demands speak of a shape too.
_ANY_SHAPE = ("shape", r"shapes?\b|\.size\(-?\d|\.(?:dim|numel)\(|\.ndim|\b[1-5]-?D\b", _MEET_IT)
_A_SIZE = re.compile(
    r"(?<![a-z])(?:num_?\w*(?:heads|tokens|experts)|(?:page|block|group|hidden|batch)_?size"
    r"|top_?k|next_n|seq_?len|block_kv|tile_[mnk]|n_group|\w+_dim\b)",
    re.IGNORECASE,
)
_UNSUPPORTED = re.compile(
    r"(?:not|n't)(?: yet| currently)? (?:support|implemented)|unsupported|only support"
    r"|\bonly\b.{1,80}\bsupported|not valid for this configuration",
    re.IGNORECASE,
)
_A_CHIP = re.compile(
    r"(?<![a-z])sm_?(\d{2,3})[af]?\b(?!\+| or (?:newer|later|higher))", re.IGNORECASE
)
_A_COMBINATION = re.compile(r"not (?:yet )?supported (?:with|when)|\bwith .{1,40} not support")
_STATIC_ASSERTION = re.compile(
    r"(?:cutlass|cute|deep_gemm|flashinfer|[Kk]ittens)[/\\][^\s(]{1,200}\(\d+\): error: "
    r'(static assertion failed with "[^\n]{1,300})'
)


def explain_kernel_check(text: str, gpu: GpuModel | None) -> Finding | None:
    """A build stops at its first failed check, and a program at its last."""
    return _static_assertion(text, gpu) or _last_check(text, gpu)


def _static_assertion(text: str, gpu: GpuModel | None) -> Finding | None:
    if not (failed := _STATIC_ASSERTION.search(text)):
        return None
    advice = (
        "The kernel's template refuses these parameters, for the reason in the message. Change "
        "the tile, layout or types that the first `instantiation of` lines show. If they are a "
        "library's, build it with the release of these headers that it names."
    )
    return Occurrence((), failed[1], 1).finding("input", gpu, advice)


def _last_check(text: str, gpu: GpuModel | None) -> Finding | None:
    for message in reversed(list(_checks_in(text[-LAST_CHARACTERS:]))):
        seen, words = Occurrence((), message[:300], 1), without_paths(message)
        for complaint, cause, advice in _COMPLAINTS:
            if re.search(complaint, words, re.IGNORECASE):
                return seen.finding(cause, gpu, advice.format(gpu=gpu or "this GPU"))
        if gpu and (other := _for_other_chips(words, gpu)):
            return seen.finding("library", gpu, other)
        is_demand = _DEMANDS.search(words) and not _NOT_OF_THE_CALL.search(words)
        if is_demand and (refusal := _refusal(words)):
            return seen.finding("input", gpu, refusal)
    return None


def _for_other_chips(message: str, gpu: GpuModel) -> str | None:
    """Of several conditions, the chip is the one that no call can meet."""
    wanted = [int(number) for number in _A_CHIP.findall(message.partition("requires ")[2])]
    is_minimum = re.search(r"(?:>=?|least) ?sm", message, re.IGNORECASE)
    if not wanted or is_minimum or any(n < 90 or n // 10 == gpu.capability // 10 for n in wanted):
        return None
    return (
        f"The library most likely has no kernel for {gpu} on this path: the message asks for "
        f"{listed(map(Target, wanted), 'or')}. Upgrade the library, or choose another back end."
    )


def _refusal(message: str) -> str | None:
    """The advice names a subject only if the message has no other."""
    subjects = [row for row in _SUBJECTS if re.search(row[1], message, re.IGNORECASE)]
    is_of_sizes = any(subject.startswith("shape") for subject, _, _ in subjects)
    if not is_of_sizes and re.search(_ANY_SHAPE[1], message, re.IGNORECASE):
        subjects.append(_ANY_SHAPE)
    if _A_COMBINATION.search(message) or (not subjects and _UNSUPPORTED.search(message)):
        return (
            "This back end's kernels do not support what the message names. Choose another back "
            "end, do without that option, or look for a release that has it."
        )
    if len(subjects) == 1:
        ((subject, _, remedy),) = subjects
        return f"The kernel's own check refused the call's {subject}. {remedy}"
    if subjects or (_A_SIZE.search(message) and "is not None" not in message):
        return f"The kernel's own check refused the call's arguments. {_MEET_IT}"
    return None


def _checks_in(text: str) -> Iterator[str]:
    """The errors that were raised in a library of kernels, in its name, or in a kernel's words."""
    for raised in list(_RAISED.finditer(text))[-20:] or _PASTED_ALONE.finditer(text):
        line = line_at(text, raised.start())
        frame = innermost_frame(frames_before(text, raised.start()))
        message, said = raised[0], raised[0].removeprefix("AssertionError").strip(": \t")
        if not said and (source := _BARE_ASSERT.search(f"{frame}\n{line}")):
            message = source[0]
        is_in_kernels = "line " in frame and (
            _KERNELS.search(frame) or _ENGINES_KERNELS.search(frame)
        )
        # Loaders and engines speak of a kernel's types too.
        is_in_their_name = _KERNELS.search(line) and not re.search(_TYPE, message, re.IGNORECASE)
        is_theirs = is_in_kernels or is_in_their_name or _OF_A_KERNEL.search(line)
        if is_theirs and not (is_warning(line) or is_source_code(line) or any(statuses_in(line))):
            yield " ".join(message.split())
