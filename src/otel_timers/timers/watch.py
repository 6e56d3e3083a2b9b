"""Which calls leave the short path, and who is told of them.

Nobody is told of most calls, which is what makes them cheap. The observer sees the opening of
each node's first calls and of any call after `watch.due`, and the closing of calls that have a
span, failed, or took over `SLOW_SECONDS`.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Protocol

from otel_timers.system.diagnostics import describe, is_interruption, warn_once
from otel_timers.timers.call import Call

FIRST_CALLS = 3
SLOW_SECONDS = 0.001

SpanTree = Callable[[Call], Call]
"""Given the innermost timer, finds the call of other instrumentation's current span."""


class Observer(Protocol):
    @property
    def due(self) -> float:
        """From this time on the timers' clock, the observer is told of every call that opens."""

    def opened(self, call: Call) -> None: ...

    def closed(self, call: Call, end: float, error: BaseException | None, inmost: bool) -> None:
        """`inmost` is false for a call that closes out of order or in another task."""


class Watch:
    """Timers read the attributes, and only the methods change them.

    The process (`runtime/process.py`) is the owner, and sets the observer and the callbacks.
    """

    __slots__ = ("_sees_all", "due", "observer", "on_new_stack", "on_next_call", "span_trees")

    def __init__(self) -> None:
        self._sees_all = False
        self.span_trees: tuple[SpanTree, ...] = ()
        self.reset(lambda: None)

    def reset(self, on_new_stack: Callable[[], None]) -> None:
        self.on_new_stack = on_new_stack
        self.on_next_call: Callable[[], None] | None = None
        self.observe(None)

    def observe(self, observer: Observer | None) -> None:
        self.observer = observer
        self.refresh()

    def before_next_call(self, callback: Callable[[], None] | None) -> None:
        self.on_next_call = callback
        self.refresh()

    def close_short_path(self) -> None:
        """For good: calls now nest by their context, which the short path does not read."""
        self._sees_all = True
        self.refresh()

    def add_span_tree(self, tree: SpanTree) -> None:
        if tree not in self.span_trees:
            self.span_trees += (tree,)
            self.close_short_path()

    def remove_span_tree(self, tree: SpanTree) -> None:
        self.span_trees = tuple(other for other in self.span_trees if other != tree)

    def refresh(self) -> None:
        if self._sees_all or self.on_next_call:
            self.due = -math.inf
        else:
            self.due = observer.due if (observer := self.observer) else math.inf


watch = Watch()

_calls = itertools.count()
count_call = _calls.__next__
_readings = itertools.count()


def calls_so_far() -> int:
    return next(_calls) - next(_readings)  # reading a counter advances it


def absorb(error: BaseException) -> bool:
    """Turn the observer's failure into a warning. Returns False if the program must see it."""
    if isinstance(error, RecursionError):  # the program's own, and a warning would need more depth
        return True
    if is_interruption(error) or not isinstance(error, Exception):
        return False
    warn_once("span", f"could not record a span: {describe(error)}")
    return True
