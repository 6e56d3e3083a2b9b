"""The tree of totals. Nothing here recurses, so depth never meets Python's recursion limit."""

from __future__ import annotations

from typing import Any

from otel_timers.tree.handmerge import Source
from otel_timers.tree.rows import MAX_DEPTH, MAX_PATHS, OVERFLOW, Row, warn_of_overflow


class _Tree(Source):
    """What the nodes of one tree share."""

    size = 0


class TimerNode:
    """The time spent in one block of code. Its name is its key in the parent's `children`."""

    __slots__ = ("_depth", "_tree", "children", "count", "is_parallel", "total")

    def __init__(self) -> None:
        self.children: dict[str, TimerNode] = {}
        self.total: float = 0.0
        self.count: int = 0
        self.is_parallel = False
        self._tree = _Tree()
        self._depth = 0

    def get_child(self, name: str) -> TimerNode:
        """Return the child of this name, creating it if needed."""
        child = self.children.get(name)
        if child is not None:
            return child
        if self._depth < MAX_DEPTH and self._tree.size < MAX_PATHS:
            return self._add_child(name, TimerNode)
        warn_of_overflow(name)
        return self.children.get(OVERFLOW) or self._add_child(OVERFLOW, _Overflow)

    def add_time(self, elapsed: float) -> None:
        """Count one call that took `elapsed` seconds."""
        self.total += elapsed
        self.count += 1

    def merge(
        self, other: TimerNode, root_name: str | None = None, is_parallel: bool = True
    ) -> None:
        """Add `other` and all below it to this node, or to its child `root_name`."""
        rows = to_rows(other)  # a copy, because the thread that fills `other` may still be running
        target = self.get_child(root_name) if root_name else self
        targets = [target]
        for parent, name, total, count, _ in rows:
            if parent >= 0:
                target = targets[parent].get_child(name)
                targets.append(target)
            target.total += total
            target.count += count
            target.is_parallel |= is_parallel
        if isinstance(other, TimerNode) and other._depth == 0:
            other._tree.merged_into(self._tree, rows)

    def _add_child(self, name: str, kind: type[TimerNode]) -> TimerNode:
        child = object.__new__(kind)
        child.children = {}
        child.total = 0.0
        child.count = 0
        child.is_parallel = False
        child._tree = tree = self._tree
        child._depth = self._depth + 1
        tree.size += 1
        return self.children.setdefault(name, child)

    def __getstate__(self) -> tuple[list[Row], str | None, int]:
        rows, tree = to_rows(self), self._tree
        return rows, None if self._depth else tree.pickled(rows[0][2]), tree.epoch

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        TimerNode.__init__(self)
        if state[0] is None:  # pickled by mlagents_envs.timers
            for name, value in state[1].items():
                setattr(self, name, value)
            return
        rows, owner, epoch = state
        self._tree.unpickled(owner, epoch, rows)
        nodes: list[TimerNode] = []
        for parent, name, total, count, is_parallel in rows:
            node = self if parent < 0 else nodes[parent]._add_child(name, TimerNode)
            node.total, node.count, node.is_parallel = total, count, is_parallel
            nodes.append(node)


class _Overflow(TimerNode):
    """Takes the calls that found no room in the tree."""

    __slots__ = ("_inside",)

    def get_child(self, name: str) -> TimerNode:
        if not hasattr(self, "_inside"):
            self._inside = _InsideOverflow(self)
        return self._inside


class _InsideOverflow(TimerNode):
    """Adds calls to an overflow node, but no time, which the enclosing call already includes."""

    __slots__ = ("_overflow",)

    def __init__(self, overflow: TimerNode) -> None:
        self._overflow = overflow
        self.children = {}
        self.is_parallel = False
        self._tree, self._depth = overflow._tree, overflow._depth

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


def source_of(node: TimerNode) -> Source:
    """The same object for all nodes of a tree."""
    return node._tree


def remove_leaf(parent: TimerNode, leaf: TimerNode) -> None:
    for name, child in parent.children.copy().items():
        if child is leaf:
            del parent.children[name]
            parent._tree.size -= 1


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
