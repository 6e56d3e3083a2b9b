"""The path statistics and gauges of an interval."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from operator import add

from otel_timers.tree.document import Path
from otel_timers.tree.rows import Row, Rows
from otel_timers.tree.stats import NO_STATS, Paths, Stats, add_paths
from otel_timers.tree.totals import MAX_GAUGES

MAX_WORKERS = 64


@dataclass(frozen=True)
class Share:
    """One worker's own totals and counts, in columns: dozens of workers have the same paths."""

    paths: tuple[Path, ...]
    totals: array[float]
    calls: array[int]

    @staticmethod
    def of(paths: Paths) -> Share:
        totals, calls = (s.total for s in paths.values()), (s.calls for s in paths.values())
        return Share(_shared(tuple(paths)), array("d", totals), array("q", calls))

    def by_path(self) -> dict[Path, Stats]:
        return dict(zip(self.paths, map(Stats, self.totals, self.calls), strict=True))

    def plus(self, other: Share) -> Share:
        if self.paths == other.paths:
            totals, calls = map(add, self.totals, other.totals), map(add, self.calls, other.calls)
            return Share(self.paths, array("d", totals), array("q", calls))
        paths = self.by_path()
        add_paths(paths, other.by_path())
        return Share.of(paths)


@lru_cache(maxsize=4)
def _shared(paths: tuple[Path, ...]) -> tuple[Path, ...]:
    """Equal tuples become one object."""
    return paths


def add_share(shares: dict[str, Share], worker: str, share: Share) -> None:
    shares[worker] = shares[worker].plus(share) if worker in shares else share


def busiest(shares: Mapping[str, Share]) -> dict[str, Share]:
    if len(shares) <= MAX_WORKERS:
        return dict(shares)
    return dict(sorted(shares.items(), key=lambda item: sum(item[1].totals))[-MAX_WORKERS:])


@dataclass(frozen=True)
class Window:
    start: float
    end: float
    paths: Paths = field(default_factory=dict)
    gauges: Mapping[str, float] = field(default_factory=dict)  # the latest value, if it was set
    workers: Mapping[str, Share] = field(default_factory=dict)  # each one's part of `paths`

    def counted_from(self, origin: float) -> Window:
        """The same window on a clock that reads 0 at `origin`."""
        paths = {
            path: Stats(*s[:3], s.max_start - origin, s.histogram) if s.max else s
            for path, s in self.paths.items()
        }
        return replace(self, start=self.start - origin, end=self.end - origin, paths=paths)

    def rows(self) -> Rows:
        """The window as a tree. Its root lasts as long as the window."""
        rows: list[Row] = [(-1, "", self.end - self.start, 1, False)]
        for path, (parent, name) in number_paths(self.paths).items():
            total, calls, *_ = self.paths.get(path, NO_STATS)
            rows.append((parent, name, total, calls, False))
        return rows


def add_up(windows: Iterable[Window]) -> Window:
    """One window in place of consecutive ones. It keeps the share of the busiest workers."""
    rest = iter(windows)
    first = window = next(rest)
    paths, gauges, workers = dict(first.paths), dict(first.gauges), dict(first.workers)
    for window in rest:
        add_paths(paths, window.paths)
        for name, value in window.gauges.items():
            if name in gauges or len(gauges) <= MAX_GAUGES:
                gauges[name] = value
        for name, share in window.workers.items():
            add_share(workers, name, share)
    return Window(first.start, window.end, paths, gauges, busiest(workers))


def number_paths(paths: Iterable[Path]) -> dict[Path, tuple[int, str]]:
    """Each path and its ancestors, parents first, with the parent's number and the last name.

    The root is number 0 and is left out, so the first entry is number 1.
    """
    numbers: dict[Path, int] = {(): 0}
    entries = {}
    for path in paths:
        missing = []
        while path not in numbers:
            missing.append(path)
            path = path[:-1]
        parent = numbers[path]
        while missing:
            path = missing.pop()
            entries[path] = parent, path[-1]
            parent = numbers[path] = len(numbers)
    return entries
