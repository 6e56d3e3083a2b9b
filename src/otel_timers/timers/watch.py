"""Which calls leave the short path, and who is told of them.

Nobody is told of most calls, which is what makes them cheap. The observer sees the opening of
each path's first calls and of any call after `hooks.due`, and the closing of calls that have a
span, failed, or were slow.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from otel_timers.core import Call, hooks
from otel_timers.system.diagnostics import describe, is_interruption, warn_once

if TYPE_CHECKING:
    from typing import Protocol

    SpanTree = Callable[[Call], Call]
    """Given the innermost timer, finds the call of other instrumentation's current span."""

    class Observer(Protocol):
        @property
        def due(self) -> float:
            """From this time on, the observer is told of every call that opens."""

        def opened(self, call: Call) -> None: ...

        def closed(self, call: Call, end: float, error: BaseException | None, inmost: bool) -> bool:
            """Returns whether the call has a recorded span, whose processor books the call.

            `inmost` is false for a call that closes out of order or in another task.
            """


FIRST_CALLS = 3
SLOW_SECONDS = 0.001
SLOW_FACTOR = 3.0  # times the path's mean


class Watch:
    """Timers read the attributes, and only the methods change them.

    The process (`runtime/process.py`) is the owner, and sets the observer and the callbacks.
    """

    __slots__ = ("_is_redirected", "observer", "on_new_stack", "on_next_call", "span_trees")

    def __init__(self) -> None:
        self._is_redirected = False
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

    def set_redirected(self, is_redirected: bool) -> None:
        """Whether timers go to another stack than their thread's, which the core cannot find."""
        self._is_redirected = is_redirected
        self.refresh()

    def add_span_tree(self, tree: SpanTree) -> None:
        if tree not in self.span_trees:
            self.span_trees += (tree,)
            self.refresh()

    def remove_span_tree(self, tree: SpanTree) -> None:
        """An inert one takes its place, so that open calls go on nesting by their context."""
        if tree in self.span_trees:
            others = [other for other in self.span_trees if other != tree]
            self.span_trees = tuple(others or [_same_call])

    def refresh(self) -> None:
        if self.span_trees or self._is_redirected or self.on_next_call:
            hooks.due = -math.inf
        else:
            hooks.due = observer.due if (observer := self.observer) else math.inf


def _same_call(call: Call) -> Call:
    return call


watch = Watch()


def absorb(error: BaseException) -> bool:
    """Turn the observer's failure into a warning. Returns False if the program must see it."""
    if isinstance(error, RecursionError):  # the program's own, and a warning would need more depth
        return True
    if is_interruption(error) or not isinstance(error, Exception):
        return False
    warn_once("span", f"could not record a span: {describe(error)}")
    return True
