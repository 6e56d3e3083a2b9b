"""A tree, its gauges and metadata, and the calls that are open on it."""

from __future__ import annotations

import math
import sys
import time
from asyncio import _get_running_loop
from time import perf_counter
from typing import Any

from otel_timers.diagnostics import is_interruption
from otel_timers.timers.call import Call, Marker
from otel_timers.timers.observer import FIRST_CALLS, SLOW_SECONDS, absorb, count_call, watch
from otel_timers.timers.tasks import SideBySide, trio_is_running
from otel_timers.tree.document import TIMER_FORMAT_VERSION, new_document, to_block
from otel_timers.tree.gauges import GaugeNode
from otel_timers.tree.nodes import TimerNode


class TimerStack:
    """Tracks all the time of one thread, or of whatever is given this stack explicitly."""

    __slots__ = ("_beside", "_bottom", "_top", "gauges", "metadata", "start_time")

    def __init__(self) -> None:
        self._beside = SideBySide()
        self._bottom = self._top = bottom = Call()
        bottom.parent, bottom.stack, bottom.node = bottom, self, TimerNode()
        bottom.start, bottom.end, bottom.span = -math.inf, None, None
        self.reset()

    def reset(self) -> None:
        """Start a new tree. The old one stays intact, and open timers finish into it."""
        bottom = self._top = self._bottom
        old = bottom.node._ledger
        bottom.node = root = TimerNode()
        root._ledger.owner, root._ledger.epoch = old.owner, old.epoch + 1
        self._beside.open_under.clear()
        self.start_time = perf_counter()
        self.gauges: dict[str, GaugeNode] = {}
        self.metadata: dict[str, str] = {
            "timer_format_version": TIMER_FORMAT_VERSION,
            "start_time_seconds": str(int(time.time())),
            "python_version": sys.version,
            "command_line_arguments": " ".join(sys.argv),
        }

    @property
    def root(self) -> TimerNode:
        return self._bottom.node

    @root.setter
    def root(self, node: TimerNode) -> None:
        self._bottom.node = node

    @property
    def stack(self) -> list[TimerNode]:
        """The root, then the node of each open timer."""
        return [self.root, *reversed([call.node for call in self._current().ancestry()])]

    def push(self, name: str) -> TimerNode:
        """Step into the child `name`, without timing it."""
        marker = Marker()
        marker.name = name
        return self._open(marker)

    def pop(self) -> None:
        """Step out again."""
        call = self._current()
        if call is not self._bottom:
            self._close(call, perf_counter(), None)

    def get_root(self) -> TimerNode:
        """The root, with the time since the last reset as its total."""
        root = self._bottom.node
        root.total = perf_counter() - self.start_time
        root.count = 1
        return root

    def get_timing_tree(self, node: TimerNode | None = None) -> dict[str, Any]:
        """The finished calls below `node`, or the whole document, as dictionaries."""
        if node is not None:
            return to_block(node)
        root = self.get_root()
        if self.metadata:
            self.metadata["end_time_seconds"] = str(int(time.time()))
        gauges = {name: gauge.as_dict() for name, gauge in self.gauges.copy().items()}
        return new_document(to_block(root), gauges, self.metadata)

    def set_gauge(self, name: str, value: float) -> None:
        if math.isnan(value):
            return
        if name in self.gauges:
            self.gauges[name].update(value)
        else:
            self.gauges[name] = GaugeNode(value)

    def add_metadata(self, key: str, value: str) -> None:
        self.metadata[key] = value

    def _current(self) -> Call:
        """The innermost open call. In a task with none, the one in which the task was made."""
        cell = self._beside.current.get()
        if cell is None or cell[0].node._ledger is not self._bottom.node._ledger:  # or reset since
            return self._top
        return cell[0]

    def _open(self, call: Call) -> TimerNode:
        """Open any call. `Call.__enter__` has a shortcut for the common case."""
        if call is self._top:
            raise RuntimeError(f"timer {call.name!r} is already open; make a new one to nest it")
        in_task = (
            _get_running_loop()
            or watch.span_trees  # spans, like tasks, follow the context and not the thread
            or ("trio" in sys.modules and trio_is_running())
        )
        parent = self._current() if in_task else self._top
        for call_of_current_span in watch.span_trees:
            parent = call_of_current_span(parent)
        call.stack = self
        call.parent = parent
        call.node = node = parent.node.get_child(call.name)
        call.end = call.span = None
        call.start = start = perf_counter()
        count_call()
        if in_task:
            beside, cell = self._beside, [call]
            beside.entered[call] = cell, beside.current.set(cell)
            beside.add(call)
        else:
            self._top = call
        if (node.count < FIRST_CALLS or start > watch.due) and watch.observer is not None:
            try:
                watch.observer.opened(call)
            except BaseException as error:
                if not absorb(error):
                    self._close(call, perf_counter(), error)  # `with` will not, if entering fails
                    raise
        return node

    def _close(self, call: Call, end: float, error: BaseException | None) -> None:
        """Close any call. `Call.__exit__` has a shortcut for the common case."""
        if call.end is not None:
            return
        beside, parent, elapsed = self._beside, call.parent, end - call.start
        in_task = call in beside.entered
        if in_task:
            inmost = beside.step_out(call)
        else:
            inmost = self._top is call or self._cut_above(call, end, error)
        try:
            if (call.span or error is not None or elapsed > SLOW_SECONDS) and watch.observer:
                watch.observer.closed(call, end, error, inmost)
        except Exception as failure:
            if not absorb(failure):
                raise
        finally:
            call.add_time(elapsed)  # unless its span has just done so
            if inmost and not in_task:
                self._top = parent
            elif beside.open_under:
                beside.remove(call)
                if in_task and parent.end is not None:  # it outlived the timer around its task
                    call.node.is_parallel = True
                    if call.node is parent.node:  # past the depth limit: keep no endless chain
                        call.parent = parent.parent

    def _cut_above(self, call: Call, end: float, error: BaseException | None) -> bool:
        """If `call` closes before calls inside it, let those go on beside the stack.

        Unless a signal is the cause: it can raise just as Python enters a call's `__exit__`.
        """
        inner: list[Call] = []
        for candidate in self._top.ancestry():
            if candidate is call:
                is_signal = error is not None and is_interruption(error)
                for straggler in inner:
                    if is_signal:
                        self._close(straggler, end, error)
                    else:
                        self._beside.add(straggler)
                return True
            inner.append(candidate)
        return False

    def __getstate__(self) -> tuple[None, dict[str, Any]]:
        names = ("root", "start_time", "gauges", "metadata")
        return None, {name: getattr(self, name) for name in names}

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        TimerStack.__init__(self)
        for name, value in state[1].items():
            if name != "stack":  # open timers stay with the process that opened them
                setattr(self, name, value)
