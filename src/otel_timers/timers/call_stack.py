"""The calls that are open on one tree, and the general way to open and close one."""

from __future__ import annotations

import math
import sys
from asyncio import _get_running_loop
from time import perf_counter

from otel_timers.system.diagnostics import is_interruption
from otel_timers.timers.call import Call, Marker
from otel_timers.timers.statistics import statistics
from otel_timers.timers.tasks import SideBySide, trio_is_running
from otel_timers.timers.watch import FIRST_CALLS, SLOW_SECONDS, absorb, count_call, watch
from otel_timers.tree.nodes import TimerNode, source_of

_MOST_FROM_OLD_TREES = 1000  # a program may leave timers open for ever


class CallStack:
    __slots__ = ("_from_old_trees", "beside", "bottom", "top")

    def __init__(self) -> None:
        self.beside = SideBySide()
        self.bottom = self.top = bottom = Call()
        bottom.parent, bottom.node = bottom, TimerNode()
        bottom.start, bottom.end, bottom.span = -math.inf, None, None
        self._from_old_trees: list[Call] = []

    def reset(self, root: TimerNode) -> None:
        """Open calls finish into the old tree, and new calls do not nest in them."""
        if self.top is not self.bottom or self.beside.open_under:
            self._from_old_trees = self.open_calls()[-_MOST_FROM_OLD_TREES:]
            self.beside.open_under.clear()
        self.top = self.bottom
        self.bottom.node = root

    def open_calls(self) -> list[Call]:
        """Safe from any thread."""
        calls = {*self.top.ancestry(), *self.beside.calls(), *self._from_old_trees}
        return [call for call in calls if call.end is None and not isinstance(call, Marker)]

    def current(self) -> Call:
        """The innermost open call. In a task with none, the one in which the task was made."""
        cell = self.beside.current.get()
        return cell[0] if cell is not None and self.holds(cell[0]) else self.top

    def holds(self, call: Call) -> bool:
        """Whether `call` was opened on this stack since its last reset."""
        return source_of(call.node) is source_of(self.bottom.node)

    def place(self, call: Call, parent: Call) -> TimerNode:
        """Fill `call` in, and start its clock."""
        if (callback := watch.on_next_call) is not None:
            callback()
        outer = statistics.of_this_thread() if parent is self.bottom else parent.stats
        call.stack = self
        call.parent = parent
        call.stats = outer.child(call.name)
        call.node = node = parent.node.get_child(call.name)
        call.end = call.span = None
        call.start = perf_counter()
        return node

    def open(self, call: Call, *, is_resumed: bool = False) -> TimerNode:
        """Open any call. `ContextTimer.__enter__` has a short path for the common case."""
        if call is self.top:
            raise RuntimeError(f"timer {call.name!r} is already open; make a new one to nest it")
        in_task = (
            _get_running_loop()
            or watch.span_trees  # spans, like tasks, follow the context and not the thread
            or ("trio" in sys.modules and trio_is_running())
        )
        parent = self.current() if in_task else self.top
        for call_of_current_span in watch.span_trees:
            parent = call_of_current_span(parent)
        node = self.place(call, parent)
        count_call()
        if is_resumed:  # a generator was counted when it paused, and will be counted again
            node.count -= 1
            call.stats.count -= 1
        if in_task:
            beside, cell = self.beside, [call]
            beside.entered[call] = cell, beside.current.set(cell)
            beside.add(call)
        else:
            self.top = call
        if (node.count < FIRST_CALLS or call.start > watch.due) and watch.observer is not None:
            try:
                watch.observer.opened(call)
                if call.start > watch.due:
                    watch.refresh()
            except BaseException as error:
                if not absorb(error):
                    self.close(call, perf_counter(), error)  # `with` will not, if entering fails
                    raise
        return node

    def close(self, call: Call, end: float, error: BaseException | None) -> None:
        """Close any call. `ContextTimer.__exit__` has a short path for the common case."""
        if call.end is not None:
            return
        beside, parent, elapsed = self.beside, call.parent, end - call.start
        in_task = call in beside.entered
        if in_task:
            inmost = beside.step_out(call)
        else:
            inmost = self.top is call or self._cut_above(call, end, error)
        try:
            if (call.span or error is not None or elapsed > SLOW_SECONDS) and watch.observer:
                watch.observer.closed(call, end, error, inmost)
        except Exception as failure:
            if not absorb(failure):
                raise
        finally:
            call.book(elapsed)  # unless its span has just done so
            if inmost and not in_task:
                self.top = parent
            elif beside.open_under:
                beside.remove(call)
                if in_task and parent.end is not None:  # it outlived the timer around its task
                    call.node.is_parallel = True
                    if call.node is parent.node:  # past the depth limit: keep no endless chain
                        call.parent = parent.parent

    def _cut_above(self, call: Call, end: float, error: BaseException | None) -> bool:
        """If `call` closes before the calls inside it, move those beside the stack.

        Close them if a signal is the cause: its handler can raise just before a call's `__exit__`.
        """
        inner: list[Call] = []
        for candidate in self.top.ancestry():
            if candidate is call:
                is_signal = error is not None and is_interruption(error)
                for still_open in inner:
                    if is_signal:
                        self.close(still_open, end, error)
                    else:
                        self.beside.add(still_open)
                return True
            inner.append(candidate)
        return False
