"""The timers JSON. It replaces an earlier file only once the history has that file."""

from __future__ import annotations

import os
from contextlib import suppress

from otel_timers.outputs.output import Output
from otel_timers.outputs.run_files import RunFiles
from otel_timers.system.diagnostics import warn_once
from otel_timers.system.files import is_stream, remove, write_text
from otel_timers.system.jobs import JobThread
from otel_timers.system.streams import PATIENCE
from otel_timers.tree.serializing import to_json
from otel_timers.tree.snapshot import Snapshot

_WAIT_FOR_CLAIM = 3.0  # seconds


class TimersJson(Output):
    saves_run = True

    def __init__(self, files: RunFiles, history_thread: JobThread | None) -> None:
        """Without `history_thread`, the history is written on the same thread as this."""
        self._files, self._history_thread = files, history_thread

    @property
    def task(self) -> str:
        return f"write the timers to {self._files.paths.path}"

    def update(self, snapshot: Snapshot) -> None:
        files = self._files
        if files.is_withdrawn:
            return
        if snapshot.has_timed:
            path = self._path()
        elif snapshot.is_final and (is_stream(files.paths.path) or files.is_unused()):
            path = files.unclaimed_path()
        else:
            return
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        write_text(path, to_json(snapshot.document()), PATIENCE)
        previous, files.saved_json = files.saved_json, path
        if previous == files.own_path() != path:  # the history has come back
            remove(previous)
        if files.claimed is None and path != files.unclaimed_path():
            warn_once(
                path,
                f"{files.paths.path} stays as it is, since there is no history to keep it in; "
                f"this run is saved as {path}",
            )

    def _path(self) -> str:
        files = self._files
        if not files.keeps_history():
            return files.unclaimed_path()
        if files.claimed is None:
            self._ask_for_claim()
        if files.claimed is not None:
            return files.claimed.path
        path = files.unclaimed_path()
        return files.own_path() if os.path.exists(path) and path != files.saved_json else path

    def _ask_for_claim(self) -> None:
        def claim() -> None:
            with suppress(OSError):  # the history's output reports the failure
                self._files.claim()

        if self._history_thread is None:
            claim()
        else:
            self._history_thread.submit(claim).wait(_WAIT_FOR_CLAIM)
