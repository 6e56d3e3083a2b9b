"""Reads spans from the JSON that Jaeger's UI downloads."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from otel_timers.tracing.records import Attributes, SpanRecord

# JSON shows 5.0 as 5, and Jaeger writes a large integer as text.
_TYPES = {"float64": float, "int64": int}


def is_jaeger(value: Any) -> bool:
    traces = value.get("data", [value]) if isinstance(value, dict) else None
    return isinstance(traces, list) and all(isinstance(t, dict) and "spans" in t for t in traces)


def read_jaeger(value: dict[str, Any]) -> Iterator[SpanRecord]:
    for trace in value.get("data", [value]):
        for span in trace["spans"]:
            references = span.get("references") or ()
            own = [ref for ref in references if ref["traceID"] == span["traceID"]]
            parent = min(own, key=lambda ref: ref["refType"] != "CHILD_OF", default=None)
            logs = [_attributes(log["fields"]) for log in span.get("logs") or ()]
            yield SpanRecord(
                name=str(span["operationName"]),
                trace_id=int(span["traceID"], 16),
                span_id=int(span["spanID"], 16),
                parent_id=int(parent["spanID"], 16) if parent else None,
                start_ns=int(span["startTime"]) * 1000,
                end_ns=(int(span["startTime"]) + int(span["duration"])) * 1000,
                attributes=_attributes(span.get("tags")),
                events=[(fields.pop("event", ""), 0, fields) for fields in logs],
            )


def _attributes(tags: list[dict[str, Any]] | None) -> Attributes:
    return {
        tag["key"]: _TYPES[tag["type"]](tag["value"]) if tag.get("type") in _TYPES else tag["value"]
        for tag in tags or ()
    }
