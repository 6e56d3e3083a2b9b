"""One call of one timer."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from otel_timers.timers.stack import TimerStack
    from otel_timers.tree.nodes import TimerNode


class Call:
    """Has no `__init__`, which would cost a fifth of a timer: whoever opens it fills it in."""

    __slots__ = ("end", "name", "node", "parent", "span", "stack", "start")

    name: str
    stack: TimerStack
    parent: Call  # the bottom of a stack is its own parent
    node: TimerNode
    start: float
    end: float | None  # None while open
    span: Any  # the observer's; None if the call has no span

    def add_time(self, elapsed: float) -> None:
        """Book the call on its node. Only the first booking counts."""
        if self.end is None:
            node = self.node
            node.total += elapsed
            node.count += 1
            self.end = self.start + elapsed

    def ancestry(self) -> Iterator[Call]:
        """This call and those around it, innermost first."""
        call = self
        while call.parent is not call:
            yield call
            call = call.parent


class Marker(Call):
    """A place on the stack from `TimerStack.push`. Its time is the caller's to add."""

    __slots__ = ()

    def add_time(self, elapsed: float) -> None:
        self.end = self.start + elapsed
