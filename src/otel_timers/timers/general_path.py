"""Where the core sends the timers that need more than counting."""

from __future__ import annotations

import copyreg

from otel_timers.core import Call, hooks, new_call
from otel_timers.timers.call import NO_NOTES, ancestry, notes_of
from otel_timers.timers.call_stack import CallStack, in_task
from otel_timers.timers.decorators import FuncT, decorate
from otel_timers.timers.stack import TimerStack, calls_of
from otel_timers.timers.threads import thread_stack
from otel_timers.timers.watch import SLOW_FACTOR, SLOW_SECONDS
from otel_timers.timers.wrappers import hierarchical_timer
from otel_timers.tree.nodes import TimerNode


def connect_core() -> None:
    hooks.node_type, hooks.in_task = TimerNode, in_task
    hooks.slow_seconds, hooks.slow_factor = SLOW_SECONDS, SLOW_FACTOR
    hooks.open, hooks.close, hooks.decorate = _open, _close, _decorate
    copyreg.pickle(Call, lambda timer: (hierarchical_timer, (timer.name, _stack_given_to(timer))))


def _open(timer: Call) -> TimerNode:
    stack = timer.stack
    if type(stack) is not CallStack:
        timer.notes = None
        return calls_of(stack or thread_stack()).open(timer)
    # A stored timer is entered again. Its own call serves once more, if nothing still needs it.
    notes, is_mine = timer.notes or NO_NOTES, stack is getattr(hooks.local, "calls", None)
    is_needed = timer.end is None or stack.open_under or notes.is_pausing
    if is_mine and not is_needed and notes.reentries is None:
        timer.stack = timer.notes = timer.end = None
        return timer.__enter__()
    call, notes = new_call(timer.name, stack.owner), notes_of(timer)
    if notes.reentries is None:
        notes.reentries = []
    node = call.__enter__()
    notes.reentries.append(call)
    return node


def _close(timer: Call, end: float, error: BaseException | None) -> None:
    call = timer
    if reentries := (timer.notes or NO_NOTES).reentries:
        here = ancestry(calls_of(_stack_given_to(timer) or thread_stack()).current())
        call = next((c for c in here if c is timer or c in reentries), reentries[-1])
        if call is timer and timer.end is not None:  # only the place where this task was made
            call = reentries[-1]
        if call is not timer:
            reentries.remove(call)
    call.stack.close(call, end, error)


def _decorate(timer: Call, func: FuncT) -> FuncT:
    return decorate(func, timer.name, _stack_given_to(timer))


def _stack_given_to(timer: Call) -> TimerStack | None:
    stack: TimerStack | None = timer.stack.owner if type(timer.stack) is CallStack else timer.stack
    return stack
