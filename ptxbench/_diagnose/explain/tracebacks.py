"""The lines around a message: whether they are source code, and which library they are in."""

import re

# Each as its folder is named. Users write their own kernels with these.
KERNEL_LANGUAGES = r"triton(?![_-]?server|_kernels)|cutlass|tilelang|helion"
KERNEL_LIBRARIES = (
    r"flash[_-]?(?:infer|attn|attention|mla)|sgl[_-]kernel|deep_?(?:gemm|ep)|transformer_?engine"
    r"|triton_kernels|sageatt(?:entio)?n3?|(?:spas_sage|block_sparse)_attn|fbgemm_gpu|mamba_ssm"
    r"|causal_conv1d|liger_kernel|natten|quack|b12x|gemlite|comfy_kitchen|fla(?=[/\\]+ops)"
)
# These have kernels too, but most of their checks are of models and settings.
ENGINES = r"vllm|sglang|tensorrt(?:_llm)?|lmdeploy|torchao|xformers|bitsandbytes|nunchaku"
_GPU_LIBRARIES = re.compile(
    rf"(?<![a-z])({KERNEL_LIBRARIES}|{KERNEL_LANGUAGES}|{ENGINES}|cudnn|cupy|ggml-cuda)(?![a-z])",
    re.IGNORECASE,
)
_SPEAKS_OF_ITSELF = re.compile(rf"Error: ((?i:{KERNEL_LIBRARIES}|triton)) (?:only|requires)")
# Other projects name a folder after the language of its kernels.
_INSIDE_ANOTHER = re.compile(rf"(?:{KERNEL_LANGUAGES})(?![/\\]+(?:include|lib|python|src)\b)")
_PATH = re.compile(
    r"(?<![^\s\"'(])(?!(?i:sm)?_?\d[\w.]*/)"  # SM100/103/107 is no path
    r"[^\s\"'(/\\]{0,200}[/\\][^\s\"'/\\]{0,200}[/\\][^\s\"']{0,400}"
)
_PACKAGE = re.compile(r"(?:site|dist)-packages[/\\]+(\w+)")
_CUDA_FILE = re.compile(r"\w\.cuh?\b|[/\\]cuda[/\\]\w+\.(?:py|cc|cpp)")
_BUILDS_GPU_CODE = re.compile(
    r"\w\.cuh?\b|nvcc|cicc|ptxas|cudafe|(?i:nvrtc)|-lcuda|cuda_utils"
    r"|[a-z\d]_cuda\b|cuda_[a-z]+/|xla\.gpu|GPU_\d_bfc"
)
# PyTorch's frames that only pass a call on.
_PASSES_ON = re.compile(r"torch[/\\]+(?:_ops|nn[/\\]+modules|utils|autograd|_dynamo|_library)")
_CUSTOM_OPERATOR = re.compile(r"torch[/\\]+_ops\.py")
_EXCEPTION = re.compile(
    r"\b(?:\w+\.){0,8}[A-Z]\w{0,40}(?:Error|Exception): [^\n]{1,300}|\bAssertionError(?=\n|$)"
)
# How a launcher or an engine says that one of its processes has failed.
_ONLY_REPORTS = re.compile(
    r"Engine (?:core initialization failed|process failed)|EngineDeadError|WorkerProc init"
    r"|Worker failed with error|Executor worker (?:returned|died)|ChildFailedError|RayTaskError"
    r"|Process(?:Raised|Exited)Exception|scheduler is dead|Initialization failed\. Please see"
    r"|Capture cuda graph failed|ActorDiedError|RuntimeError: cancelled"
)
_SOURCE_CODE = re.compile(
    r"(?:^|[\])]) +(?:assert|raise|if|elif|return|def|except|case|#) |^\s*(?:\$|\+|assert) "
    r"|^\s*\d+ \| |^(?:-+>)? +\d+  "  # numbered by a compiler or by IPython
    r"|[=!]= *(?:cudaError|CUDA_ERROR|CUBLAS_STATUS)"
    r"|(?:cudaError|CUDA_ERROR|_STATUS_|CUFFT_)\w+\W+(?:was not declared|is undefined|undeclared)"
    r"|undeclared identifier"
)
_WARNING = re.compile(r"\b(?:WARNING|WARN|INFO|DEBUG)\b|[Ww]arning:")
_REACH = 2000  # characters: a few frames
LAST_CHARACTERS = 200_000  # the end of a log, which holds the error that stopped the program


