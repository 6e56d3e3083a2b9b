"""A finished span as plain data, which crosses a pipe or a file and needs no SDK."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

SCOPE = "otel_timers"

Attributes = dict[str, Any]
SpanIds = tuple[int, int]
"""A trace id and a span id."""


@dataclass
class SpanRecord:
    name: str
    trace_id: int
    span_id: int
    parent_id: int | None
    start_ns: int
    end_ns: int
    attributes: Attributes = field(default_factory=dict)
    resource: Attributes = field(default_factory=dict)
    events: Sequence[tuple[str, int, Attributes]] = ()  # name, time, attributes
    links: Sequence[SpanIds] = ()
    error: str | None = None
    trace_state: str = ""


def new_id(size: int) -> int:
    """From the OS: the `random` module is the program's, and seeded runs would repeat ids."""
    return int.from_bytes(os.urandom(size), "big") or 1


def new_ids() -> SpanIds:
    return new_id(16), new_id(8)


def valid_text(text: object) -> str:
    """One lone surrogate, as in an undecodable file name, would fail its whole OTLP batch."""
    return str(text).encode("utf-8", "backslashreplace").decode()


def valid_attributes(attributes: Mapping[str, Any]) -> Attributes:
    return {valid_text(key): _valid_value(value) for key, value in attributes.items()}


def _valid_value(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_valid_value(item) for item in value]
    if isinstance(value, float) and abs(value) < float("inf"):  # Jaeger cannot serve the others
        return value
    if isinstance(value, int) and abs(value) < 2**63:
        return value
    return valid_text(value)
