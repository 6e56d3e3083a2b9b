"""Each thread's own stack."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from otel_timers.core import hooks
from otel_timers.timers.per_thread import PerThread
from otel_timers.timers.stack import TimerStack, calls_of, stack_with_account
from otel_timers.timers.statistics import statistics
from otel_timers.timers.watch import watch
from otel_timers.tree.handmerge import ledger

if TYPE_CHECKING:
    from otel_timers.timers.thread_trees import ThreadTrees


class Threads:
    def __init__(self) -> None:
        self.redirect: Callable[[], TimerStack] | None = None
        self._begin()

    def reset(self) -> None:
        """A forked child starts from nothing: no totals and no open timers of its parent."""
        inherited = self.stacks.mine() if hooks.local else None
        self._begin()
        if inherited is not None:
            inherited.reset()  # so that the timers open on it are not booked in the child

    def set_redirect(self, find_stack: Callable[[], TimerStack] | None) -> None:
        """Have `find_stack` give the stack that is used in place of each thread's own."""
        self.redirect = find_stack
        watch.set_redirected(find_stack is not None)

    @property
    def trees(self) -> ThreadTrees:
        if not self._trees:
            from otel_timers.timers.thread_trees import ThreadTrees

            self._trees.append(ThreadTrees(self.stacks))
        return self._trees[0]  # the same one, even if two threads got here at once

    def _begin(self) -> None:
        self.stacks: PerThread[TimerStack] = PerThread(lambda stack: self.trees.retire(stack))
        self._trees: list[ThreadTrees] = []
        hooks.local = None


threads = Threads()


def thread_stack() -> TimerStack:
    """The stack for timers that are given none."""
    return own_stack() if threads.redirect is None else threads.redirect()


def own_stack() -> TimerStack:
    """The calling thread's stack, made on first use."""
    stack: TimerStack | None = getattr(hooks.local, "value", None)
    if stack is None:
        stack = stack_with_account(ledger.open_account())
        calls = calls_of(stack)
        calls.owner, calls.bottom.stats = None, statistics.of_this_thread()
        hooks.local = threads.stacks.local
        threads.stacks.add(stack)
        hooks.local.calls = calls
        watch.on_new_stack()
    return stack


def get_timer_stack_for_thread(t: threading.Thread) -> TimerStack | None:
    """The stack of `t`, running or ended, or None if it has used no timer."""
    return threads.stacks.get(t)
