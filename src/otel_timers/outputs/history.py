"""The history: a window and the state of the run, appended at each tick."""

from __future__ import annotations

import math
import os
import time
from contextlib import suppress
from dataclasses import replace

from otel_timers.history.lines import State, encode_header
from otel_timers.history.writer import LogGoneError, LogWriter
from otel_timers.outputs.output import Output
from otel_timers.outputs.run_files import RunFiles
from otel_timers.system.files import is_in_use, remove
from otel_timers.tree.snapshot import Snapshot
from otel_timers.tree.windows import Window, add_up


class History(Output):
    saves_run = needs_every_window = True

    def __init__(self, files: RunFiles) -> None:
        self._files = files
        self._writer: LogWriter | None = None
        self._unwritten: Window | None = None
        self._first_timed: float | None = None

    @property
    def task(self) -> str:
        return f"write the history of {self._files.paths.path}"

    def update(self, snapshot: Snapshot) -> None:
        if self._files.is_withdrawn:
            self._remove_attempt()
            return
        if not (snapshot.has_timed and self._files.keeps_history()):
            return
        self._unwritten = window = add_up(filter(None, [self._unwritten, snapshot.window]))
        if self._is_early(snapshot):
            return
        try:
            self._append(snapshot, window)
        except LogGoneError:
            self._writer = self._files.claimed = None
            self._append(snapshot, window)
        self._unwritten = None

    def _remove_attempt(self) -> None:
        if claimed := self._files.claimed:
            remove(claimed.attempt.log)
            with suppress(OSError):
                os.rmdir(claimed.attempt.folder)

    def _is_early(self, snapshot: Snapshot) -> bool:
        """The program gets one interval to check its output folder: see `is_in_use`."""
        if self._first_timed is None:
            self._first_timed = snapshot.time
        if self._files.claimed or snapshot.is_final:
            return False
        is_early = snapshot.time - self._first_timed < (self.interval or math.inf)
        return is_early and not is_in_use(os.path.dirname(self._files.paths.history))

    def _append(self, snapshot: Snapshot, window: Window) -> None:
        if self._writer is None:
            claimed = self._files.claim()
            self._writer = LogWriter(claimed.attempt.log, encode_header(claimed.header))
        if self._writer.is_empty:  # the run may be older than its log
            window = replace(snapshot.whole_run, workers=window.workers)
        origin, now = snapshot.whole_run.start, snapshot.time
        state = State(
            time=now - origin,
            written=time.time(),
            interval=max(self.interval, snapshot.least_interval),
            has_ended=snapshot.is_final,
            open_timers=[t._replace(since=t.since - origin) for t in snapshot.open_timers],
            totals=snapshot.totals(),
            metadata=snapshot.metadata,
        )
        self._writer.append(window.counted_from(origin), state)
