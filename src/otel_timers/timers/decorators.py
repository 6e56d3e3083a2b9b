"""`timed`: what it does with functions, descriptors, classes and other callable objects."""

from __future__ import annotations

import functools
import sys
import types
from collections.abc import Callable
from typing import Any, TypeVar, cast

from otel_timers.timers.stack import TimerStack
from otel_timers.timers.wrappers import in_compiled_code, wrap

FuncT = TypeVar("FuncT", bound=Callable[..., Any])


def timed(func: FuncT) -> FuncT:
    """Time every call of `func` under its qualified name.

    A coroutine is timed from its first step to its last. A generator is timed while it runs,
    not while its consumer does, and counts as one call.
    """
    return decorate(func, _name_of(func), None)


in_compiled_code(timed, lambda func: func)


def decorate(func: FuncT, name: str, stack: TimerStack | None) -> FuncT:
    return cast(FuncT, _decorate(func, name, stack))


def _decorate(target: Any, name: str, stack: TimerStack | None) -> Any:
    """The result is of the same kind as `target`, and so behaves the same in a class."""
    kind = type(target)
    if kind in (types.FunctionType, types.MethodType, types.BuiltinFunctionType):
        return wrap(target, name, stack)
    if issubclass(kind, staticmethod | classmethod):
        return kind(_decorate(target.__func__, name, stack))
    if issubclass(kind, property):
        return target.getter(wrap(target.fget, name, stack)) if target.fget else target
    if kind is functools.cached_property:
        return kind(wrap(target.func, name, stack))
    if kind in (functools.partial, functools.partialmethod):
        partial = kind(_decorate(target.func, name, stack), *target.args, **target.keywords)
        vars(partial).update(vars(target) | vars(partial))
        return partial
    if issubclass(kind, type) and not _is_importable(target):  # it is only now being defined
        return _time_construction(target, name, stack)
    if not callable(target):
        raise TypeError(f"cannot time {name}: expected something callable, not {kind.__name__}")
    return _TimedObject(target, name, stack)


def _name_of(target: Any) -> str:
    while not isinstance(name := getattr(target, "__qualname__", None), str):
        if isinstance(target, property):
            target = target.fget
        elif isinstance(
            target, functools.partial | functools.partialmethod | functools.cached_property
        ):
            target = target.func
        else:
            target = getattr(target, "__func__", type(target))
    return name


def _is_importable(target: Any) -> bool:
    found = sys.modules.get(getattr(target, "__module__", ""))
    for part in getattr(target, "__qualname__", "").split("."):
        found = getattr(found, part, None)
    return found is target


def _time_construction(kind: Any, name: str, stack: TimerStack | None) -> Any:
    """The class stays itself, so that `isinstance`, subclasses and pickles work."""
    has_no_init = kind.__init__ is object.__init__
    if getattr(kind.__new__ if has_no_init else kind.__init__, "_timed_as", None) == (kind, name):
        return kind
    if has_no_init and kind.__new__ is not object.__new__:  # as in a named tuple
        wrapper: Any = wrap(kind.__new__, name, stack)
        kind.__new__ = staticmethod(wrapper)
    else:

        @functools.wraps(kind.__init__)
        def inherited(self: Any, *args: Any, **kwargs: Any) -> None:
            super(kind, self).__init__(*args, **kwargs)

        kind.__init__ = wrapper = wrap(vars(kind).get("__init__", inherited), name, stack)
    wrapper._timed_as = kind, name  # noqa: SLF001
    return kind


class _TimedObject:
    """Stands in for a callable object, which is left as it is."""

    def __init__(self, target: Any, name: str, stack: TimerStack | None) -> None:
        vars(self).update(__wrapped__=target, __doc__=target.__doc__)
        vars(self).update(__module__=getattr(target, "__module__", None))
        vars(self).update(_timer=(name, stack), _timed_call=wrap(target, name, stack))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._timed_call(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """An object that binds as a method, as `lru_cache`'s does, goes on doing so."""
        binds = instance is not None and hasattr(type(self.__wrapped__), "__get__")
        return types.MethodType(self, instance) if binds else self

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.__wrapped__)

    def __instancecheck__(self, instance: object) -> bool:
        return isinstance(instance, self.__wrapped__)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self.__wrapped__, name, value)

    def __reduce__(self) -> Any:
        if _is_importable(self):
            return self.__qualname__
        return decorate, (self.__wrapped__, *self._timer)
