"""Follows a span's `update_name`: its call moves in the tree, with all that ran inside it."""

from __future__ import annotations

from otel_timers.core import Call
from otel_timers.timers.call import ancestry, notes_of
from otel_timers.timers.statistics import PathStats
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
    stack, above, old = call.stack, call.parent.node, call.node
    if (new := above.get_child(name)) is old:
        return
    nodes: list[TimerNode] = []
    rows = to_rows(old, nodes)
    paths = {old: tuple[str, ...]()}
    for node, (parent, child_name, *_) in zip(nodes[1:], rows[1:], strict=True):
        paths[node] = (*paths[nodes[parent]], child_name)

    def counterpart(node: TimerNode) -> TimerNode:
        found = new
        for part in paths[node]:
            found = found.get_child(part)
        found.is_parallel |= node.is_parallel
        return found

    for node, (total, count) in notes.booked_inside[-1].copy().items():
        if node in paths:
            target = counterpart(node)
            node.total, node.count = max(0.0, node.total - total), node.count - count
            target.total, target.count = target.total + total, target.count + count
            for booked in notes.booked_inside:
                for key, sign in ((node, -1), (target, 1)):
                    before = booked.get(key, (0.0, 0))
                    booked[key] = before[0] + sign * total, before[1] + sign * count

    open_calls = stack.open_calls()
    inside = [c for c in open_calls if c.node in paths and call in ancestry(c)]
    beside = [c for c in inside if c in stack.open_under.get(c.parent.node, ())]
    for other in beside:
        stack.remove_sibling(other)
    stats: PathStats = call.stats.outer.child(name)
    for other in inside:
        other.stats = stats
        for part in paths[other.node]:
            other.stats = other.stats.child(part)
        other.node = counterpart(other.node)
    for other in beside:
        stack.add_sibling(other)

    in_use = {c.node for c in open_calls}
    for node, (parent, child_name, *_) in reversed(list(zip(nodes, rows, strict=True))):
        if not (node.count or node.children or node in in_use):
            stack.open_under.pop(node, None)
            if parent >= 0:
                remove_leaf(nodes[parent], child_name)
            elif old_name := next((n for n, c in above.children.copy().items() if c is old), None):
                remove_leaf(above, old_name)
