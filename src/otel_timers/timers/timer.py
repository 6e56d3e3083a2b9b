"""`hierarchical_timer`. Every line here is paid for on each call: see benchmarks/calls.py."""

from __future__ import annotations

from asyncio import _get_running_loop
from collections.abc import Callable
from time import perf_counter
from typing import Any, TypeVar

from otel_timers.timers.call import Call
from otel_timers.timers.observer import FIRST_CALLS, SLOW_SECONDS, count_call, watch
from otel_timers.timers.stack import TimerStack
from otel_timers.timers.threads import local, thread_stack
from otel_timers.tree.nodes import TimerNode

FuncT = TypeVar("FuncT", bound=Callable[..., Any])


class Timer(Call):
    """A call as a context manager, with shortcuts for when there is nothing to do but count."""

    __slots__ = ()

    def __enter__(self) -> TimerNode:
        try:
            stack: TimerStack = local.stack
        except AttributeError:
            stack = thread_stack()
        parent = stack._top
        node = parent.node.children.get(self.name)
        start = perf_counter()
        if node is None or node.count < FIRST_CALLS or start > watch.due or _get_running_loop():
            return self._open_on(stack)
        count_call()
        self.stack = stack
        self.parent = parent
        self.node = node
        self.start = start
        self.end = self.span = None
        stack._top = self
        return node

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        end = perf_counter()
        elapsed = end - self.start
        stack = self.stack
        if stack._top is self and self.span is None and error is None and elapsed < SLOW_SECONDS:
            node = self.node
            node.total += elapsed
            node.count += 1
            self.end = end
            stack._top = self.parent
        else:
            stack._close(self, end, error)

    def __call__(self, func: FuncT) -> FuncT:
        from otel_timers.timers.decorators import decorate  # which is built on this module

        return decorate(func, self.name, self.stack if isinstance(self, _OnStack) else None)

    def _open_on(self, stack: TimerStack) -> TimerNode:
        if self is stack._top:
            raise RuntimeError(f"timer {self.name!r} is already open; make a new one to nest it")
        self.stack = stack
        return stack._open(self)


class _OnStack(Timer):
    """A timer that was given its stack."""

    __slots__ = ()

    def __enter__(self) -> TimerNode:
        return self._open_on(self.stack)


def hierarchical_timer(name: str, timer_stack: TimerStack | None = None) -> Timer:
    """Time a block, as `with hierarchical_timer("name") as node:`, or a function, as a decorator.

    The time goes to the child `name` of the innermost open timer.
    """
    if timer_stack is None:
        timer = Timer()
    else:
        timer = _OnStack()
        timer.stack = timer_stack
    timer.name = name
    return timer
