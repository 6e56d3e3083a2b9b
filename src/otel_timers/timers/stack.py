"""A tree, its gauges and metadata, and the calls that are open on it."""

from __future__ import annotations

import math
import sys
import time
from time import perf_counter
from typing import Any

from otel_timers.timers.call import ancestry, blank_call, notes_of
from otel_timers.timers.call_stack import CallStack
from otel_timers.tree.gauges import GaugeNode, add_gauge
from otel_timers.tree.handmerge import Account, Source
from otel_timers.tree.nodes import TimerNode, source_of, to_rows
from otel_timers.version import TIMER_FORMAT_VERSION


class TimerStack:
    """Tracks all the time of one thread, or of whatever is given this stack explicitly."""

    __slots__ = ("_calls", "_source", "gauges", "metadata", "start_time")

    def __init__(self) -> None:
        self._calls = CallStack(self)
        self._source = Source()
        self.reset()

    def reset(self) -> None:
        """Start a new tree. The old one stays intact, and open timers finish into it."""
        old, root = self._source, TimerNode()
        self._source = source = source_of(root)
        source.account, source.epoch = old.account, old.epoch + 1
        self._calls.reset(root)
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
        return self._calls.bottom.node

    @root.setter
    def root(self, node: TimerNode) -> None:
        self._calls.bottom.node = node

    @property
    def stack(self) -> list[TimerNode]:
        """The root, then the node of each open timer."""
        return [self.root, *reversed([call.node for call in ancestry(self._calls.current())])]

    def push(self, name: str) -> TimerNode:
        """Step into the child `name`, without timing it."""
        marker = blank_call(name)
        notes_of(marker).is_marker = True
        return self._calls.open(marker)

    def pop(self) -> None:
        """Step out again."""
        call = self._calls.current()
        if call is not self._calls.bottom:
            self._calls.close(call, perf_counter(), None)

    def get_root(self) -> TimerNode:
        """The root, with the time since the last reset as its total."""
        root = self._calls.bottom.node
        root.total = perf_counter() - self.start_time
        root.count = 1
        return root

    def get_timing_tree(self, node: TimerNode | None = None) -> dict[str, Any]:
        """The finished calls below `node`, or the whole document, as dictionaries."""
        from otel_timers.tree.document import new_document, to_block

        if node is not None:
            return to_block(to_rows(node))
        root = self.get_root()
        if self.metadata:
            self.metadata["end_time_seconds"] = str(int(time.time()))
        gauges = {name: gauge.as_dict() for name, gauge in self.gauges.copy().items()}
        return new_document(to_block(to_rows(root)), gauges, self.metadata)

    def set_gauge(self, name: str, value: float) -> None:
        if math.isnan(value):
            return
        if name in self.gauges:
            self.gauges[name].update(value)
        else:
            add_gauge(self.gauges, name, GaugeNode(value), self._source)

    def add_metadata(self, key: str, value: str) -> None:
        self.metadata[key] = value

    def __getstate__(self) -> tuple[None, dict[str, Any]]:
        names = ("root", "start_time", "gauges", "metadata")
        return None, {name: getattr(self, name) for name in names}

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        TimerStack.__init__(self)
        for name, value in state[1].items():
            if name != "stack":  # open timers stay with the process that opened them
                setattr(self, name, value)


# For the rest of the package. As functions, they stay out of the class's public surface.


def calls_of(stack: TimerStack) -> CallStack:
    return stack._calls


def source_of_stack(stack: TimerStack) -> Source:
    return stack._source


def stack_with_account(account: Account) -> TimerStack:
    stack = TimerStack()
    stack._source.account = account
    return stack
