"""Times a generator only while it runs, together with the timers that are open inside it."""

from __future__ import annotations

import sys
from collections.abc import AsyncGenerator, Awaitable
from itertools import takewhile
from time import perf_counter
from typing import Any

from otel_timers.core import Call
from otel_timers.timers.call import ancestry, blank_call, notes_of
from otel_timers.timers.stack import TimerStack, calls_of
from otel_timers.timers.threads import thread_stack


class Slices:
    """Entered each time the generator resumes, and left each time it yields or ends."""

    def __init__(self, name: str, stack: TimerStack | None) -> None:
        self._explicit_stack = stack
        self._own = blank_call(name)
        self._paused: list[Call] = [self._own]  # outermost first
        self._has_run = False
        # The frames are this method's, the wrapper's, and that of whoever first resumes it.
        driver = sys._getframe(1).f_back  # noqa: SLF001
        self._is_context_manager = driver and driver.f_globals.get("__name__") == "contextlib"

    def __enter__(self) -> None:
        if self._paused:
            self._calls = calls_of(self._explicit_stack or thread_stack())
        for call in self._paused:
            if self._has_run:
                notes = notes_of(call)
                notes.count, notes.is_pausing = 0, False
                notes.span, notes.span_name, notes.booked_inside = None, None, ()
            self._calls.open(call, is_resumed=self._has_run)
        self._has_run = True

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        end, own, stack = perf_counter(), self._own, self._calls
        inside = list(ancestry(stack.current()))
        if own not in inside:  # the generator has reset the timers
            inside = []
        calls = [*takewhile(lambda call: call is not own, inside), own]
        has_yielded = error is None
        if has_yielded and self._is_context_manager and len(calls) > 1:
            self._paused = []  # a timer around the `yield` is meant for the body of the `with`
            return
        for call in calls:
            notes_of(call).is_pausing = has_yielded
            stack.close(call, end, error)
        self._paused = calls[::-1]


def first_step(generator: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    """Start `generator` hidden from the event loop, so that only its wrapper closes it."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, lambda _: None)
    try:
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)
