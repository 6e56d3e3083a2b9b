"""A worker's reports to its parent. If the parent is gone, the worker saves itself."""

from __future__ import annotations

from collections.abc import Sequence

from otel_timers.export.relay import Relay
from otel_timers.outputs.output import Output
from otel_timers.system.diagnostics import contained, describe
from otel_timers.system.processes import ProcessId
from otel_timers.tracing.records import SpanRecord
from otel_timers.tree.snapshot import Snapshot
from otel_timers.tree.totals import PROCESSES
from otel_timers.workers.parent import Parent
from otel_timers.workers.report import Report
from otel_timers.workers.spool import SpoolWriter

_WAIT_FOR_SPOOL = 10.0  # seconds; a parent makes a removed folder again at its next tick


class ParentReport(Output):
    task = "pass a worker's timers to its parent"
    saves_run = needs_every_window = True

    def __init__(self, parent: Parent, process: ProcessId, token: str, relay: Relay) -> None:
        self.label = f"pid {process.pid}"
        self.fallback: Sequence[Output] = ()  # takes over when the parent cannot be reached
        self._parent, self._process, self._token, self._relay = parent, process, token, relay
        self._spool = SpoolWriter(parent.spools)
        self._reports = 0
        self._unsent: Snapshot | None = None
        self._missing_since: float | None = None
        self._is_orphan = False
        self._saved: dict[Output, float] = {}

    def update(self, snapshot: Snapshot) -> None:
        if not self._is_orphan and self._parent.is_gone(self._process):
            self._is_orphan = True
            self._parent.remove_spools()
        if not self._is_orphan:
            try:
                self._report(snapshot)
                return
            except FileNotFoundError:
                self._missing_since = self._missing_since or snapshot.time
                if not snapshot.is_final and snapshot.time - self._missing_since < _WAIT_FOR_SPOOL:
                    return
                self._is_orphan = True
            except OSError as error:
                self._relay.cause = describe(error)
                if snapshot.is_final:
                    self._save_here(snapshot)
                raise
        self._unsent = None
        self._save_here(snapshot)
        self._relay.export()

    def abandon(self) -> list[str]:
        if self._relay.exporter is not None:
            self._relay.exporter.stop()
        return self._relay.abandon()

    def _report(self, snapshot: Snapshot) -> None:
        self._unsent = snapshot = snapshot.after(self._unsent)
        if snapshot.is_final or not self._spool.is_backed_up():
            self._relay.send(lambda spans: self._write(snapshot, spans))
            self._unsent = self._missing_since = None

    def _write(self, snapshot: Snapshot, spans: list[SpanRecord]) -> None:
        paths = snapshot.window.paths
        # This worker's own workers count as its parent's.
        nested = {p: s for p, s in paths.items() if snapshot.window.workers and p[0] == PROCESSES}
        self._reports += 1
        report = Report(
            worker=self._token,
            number=self._reports,
            process=self._process,
            label=self.label,
            first_timer=snapshot.first_timer,
            is_final=snapshot.is_final,
            main=snapshot.main,
            threads=snapshot.threads,
            processes=snapshot.processes,
            open_timers=snapshot.open_timers,
            open_spans=self._relay.open_spans(),
            paths={path: stats for path, stats in paths.items() if path not in nested},
            process_paths={path[1:]: stats for path, stats in nested.items()},
            receipts=snapshot.receipts,
            spans=spans,
        )
        self._spool.write(f"{self._token}.{self._reports:010}", report.encode())

    def _save_here(self, snapshot: Snapshot) -> None:
        if not self._saved and snapshot.totals().is_empty:  # as in a worker that resets
            return
        for output in self.fallback:
            waited = snapshot.time - self._saved.setdefault(output, snapshot.time)
            if snapshot.is_final or output.needs_every_window or 0 < output.interval <= waited:
                self._saved[output] = snapshot.time
                with contained(output.task):
                    output.update(snapshot)
