"""Reads a live stack from any thread, with no lock. An open timer counts once, up to now."""

from __future__ import annotations

from collections.abc import Iterable

from otel_timers.core import Call
from otel_timers.timers.call import NO_NOTES
from otel_timers.timers.stack import TimerStack, calls_of
from otel_timers.timers.statistics import PathStats, SoFar
from otel_timers.tree.nodes import TimerNode, to_rows
from otel_timers.tree.rows import Rows, plain


def read_tree(stack: TimerStack, now: float, *, count_open: bool = True) -> Rows:
    """Without `count_open`, open timers add their time but not their count."""
    root, start = stack.root, stack.start_time
    open_calls: dict[TimerNode, list[Call]] = {}
    for call in calls_of(stack).open_calls():
        open_calls.setdefault(call.node, []).append(call)
    nodes: list[TimerNode] = []
    rows = to_rows(root, nodes)
    for number, node in enumerate(nodes if open_calls else ()):
        if node in open_calls:
            parent, name, _, _, is_parallel = rows[number]
            total, count = _so_far(node, open_calls[node], now, count_open)
            rows[number] = parent, name, total, count, is_parallel
    rows[0] = -1, "", max(0.0, now - start), 1, root.is_parallel
    return plain(rows)


def read_open_paths(calls: Iterable[Call], now: float, *, count_open: bool = True) -> SoFar:
    by_path: dict[PathStats, list[Call]] = {}
    for call in calls:
        by_path.setdefault(call.stats, []).append(call)
    return {stats: _so_far(stats, group, now, count_open) for stats, group in by_path.items()}


def _so_far(
    sums: TimerNode | PathStats, calls: list[Call], now: float, count_open: bool
) -> tuple[float, int]:
    """If a call closes during the reading, read again, so that the call counts exactly once."""
    while True:
        total, count = sums.total, sums.count
        still_open = [call for call in calls if call.end is None]
        if (total, count) == (sums.total, sums.count) or len(still_open) == len(calls):
            break
        calls = still_open
    total += sum(max(0.0, now - call.start) for call in still_open)
    return total, count + count_open * sum((c.notes or NO_NOTES).count for c in still_open)
