"""Where finished spans go: our own outboxes, or the application's `TracerProvider`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from time import monotonic
from typing import Protocol

from opentelemetry.sdk.trace import SpanProcessor, Tracer, TracerProvider

from otel_timers.export.outbox import Outbox
from otel_timers.system.streams import Unbuffered
from otel_timers.tracing.records import SpanRecord
from otel_timers.tracing.sdk import to_spans

_SPANS_BETWEEN_FLUSHES = 512  # a big profile would overrun the application's queue


class Destination(Protocol):
    def put(self, records: list[SpanRecord], *, final: bool = False) -> None:
        """What is `final` is never dropped for want of room."""

    def close(self, deadline: float) -> None:
        """Deliver what is left. May block, so the program's own threads never call it."""

    def abandon(self) -> list[str]:
        """Stop, and describe what has not been delivered."""


class Outboxes:
    def __init__(self, outboxes: list[Outbox]) -> None:
        self._outboxes = outboxes

    def put(self, records: list[SpanRecord], *, final: bool = False) -> None:
        for outbox in self._outboxes:
            if final:
                outbox.put_first(records)
            else:
                for record in records:
                    outbox.put(record)

    def close(self, deadline: float) -> None:
        for outbox in self._outboxes:
            outbox.close()
        for outbox in self._outboxes:
            outbox.wait(deadline)

    def abandon(self) -> list[str]:
        return [problem for outbox in self._outboxes if (problem := outbox.abandon())]


class Application:
    """The application's provider. We add spans and flush, and never shut it down."""

    def __init__(self, provider: TracerProvider, tracer: Tracer) -> None:
        self._provider, self._processor = provider, tracer.span_processor
        self._is_flushed = False

    def put(self, records: list[SpanRecord], *, final: bool = False) -> None:
        for number, span in enumerate(to_spans(records), 1):
            self._processor.on_end(span)
            if number % _SPANS_BETWEEN_FLUSHES == 0:
                self._provider.force_flush()

    def close(self, deadline: float) -> None:
        self._provider.force_flush(max(1, int((deadline - monotonic()) * 1000)))
        self._is_flushed = True

    def abandon(self) -> list[str]:
        if self._is_flushed:
            return []
        return ["the application's TracerProvider did not deliver the last spans in time"]

    def before_its_shutdown(self, callback: Callable[[], None]) -> None:
        """Processors shut down in order, so only one ahead of the exporter can save the root."""

        class Notice(SpanProcessor):
            def shutdown(self) -> None:
                callback()

            def force_flush(self, timeout_millis: int = 30000) -> bool:
                return True

        if hasattr(self._processor, "_span_processors"):
            self._processor._span_processors = (Notice(), *self._processor._span_processors)


def print_spans(records: list[SpanRecord]) -> None:
    """What the SDK's console exporter prints."""
    Unbuffered(sys.stdout).write("".join(span.to_json() + "\n" for span in to_spans(records)))
