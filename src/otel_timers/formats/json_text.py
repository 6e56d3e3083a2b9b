"""From bytes to JSON values, as files are really saved: any encoding, and Unity's bare INF."""

from __future__ import annotations

import json
import json.scanner
import re
import sys
from collections.abc import Iterator
from typing import Any

from otel_timers.formats.errors import MAX_DEPTH, InputError, too_deep

_STRING_OR_INF = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?|\bINF\b')
_CONFLICT = re.compile(r"^(<{7}|={7}|>{7})", re.MULTILINE)
_BLANK = re.compile(r"[\s\ufeff\x1a]*")


def decode(content: bytes) -> str:
    encoding = json.detect_encoding(content)
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        if encoding != "utf-8":
            raise InputError(f"byte {error.start}: not valid {encoding}") from None
        text = content.decode("cp1252", "replace")  # what Windows calls ANSI
    return text.replace("\r\n", "\n").replace("\r", "\n")


def values(text: str) -> Iterator[tuple[int, Any]]:
    """Each top-level JSON value, with the line on which it starts."""
    original = text
    if "INF" in text:
        text = _STRING_OR_INF.sub(lambda m: "Infinity" if m[0] == "INF" else m[0], text)
    line, previous, start = 1, 0, _skip_blanks(text, 0)
    if start == len(text):
        raise InputError("the file is empty")
    while start < len(text):
        line, previous = line + text.count("\n", previous, start), start
        try:
            value, end = _parse(text, start)
        except json.JSONDecodeError as error:
            raise InputError(_explain(error, original)) from None
        except ValueError:
            raise InputError(f"line {line} or later: a number is too long") from None
        yield line, value
        start = _skip_blanks(text, end)


def _skip_blanks(text: str, start: int) -> int:
    blanks = _BLANK.match(text, start)
    return blanks.end() if blanks else start


def _parse(text: str, start: int) -> tuple[Any, int]:
    decoder = json.JSONDecoder(object_pairs_hook=_without_duplicates)
    try:
        return decoder.raw_decode(text, start)
    except RecursionError:
        pass
    # The fast scanner's depth is fixed on some Pythons. The slow one needs 4 frames a timer.
    vars(decoder)["scan_once"] = vars(json.scanner)["py_make_scanner"](decoder)
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(4 * MAX_DEPTH + 500)
    try:
        return decoder.raw_decode(text, start)
    except RecursionError:
        raise too_deep() from None
    finally:
        sys.setrecursionlimit(limit)


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        repeated = next(key for key, _ in pairs if members.pop(key, pairs) is pairs)
        raise InputError(f"the key {repeated!r} appears twice in one object")
    return members


def _explain(error: json.JSONDecodeError, original: str) -> str:
    line_start = error.pos - error.colno + 1
    column = error.colno
    if len(original) != len(error.doc):  # count the columns as they were before INF grew
        before = _STRING_OR_INF.sub("", error.doc[line_start : error.pos])
        column -= 5 * before.count("Infinity")
    if _CONFLICT.match(error.doc, line_start):
        cause = "a merge-conflict marker"
    elif not error.doc[error.pos :].strip() or error.msg.startswith("Unterminated"):
        cause = "the file ends too soon"
    else:
        expected = error.msg.removesuffix(" at").lower()
        cause = f"not valid JSON at {error.doc[error.pos]!r} ({expected})"
    return f"line {error.lineno}, column {column}: {cause}"
