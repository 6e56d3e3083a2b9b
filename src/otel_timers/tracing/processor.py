"""The span processor that rebuilds the timers tree from spans."""

from __future__ import annotations

from opentelemetry.context import Context, create_key, get_value
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor
from opentelemetry.trace import Span as AnySpan
from opentelemetry.trace import get_current_span

from otel_timers.core import Call
from otel_timers.timers.call import blank_call, book, notes_of, span_of
from otel_timers.timers.stack import TimerStack, calls_of
from otel_timers.timers.threads import thread_stack
from otel_timers.timers.watch import watch
from otel_timers.tracing.rebuilding import Rebuilder
from otel_timers.tracing.renaming import allow_renaming, follow_name
from otel_timers.tracing.sdk import is_timer_span, seconds_of
from otel_timers.tree.nodes import source_of

TIMER = create_key("otel_timers.call")
"""In the context in which a timer's span starts: its call."""


class TimerTreeProcessor(SpanProcessor):
    """Add this to a `TracerProvider`, and the program's spans are counted as timers.

    Each span goes below its parent span or the timer around it, whichever is nearer. The tree
    is that of `timer_stack`, or by default that of the thread where the outermost span starts.
    A `timer_stack` also gets the timers' own spans, unless those timers are on it already.
    """

    def __init__(self, timer_stack: TimerStack | None = None) -> None:
        self._stack = timer_stack
        self._rebuilder = Rebuilder(calls_of(timer_stack)) if timer_stack else None
        self._calls: dict[int, Call] = {}  # by span id

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        outer = self._call_of(span.parent.span_id) if span.parent else None
        if not is_timer_span(span):
            call = self._open(span, outer)
        elif self._rebuilder and self._rebuilder.lacks(get_value(TIMER, parent_context)):
            call = self._rebuilder.open(span, outer, get_current_span(parent_context))
        else:
            return
        call.stack.add_sibling(call)
        self._calls[span.get_span_context().span_id] = call

    def on_end(self, span: ReadableSpan) -> None:
        call = self._calls.pop(span.context.span_id, None)
        if call is not None:
            follow_name(call, span.name)
            book(call, seconds_of(span))
            call.stack.remove_sibling(call)
        if self._rebuilder and is_timer_span(span):
            self._rebuilder.close(span, call)

    def shutdown(self) -> None:
        watch.remove_span_tree(self._call_of_current_span)

    def force_flush(self, timeout_millis: int = 30000) -> bool:
        return True

    def _open(self, span: Span, outer: Call | None) -> Call:
        """A call for a span of other instrumentation."""
        watch.add_span_tree(self._call_of_current_span)
        stack = calls_of(self._stack or thread_stack())
        parent = stack.current()
        if outer is not None and outer.stack.holds(outer) and outer.start > parent.start:
            parent, stack = outer, outer.stack
        call = blank_call(span.name)
        stack.place(call, parent)
        notes_of(call).span = span
        allow_renaming(call, span.name)
        return call

    def _call_of(self, span_id: int) -> Call | None:
        """Looks for a new name now, so that what opens inside has the right path from the start."""
        call = self._calls.get(span_id)
        if call is not None and (span := span_of(call)) is not None:
            follow_name(call, span.name)
        return call

    def _call_of_current_span(self, timer: Call) -> Call:
        call = self._call_of(get_current_span().get_span_context().span_id)
        same_tree = call is not None and source_of(call.node) is source_of(timer.node)
        return call if call is not None and same_tree and call.start > timer.start else timer


class TimelineProcessor(TimerTreeProcessor):
    """Books the timers that have a recorded span, whose places in the tree are known already."""

    def expect(self, span: AnySpan, call: Call) -> None:
        """Only as the timer closes: the shutdown hook ends the spans of timers that go on."""
        self._calls[span.get_span_context().span_id] = call
