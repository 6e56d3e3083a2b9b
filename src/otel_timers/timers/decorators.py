"""`hierarchical_timer` and `timed`, with a wrapper for each kind of function.

cloudpickle copies a wrapper together with the globals that it names, so wrappers name only
classes and functions, which it can import instead.
"""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any, TypeVar, cast

from otel_timers.timers.context_timer import ContextTimer
from otel_timers.timers.generators import Slices, first_step
from otel_timers.timers.stack import TimerStack, calls_of
from otel_timers.tree.nodes import TimerNode

FuncT = TypeVar("FuncT", bound=Callable[..., Any])
_Function = Callable[..., Any]


class Timer(ContextTimer):
    """A context manager that is also a decorator."""

    __slots__ = ()

    def __call__(self, func: FuncT) -> FuncT:
        return decorate(func, self.name, None)


class _TimerOnStack(Timer):
    __slots__ = ("timer_stack",)

    timer_stack: TimerStack

    def __enter__(self) -> TimerNode:
        return calls_of(self.timer_stack).open(self)

    def __call__(self, func: FuncT) -> FuncT:
        return decorate(func, self.name, self.timer_stack)


def hierarchical_timer(name: str, timer_stack: TimerStack | None = None) -> Timer:
    """Time a block, as `with hierarchical_timer("name") as node:`, or a function, as a decorator.

    The time goes to the child `name` of the innermost open timer.
    """
    if timer_stack is None:
        timer = Timer()
    else:
        timer = _TimerOnStack()
        timer.timer_stack = timer_stack
    timer.name = name
    return timer


def timed(func: FuncT) -> FuncT:
    """Time every call of `func` under its qualified name.

    A coroutine is timed from its first step to its last. A generator is timed while it runs,
    not while its consumer does, and counts as one call.
    """
    return decorate(func, getattr(func, "__qualname__", type(func).__qualname__), None)


def decorate(func: FuncT, name: str, stack: TimerStack | None) -> FuncT:
    if inspect.iscoroutinefunction(func):
        wrapper = _coroutine(func, name, stack)
    elif inspect.isasyncgenfunction(func):
        wrapper = _async_generator(func, name, stack)
    elif inspect.isgeneratorfunction(func):
        wrapper = _generator(func, name, stack)
    else:
        wrapper = _function(func, name, stack)
    return cast(FuncT, functools.wraps(func)(wrapper))


def _function(func: _Function, name: str, stack: TimerStack | None) -> _Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        # `with hierarchical_timer(name, stack)`, spelled out: a fifth faster.
        timer = Timer() if stack is None else hierarchical_timer(name, stack)
        timer.name = name
        timer.__enter__()
        try:
            result = func(*args, **kwargs)
            timer.__exit__(None, None, None)  # in here, in case a signal cuts it short
        except BaseException as error:
            timer.__exit__(None, error, None)
            raise
        return result

    return wrapper


def _coroutine(func: _Function, name: str, stack: TimerStack | None) -> _Function:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        with hierarchical_timer(name, stack):
            return await func(*args, **kwargs)

    return wrapper


def _generator(func: _Function, name: str, stack: TimerStack | None) -> _Function:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        inner, running = func(*args, **kwargs), Slices(name, stack)
        resume, argument = inner.send, None
        while True:
            try:
                with running:
                    item = [resume(argument)]
            except StopIteration as stop:
                return stop.value
            try:
                resume, argument = inner.send, (yield item.pop())  # keeps no item alive
            except BaseException as error:  # GeneratorExit too: cleaning up is work
                resume, argument = inner.throw, error

    flags = getattr(getattr(func, "__code__", None), "co_flags", 0)
    return types.coroutine(wrapper) if flags & inspect.CO_ITERABLE_COROUTINE else wrapper


def _async_generator(func: _Function, name: str, stack: TimerStack | None) -> _Function:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        inner, running = func(*args, **kwargs), Slices(name, stack)
        step = first_step(inner)
        while True:
            try:
                with running:
                    item = [await step]
            except StopAsyncIteration:
                return
            try:
                step = inner.asend((yield item.pop()))
            except BaseException as error:
                step = inner.athrow(error)

    return wrapper
