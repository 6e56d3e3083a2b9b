"""A timers document as JSON text."""

import json
import math
import time
from collections.abc import Mapping
from json.encoder import encode_basestring_ascii
from typing import Any

from otel_timers.tree.document import Document
from otel_timers.tree.rows import name_text


def to_json(document: Document) -> str:
    """What `json.dumps(document, indent=4)` gives, at any depth and for any metadata."""
    parts = ["{"]
    open_objects = [(document, iter(document.items()))]
    separator = ""
    while open_objects:
        current, items = open_objects[-1]
        indent = "\n" + "    " * len(open_objects)
        for key, value in items:
            parts.append(f"{separator}{indent}{encode_basestring_ascii(name_text(key))}: ")
            if isinstance(value, dict) and value and current is not document.get("metadata"):
                parts.append("{")
                open_objects.append((value, iter(value.items())))
                separator = ""
                break
            parts.append(_value_to_json(value).replace("\n", indent))
            separator = ","
        else:
            open_objects.pop()
            parts.append(indent[:-4] + "}")
            separator = ","
    return "".join(parts)


def plain_metadata(metadata: Mapping[Any, Any]) -> dict[str, Any]:
    """A copy that JSON can take, and that `to_json` writes as it writes the original."""
    return {
        name_text(key): value if type(value) is str else json.loads(_value_to_json(value))
        for key, value in metadata.items()
    }


def _value_to_json(value: object) -> str:
    if type(value) is int or (type(value) is float and math.isfinite(value)):
        return repr(value)  # most values are numbers, and this is faster than `json.dumps`
    if isinstance(value, str | int | float):
        return json.dumps(value)
    try:
        return json.dumps(value, indent=4, default=str)
    except (TypeError, ValueError):  # keys that JSON cannot take, or a cycle
        return json.dumps(str(value))


def stamped_metadata(metadata: Mapping[Any, Any]) -> dict[str, Any]:
    """As a file that is written now has it."""
    plain = plain_metadata(metadata)
    return plain and plain | {"end_time_seconds": str(int(time.time()))}
