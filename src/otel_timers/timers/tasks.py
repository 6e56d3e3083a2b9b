"""Calls that are open side by side, as those of an event loop's tasks are."""

from __future__ import annotations

import sys
from asyncio import _get_running_loop
from collections import defaultdict
from contextvars import ContextVar, Token

from otel_timers.timers.call import Call
from otel_timers.timers.watch import watch
from otel_timers.tree.nodes import TimerNode

# A task inherits its creator's cell. It is mutable, so that a call which closes in
# another task can still step out of the task that opened it.
Cell = list[Call]


def trio_is_running() -> bool:
    """Too slow to ask on the short path, so Trio closes that path for good."""
    if _get_running_loop() is None and sys.get_asyncgen_hooks().firstiter is not None:
        watch.close_short_path()
        return True
    return False


class SideBySide:
    """One stack's open calls outside its thread's single line of calls."""

    def __init__(self) -> None:
        self.current: ContextVar[Cell | None] = ContextVar("otel_timers", default=None)
        self.entered: dict[Call, tuple[Cell, Token[Cell | None]]] = {}
        self.open_under: defaultdict[TimerNode, set[Call]] = defaultdict(set)

    def add(self, call: Call) -> None:
        siblings = self.open_under[call.parent.node]
        siblings.add(call)
        if len(siblings) > 1:  # among more than two, the others are marked already
            for sibling in siblings.copy() if len(siblings) == 2 else (call,):
                sibling.node.is_parallel = True

    def remove(self, call: Call) -> None:
        self.open_under[call.parent.node].discard(call)

    def step_out(self, call: Call) -> bool:
        """Take a call out of the task that entered it. Returns whether that task is running."""
        cell, token = self.entered.pop(call)
        current = self.current.get()
        if current is cell or (current and call in current[0].ancestry()):
            try:
                self.current.reset(token)
                return True
            except ValueError:  # the token of another task
                pass
        cell[0] = call.parent
        return False

    def calls(self) -> list[Call]:
        return [call for calls in self.open_under.copy().values() for call in calls.copy()]
