"""One call of one timer. Every line here is paid for on each call: see benchmarks/calls.py."""

from __future__ import annotations

import threading
from asyncio import _get_running_loop
from collections.abc import Callable, Iterator
from time import perf_counter
from typing import TYPE_CHECKING, Any, TypeVar

from otel_timers.timers.observer import FIRST_CALLS, SLOW_SECONDS, count_call, watch

if TYPE_CHECKING:
    from otel_timers.timers.stack import TimerStack
    from otel_timers.tree.nodes import TimerNode

FuncT = TypeVar("FuncT", bound=Callable[..., Any])

local = threading.local()
"""Holds the thread's `stack`. Unlike a table of thread ids, it cannot pass a dead one's on."""


class Call:
    """A context manager with shortcuts for when there is nothing to do but count.

    It has no `__init__`, which would cost a fifth of a call: whoever opens it fills it in.
    """

    __slots__ = ("end", "name", "node", "parent", "span", "stack", "start")

    name: str
    stack: TimerStack
    parent: Call  # the bottom of a stack is its own parent
    node: TimerNode
    start: float
    end: float | None  # None while open
    span: Any  # the observer's; None if the call has no span

    def __enter__(self) -> TimerNode:
        try:
            stack: TimerStack = local.stack
        except AttributeError:
            from otel_timers.timers.threads import thread_stack  # which is built on this module

            stack = thread_stack()
        parent = stack._top
        node = parent.node.children.get(self.name)
        if node is None or node.count < FIRST_CALLS or _get_running_loop():
            return stack._open(self)
        self.start = start = perf_counter()
        if start > watch.due:
            return stack._open(self)
        count_call()
        self.stack = stack
        self.parent = parent
        self.node = node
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

    def add_time(self, elapsed: float) -> None:
        """Book the call on its node. Only the first booking counts."""
        if self.end is None:
            node = self.node
            node.total += elapsed
            node.count += 1
            self.end = self.start + elapsed

    def ancestry(self) -> Iterator[Call]:
        """This call and those around it, innermost first."""
        call = self
        while call.parent is not call:
            yield call
            call = call.parent


class _OnStack(Call):
    """A call that was given its stack."""

    __slots__ = ()

    def __enter__(self) -> TimerNode:
        return self.stack._open(self)


class Marker(Call):
    """A place on the stack from `TimerStack.push`. Its time is the caller's to add."""

    __slots__ = ()

    def add_time(self, elapsed: float) -> None:
        self.end = self.start + elapsed


def hierarchical_timer(name: str, timer_stack: TimerStack | None = None) -> Call:
    """Time a block, as `with hierarchical_timer("name") as node:`, or a function, as a decorator.

    The time goes to the child `name` of the innermost open timer.
    """
    if timer_stack is None:
        call = Call()
    else:
        call = _OnStack()
        call.stack = timer_stack
    call.name = name
    return call
