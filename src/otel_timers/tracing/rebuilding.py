"""Builds a second tree from the timers' own spans, laid out as the run's JSON is."""

from __future__ import annotations

import os
import threading
from weakref import WeakKeyDictionary

from opentelemetry.sdk.trace import ReadableSpan, Span

from otel_timers.core import Call
from otel_timers.timers.call import blank_call, notes_of
from otel_timers.timers.call_stack import CallStack
from otel_timers.timers.statistics import ThreadStats
from otel_timers.tracing.renaming import allow_renaming
from otel_timers.tracing.sdk import seconds_of
from otel_timers.tree.nodes import TimerNode
from otel_timers.tree.totals import PROCESSES, THREADS


class Rebuilder:
    def __init__(self, stack: CallStack) -> None:
        self._stack = stack
        self._unreported = ThreadStats().root  # the run's statistics have these calls already
        # Weak, and not by id, because a task can start a span after its parent span has ended.
        self._calls: WeakKeyDictionary[object, Call] = WeakKeyDictionary()
        self._thread = threading.local()
        # A worker's spans arrive ended, children first. By parent id, and then by thread name:
        self._waiting: dict[int, dict[object, TimerNode]] = {}

    def lacks(self, timer: object) -> bool:
        """Whether this is a timer's call that is not on this stack anyway."""
        return isinstance(timer, Call) and timer.stack is not self._stack

    def open(self, span: Span, outer: Call | None, parent_span: object) -> Call:
        attributes, stack = span.attributes or {}, self._stack
        parent = outer or self._calls.get(parent_span)
        if parent is None or not stack.holds(parent):
            parent = self._thread_branch() if "thread.name" in attributes else stack.bottom
        call = self._calls[span] = self._place(span.name, parent)
        notes_of(call).count = 0 if attributes.get("timers.resumed") else 1
        allow_renaming(call, span.name)
        return call

    def close(self, span: ReadableSpan, call: Call | None) -> None:
        attributes = span.attributes or {}
        if call is not None:
            call.node.is_parallel |= "thread.name" in attributes or call.parent.end is not None
            if call.parent is getattr(self._thread, "branch", None):
                call.parent.node.total += seconds_of(span)
        elif attributes.get("timers.kind") == "call" and span.parent and _is_workers(span):
            self._add_workers(span, span.parent.span_id)

    def _place(self, name: str, parent: Call) -> Call:
        call = blank_call(name)
        self._stack.place(call, parent, self._unreported)
        return call

    def _thread_branch(self) -> Call:
        branch: Call | None = getattr(self._thread, "branch", None)
        if branch is None or not self._stack.holds(branch):
            branch = self._thread.branch = self._place(THREADS, self._stack.bottom)
            branch.node.count += 1
            branch.node.is_parallel = True
        return branch

    def _add_workers(self, span: ReadableSpan, parent_id: int) -> None:
        attributes, node = span.attributes or {}, TimerNode()
        is_root = "timers.reason" not in attributes
        for thread, inner in self._waiting.pop(span.context.span_id, {}).items():
            if is_root:
                inner.total, inner.count = sum(c.total for c in inner.children.values()), 1
            node.merge(inner, THREADS if is_root and thread else None)
        if not is_root:
            node.total, node.count = seconds_of(span), 0 if attributes.get("timers.resumed") else 1
            siblings = self._waiting.setdefault(parent_id, {})
            siblings.setdefault(attributes.get("thread.name"), TimerNode()).merge(node, span.name)
        elif node.children:
            node.total, node.count = sum(c.total for c in node.children.values()), 1
            self._stack.bottom.node.merge(node, PROCESSES)


def _is_workers(span: ReadableSpan) -> bool:
    return span.resource.attributes.get("process.pid", os.getpid()) != os.getpid()
