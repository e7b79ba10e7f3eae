"""A failed check of the chip that prints its source code, and no words."""

import re
from collections.abc import Iterator

_FAILED = re.compile(
    r"Expected (?P<torch>[^\n]{1,200}?) to be true, but got false"
    r"|Assertion error \([^\n()]{1,300}\): (?P<deep_gemm>[^\n]{1,200})"
    r"|\bassert (?P<python>[^\n,]{1,200})"
    r"(?=\n(?:[^\n]{0,300}[~^]{3} *\n)?[^\n]{0,300}AssertionError:? *(?:\n|$))"
)
_OR = re.compile(r" (?:or|\|\|) ")
_NAMED = re.compile(r"(?:\w+\.)*_?is_sm(\d\d?)([\dx])a?(?:_supported)?(?:\([\w.]*\))?")
_COMPARED = re.compile(
    r"(?:(?:\w+\.)*get_device_capability\([\w.]*\)\[0\]|(?:arch|cc|sm)_major|dprops->major)"
    r" (==|>=) (\d\d?)"
)


def failed_conditions(text: str) -> Iterator[tuple[str, str, int]]:
    """Each as the log has it, and as a sentence, with its place in the text."""
    for failed in _FAILED.finditer(text):
        chips = [_chips(term.strip()) for term in _OR.split(failed[failed.lastgroup or 0])]
        if all(chips):
            yield failed[0], f"error: only supported on {' or '.join(chips)}", failed.start()


def _chips(term: str) -> str:
    if named := _NAMED.fullmatch(term):
        major, minor = named.groups()
        # Libraries call all of a Blackwell family by its first chip.
        return f"sm_{major}{'x' if minor == '0' and len(major) == 2 else minor}"
    if compared := _COMPARED.fullmatch(term):
        return f"sm_{compared[2]}{'x' if compared[1] == '==' else '0 or later'}"
    return ""
