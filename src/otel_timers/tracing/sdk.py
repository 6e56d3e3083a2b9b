"""Adapters to the OpenTelemetry SDK: tracers, and its spans to and from records."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan, Span, SpanProcessor, Tracer, TracerProvider
from opentelemetry.sdk.trace.id_generator import IdGenerator, RandomIdGenerator
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, Status, StatusCode, TraceFlags, TraceState

from otel_timers.tracing.records import (
    SCOPE,
    Attributes,
    SpanRecord,
    new_id,
    valid_attributes,
    valid_text,
)
from otel_timers.version import __version__


class _OsIds(IdGenerator):
    def generate_span_id(self) -> int:
        return new_id(8)

    def generate_trace_id(self) -> int:
        return new_id(16)


class _ToRecords(SpanProcessor):
    def __init__(self, emit: Callable[[SpanRecord], None]) -> None:
        self._emit = emit

    def on_end(self, span: ReadableSpan) -> None:
        self._emit(to_record(span, span.end_time or 0))


class _Both(SpanProcessor):
    """The SDK's own chain logs and swallows every exception, a signal handler's too."""

    def __init__(self, ours: SpanProcessor, theirs: SpanProcessor) -> None:
        self._ours, self._theirs = ours, theirs

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        self._ours.on_start(span, parent_context)
        self._theirs.on_start(span, parent_context)

    def _on_ending(self, span: Span) -> None:  # called only by SDKs that have it
        self._theirs._on_ending(span)

    def on_end(self, span: ReadableSpan) -> None:
        self._ours.on_end(span)
        self._theirs.on_end(span)


def tracer_of(provider: TracerProvider) -> Tracer | None:
    """A tracer that leaves the `random` module alone, or None if the SDK is disabled."""
    tracer = provider.get_tracer(SCOPE, __version__)
    if not isinstance(tracer, Tracer):
        return None
    tracer = copy.copy(tracer)
    if type(tracer.id_generator) is RandomIdGenerator:
        tracer.id_generator = _OsIds()
    return tracer


def with_processor(tracer: Tracer, processor: SpanProcessor) -> Tracer:
    """A tracer whose spans, unlike the provider's others, also pass through `processor`."""
    tracer = copy.copy(tracer)
    tracer.span_processor = _Both(processor, tracer.span_processor)  # type: ignore[assignment]
    return tracer


def private_provider(resource: Attributes, emit: Callable[[SpanRecord], None]) -> TracerProvider:
    """A provider with no exit hook of its own, whose finished spans go to `emit`."""
    return TracerProvider(
        resource=Resource(resource),
        shutdown_on_exit=False,
        active_span_processor=_ToRecords(emit),  # type: ignore[arg-type]  # not chained: see _Both
    )


def is_timer_span(span: object) -> bool:
    scope = getattr(span, "instrumentation_scope", None)
    return scope is not None and scope.name == SCOPE


def seconds_of(span: ReadableSpan) -> float:
    return max(0, (span.end_time or 0) - (span.start_time or 0)) / 1e9


def sampled_context(trace_id: int, span_id: int, trace_state: str = "") -> SpanContext:
    state = TraceState.from_header([trace_state]) if trace_state else None
    return SpanContext(trace_id, span_id, False, TraceFlags(TraceFlags.SAMPLED), state)


def to_record(span: ReadableSpan, end_ns: int) -> SpanRecord:
    context = span.get_span_context() or trace.INVALID_SPAN_CONTEXT
    failed = span.status.status_code is StatusCode.ERROR
    return SpanRecord(
        name=span.name,
        trace_id=context.trace_id,
        span_id=context.span_id,
        parent_id=span.parent.span_id if span.parent else None,
        start_ns=span.start_time or 0,
        end_ns=end_ns,
        attributes=dict(span.attributes or {}),
        resource=dict(span.resource.attributes),
        events=[(e.name, e.timestamp, dict(e.attributes or {})) for e in span.events],
        links=[(link.context.trace_id, link.context.span_id) for link in span.links],
        error=(span.status.description or "") if failed else None,
        trace_state=context.trace_state.to_header(),
    )


def to_spans(records: Sequence[SpanRecord]) -> Iterator[ReadableSpan]:
    """Built directly, so that the SDK's limits of 128 attributes and events do not apply."""
    scope = InstrumentationScope(SCOPE, __version__)
    attributes, resource = None, Resource.get_empty()
    for record in records:
        if record.resource != attributes:
            attributes, resource = record.resource, Resource(valid_attributes(record.resource))
        failed = record.error is not None
        yield ReadableSpan(
            name=valid_text(record.name),
            context=sampled_context(record.trace_id, record.span_id, record.trace_state),
            parent=sampled_context(record.trace_id, record.parent_id) if record.parent_id else None,
            resource=resource,
            attributes=valid_attributes(record.attributes),
            events=[
                Event(valid_text(name), valid_attributes(values), time_ns)
                for name, time_ns, values in record.events
            ],
            links=[Link(sampled_context(*ids)) for ids in record.links],
            status=Status(StatusCode.ERROR, valid_text(record.error)) if failed else Status(),
            start_time=record.start_ns,
            end_time=record.end_ns,
            instrumentation_scope=scope,
        )
