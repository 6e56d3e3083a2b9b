"""Copies of live trees in which each open timer counts once, with its time so far."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from time import perf_counter

from otel_timers.timers.call import Call, Marker
from otel_timers.timers.stack import TimerStack
from otel_timers.tree.document import Document, new_document, to_block
from otel_timers.tree.gauges import Gauges, copy_gauges, merge_into, unmerged_gauges
from otel_timers.tree.nodes import TimerNode, from_rows, merged_copies, subtract, to_rows


@dataclass
class Totals:
    root: TimerNode = field(default_factory=TimerNode)
    gauges: Gauges = field(default_factory=dict)
    metadata: dict[str, str] = field(default_factory=dict)

    def add(self, other: Totals) -> None:
        """Take in work that ran in parallel. The root's count is how many contributed."""
        if other.root.children:
            self.root.merge(other.root, is_parallel=True)
        self.add_gauges(other.gauges)

    def add_gauges(self, gauges: Gauges) -> None:
        merge_into(self.gauges, copy_gauges(gauges))

    def add_branch(self, name: str, parallel: Totals) -> None:
        """Hang a sum of parallel work below the root."""
        branch = parallel.root
        if branch.children:
            branch.total = sum(child.total for child in branch.children.values())
            while name in self.root.children:  # a timer of the program has this name
                name += "_"
            self.root.children[name] = branch
        self.add_gauges(parallel.gauges)

    def to_document(self) -> Document:
        gauges = {name: gauge.as_dict() for name, gauge in self.gauges.items()}
        return new_document(to_block(self.root), gauges, self.metadata)


def totals_of(stack: TimerStack, now: float | None = None) -> Totals:
    """Safe to call from any thread: it changes nothing and takes no lock."""
    metadata = stack.metadata.copy()
    if metadata:
        metadata["end_time_seconds"] = str(int(time.time()))
    root = _copy_with_open_calls(stack, perf_counter() if now is None else now)
    return Totals(root, copy_gauges(stack.gauges), metadata)


def unmerged_totals(stack: TimerStack, now: float | None = None) -> Totals:
    """`totals_of`, less what the program has merged into another tree by hand."""
    ledger = stack.root._ledger
    root = _copy_with_open_calls(stack, perf_counter() if now is None else now)
    if ledger.merged is not None:
        subtract(root, ledger.merged)
    else:
        subtract_merged_copy(root, ledger.owner, ledger.epoch)
    return Totals(root, unmerged_gauges(stack.gauges))


def subtract_merged_copy(root: TimerNode, owner: str | None, epoch: int) -> None:
    """Take out of `root` what was pickled from it and merged in this process."""
    if owner in merged_copies:
        merged_epoch, merged = merged_copies[owner]
        if merged_epoch == epoch:
            subtract(root, merged)
        elif merged_epoch > epoch:  # `root` is old news: its owner has sent later trees
            root.children.clear()


def _copy_with_open_calls(stack: TimerStack, now: float) -> TimerNode:
    open_calls: dict[TimerNode, list[Call]] = {}
    for call in {*stack._top.ancestry(), *stack._beside.calls()}:
        if not isinstance(call, Marker):
            open_calls.setdefault(call.node, []).append(call)
    originals: list[TimerNode] = []
    copies = from_rows(to_rows(stack.root, originals))
    for original, copy in zip(originals, copies, strict=True):
        if original in open_calls:
            copy.total, copy.count = _so_far(original, open_calls[original], now)
    copies[0].total, copies[0].count = max(0.0, now - stack.start_time), 1
    return copies[0]


def _so_far(node: TimerNode, calls: list[Call], now: float) -> tuple[float, int]:
    """If a call closes while we look, look again: it must count neither twice nor never."""
    while True:
        total, count = node.total, node.count
        still_open = [call for call in calls if call.end is None]
        if (total, count) == (node.total, node.count) or len(still_open) == len(calls):
            break
        calls = still_open
    total += sum(max(0.0, now - call.start) for call in still_open)
    return total, count + len(still_open)
