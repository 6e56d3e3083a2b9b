"""The parent's view of its workers: it reads their reports, and adds them up."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from time import monotonic
from typing import NamedTuple

from otel_timers.system import background
from otel_timers.system.diagnostics import contained
from otel_timers.system.jobs import JobThread
from otel_timers.system.processes import ProcessId
from otel_timers.tracing.records import SpanRecord
from otel_timers.tree.document import Path
from otel_timers.tree.handmerge import Account, EndedSum, ledger, remainder
from otel_timers.tree.snapshot import OpenTimer, earliest
from otel_timers.tree.stats import Paths, Stats, add_branch, add_paths
from otel_timers.tree.totals import PROCESSES, THREADS, Totals, TotalsSum
from otel_timers.tree.windows import MAX_WORKERS, Share, add_share, busiest
from otel_timers.workers.report import Report
from otel_timers.workers.spool import Spool

_PATIENCE = 0.5  # seconds that a tick waits for the spool's file system
_LAST_PATIENCE = 4.0
_ANNOUNCEMENT = 30.0  # seconds within which a worker whose tree was merged must have reported
_PIDS_NAMED = 5


class WorkersReading(NamedTuple):
    totals: Totals  # what nobody has merged by hand
    paths: Paths  # below PROCESSES, since the previous reading
    shares: dict[str, Share]
    open_timers: list[OpenTimer]
    first_timer: float | None
    size: int


@dataclass
class _Worker:
    latest: Report | None = None  # None once the worker has ended
    is_new: bool = True  # not yet in any window
    is_silent: bool = False  # the latest poll brought no report
    is_relayed: bool | None = None  # whether its spans are passed on; decided at its first span


@dataclass
class Lost:
    """The workers that did not get to send a final report."""

    count: int = 0
    pids: list[int] = field(default_factory=list)


class Aggregator:
    """Used from the ticker's thread. Files may block, so they are read on another."""

    def __init__(self, token: str) -> None:
        self.spool = Spool(token)
        self.lost = Lost()
        self._first_timer: float | None = None
        self.on_spans: Callable[[list[SpanRecord]], None] = lambda spans: None
        self.span_limit = 0.0  # past this, workers that have sent no span yet send none
        self._files = JobThread("read the workers' reports")
        self._reading: background.Flag | None = None
        self._unread: deque[bytes] = deque()
        self._process = ProcessId.of(os.getpid())
        self._workers: dict[str, _Worker] = {}
        self._ended = EndedSum()
        self._unannounced: dict[Account, float] = {}
        self._paths: dict[Path, Stats] = {}
        self._shares: dict[str, Share] = {}
        self._spans_relayed = 0

    def use_history(self, history: str, json_path: str) -> None:
        self.spool.add_history(history, json_path)
        self._files.submit(self.spool.restore).wait(2 * _PATIENCE)

    def read(self, merged: list[Account]) -> WorkersReading:
        """`merged` are the accounts with new receipts."""
        self._poll(_PATIENCE)
        self._keep_unannounced(merged)
        total, size = TotalsSum(), 0
        open_timers: list[OpenTimer] = []
        total.add(self._ended.totals())
        for worker in self._workers.values():
            if report := worker.latest:
                total.add(remainder(report.main).with_branch(THREADS, report.threads))
                total.add(report.processes)
                open_timers += report.open_timers
                size += len(report.main.totals.rows) + len(report.threads.rows)
        paths, shares, self._paths, self._shares = self._paths, self._shares, {}, {}
        return WorkersReading(
            total.totals(), paths, busiest(shares), open_timers, self._first_timer, size
        )

    def close(self, patience: float) -> None:
        """Give the workers `patience` seconds to finish, and take the last reports."""
        until = monotonic() + patience
        while monotonic() < until:
            self._poll(_PATIENCE)
            if not any(worker.latest for worker in self._workers.values()):
                break
            background.sleep(0.02)
        if self._reading is None or self._reading.wait(_PATIENCE):
            self._files.submit(self.spool.close)
            self._poll(_LAST_PATIENCE)
        for worker in self._workers.values():
            self._end(worker)

    def remove_files(self) -> None:
        is_stuck = self._reading is not None and not self._reading.is_set
        self._files.submit(self.spool.remove).wait(0.0 if is_stuck else _LAST_PATIENCE)
        self._files.stop()

    def _poll(self, patience: float) -> None:
        # An ended worker stays for another poll, in case an earlier report is still to come.
        self._workers = {n: w for n, w in self._workers.items() if w.latest or not w.is_silent}
        # Asked before the reading, so that the last report of a dead worker is not missed.
        dead = [
            worker
            for worker in self._workers.values()
            if worker.is_silent
            and worker.latest
            and worker.latest.process.is_alive(self._process) is False
        ]
        is_complete = False
        if self._reading is None or self._reading.is_set:
            self._reading = self._files.submit(self._read_files)
            is_complete = self._reading.wait(patience)
        for worker in self._workers.values():
            worker.is_silent = True
        for _ in range(len(self._unread)):
            with contained("read a worker's report"):
                self._take_in(Report.decode(self._unread.popleft()))
        for worker in dead if is_complete else ():
            self._end(worker)

    def _read_files(self) -> None:
        self.spool.take(self._unread)
        self.spool.restore()

    def _take_in(self, report: Report) -> None:
        is_first = report.worker not in self._workers
        worker = self._workers.setdefault(report.worker, _Worker())
        worker.is_silent, report.main.account.is_known = False, True
        self._unannounced.pop(report.main.account, None)
        for owner, receipts in report.receipts.items():
            for key, receipt in receipts.items():
                ledger.record(ledger.account(owner), key, receipt)
        self._first_timer = earliest(self._first_timer, report.first_timer)
        self._add_window(worker, report)
        self._relay(worker, report.spans)
        # Listing a folder while it is written can give a report after its successor.
        if is_first or (worker.latest and worker.latest.number < report.number):
            worker.latest = replace(report, paths={}, process_paths={}, receipts={}, spans=())
            if report.is_final:
                self._end(worker)

    def _add_window(self, worker: _Worker, report: Report) -> None:
        add_paths(self._paths, report.process_paths, (PROCESSES,))
        if report.paths:
            add_branch(self._paths, PROCESSES, report.paths, is_new=worker.is_new)
            worker.is_new = False
            add_share(self._shares, report.label, Share.of(report.paths))
            if len(self._shares) > 2 * MAX_WORKERS:
                self._shares = busiest(self._shares)

    def _relay(self, worker: _Worker, spans: Sequence[SpanRecord]) -> None:
        if spans and worker.is_relayed is None:
            worker.is_relayed = self._spans_relayed < self.span_limit
        if worker.is_relayed:
            self._spans_relayed += len(spans)
            self.on_spans(list(spans))

    def _end(self, worker: _Worker) -> None:
        if report := worker.latest:
            worker.latest = None
            self._ended.add(report.main, report.threads, report.processes)
            self._relay(worker, report.open_spans)  # or its other spans would have no parent
            if not report.is_final:
                self.lost.count += 1
                self.lost.pids = [*self.lost.pids, report.process.pid][:_PIDS_NAMED]

    def _keep_unannounced(self, merged: list[Account]) -> None:
        """A tree can be merged before its worker's first report is read. Keep that receipt."""
        now = monotonic()
        kept = self._unannounced | dict.fromkeys(merged, now + _ANNOUNCEMENT)
        self._unannounced = {
            a: until for a, until in kept.items() if not a.is_known and until > now
        }
