"""One call of one timer."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Protocol

from otel_timers.timers.statistics import PathStats
from otel_timers.tree.nodes import TimerNode


class Stack(Protocol):
    """What a call needs of the `CallStack` that it is open on."""

    top: Call

    def open(self, call: Call) -> TimerNode: ...

    def close(self, call: Call, end: float, error: BaseException | None) -> None: ...


class Call:
    """Filled in when opened. An `__init__` would cost a fifth of a call."""

    __slots__ = ("end", "name", "node", "parent", "span", "stack", "start", "stats")

    name: str
    stack: Stack
    parent: Call  # the bottom of a stack is its own parent
    node: TimerNode
    stats: PathStats
    start: float
    end: float | None  # None while open
    span: Any  # the observer's; None if the call has no span

    def book(self, elapsed: float) -> None:
        """Add the call to its node and its statistics. Only the first booking counts."""
        if self.end is None:
            node, stats = self.node, self.stats
            if elapsed > stats.max:
                stats.max = elapsed
            # No branch from here on: Python 3.10 can switch threads at one, and a reader would
            # then see the call both counted and open.
            node.total += elapsed
            node.count += 1
            stats.total += elapsed
            stats.count += 1
            self.end = self.start + elapsed

    def ancestry(self) -> Iterator[Call]:
        """This call and those around it, innermost first."""
        call = self
        while call.parent is not call:
            yield call
            call = call.parent


class Marker(Call):
    """A place on the stack from `TimerStack.push`. The program adds its time."""

    __slots__ = ()

    def book(self, elapsed: float) -> None:
        self.end = self.start + elapsed
