"""The span processor that rebuilds the timers tree from spans."""

from __future__ import annotations

import math
from time import perf_counter

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor
from opentelemetry.trace import get_current_span

from otel_timers.timers.call import Call
from otel_timers.timers.observer import watch
from otel_timers.timers.stack import TimerStack
from otel_timers.timers.threads import thread_stack
from otel_timers.tracing.sdk import is_timer_span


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
        if self._call_of_current_span not in watch.span_trees:
            watch.span_trees.append(self._call_of_current_span)
            watch.no_shortcuts = True
            watch.wake_at(-math.inf)
        parent = (self._stack or thread_stack())._current()
        outer = self._calls.get(span.parent.span_id) if span.parent else None
        is_live = outer is not None and outer.node._ledger is outer.stack.root._ledger
        if outer is not None and is_live and outer.start > parent.start:
            parent = outer
        call = Call()
        call.name, call.stack, call.parent = span.name, parent.stack, parent
        call.node = parent.node.get_child(span.name)
        call.start, call.end, call.span = perf_counter(), None, span
        call.stack._beside.add(call)
        self._expect(span.get_span_context().span_id, call)

    def on_end(self, span: ReadableSpan) -> None:
        call = self._calls.pop(span.context.span_id, None)
        if call is not None:
            call.add_time(max(0, (span.end_time or 0) - (span.start_time or 0)) / 1e9)
            if not is_timer_span(span):
                call.stack._beside.remove(call)

    def shutdown(self) -> None:
        if self._call_of_current_span in watch.span_trees:
            watch.span_trees.remove(self._call_of_current_span)

    def force_flush(self, timeout_millis: int = 30000) -> bool:
        return True

    def _expect(self, span_id: int, call: Call) -> None:
        """Book the span on this call's node when it ends."""
        self._calls[span_id] = call

    def _call_of_current_span(self, timer: Call) -> Call:
        call = self._calls.get(get_current_span().get_span_context().span_id)
        same_tree = call is not None and call.node._ledger is timer.node._ledger
        return call if call is not None and same_tree and call.start > timer.start else timer
