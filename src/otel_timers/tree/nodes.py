"""The tree of totals. Nothing here recurses, so depth never meets Python's recursion limit."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from otel_timers.diagnostics import warn_once

MAX_PATHS = 20_000
MAX_DEPTH = 600
OVERFLOW = "(overflow)"

Row = tuple[int, str, float, int, bool]
"""One node, flattened: its parent's row number, name, total, count and is_parallel."""

merged_copies: dict[str, tuple[int, TimerNode]] = {}
"""By owner: the epoch and root of the latest pickled tree that was merged in this process."""


class Ledger:
    """What the nodes of one tree share: its size, and how much of it was merged elsewhere.

    The shutdown hook adds threads and workers to the run's tree. This record keeps it from
    counting again what the program has merged by hand.
    """

    size = 0
    owner: str | None = None  # the thread that fills the tree, if one does
    epoch = 0  # how often the owner had reset its timers before
    is_copy = False
    was_pickled = False
    merged: TimerNode | None = None
    retired_into: TimerNode | None = None  # the sum that took the tree in when its thread was gone

    def hand_over(self, root: TimerNode) -> TimerNode:
        """Note that the tree is being merged. Returns it as noted, held still if it is live."""
        if self.owner is None:
            return root
        if self.is_copy:
            epoch, latest = merged_copies.get(self.owner, (-1, root))
            if (self.epoch, root.total) >= (epoch, latest.total):
                merged_copies[self.owner] = self.epoch, root
        elif self.retired_into is None:
            self.merged = root = copy_tree(root)
        else:
            subtract(self.retired_into, root)
            self.retired_into.count -= 1
            self.owner = None
        return root


class TimerNode:
    """The time spent in one block of code. Its name is its key in the parent's `children`."""

    __slots__ = ("_depth", "_ledger", "_path", "children", "count", "is_parallel", "total")

    def __init__(self) -> None:
        self.children: dict[str, TimerNode] = {}
        self.total: float = 0.0
        self.count: int = 0
        self.is_parallel = False
        self._ledger = Ledger()
        self._depth = 0
        self._path = 0  # a hash of the names from the root: the same in every thread and epoch

    def get_child(self, name: str) -> TimerNode:
        """Return the child of this name, creating it if needed."""
        child = self.children.get(name)
        if child is not None:
            return child
        if self._depth < MAX_DEPTH and self._ledger.size < MAX_PATHS:
            return self._add_child(name, TimerNode)
        warn_once(
            OVERFLOW,
            f"timer {name!r} is past the limit of {MAX_PATHS} paths or depth {MAX_DEPTH}; "
            f"its time and that of others like it is kept in {OVERFLOW} nodes",
        )
        return self.children.get(OVERFLOW) or self._add_child(OVERFLOW, _Overflow)

    def add_time(self, elapsed: float) -> None:
        """Count one call that took `elapsed` seconds."""
        self.total += elapsed
        self.count += 1

    def merge(
        self, other: TimerNode, root_name: str | None = None, is_parallel: bool = True
    ) -> None:
        """Add `other` and all below it to this node, or to its child `root_name`."""
        if getattr(other, "_depth", None) == 0:
            other = other._ledger.hand_over(other)
        pairs = [(self.get_child(root_name) if root_name else self, other)]
        for target, source in pairs:
            target.total += source.total
            target.count += source.count
            target.is_parallel |= is_parallel
            # The copy, because the thread that owns `other` may still be adding to it.
            for name, child in source.children.copy().items():
                pairs.append((target.get_child(name), child))

    def _add_child(self, name: str, kind: type[TimerNode]) -> TimerNode:
        child = object.__new__(kind)
        child.children = {}
        child.total = 0.0
        child.count = 0
        child.is_parallel = False
        child._ledger = ledger = self._ledger
        child._depth = self._depth + 1
        child._path = hash((self._path, name))
        ledger.size += 1
        return self.children.setdefault(name, child)

    def __getstate__(self) -> tuple[list[Row], str | None, int]:
        ledger = self._ledger
        ledger.was_pickled = True
        return to_rows(self), None if self._depth else ledger.owner, ledger.epoch

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        TimerNode.__init__(self)
        if state[0] is None:  # pickled by mlagents_envs.timers
            for name, value in state[1].items():
                setattr(self, name, value)
        else:
            rows, self._ledger.owner, self._ledger.epoch = state
            self._ledger.is_copy = True
            _fill(self, rows)


class _Overflow(TimerNode):
    """Takes the calls that found no room in the tree."""

    __slots__ = ("_inside",)

    def get_child(self, name: str) -> TimerNode:
        if not hasattr(self, "_inside"):
            self._inside = _InsideOverflow(self)
        return self._inside


class _InsideOverflow(TimerNode):
    """Adds calls to an overflow node, but no time: the call around them brings that."""

    __slots__ = ("_overflow",)

    def __init__(self, overflow: TimerNode) -> None:
        self._overflow = overflow
        self.children = {}
        self.is_parallel = False
        self._ledger, self._depth, self._path = overflow._ledger, overflow._depth, overflow._path

    def get_child(self, name: str) -> TimerNode:
        return self

    @property
    def count(self) -> int:
        return self._overflow.count

    @count.setter
    def count(self, value: int) -> None:
        self._overflow.count = value

    @property
    def total(self) -> float:
        return 0.0

    @total.setter
    def total(self, value: float) -> None:
        pass


def to_rows(root: TimerNode, nodes: list[TimerNode] | None = None) -> list[Row]:
    """Flatten a tree, parents first. `nodes` receives the node behind each row."""
    rows = [(-1, "", root.total, root.count, root.is_parallel)]
    nodes = [] if nodes is None else nodes
    nodes.append(root)
    for number, node in enumerate(nodes):
        if node.children:
            for name, child in node.children.copy().items():
                rows.append((number, name, child.total, child.count, child.is_parallel))
                nodes.append(child)
    return rows


def from_rows(rows: Iterable[Sequence[Any]]) -> list[TimerNode]:
    """Build the tree that `to_rows` flattened. Returns a node for each row, the root first."""
    return _fill(TimerNode(), rows)


def _fill(root: TimerNode, rows: Iterable[Sequence[Any]]) -> list[TimerNode]:
    nodes: list[TimerNode] = []
    for parent, name, total, count, is_parallel in rows:
        node = root if parent < 0 else nodes[parent]._add_child(name, TimerNode)
        node.total, node.count, node.is_parallel = total, count, is_parallel
        nodes.append(node)
    return nodes


def copy_tree(root: TimerNode) -> TimerNode:
    return from_rows(to_rows(root))[0]


def subtract(root: TimerNode, part: TimerNode) -> None:
    """Take `part` out of all below `root`, and drop the nodes that this leaves empty."""
    pairs = [(root, part)]
    touched = []
    for target, source in pairs:
        for name, taken in source.children.items():
            if (child := target.children.get(name)) is not None:
                child.total = max(0.0, child.total - taken.total)
                child.count = max(0, child.count - taken.count)
                pairs.append((child, taken))
                touched.append((target, name, child))
    for parent, name, child in reversed(touched):
        if not (child.count or child.children or child.total > 1e-9):
            del parent.children[name]
