"""Each thread's path statistics. They survive resets, and are never pickled or merged by hand."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING

from otel_timers.core import Counts
from otel_timers.timers.per_thread import PerThread
from otel_timers.timers.watch import FIRST_CALLS
from otel_timers.tree.rows import MAX_DEPTH, MAX_PATHS, OVERFLOW, name_text
from otel_timers.tree.totals import THREADS

if TYPE_CHECKING:
    from otel_timers.tree.document import Path
    from otel_timers.tree.stats import Stats


class PathStats(Counts):
    """All calls of one path on one thread."""

    __slots__ = ("outer", "path", "taken_count", "taken_total", "thread")

    children: dict[str, PathStats]
    outer: PathStats

    def __init__(self, thread: ThreadStats, path: Path) -> None:
        super().__init__()
        self.thread, self.path, self.to_show = thread, path, FIRST_CALLS
        self.taken_count, self.taken_total = 0, 0.0  # what earlier windows hold

    def child(self, name: str) -> PathStats:
        if (child := self.children.get(name)) is not None:
            return child
        if len(self.path) < MAX_DEPTH and len(self.thread.paths) < MAX_PATHS:
            return self._add(name, PathStats, (*self.path, name_text(name)))
        return self.children.get(OVERFLOW) or self._add(OVERFLOW, _Overflow, (*self.path, OVERFLOW))

    def _add(self, name: str, kind: type[PathStats], path: Path) -> PathStats:
        child = kind(self.thread, path)
        child.outer = self
        self.thread.paths.append(child)
        return self.children.setdefault(name, child)


class _Overflow(PathStats):
    """Takes the calls that found no room."""

    __slots__ = ()

    def child(self, name: str) -> PathStats:
        return self.children.get(OVERFLOW) or self._add(OVERFLOW, _InsideOverflow, self.path)


class _InsideOverflow(PathStats):
    """Adds calls to an overflow path, but no time, which the enclosing call already includes."""

    __slots__ = ()

    def child(self, name: str) -> PathStats:
        return self


SoFar = Mapping[PathStats, tuple[float, int]]
"""For the paths with open calls: the total and count with those calls in them."""


class ThreadStats:
    def __init__(self) -> None:
        self.name = threading.current_thread().name
        self.paths: list[PathStats] = []
        self.root = PathStats(self, ())
        self.is_new = True  # not yet in any window

    def calls(self) -> int:
        return sum(stats.count for stats in self.paths.copy())

    def take(self, so_far: SoFar) -> dict[Path, Stats]:
        """What has been added since the last time. Safe from any one other thread."""
        from otel_timers.tree.stats import Stats

        found: dict[Path, Stats] = {}
        for stats in self.paths.copy():
            total, count = so_far.get(stats) or (stats.total, stats.count)
            # Never negative: an open call may have been read a moment after its real end.
            seconds, calls = max(0.0, total - stats.taken_total), max(0, count - stats.taken_count)
            longest, start, histogram = stats.take()
            if seconds or calls or longest or histogram:
                stats.taken_total += seconds
                stats.taken_count += calls
                new = Stats(seconds, calls, longest, start, histogram)
                if type(stats) is _InsideOverflow:
                    new = Stats(0.0, calls)
                found[stats.path] = found[stats.path].plus(new) if stats.path in found else new
        return found


class Statistics:
    """The statistics of all threads in this process."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._threads = PerThread(self._retire)
        self._untaken: dict[Path, Stats] = {}  # of the other threads, below THREADS
        self._retired_calls = 0

    def of_this_thread(self) -> PathStats:
        if (stats := self._threads.mine()) is None:
            self._threads.add(stats := ThreadStats())
        return stats.root

    def calls(self) -> int:
        """How many have ended in this process."""
        with self._threads.all() as threads:
            return self._retired_calls + sum(thread.calls() for thread in threads)

    def branch_name(self, name: str) -> str:
        """`name`, unless the main thread has a timer of that name."""
        main = self._threads.main()
        while main and name in main.root.children:
            name += "_"
        return name

    def take(self, so_far: SoFar) -> dict[Path, Stats]:
        """What all threads have added since the last time."""
        from otel_timers.tree.stats import add_paths

        main = self._threads.main()
        found = main.take(so_far) if main else {}
        with self._threads.others() as others:
            for thread in others:
                self._take_other(thread, so_far)
            untaken, self._untaken = self._untaken, {}
        name = self.branch_name(THREADS)
        add_paths(found, {(name, *path[1:]): stats for path, stats in untaken.items()})
        return found

    def start_run(self, so_far: SoFar) -> None:
        """Leave all that has been timed so far out of the windows. Open calls will count again."""
        self.take(so_far)
        for stats, (_, count) in so_far.items():
            stats.taken_count = count
        with self._threads.all() as threads:
            for thread in threads:
                thread.is_new = True
                for stats in thread.paths.copy():
                    stats.to_show = FIRST_CALLS

    def _retire(self, thread: ThreadStats) -> None:
        self._retired_calls += thread.calls()
        self._take_other(thread, {})

    def _take_other(self, thread: ThreadStats, so_far: SoFar) -> None:
        from otel_timers.tree.stats import add_branch

        if paths := thread.take(so_far):
            add_branch(self._untaken, THREADS, paths, is_new=thread.is_new)
            thread.is_new = False


statistics = Statistics()
