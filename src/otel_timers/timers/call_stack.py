"""The calls that are open on one tree, and the general way to open and close one."""

from __future__ import annotations

import math
import sys
from contextvars import ContextVar
from time import perf_counter
from typing import Any

from otel_timers.core import Call, Stack, hooks
from otel_timers.system.diagnostics import is_interruption
from otel_timers.timers.call import NO_NOTES, ancestry, blank_call, book, notes_of, span_of
from otel_timers.timers.statistics import PathStats, statistics
from otel_timers.timers.watch import SLOW_SECONDS, absorb, watch
from otel_timers.tree.nodes import TimerNode, source_of

_MOST_FROM_OLD_TREES = 1000  # a program may leave timers open for ever


def in_task() -> bool:
    """Whether an event loop runs on this thread. Trio, like most, sets the generator hooks."""
    if sys.get_asyncgen_hooks().firstiter is not None:
        return True
    running_loop = getattr(sys.modules.get("asyncio.events"), "_get_running_loop", None)
    return running_loop is not None and running_loop() is not None


class CallStack(Stack):
    __slots__ = ("_from_old_trees", "owner")

    def __init__(self, owner: Any) -> None:
        self.owner = owner  # the TimerStack, or None if that is a thread's own
        self.bottom = self.top = bottom = blank_call("")
        bottom.parent, bottom.node = bottom, TimerNode()
        bottom.start, bottom.end = -math.inf, None
        bottom.stats = None
        self.context, self.entered, self.open_under = ContextVar("otel_timers"), {}, {}
        self._from_old_trees: list[Call] = []

    def reset(self, root: TimerNode) -> None:
        """Open calls finish into the old tree, and new calls do not nest in them."""
        if self.top is not self.bottom or self.open_under:
            self._from_old_trees = self.open_calls()[-_MOST_FROM_OLD_TREES:]
            self.top, self.context = self.bottom, ContextVar("otel_timers")
            self.open_under.clear()
        self.bottom.node = root

    def open_calls(self) -> list[Call]:
        """Safe from any thread."""
        calls = {*ancestry(self.top), *self._from_old_trees}
        calls = calls.union(*self.open_under.copy().values())
        return [c for c in calls if c.end is None and not (c.notes or NO_NOTES).is_marker]

    def holds(self, call: Call) -> bool:
        """Whether `call` was opened on this stack since its last reset."""
        return source_of(call.node) is source_of(self.bottom.node)

    def place(self, call: Call, parent: Call, outer: PathStats | None = None) -> TimerNode:
        """Fill `call` in, and start its clock. `outer` replaces its parent's statistics."""
        if (callback := watch.on_next_call) is not None:
            callback()
        call.stats = (outer or parent.stats or statistics.of_this_thread()).child(call.name)
        call.node = node = parent.node.get_child(call.name)
        if booked_inside := (parent.notes or NO_NOTES).booked_inside:
            notes_of(call).booked_inside = booked_inside
        call.start = perf_counter()
        call.stack, call.parent, call.end = self, parent, None
        return node

    def open(self, call: Call, *, is_resumed: bool = False) -> TimerNode:
        """Open any call. The core has a short path for the common cases."""
        # Spans, like tasks, nest by their context and not by their thread.
        follows_context = watch.span_trees or in_task()
        parent = self.current() if follows_context else self.top
        for call_of_current_span in watch.span_trees:
            parent = call_of_current_span(parent)
        if is_resumed and call in ancestry(parent):  # by a task that the generator itself made
            parent = call.parent
        node = self.place(call, parent)
        if follows_context:
            self.step_in(call)
        else:
            self.top = call
        if is_early := call.stats.to_show > 0:
            call.stats.to_show -= 1
        if (is_early or call.start > hooks.due) and watch.observer is not None:
            try:
                watch.observer.opened(call)
                if call.start > hooks.due:
                    watch.refresh()
            except BaseException as error:
                if not absorb(error):
                    self.close(call, perf_counter(), error)  # `with` will not, if entering fails
                    raise
        return node

    def close(self, call: Call, end: float, error: BaseException | None) -> None:
        """Close any call. The core has a short path for the common cases."""
        if call.end is not None:
            return
        parent, elapsed, is_handed_over = call.parent, end - call.start, False
        is_in_task = call in self.entered
        if is_in_task:
            inmost = self.step_out(call)
        else:
            inmost = self.top is call or self._cut_above(call, end, error)
        try:
            if (span_of(call) or error is not None or elapsed > SLOW_SECONDS) and watch.observer:
                is_handed_over = watch.observer.closed(call, end, error, inmost)
        except Exception as failure:
            if not absorb(failure):
                raise
        finally:
            if not is_handed_over:
                book(call, elapsed)
            if inmost and not is_in_task:
                self.top = parent
            elif self.open_under:
                self.remove_sibling(call)
                if is_in_task and parent.end is not None:  # it outlived the timer around its task
                    call.node.is_parallel = True
                    if call.node is parent.node:  # past the depth limit: keep no endless chain
                        call.parent = parent.parent

    def _cut_above(self, call: Call, end: float, error: BaseException | None) -> bool:
        """If `call` closes before the calls inside it, move those beside the stack.

        Close them if a signal is the cause: its handler can raise just before a call's `__exit__`.
        """
        inner: list[Call] = []
        for candidate in ancestry(self.top):
            if candidate is call:
                is_signal = error is not None and is_interruption(error)
                for still_open in inner:
                    if is_signal:
                        self.close(still_open, end, error)
                    else:
                        self.add_sibling(still_open)
                return True
            inner.append(candidate)
        return False
