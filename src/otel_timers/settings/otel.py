"""OpenTelemetry's standard variables. All are checked here, since the SDK raises on some."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote, urlsplit

from otel_timers.settings.reading import (
    Parser,
    Reader,
    boolean,
    choice,
    milliseconds,
    number,
    whole_number,
)

_OTLP = "OTEL_EXPORTER_OTLP_"
_SAMPLERS = ("always_on", "always_off", "traceidratio")
_LIMITS = (
    "OTEL_ATTRIBUTE_COUNT_LIMIT",
    "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT",
    "OTEL_EVENT_ATTRIBUTE_COUNT_LIMIT",
    "OTEL_LINK_ATTRIBUTE_COUNT_LIMIT",
    "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT",
    "OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT",
    "OTEL_SPAN_EVENT_COUNT_LIMIT",
    "OTEL_SPAN_LINK_COUNT_LIMIT",
)


@dataclass(frozen=True)
class Endpoint:
    signal: str  # "traces" or "metrics"
    url: str
    protocol: str
    timeout: float


@dataclass(frozen=True)
class Batching:
    queue_size: int = 16_384  # holds a whole timeline with its workers through an outage
    batch_size: int = 512
    delay: float = 5.0


@dataclass(frozen=True)
class OtelSettings:
    disabled: bool
    traces: Endpoint | None
    console: bool
    metrics: Endpoint | None
    metrics_interval: float
    batching: Batching
    resource: dict[str, str]
    traceparent: str | None
    ignored: frozenset[str]


def read_otel_settings(reader: Reader, default_exporter: str | None = None) -> OtelSettings:
    traces, is_named = _endpoint(reader, "traces")
    default = {default_exporter or ("otlp" if is_named else "none")}
    exporters = reader.get("OTEL_TRACES_EXPORTER", _list_of("otlp", "console", "none"), default)
    wants_metrics = "otlp" in (reader.variable("OTEL_METRICS_EXPORTER", _metric_exporters) or ())
    resource = reader.variable("OTEL_RESOURCE_ATTRIBUTES", _pairs) or {}
    if service := reader.variable("OTEL_SERVICE_NAME", str):
        resource["service.name"] = service
    _check_what_the_sdk_reads(reader)
    disabled = reader.get("OTEL_SDK_DISABLED", boolean, False)
    return OtelSettings(
        disabled=disabled,
        traces=traces if "otlp" in exporters and not disabled else None,
        console="console" in exporters and not disabled,
        metrics=_endpoint(reader, "metrics")[0] if wants_metrics and not disabled else None,
        metrics_interval=reader.get("OTEL_METRIC_EXPORT_INTERVAL", milliseconds, 60.0),
        batching=_batching(reader),
        resource=resource,
        traceparent=reader.variable("TRACEPARENT", _traceparent),
        ignored=frozenset(reader.ignored),
    )


@contextmanager
def hidden(names: frozenset[str]) -> Iterator[None]:
    """Keep bad variables from the SDK while it is imported and set up."""
    saved = {name: os.environ.pop(name) for name in names if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(saved)


def _endpoint(reader: Reader, signal: str) -> tuple[Endpoint, bool]:
    """The endpoint, and whether a variable names it."""
    own = f"{_OTLP}{signal.upper()}_"

    def either(suffix: str, parser: Parser[Any], default: Any = None) -> Any:
        return reader.get(own + suffix, parser, reader.get(_OTLP + suffix, parser, default))

    protocol = either("PROTOCOL", choice("http/protobuf", "grpc"), "http/protobuf")
    is_grpc = protocol == "grpc"
    either("HEADERS", _pairs)
    either("INSECURE", boolean)
    for suffix in ("CERTIFICATE", "CLIENT_KEY", "CLIENT_CERTIFICATE"):
        either(suffix, _file)
    methods = ("gzip", "none") if is_grpc else ("gzip", "deflate", "none")
    compression = either("COMPRESSION", choice(*methods))
    # Some gRPC exporters reject "none"; it is their default anyway.
    if is_grpc and compression == "none":
        reader.ignored |= {own + "COMPRESSION", _OTLP + "COMPRESSION"}

    address = _grpc_address if is_grpc else _http_url
    base = reader.variable(_OTLP + "ENDPOINT", address)
    exact = reader.variable(own + "ENDPOINT", address)
    if is_grpc:
        url = exact or base or "http://localhost:4317"
    else:
        url = exact or f"{(base or 'http://localhost:4318').removesuffix('/')}/v1/{signal}"
    return Endpoint(signal, url, protocol, either("TIMEOUT", _timeout, 10.0)), bool(exact or base)


def _batching(reader: Reader) -> Batching:
    queue = reader.get("OTEL_BSP_MAX_QUEUE_SIZE", whole_number(1), Batching.queue_size)
    batch = reader.get("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", whole_number(1), Batching.batch_size)
    delay = reader.get("OTEL_BSP_SCHEDULE_DELAY", milliseconds, Batching.delay)
    return Batching(queue, min(batch, queue), max(delay, 0.01))


def _check_what_the_sdk_reads(reader: Reader) -> None:
    for name in _LIMITS:
        reader.variable(name, whole_number(0))
    samplers = choice(*_SAMPLERS, *(f"parentbased_{name}" for name in _SAMPLERS))
    needs_ratio = reader.get("OTEL_TRACES_SAMPLER", samplers, "").endswith("ratio")
    ratio = number(0, 1, "a ratio from 0 to 1")
    if needs_ratio and reader.variable("OTEL_TRACES_SAMPLER_ARG", ratio) is None:
        # The default ratio is 1. Left to find none, the SDK would add a warning of its own.
        reader.ignored.add("OTEL_TRACES_SAMPLER")
    reader.variable("OTEL_BSP_EXPORT_TIMEOUT", milliseconds)


def _timeout(value: str) -> float:
    """Milliseconds, as specified. But the Python SDK has taught its users to write seconds."""
    seconds = milliseconds(value)
    if seconds == 0:  # no limit
        return 4e6
    return seconds * 1000 if seconds < 0.1 else seconds


def _list_of(*options: str) -> Parser[set[str]]:
    return lambda value: {choice(*options)(item.strip()) for item in value.split(",")}


_metric_exporters = _list_of("otlp", "console", "prometheus", "none")


def _pairs(value: str) -> dict[str, str]:
    pairs = [item.partition("=") for item in value.split(",") if item.strip()]
    if not all(key.strip() and equals for key, equals, _ in pairs):
        raise ValueError("key=value pairs, separated by commas")
    return {key.strip(): unquote(text.strip()) for key, _, text in pairs}


def _file(value: str) -> str:
    if not os.path.isfile(value):
        raise ValueError("the path of a file")
    return value


def _http_url(value: str) -> str:
    try:
        parts = urlsplit(value)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return value
    except ValueError:
        pass
    raise ValueError("a URL such as http://localhost:4318")


def _grpc_address(value: str) -> str:
    if re.fullmatch(r"(https?://)[^\s/]+/?|[^\s/]+:\d+|(unix|dns):\S+", value):
        return value
    raise ValueError("an address such as http://localhost:4317")


def _traceparent(value: str) -> str:
    if re.fullmatch(r"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}", value):
        return value
    raise ValueError("00-<32 hex digits>-<16 hex digits>-01")
