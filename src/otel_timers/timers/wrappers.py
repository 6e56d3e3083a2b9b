"""`hierarchical_timer`, and a wrapper for each kind of function.

A wrapper is a Python function, as `inspect`, cloudpickle and `torch.compile` need it to be.
cloudpickle copies it together with the globals that it names, so it names only classes and
functions, which cloudpickle can import instead.
"""

from __future__ import annotations

import functools
import sys
import types
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import nullcontext
from typing import Any

from otel_timers.core import Call, as_factory, new_call
from otel_timers.timers.stack import TimerStack

Function = Callable[..., Any]

# Flags of code objects. `inspect` has them too, but is slow to import.
_GENERATOR, _COROUTINE, _ITERABLE_COROUTINE, _ASYNC_GENERATOR = 0x20, 0x80, 0x100, 0x200


@as_factory
def hierarchical_timer(name: str, timer_stack: TimerStack | None = None) -> Call:
    """Time a block, as `with hierarchical_timer("name") as node:`, or a function, as a decorator.

    The time goes to the child `name` of the innermost open timer.
    """
    return new_call(name, timer_stack)


@as_factory
def _timer_unless_compiled(name: str, timer_stack: TimerStack | None = None) -> Call | None:
    """For the wrappers. In compiled code it gives None, and they call the function directly."""
    return new_call(name, timer_stack)


def in_compiled_code(function: Function, substitute: Function) -> None:
    """Have `torch.compile` trace `substitute` instead. Asking torch would cost every call."""
    vars(function)["_torchdynamo_inline"] = substitute


in_compiled_code(hierarchical_timer, lambda name, timer_stack=None: nullcontext())
in_compiled_code(_timer_unless_compiled, lambda name, timer_stack: None)


def wrap(func: Function, name: str, stack: TimerStack | None) -> Function:
    flags = _flags(func)
    is_global = type(func) is types.FunctionType and "<" not in func.__qualname__
    if is_reloadable := is_global and "IPython" in sys.modules:
        # IPython's autoreload gives an old wrapper the new one's defaults, but not its closure.

        def latest(*args: Any, **kwargs: Any) -> Any:
            return wrapper.__defaults__[0](*args, **kwargs)

    make = _WRAPPERS.get(flags & (_GENERATOR | _COROUTINE | _ASYNC_GENERATOR), _function)
    wrapper: Any = functools.wraps(func)(make(latest if is_reloadable else func, name, stack))
    if is_reloadable:
        wrapper.__defaults__ = (func,)
    # `torch.compile` limits the compilations of each code object, so wrappers must not share one.
    own_flags = wrapper.__code__.co_flags | (flags & _ITERABLE_COROUTINE)
    wrapper.__code__ = wrapper.__code__.replace(co_flags=own_flags)
    wrapped: Function = wrapper
    return wrapped


def _flags(func: Any) -> int:
    """Those of the code that a call of `func` runs."""
    inspect = sys.modules.get("inspect")  # a function can be marked as a coroutine only through it
    if inspect and inspect.iscoroutinefunction(func):
        return _COROUTINE
    code = getattr(func, "__code__", None) or getattr(type(func).__call__, "__code__", None)
    return code.co_flags if isinstance(code, types.CodeType) else 0


def _function(func: Function, name: str, stack: TimerStack | None) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        timer = _timer_unless_compiled(name, stack)
        if timer is None:
            return func(*args, **kwargs)
        try:  # `with`, spelled out, so that a signal at either end cannot leave the timer open
            timer.__enter__()
            result = func(*args, **kwargs)
            timer.__exit__(None, None, None)
        except BaseException as error:
            if timer.stack is not stack:  # it has been entered
                timer.__exit__(None, error, None)
            raise
        return result

    return wrapper


def _coroutine(func: Function, name: str, stack: TimerStack | None) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        with hierarchical_timer(name, stack):
            inner = func(*args, **kwargs)
            del args, kwargs
            return await inner

    return wrapper


# The generators' wrappers pass values through a list, so that their frames keep none alive.


def _generator(func: Function, name: str, stack: TimerStack | None) -> Function:
    from otel_timers.timers.generators import Slices

    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        if _timer_unless_compiled(name, stack) is None:
            return (yield from func(*args, **kwargs))
        inner, running = func(*args, **kwargs), Slices(name, stack)
        del args, kwargs
        resume = inner.send
        passing: list[Any] = [None]
        while True:
            try:
                with running:
                    passing.append(resume(passing.pop()))
            except StopIteration as stop:
                return stop.value
            try:
                passing.append((yield passing.pop()))
                resume = inner.send
            except BaseException as error:  # GeneratorExit too: cleaning up is work
                resume, passing = inner.throw, [error]

    return wrapper


def _async_generator(func: Function, name: str, stack: TimerStack | None) -> Function:
    from otel_timers.timers.generators import Slices, first_step

    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        inner, running = func(*args, **kwargs), Slices(name, stack)
        del args, kwargs
        passing = [first_step(inner)]
        while True:
            try:
                with running:
                    passing.append(await passing.pop())
            except StopAsyncIteration:
                return
            try:
                passing.append(inner.asend((yield passing.pop())))
            except BaseException as error:
                passing.append(inner.athrow(error))

    return wrapper


_WRAPPERS = {_GENERATOR: _generator, _COROUTINE: _coroutine, _ASYNC_GENERATOR: _async_generator}