def is_source_code(line: str) -> bool:
    return bool(_SOURCE_CODE.search(line))


def is_warning(line: str) -> bool:
    return bool(_WARNING.search(line))


def without_paths(line: str) -> str:
    return _PATH.sub(" ", line)


def line_at(text: str, position: int) -> str:
    before = text[max(0, position - _REACH) : position].rpartition("\n")[2]
    return before + text[position : position + _REACH].partition("\n")[0]


def frames_before(text: str, position: int, most: int = 2) -> str:
    """The innermost frames of the traceback that ends here, or else the three lines before."""
    before = text[max(0, position - _REACH) : position].rpartition("\n")[0]
    before = before.rpartition("Traceback (most recent")[2]
    starts = [match.start() for match in re.finditer('File "', before)]
    return before[starts[-most:][0] :] if starts else "\n".join(before.split("\n")[-3:])


def innermost_frame(frames: str) -> str:
    """Behind a custom operator, it is its caller's library that has raised the error."""
    *outer, innermost = frames.split('File "')
    return outer[-1] if outer and _CUSTOM_OPERATOR.search(innermost) else innermost


def is_kernels_frame(frames: str) -> bool:
    """Is the innermost frame in CUDA source or in a library of GPU kernels?"""
    innermost = innermost_frame(frames)
    return bool(_CUDA_FILE.search(innermost) or _GPU_LIBRARIES.search(innermost))


def is_near_gpu_code(text: str, position: int) -> bool:
    """Do the lines around a message show CUDA source, its compilers, or a library of kernels?"""
    around = text[max(0, position - _REACH) : position + _REACH]
    return bool(_BUILDS_GPU_CODE.search(around) or _GPU_LIBRARIES.search(around))


def library_at(text: str, position: int) -> str | None:
    """Whose message this is. A kernel prints its own before the traceback that follows from it."""
    line = line_at(text, position)
    before = frames_before(text, position, most=8)
    after = text[position : position + 10 * _REACH]
    after = after[: end.end()] if (end := _EXCEPTION.search(after)) else ""
    paths = _PATH.findall(f"{before}\n{line}") or _PATH.findall(after)
    for path in reversed(paths):
        if not _PASSES_ON.search(path):
            _, is_installed, inside = path.rpartition("-packages")
            inside = inside if is_installed else _INSIDE_ANOTHER.sub("", inside)
            names = _GPU_LIBRARIES.findall(inside)[:1] or _PACKAGE.findall(path)
            return str(names[0]) if names else None
    named = _SPEAKS_OF_ITSELF.search(line)
    return named[1] if named else None


def last_exception(text: str) -> str | None:
    """The last that has a reason of its own."""
    end = text[-20 * _REACH :].partition("Exception ignored in")[0]
    found = [said for said in _EXCEPTION.findall(end) if not _ONLY_REPORTS.search(said)]
    return " ".join(found[-1].split()) if found else None


def is_survived(message: re.Match[str]) -> bool:
    """Did the program go on after this message, and fail with another?"""
    text, name = message.string, message[0].partition(":")[0].rpartition(".")[2]
    if "Exception ignored in" in text[max(0, message.start() - _REACH) : message.start()]:
        return True
    later = last_exception(text[message.end() :].partition("\n")[2])
    # A caller may raise it again under another name.
    is_wrapped = later and name.endswith("Error") and f": {name}" in later
    return bool(later and not (message.re.search(later) or is_wrapped))
