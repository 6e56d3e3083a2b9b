"""The two private names of `mlagents_envs.timers` that public ML-Agents code uses."""

from __future__ import annotations

import copy
from collections.abc import Iterator, MutableMapping
from types import ModuleType
from typing import Any

from otel_timers.timers.stack import TimerStack
from otel_timers.timers.threads import own_stack, threads


class _ThreadStacks(MutableMapping[int, TimerStack]):
    """Each thread's stack by its id. Removing one resets it, so that its thread starts afresh."""

    def __getitem__(self, ident: int) -> TimerStack:
        return threads.stacks.by_ident()[ident]

    def __setitem__(self, ident: int, stack: TimerStack) -> None:
        raise TypeError("a thread's stack cannot be replaced; patch _get_thread_timer instead")

    def __delitem__(self, ident: int) -> None:
        self[ident].reset()

    def __iter__(self) -> Iterator[int]:
        return iter(threads.stacks.by_ident())

    def __len__(self) -> int:
        return len(threads.stacks.by_ident())

    def pop(self, ident: int, *default: Any) -> Any:
        if default and ident not in self:
            return default[0]
        removed = copy.copy(self[ident])
        del self[ident]
        return removed

    def popitem(self) -> tuple[int, TimerStack]:
        raise TypeError("stacks are only ever reset; use pop or clear")

    def clear(self) -> None:
        for stack in threads.stacks.by_ident().values():
            stack.reset()


class _PatchableModule(ModuleType):
    """Hears of a patch as it is made, so that no timer has to look for one."""

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "_get_thread_timer":
            threads.set_redirect(None if value is own_stack else value)


NAMES = {"_get_thread_timer": own_stack, "_thread_timer_stacks": _ThreadStacks()}


def add_private_names(module: ModuleType) -> None:
    if not isinstance(module, _PatchableModule):
        vars(module).update(NAMES)
        module.__class__ = _PatchableModule
