"""Times a generator only while it runs, together with the timers that are open inside it."""

from __future__ import annotations

import sys
from collections.abc import AsyncGenerator, Awaitable
from itertools import takewhile
from time import perf_counter
from typing import Any

from otel_timers.timers.call import Call, hierarchical_timer
from otel_timers.timers.stack import TimerStack
from otel_timers.timers.threads import thread_stack


class Slices:
    """Entered each time the generator resumes, and left each time it yields or ends."""

    def __init__(self, name: str, stack: TimerStack | None) -> None:
        self._explicit_stack = stack
        self._own: Call = hierarchical_timer(name)
        self._paused: list[Call] = [self._own]  # outermost first
        self._has_run = False

    def __enter__(self) -> None:
        stack = self._explicit_stack or thread_stack()
        for call in self._paused:
            node = stack._open(call)
            if self._has_run:
                node.count -= 1  # it was counted when it paused, and will be again
        self._has_run = True

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        end, own = perf_counter(), self._own
        stack = own.stack
        inside = list(stack._current().ancestry())
        if own not in inside:  # the generator has reset the timers
            inside = []
        calls = [*takewhile(lambda call: call is not own, inside), own]
        for call in calls:
            stack._close(call, end, error)
        self._paused = calls[::-1]


def first_step(generator: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    """Start `generator` unknown to the event loop, which would close it beside its wrapper."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, lambda _: None)
    try:
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)
