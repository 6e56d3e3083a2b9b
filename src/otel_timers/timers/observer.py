"""The seam between timers and tracing: which calls tracing gets to see.

Most calls are seen by nobody, which is what makes them cheap. The observer sees the opening
of each node's first calls and of any call after `watch.due`, and the closing of calls that
have a span, failed, or took over `SLOW_SECONDS`.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from otel_timers.diagnostics import describe, is_interruption, warn_once

if TYPE_CHECKING:
    from otel_timers.timers.call import Call

FIRST_CALLS = 3
SLOW_SECONDS = 0.001


class Observer(Protocol):
    def opened(self, call: Call) -> None: ...

    def closed(self, call: Call, end: float, error: BaseException | None, inmost: bool) -> None:
        """`inmost` is false for a call that closes out of order or in another task."""


class Watch:
    __slots__ = ("due", "no_shortcuts", "observer", "on_new_thread", "span_trees")

    def __init__(self) -> None:
        self.no_shortcuts = False
        self.due = math.inf
        self.observer: Observer | None = None
        self.on_new_thread: Callable[[], None] = lambda: None
        # Each finds the call that stands for the current span of other instrumentation.
        self.span_trees: list[Callable[[Call], Call]] = []

    def wake_at(self, due: float) -> None:
        self.due = -math.inf if self.no_shortcuts else due


watch = Watch()

_calls = itertools.count()
count_call = _calls.__next__
_readings = itertools.count()


def calls_so_far() -> int:
    return next(_calls) - next(_readings)  # reading a counter advances it


def absorb(error: BaseException) -> bool:
    """Turn the observer's failure into a warning. Returns False if the program must see it."""
    if isinstance(error, RecursionError):  # the program's own depth; no room to say so
        return True
    if is_interruption(error) or not isinstance(error, Exception):
        return False
    warn_once("span", f"could not record a span: {describe(error)}")
    return True
