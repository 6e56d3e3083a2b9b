"""Hides the secrets that command lines carry, in all that is exported or shown."""

import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any

MASK = "***"

_SECRET = re.compile(r"token|key|secret|passw(?:or)?d|session|licensingipc", re.IGNORECASE)
_HARMLESS = re.compile(r"tokeniz|max.?tokens|keyboard|keyframe|monkey|hockey", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"(://[^\s/:@]*:)[^\s/@]+@")
# "-name value", "name=value", and "'-name', 'value'" as an exception prints an argument list.
_ARGUMENT = re.compile(
    r"""(?<![\w.-])(?:(-[\w.-]+)(?:["'],\s*|=|\s+)|(\w[\w.-]*)=)""",
)
_VALUE = re.compile(r""""[^"]*"|'[^']*'|\S+""")
_VALUE_WITH_SPACES = re.compile(r""""[^"]*"|'[^']*'|.+?(?=\s+--?[A-Za-z]|$)""", re.MULTILINE)
# A secret may start with a dash too, so only a short word counts as the next option.
_OPTION = re.compile(r"""["']?--?[A-Za-z][A-Za-z_-]{0,23}(?:[=\s"']|$)""")


def is_secret(name: str) -> bool:
    return bool(_SECRET.search(_HARMLESS.sub("", name)))


def mask(text: str) -> str:
    """Replace the value of every secret argument in `text`."""
    for secret in _own_secrets_with_spaces():
        text = text.replace(secret, MASK)
    pieces, copied = [], 0
    for argument in _ARGUMENT.finditer(text):
        name, start = argument[1] or argument[2], argument.end()
        if argument.start() < copied or not is_secret(name):
            continue
        if not argument[0].endswith("=") and _OPTION.match(text, start):
            continue
        pattern = _VALUE_WITH_SPACES if name.lower().endswith("licensingipc") else _VALUE
        if value := pattern.match(text, start):
            pieces += [text[copied:start], MASK]
            copied = value.end()
    return _URL_PASSWORD.sub(rf"\1{MASK}@", "".join(pieces) + text[copied:])


def mask_metadata(metadata: Mapping[str, Any]) -> dict[str, Any]:
    return {key: MASK if is_secret(str(key)) else _masked(value) for key, value in metadata.items()}


def _masked(value: object) -> object:
    return value if isinstance(value, int | float) else mask(str(value))


def _own_secrets_with_spaces() -> Iterator[str]:
    """Joined into one line, these could not be told from the arguments after them."""
    for previous, argument in zip(sys.argv, sys.argv[1:], strict=False):
        name, _, value = (
            argument.partition("=") if argument[:1] == "-" else (previous, "", argument)
        )
        if name.startswith("-") and is_secret(name) and " " in value.strip():
            yield value
