"""Path statistics as values. Unlike trees, no reset or hand merge can change them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from otel_timers.tree.document import Path
from otel_timers.tree.histogram import EMPTY, HIGHEST, LOWEST, Histogram, add, percentile
from otel_timers.tree.rows import MAX_PATHS, OVERFLOW

_MAX_WINDOW_PATHS = 3 * MAX_PATHS  # for the main thread, other threads, and workers


class Stats(NamedTuple):
    """A call counts in the window in which it is first seen, and its time where it was spent."""

    total: float
    calls: int
    # Of the calls that ended in the window: the longest, when it started, and all their durations
    max: float = 0.0
    max_start: float = 0.0
    histogram: Histogram = EMPTY

    def plus(self, other: Stats) -> Stats:
        _, _, longest, start, _ = other if other.max > self.max else self
        both = add(self.histogram, other.histogram)
        return Stats(self.total + other.total, self.calls + other.calls, longest, start, both)

    def percentile(self, percent: int) -> float:
        return min(percentile(self.histogram, percent), self.max)


NO_STATS = Stats(0.0, 0)
Paths = Mapping[Path, Stats]


def to_columns(stats: Stats) -> tuple[object, ...]:
    """For JSON. A microsecond is enough to find the longest call in a log or a trace."""
    total, calls, longest, start, buckets = stats
    return total, calls, longest, round(start, 6), tuple(buckets), tuple(buckets.values())


def from_columns(
    total: float,
    calls: int,
    longest: float,
    start: float = 0.0,
    buckets: Sequence[int] = (),
    counts: Sequence[int] = (),
    *_: object,
) -> Stats:
    """Older histories lack the last columns, and newer ones may have more."""
    found = dict(zip(map(int, buckets), map(int, counts), strict=True))
    if found and not (LOWEST <= min(found) <= max(found) <= HIGHEST and min(found.values()) > 0):
        raise ValueError("a histogram is out of range")
    return Stats(float(total), int(calls), float(longest), float(start), found)


def add_paths(target: dict[Path, Stats], source: Paths, under: Path = ()) -> None:
    """Past the limit, a new path goes to an overflow node below its nearest known ancestor."""
    for path, stats in source.items():
        path = under + path
        if (known := target.get(path)) is None and len(target) >= _MAX_WINDOW_PATHS:
            parent = path[:-1]
            while parent and parent not in target:
                parent, stats = parent[:-1], Stats(0.0, stats.calls)
            known = target.get(path := (*parent, OVERFLOW))
        target[path] = stats if known is None else known.plus(stats)


def add_branch(target: dict[Path, Stats], name: str, source: Paths, *, is_new: bool) -> None:
    """Add one thread's or worker's paths below `name`, whose count is how many there have been."""
    total = sum(stats.total for path, stats in source.items() if len(path) == 1)
    add_paths(target, {(): Stats(total, int(is_new)), **source}, (name,))
