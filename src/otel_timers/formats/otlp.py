"""Reads spans from OTLP JSON, as the Collector's file exporter and Jaeger's v3 API write it."""

from __future__ import annotations

import base64
from collections.abc import Iterator
from typing import Any

from otel_timers.tracing.records import Attributes, SpanRecord

_SCALARS = {"stringValue": str, "boolValue": bool, "intValue": int, "doubleValue": float}


def is_otlp(value: Any) -> bool:
    signals = ("resourceSpans", "resourceMetrics", "resourceLogs")
    request = value.get("result", value) if isinstance(value, dict) else None
    return isinstance(request, dict) and any(signal in request for signal in signals)


def read_otlp(value: dict[str, Any]) -> Iterator[SpanRecord]:
    for resource in value.get("result", value).get("resourceSpans") or ():
        for scope in resource.get("scopeSpans") or ():
            for span in scope.get("spans") or ():
                yield SpanRecord(
                    name=str(span.get("name", "")),
                    trace_id=_id(span["traceId"]),
                    span_id=_id(span["spanId"]),
                    parent_id=_id(span.get("parentSpanId") or "0") or None,
                    start_ns=int(span["startTimeUnixNano"]),
                    end_ns=int(span["endTimeUnixNano"]),
                    attributes=_attributes(span),
                    events=[
                        (e.get("name", ""), 0, _attributes(e)) for e in span.get("events") or ()
                    ],
                )


def _id(text: str) -> int:
    """OTLP asks for hex. Protobuf's own JSON gives base64, which at these sizes ends in "="."""
    return int.from_bytes(base64.b64decode(text), "big") if text.endswith("=") else int(text, 16)


def _attributes(owner: dict[str, Any]) -> Attributes:
    return {
        item["key"]: _SCALARS[kind](value)
        for item in owner.get("attributes") or ()
        for kind, value in (item.get("value") or {}).items()
        if kind in _SCALARS
    }
