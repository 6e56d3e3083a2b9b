"""The timeline trace: a root span for the run, and a span for each chosen call."""

from __future__ import annotations

import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile
from time import perf_counter

from opentelemetry import context
from opentelemetry.sdk.trace import Span as SdkSpan
from opentelemetry.sdk.trace import Tracer
from opentelemetry.trace import Link, Span, StatusCode, get_current_span, set_span_in_context

from otel_timers.core import Call
from otel_timers.masking import mask
from otel_timers.timers.call import NO_NOTES, ancestry, notes_of, span_of
from otel_timers.timers.statistics import statistics
from otel_timers.timers.threads import threads
from otel_timers.tracing.processor import TIMER, TimelineProcessor
from otel_timers.tracing.records import Attributes, SpanRecord, valid_text
from otel_timers.tracing.renaming import allow_renaming
from otel_timers.tracing.samplers import EveryCall, Sampler
from otel_timers.tracing.sdk import is_timer_span, to_record, with_processor

_TRACEBACK_FRAMES = 20


@dataclass(frozen=True)
class Root:
    """How to start the root span."""

    name: str
    start: float
    parent: context.Context
    links: list[Link]


class Timeline:
    """Observes the timers, and gives spans to the calls that `sampler` chooses."""

    def __init__(
        self,
        tracer: Tracer,
        sampler: Sampler,
        root: Root,
        attributes: Attributes,
        wall_ns: Callable[[float], int],
        nest_in_application: bool,
    ) -> None:
        self._processor = TimelineProcessor()
        self._tracer = with_processor(tracer, self._processor)
        self._sampler = sampler
        self._attributes = {"timers.kind": "call", **attributes}
        self._ns = wall_ns
        self._nest_in_application = nest_in_application
        self._open: dict[Call, Span] = {}
        self._displaced: dict[Call, Span] = {}  # what was current before each call's span
        self._calls_before = _calls_so_far()
        self.spans_started = self._spans_resumed = 0
        self.root = tracer.start_span(
            root.name,
            root.parent,
            attributes=self._attributes,
            links=root.links,
            start_time=self._ns(root.start),
        )

    @property
    def due(self) -> float:
        return self._sampler.due

    def stop_choosing(self) -> None:
        """Calls that already have spans are still seen to close."""
        self._sampler = Sampler()

    def opened(self, call: Call) -> None:
        reason = self._sampler.on_open(call)
        if reason is None:
            return
        span = self._start_with_ancestors(call, reason)
        if isinstance(self._sampler, EveryCall):  # otherwise totals would depend on sampling
            allow_renaming(call, valid_text(call.name))
        self._displaced[call] = get_current_span()
        context.attach(set_span_in_context(span))
        # Starting a span takes longer than many a timed block, so the clock starts after it.
        call.start = perf_counter()
        if isinstance(span, SdkSpan):
            span._start_time = self._ns(call.start)

    def closed(self, call: Call, end: float, error: BaseException | None, inmost: bool) -> bool:
        if error is not None and not _is_failure(error):
            error = None
        if reason := self._sampler.on_close(call, end, error):
            self._start_with_ancestors(call, reason)
        if span_of(call) is None:
            return False
        if (displaced := self._displaced.pop(call, None)) is not None:
            current = get_current_span()
            # Not `context.detach`, which logs a traceback if this is another task.
            if current is span_of(call) or (inmost and is_timer_span(current)):
                context.attach(set_span_in_context(displaced))
        if (span := self._open.pop(call, None)) is None or not span.is_recording():
            return False
        if error is not None:
            _record_failure(span, error, self._ns(end))
        self._processor.expect(span, call)
        span.end(self._ns(end))
        return True

    def end(self, now: float, error: BaseException | None) -> None:
        """End the spans of open timers, innermost first, and then the root span."""
        self.stop_choosing()
        for call in reversed(self._open.copy()):
            if (span := self._open.pop(call, None)) is not None:  # or its thread has just ended it
                span.set_attribute("timers.unfinished", True)
                span.end(self._ns(max(now, call.start)))
        calls = _calls_so_far() - self._calls_before
        self.root.set_attribute("timers.calls", calls)
        with_span = self.spans_started - self._spans_resumed
        self.root.set_attribute("timers.calls_without_span", max(0, calls - with_span))
        if error is not None:
            _record_failure(self.root, error, self._ns(now))
        self.root.end(self._ns(now))

    def unfinished(self) -> list[SpanRecord]:
        """The open spans as if they ended now: what to send should this process be killed."""
        end_ns = self._ns(perf_counter())
        spans = [self.root, *self._open.copy().values()]
        records = [to_record(s, end_ns) for s in spans if isinstance(s, SdkSpan) and not s.end_time]
        for record in records:
            record.attributes["timers.unfinished"] = True
        return records

    def _start_with_ancestors(self, call: Call, reason: str) -> Span:
        lacking = list(takewhile(lambda ancestor: span_of(ancestor) is None, ancestry(call)))
        outer, outer_start = span_of(lacking[-1].parent), lacking[-1].parent.start
        parent: Span = outer or self.root
        # The application's current span belongs in the chain at the point where it started.
        foreign, foreign_start = self._application_span()
        if outer is not None and outer_start >= foreign_start:
            foreign = None
        for link in reversed(lacking):
            if foreign is not None and (link.start >= foreign_start or link is call):
                parent, foreign = foreign, None
            parent = self._start(link, parent, reason if link is call else "ancestor")
            notes_of(link).span = parent
        return parent

    def _start(self, call: Call, parent: Span, reason: str) -> Span:
        attributes = {**self._attributes, "timers.reason": reason}
        if (thread := threading.current_thread()) is not threading.main_thread():
            attributes["thread.name"] = thread.name
        if not (call.notes or NO_NOTES).count:
            attributes["timers.resumed"] = True
            self._spans_resumed += 1
        span = self._tracer.start_span(
            valid_text(call.name),
            context.set_value(TIMER, call, set_span_in_context(parent)),
            attributes=attributes,
            start_time=self._ns(call.start),
        )
        self.spans_started += 1
        if call.end is None:
            self._open[call] = span
        else:  # it started a task and closed; now the task needs its ancestor
            span.end(self._ns(call.end))
        return span

    def _application_span(self) -> tuple[Span | None, float]:
        """The current span, if it is the application's, and its start on the timers' clock."""
        span = get_current_span()
        if not self._nest_in_application or is_timer_span(span):
            return None, 0.0
        if not span.get_span_context().is_valid:
            return None, 0.0
        start_ns = getattr(span, "start_time", None) or 0
        # The best of three, since a pause between reading the two clocks makes it too early.
        return span, max(perf_counter() - (time.time_ns() - start_ns) / 1e9 for _ in range(3))


def _calls_so_far() -> int:
    return statistics.calls() + len(threads.trees.open_calls())


def _is_failure(error: BaseException) -> bool:
    return isinstance(error, Exception) and not isinstance(
        error, StopIteration | StopAsyncIteration
    )


def _record_failure(span: Span, error: BaseException, time_ns: int) -> None:
    """As `Span.record_exception`, but masked: a failed subprocess quotes its command line."""
    if not span.is_recording():
        return
    summary = traceback.TracebackException.from_exception(error, limit=-_TRACEBACK_FRAMES)
    kind, message = type(error).__qualname__, valid_text(mask(str(summary)))
    attributes = {
        "exception.type": kind,
        "exception.message": message,
        "exception.stacktrace": valid_text(mask("".join(summary.format()))),
    }
    span.add_event("exception", attributes, time_ns)
    span.set_status(StatusCode.ERROR, f"{kind}: {message}")
