"""The span processor that rebuilds the timers tree from spans."""

from __future__ import annotations

from typing import cast

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor
from opentelemetry.trace import get_current_span

from otel_timers.timers.call import Call
from otel_timers.timers.call_stack import CallStack
from otel_timers.timers.stack import TimerStack, calls_of
from otel_timers.timers.threads import thread_stack
from otel_timers.timers.watch import watch
from otel_timers.tracing.sdk import is_timer_span
from otel_timers.tree.nodes import source_of


class TimerTreeProcessor(SpanProcessor):
    """Add this to a `TracerProvider`, and the program's spans are counted as timers.

    Each span goes below its parent span or the timer around it, whichever is nearer. The tree
    is that of `timer_stack`, or by default that of the thread where the outermost span starts.
    """

    def __init__(self, timer_stack: TimerStack | None = None) -> None:
        self._stack = timer_stack
        self._calls: dict[int, Call] = {}  # by span id

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        if is_timer_span(span):
            return  # a timer knows its own place, even if its parent got no span
        watch.add_span_tree(self._call_of_current_span)
        stack = calls_of(self._stack or thread_stack())
        parent = stack.current()
        outer = self._calls.get(span.parent.span_id) if span.parent else None
        if outer is not None and _stack_of(outer).holds(outer) and outer.start > parent.start:
            parent, stack = outer, _stack_of(outer)
        call = Call()
        call.name = span.name
        stack.place(call, parent)
        call.span = span
        stack.beside.add(call)
        self._calls[span.get_span_context().span_id] = call

    def on_end(self, span: ReadableSpan) -> None:
        call = self._calls.pop(span.context.span_id, None)
        if call is not None:
            call.book(max(0, (span.end_time or 0) - (span.start_time or 0)) / 1e9)
            if not is_timer_span(span):
                _stack_of(call).beside.remove(call)

    def shutdown(self) -> None:
        watch.remove_span_tree(self._call_of_current_span)

    def force_flush(self, timeout_millis: int = 30000) -> bool:
        return True

    def _call_of_current_span(self, timer: Call) -> Call:
        call = self._calls.get(get_current_span().get_span_context().span_id)
        same_tree = call is not None and source_of(call.node) is source_of(timer.node)
        return call if call is not None and same_tree and call.start > timer.start else timer


class TimelineProcessor(TimerTreeProcessor):
    """Books the timeline's own spans, whose calls are known beforehand."""

    def expect(self, span_id: int, call: Call) -> None:
        self._calls[span_id] = call


def _stack_of(call: Call) -> CallStack:
    return cast(CallStack, call.stack)
