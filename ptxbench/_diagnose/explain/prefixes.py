"""What launchers and loggers put before every line, which cuts a message of several lines apart."""

import re

_LAUNCHERS = re.compile(
    r"\n(?:\([^()\n]{0,60}pid=\d+[^()\n]{0,40}\) "  # vLLM and Ray
    r"|\[rank\d+\]: "  # PyTorch
    r"|\d{4}-\d\d-\d\dT[\d:.]{8,18}Z "  # GitHub Actions, Docker and Kubernetes
    r"|[a-z][\w-]{1,40}(?:-\d+ +|  )\| ){1,3}"  # Docker Compose
)
# vLLM's logger. Its first line keeps the prefix, which says that the message is an error.
_ONE_ERROR = re.compile(r"(\nERROR \d\d-\d\d [\d:.]+ \[?[\w./]+:\d+\] ?)(?:.*\1)+")


def without_prefixes(text: str) -> str:
    return _ONE_ERROR.sub(_with_one_prefix, _LAUNCHERS.sub("\n", f"\n{text}"))[1:]


def _with_one_prefix(lines: re.Match[str]) -> str:
    return lines[1] + lines[0].removeprefix(lines[1]).replace(lines[1], "\n")
