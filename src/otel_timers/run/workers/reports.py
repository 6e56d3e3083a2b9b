"""Worker processes' totals: how a worker reports them, and how the main process adds them up."""

from __future__ import annotations

import os
import threading
import time

from otel_timers import background
from otel_timers.run.workers.spool import SpoolReader, WorkerTotals
from otel_timers.timers.snapshot import Totals, subtract_merged_copy, unmerged_totals
from otel_timers.timers.threads import get_timer_stack_for_thread, other_threads
from otel_timers.tracing.records import SpanRecord
from otel_timers.tree.gauges import gauge_from_state, gauge_state
from otel_timers.tree.nodes import from_rows, merged_copies, to_rows


def own_totals(now: float, *, is_final: bool) -> WorkerTotals:
    stack = get_timer_stack_for_thread(threading.main_thread())
    main, threads = unmerged_totals(stack, now) if stack else Totals(), other_threads(now)
    ledger = (stack or main).root._ledger
    main.add_gauges(threads.gauges)
    return WorkerTotals(
        pid=os.getpid(),
        is_final=is_final,
        rows=to_rows(main.root),
        thread_rows=to_rows(threads.root),
        gauges={name: gauge_state(gauge) for name, gauge in main.gauges.items()},
        owner=ledger.owner if ledger.was_pickled or not is_final else None,
        epoch=ledger.epoch,
        merged_copies={k: (e, to_rows(root)) for k, (e, root) in merged_copies.copy().items()},
    )


class Workers:
    """The main process's view of its workers, and of theirs."""

    def __init__(self) -> None:
        self.spool = SpoolReader()
        self.address = str(self.spool.folder)
        self.unfinished_pids: list[int] = []
        self._settled = Totals()
        self._open_spans: dict[str, list[SpanRecord]] = {}
        self._relayed = 0

    def totals(self) -> Totals:
        """What the workers have timed and nobody has merged by hand."""
        reports = self.spool.totals()
        for _, report in reports:
            for owner, (epoch, rows) in report.merged_copies.items():
                merged_copies[owner] = epoch, from_rows(rows)[0]
        totals = Totals()
        for path, report in reports:
            if report.is_final and report.owner is None:  # nothing can change it any more
                self._settled.add(_unmerged(report))
                path.unlink(missing_ok=True)
            else:
                totals.add(_unmerged(report))
        totals.add(self._settled)
        self.unfinished_pids = [report.pid for _, report in reports if not report.is_final]
        return totals

    def close(self, patience: float) -> None:
        """Hear no more, after giving the workers `patience` seconds to finish."""
        deadline = time.monotonic() + patience
        while time.monotonic() < deadline and not all(r.is_final for _, r in self.spool.totals()):
            background.sleep(0.02)
        self.spool.close()

    def take_spans(self, limit: float) -> list[SpanRecord]:
        """New spans. Past `limit`, workers that have sent none yet are left out, whole."""
        spans = []
        for worker, finished, unfinished in self.spool.take_spans():
            if worker in self._open_spans or self._relayed < limit:
                self._relayed += len(finished)
                spans += finished
                self._open_spans[worker] = unfinished
                if not unfinished and self._relayed < limit:  # it has ended
                    del self._open_spans[worker]
        return spans

    def abandoned_spans(self) -> list[SpanRecord]:
        """What killed workers left open. Without these, their other spans would be orphans."""
        return [span for spans in self._open_spans.values() for span in spans]


def _unmerged(report: WorkerTotals) -> Totals:
    gauges = {name: gauge_from_state(state) for name, state in report.gauges.items()}
    totals = Totals(from_rows(report.rows)[0], gauges)
    subtract_merged_copy(totals.root, report.owner, report.epoch)
    totals.add_branch("threads", Totals(from_rows(report.thread_rows)[0]))
    return totals
