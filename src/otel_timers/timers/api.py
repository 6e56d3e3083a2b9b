"""The functions that act on the calling thread's stack, unless they are given another."""

from __future__ import annotations

from typing import Any

from otel_timers.timers.stack import TimerStack, source_of_stack
from otel_timers.timers.threads import thread_stack
from otel_timers.tree.gauges import GaugeNode, add_gauge
from otel_timers.tree.nodes import TimerNode


def set_gauge(name: str, value: float, timer_stack: TimerStack | None = None) -> None:
    """Update the gauge `name`, creating it if needed. NaN is ignored."""
    (timer_stack or thread_stack()).set_gauge(name, value)


def merge_gauges(gauges: dict[str, GaugeNode], timer_stack: TimerStack | None = None) -> None:
    """Take in the gauges of another stack."""
    stack = timer_stack or thread_stack()
    for name, gauge in gauges.copy().items():
        add_gauge(stack.gauges, name, gauge, source_of_stack(stack))


def add_metadata(key: str, value: str, timer_stack: TimerStack | None = None) -> None:
    """Set an entry of the JSON's `metadata`."""
    (timer_stack or thread_stack()).add_metadata(key, value)


def get_timer_tree(timer_stack: TimerStack | None = None) -> dict[str, Any]:
    """The timers JSON as dictionaries. A timer that is still open has no time in it yet."""
    return (timer_stack or thread_stack()).get_timing_tree()


def get_timer_root(timer_stack: TimerStack | None = None) -> TimerNode:
    """The root node, to send to another process or to merge."""
    return (timer_stack or thread_stack()).get_root()


def reset_timers(timer_stack: TimerStack | None = None) -> None:
    """Start a new tree, with no gauges and the default metadata."""
    (timer_stack or thread_stack()).reset()
