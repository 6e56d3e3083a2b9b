"""The short path. Every line here is paid for on each call: see benchmarks/calls.py."""

from __future__ import annotations

from asyncio import _get_running_loop
from time import perf_counter

from otel_timers.timers.call import Call, Stack
from otel_timers.timers.stack import calls_of
from otel_timers.timers.threads import local, thread_stack
from otel_timers.timers.watch import FIRST_CALLS, SLOW_SECONDS, count_call, watch
from otel_timers.tree.nodes import TimerNode


class ContextTimer(Call):
    """`CallStack.open` and `close`, inlined for when there is nothing to do but count."""

    __slots__ = ()

    def __enter__(self) -> TimerNode:
        try:
            stack: Stack = local.calls
        except AttributeError:
            stack = calls_of(thread_stack())
        parent, name = stack.top, self.name
        node, stats = parent.node.children.get(name), parent.stats.children.get(name)
        if node is None or stats is None or node.count < FIRST_CALLS or _get_running_loop():
            return stack.open(self)
        self.start = start = perf_counter()
        if start > watch.due:
            return stack.open(self)
        count_call()
        self.stack = stack
        self.parent = parent
        self.node = node
        self.stats = stats
        self.end = self.span = None
        stack.top = self
        return node

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        end = perf_counter()
        elapsed = end - self.start
        stack = self.stack
        if stack.top is self and self.span is None and error is None and elapsed < SLOW_SECONDS:
            node, stats = self.node, self.stats  # `Call.book`, inlined; keep its order
            if elapsed > stats.max:
                stats.max = elapsed
            node.total += elapsed
            node.count += 1
            stats.total += elapsed
            stats.count += 1
            self.end = end
            stack.top = self.parent
        else:
            stack.close(self, end, error)
