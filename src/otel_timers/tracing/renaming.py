"""Follows a span's `update_name`: its call moves in the tree, with all that ran inside it."""

from __future__ import annotations

from functools import reduce

from otel_timers.core import Call
from otel_timers.timers.call import ancestry, notes_of
from otel_timers.timers.statistics import PathStats
from otel_timers.tree.document import Path
from otel_timers.tree.nodes import TimerNode, remove_leaf, to_rows


def allow_renaming(call: Call, span_name: str) -> None:
    """Other calls share the call's nodes, so its own part of them has to be noted."""
    notes = notes_of(call)
    notes.booked_inside += ({},)
    notes.span_name = span_name


def follow_name(call: Call, name: str) -> None:
    """Statistics only grow, so those of the calls that have already ended stay where they are."""
    notes = notes_of(call)
    if notes.span_name in (None, name):
        return
    notes.span_name = name
    if (new := call.parent.node.get_child(name)) is not call.node:
        move = _Move(call, new)
        move.booked_calls()
        move.open_calls(call.stats.outer.child(name))
        move.remove_emptied_nodes()


class _Move:
    def __init__(self, call: Call, new: TimerNode) -> None:
        self._call, self._old, self._new = call, call.node, new
        self._open: list[Call] = call.stack.open_calls()
        self._nodes: list[TimerNode] = []
        self._rows = to_rows(self._old, self._nodes)
        self._paths: dict[TimerNode, Path] = {self._old: ()}
        for node, (parent, name, *_) in zip(self._nodes[1:], self._rows[1:], strict=True):
            self._paths[node] = (*self._paths[self._nodes[parent]], name)

    def booked_calls(self) -> None:
        around = notes_of(self._call).booked_inside
        for node, (total, count) in around[-1].copy().items():
            if node in self._paths:
                for changed, sign in ((node, -1), (self._counterpart(node), 1)):
                    changed.total = max(0.0, changed.total + sign * total)
                    changed.count += sign * count
                    for booked in around:
                        seconds, calls = booked.pop(changed, (0.0, 0))
                        if sign > 0 or calls > count:  # or a long span would keep removed nodes
                            booked[changed] = seconds + sign * total, calls + sign * count

    def open_calls(self, stats: PathStats) -> None:
        stack = self._call.stack
        inside = [c for c in self._open if c.node in self._paths and self._call in ancestry(c)]
        beside = [c for c in inside if c in stack.open_under.get(c.parent.node, ())]
        for call in beside:
            stack.remove_sibling(call)
        for call in inside:
            call.stats = reduce(
                lambda outer, name: outer.child(name), self._paths[call.node], stats
            )
            call.node = self._counterpart(call.node)
        for call in beside:
            stack.add_sibling(call)

    def remove_emptied_nodes(self) -> None:
        above, in_use = self._call.parent.node, {call.node for call in self._open}
        for node, (parent, *_) in reversed(list(zip(self._nodes, self._rows, strict=True))):
            if not (node.count or node.children or node in in_use):
                self._call.stack.open_under.pop(node, None)
                remove_leaf(self._nodes[parent] if parent >= 0 else above, node)

    def _counterpart(self, node: TimerNode) -> TimerNode:
        found = reduce(lambda above, name: above.get_child(name), self._paths[node], self._new)
        found.is_parallel |= node.is_parallel
        return found
