"""Splits a document into lanes, so that work done in parallel does not distort shares.

The main lane is the run's own thread. The parallel children of one of its timers, with all
below them, make another lane. A share is always a share of one lane.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from otel_timers.tree.document import Block, Document, Path, children_of


@dataclass(eq=False)
class Lane:
    under: Path | None  # the timer that it hangs from; None for the main lane
    tops: list[Entry] = field(default_factory=list)
    seconds: float = 0.0

    @property
    def title(self) -> str:
        if self.under is None:
            return "main thread"
        return f"in parallel under {self.under[-1] if self.under else 'root'}"

    def share(self, seconds: float) -> float:
        return seconds / self.seconds if self.seconds else 0.0


@dataclass(eq=False)
class Entry:
    path: Path
    block: Block
    lane: Lane
    children: list[Entry] = field(default_factory=list)
    self_time: float = 0.0  # what its children in the same lane leave over
    width: float = 0.0  # its total, or its children's if that is more, as it is in real files

    @property
    def name(self) -> str:
        return self.path[-1] if self.path else "root"

    @property
    def is_parallel(self) -> bool:
        return self.lane.under is not None

    @property
    def mean(self) -> float | None:
        return self.block["total"] / self.block["count"] if self.block["count"] else None

    def children_in_lane(self) -> list[Entry]:
        return [child for child in self.children if child.lane is self.lane]


def split(document: Document) -> tuple[list[Entry], list[Lane]]:
    """Every timer, the root first and parents before children, and every lane, the main first."""
    lanes = [Lane(None)]
    entries = [Entry((), document, lanes[0])]
    lanes[0].tops.append(entries[0])
    for entry in entries:
        side = Lane(entry.path)
        for name, block in children_of(entry.block).items():
            leaves_lane = bool(block.get("is_parallel")) and not entry.is_parallel
            child = Entry((*entry.path, str(name)), block, side if leaves_lane else entry.lane)
            entry.children.append(child)
            if leaves_lane:
                side.tops.append(child)
        entries += entry.children
        if side.tops:
            lanes.append(side)
    for entry in reversed(entries):
        inside, total = entry.children_in_lane(), entry.block["total"]
        entry.width = max(total, sum(child.width for child in inside))
        entry.self_time = max(0.0, entry.block["self"])
        if len(inside) < len(entry.children):  # the file's `self` has parallel time taken out
            entry.self_time = max(0.0, total - sum(child.block["total"] for child in inside))
    for lane in lanes:
        lane.seconds = sum(top.width for top in lane.tops)
    return entries, lanes
