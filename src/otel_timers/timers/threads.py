"""Each thread's own stack, and the sum of those that the program has not merged by hand."""

from __future__ import annotations

import os
import threading
import weakref
from collections import deque

from otel_timers import background
from otel_timers.timers.call import local
from otel_timers.timers.observer import watch
from otel_timers.timers.snapshot import Totals, unmerged_totals
from otel_timers.timers.stack import TimerStack


class _Registry:
    def __init__(self) -> None:
        self.by_thread: dict[int, tuple[weakref.ref[threading.Thread], TimerStack]] = {}
        self.others: dict[TimerStack, None] = {}  # of all threads but the main one, in order
        self.gone: deque[TimerStack] = deque()  # whose Thread object no longer exists
        self.retired = Totals()
        self.lock = background.new_lock()

    def add(self, thread: threading.Thread, stack: TimerStack) -> None:
        key = id(thread)  # a subclass of Thread need not be hashable

        def forget(_: object = None) -> None:
            if entry := self.by_thread.pop(key, None):
                self.gone.append(entry[1])

        forget()  # threads started outside Python can share one Thread object
        self.by_thread[key] = weakref.ref(thread, forget), stack
        if thread is not threading.main_thread():
            self.others[stack] = None
        if self.lock.acquire(blocking=False):
            try:
                self.retire()
            finally:
                self.lock.release()

    def retire(self) -> None:
        """Sum up the stacks that nobody can ask for any more, so that memory stays flat."""
        while self.gone:
            stack = self.gone.popleft()
            self.others.pop(stack, None)
            totals = unmerged_totals(stack)
            self.retired.add(totals)
            if stack.root._ledger.merged is None and totals.root.children:
                stack.root._ledger.retired_into = self.retired.root


_registry = _Registry()


def thread_stack() -> TimerStack:
    """The calling thread's stack, made on first use."""
    stack: TimerStack | None = getattr(local, "stack", None)
    if stack is None:
        stack = local.stack = TimerStack()
        stack.root._ledger.owner = os.urandom(8).hex()
        _registry.add(threading.current_thread(), stack)
        watch.on_new_thread()
    return stack


def get_timer_stack_for_thread(t: threading.Thread) -> TimerStack | None:
    """The stack of `t`, running or ended, or None if it has used no timer."""
    entry = _registry.by_thread.get(id(t))
    return entry[1] if entry else None


def other_threads(now: float) -> Totals:
    """What all threads but the main one have timed and nobody has merged."""
    registry, totals = _registry, Totals()
    # Bounded, because a signal may have stopped the thread that holds the lock.
    locked = registry.lock.acquire(timeout=1)
    try:
        totals.add(registry.retired)
        for stack in registry.others.copy():
            totals.add(unmerged_totals(stack, now))
    finally:
        if locked:
            registry.lock.release()
    return totals


def after_fork() -> None:
    """A forked child starts from nothing: no totals and no open timers of its parent."""
    global _registry
    _registry = _Registry()
    if (inherited := vars(local).pop("stack", None)) is not None:
        inherited.reset()  # so that the timers open on it close without a trace
