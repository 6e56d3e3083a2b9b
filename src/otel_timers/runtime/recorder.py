"""Takes a run's snapshots: of this process's threads, and of its workers."""

from __future__ import annotations

import heapq
import os

from otel_timers.runtime.context import RunContext
from otel_timers.timers.reading import read_open_paths
from otel_timers.timers.stack import TimerStack
from otel_timers.timers.statistics import statistics
from otel_timers.timers.thread_trees import ThreadTrees
from otel_timers.timers.threads import threads
from otel_timers.tree.handmerge import ledger
from otel_timers.tree.serializing import stamped_metadata
from otel_timers.tree.snapshot import OpenTimer, Snapshot, earliest
from otel_timers.tree.stats import add_paths
from otel_timers.tree.totals import NO_TOTALS, PROCESSES, Gauge, Totals, add_gauges
from otel_timers.tree.windows import Window, add_up
from otel_timers.workers.aggregator import Aggregator, WorkersReading

_MOST_OPEN_TIMERS = 1000
_NO_WORKERS = WorkersReading(NO_TOTALS, {}, {}, [], None, 0)

# A snapshot takes time in proportion to its rows. So that this stays a small share of a core,
# snapshots of many rows are taken less often.
_MANY_ROWS = 1000
_SECONDS_FOR_EACH_ROW = 0.005


class Recorder:
    """Only the ticker's thread takes snapshots."""

    def __init__(self, context: RunContext) -> None:
        self.aggregator: Aggregator | None = None
        self._context = context
        self._trees: ThreadTrees = threads.trees
        self._whole_run = Window(context.start, context.start)
        self._gauge_times: dict[str, float] = {}
        self._has_timed = False
        self._unused = TimerStack()  # stands in for the main thread's, until that has one
        self._unused.start_time = context.start

    def take(self, now: float, *, is_final: bool = False) -> Snapshot:
        context, now = self._context, max(now, self._whole_run.end)
        merged = ledger.take_changed()
        workers = self.aggregator.read(merged) if self.aggregator else _NO_WORKERS

        stack = threads.stacks.main() or self._unused
        main, metadata = self._trees.read_main(stack, now), stamped_metadata(stack.metadata.copy())
        if stack.start_time <= context.start and "start_time_seconds" in metadata:
            metadata["start_time_seconds"] = str(int(context.epoch_ns / 1e9 + context.start))
        others, size = self._trees.read_others(now)
        size += len(main.totals.rows) + len(others.rows) + len(workers.totals.rows)
        size += workers.size // 2  # these cost half, because the workers have read their own trees

        calls = self._trees.open_calls()
        paths = statistics.take(read_open_paths(calls, now))
        branch = statistics.branch_name(PROCESSES)
        add_paths(paths, {(branch, *path[1:]): stats for path, stats in workers.paths.items()})
        gauges = self._gauges_set(main.totals, others, workers.totals)
        window = Window(self._whole_run.end, now, paths, gauges, workers.shares)
        self._whole_run = add_up([self._whole_run, Window(window.start, now, paths)])
        size = max(size, len(self._whole_run.paths)) + len(self._gauge_times)

        pid = os.getpid()
        open_timers = [OpenTimer(pid, c.stats.thread.name, c.stats.path, c.start) for c in calls]
        open_timers += workers.open_timers
        is_used = paths or gauges or not main.totals.is_empty or context.first_timer is not None
        self._has_timed |= bool(is_used)
        return Snapshot(
            main=main,
            threads=others,
            processes=workers.totals,
            metadata=metadata,
            receipts={a.owner: a.merged.copy() for a in merged} if context.is_worker else {},
            window=window,
            whole_run=self._whole_run,
            open_timers=heapq.nsmallest(_MOST_OPEN_TIMERS, open_timers, key=lambda t: t.since),
            least_interval=size * _SECONDS_FOR_EACH_ROW if size > _MANY_ROWS else 0.0,
            first_timer=earliest(context.first_timer, workers.first_timer),
            has_timed=self._has_timed,
            is_final=is_final,
        )

    def _gauges_set(self, *parts: Totals) -> dict[str, float]:
        """The latest value of each gauge that has been set since the previous snapshot."""
        gauges: dict[str, Gauge] = {}
        for part in parts:
            add_gauges(gauges, part.gauges)
        before, self._gauge_times = self._gauge_times, {n: g.time for n, g in gauges.items()}
        return {name: g.value for name, g in gauges.items() if g.time != before.get(name)}


def leave_out_earlier_runs(now: float) -> None:
    """Make the next run count from `now`, without changing what the program sees."""
    threads.trees.start_run(now)
    statistics.start_run(read_open_paths(threads.trees.open_calls(), now, count_open=False))
