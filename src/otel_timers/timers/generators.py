"""Times a generator only while it runs, together with the timers that are open inside it."""

from __future__ import annotations

import sys
from collections.abc import AsyncGenerator, Awaitable
from itertools import takewhile
from time import perf_counter
from typing import Any

from otel_timers.timers.call import Call
from otel_timers.timers.stack import TimerStack, calls_of
from otel_timers.timers.threads import thread_stack


class Slices:
    """Entered each time the generator resumes, and left each time it yields or ends."""

    def __init__(self, name: str, stack: TimerStack | None) -> None:
        self._explicit_stack = stack
        self._own = Call()
        self._own.name = name
        self._paused: list[Call] = [self._own]  # outermost first
        self._has_run = False

    def __enter__(self) -> None:
        self._calls = calls_of(self._explicit_stack or thread_stack())
        for call in self._paused:
            self._calls.open(call, is_resumed=self._has_run)
        self._has_run = True

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        end, own, stack = perf_counter(), self._own, self._calls
        inside = list(stack.current().ancestry())
        if own not in inside:  # the generator has reset the timers
            inside = []
        calls = [*takewhile(lambda call: call is not own, inside), own]
        for call in calls:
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
