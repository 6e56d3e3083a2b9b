"""A private folder in which workers leave their totals and spans for the main process.

Files outlast a killed worker, and writing one never waits for the reader.
"""

from __future__ import annotations

import json
import os
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from otel_timers.run.outputs.files import replace_file
from otel_timers.tracing.records import SpanRecord


@dataclass
class WorkerTotals:
    pid: int
    is_final: bool
    rows: list[Any]
    thread_rows: list[Any]
    gauges: dict[str, Any]
    owner: str | None  # of its main tree, if that was ever pickled and so may have been merged
    epoch: int
    merged_copies: dict[str, Any]  # what it has merged from workers of its own


class SpoolWriter:
    """Raises FileNotFoundError once the main process has finished."""

    def __init__(self, folder: str) -> None:
        self._folder, self._name, self._batches = folder, os.urandom(8).hex(), 0

    def is_open(self) -> bool:
        return os.path.isdir(self._folder)

    def write_totals(self, totals: WorkerTotals) -> None:
        self._write("totals", vars(totals))

    def write_spans(self, finished: list[SpanRecord], unfinished: list[SpanRecord]) -> None:
        self._batches += 1
        content = [[vars(record) for record in group] for group in (finished, unfinished)]
        self._write(f"{self._batches:010}.spans", content)

    def _write(self, suffix: str, content: object) -> None:
        path = os.path.join(self._folder, f"{self._name}.{suffix}")
        replace_file(path, json.dumps(content, default=str), durable=False)


class SpoolReader:
    def __init__(self) -> None:
        remembered = tempfile.tempdir  # the program may yet set TMPDIR for itself
        try:
            self.folder = Path(tempfile.mkdtemp(prefix="otel-timers-"))
        finally:
            tempfile.tempdir = remembered

    def totals(self) -> list[tuple[Path, WorkerTotals]]:
        return [(path, WorkerTotals(**content)) for path, content in self._read(".totals")]

    def take_spans(self) -> list[tuple[str, list[SpanRecord], list[SpanRecord]]]:
        """Each new batch: its worker, its finished spans, and those still open at the time."""
        batches = []
        for path, groups in self._read(".spans"):
            path.unlink(missing_ok=True)
            finished, unfinished = ([SpanRecord(**fields) for fields in group] for group in groups)
            batches.append((path.name.partition(".")[0], finished, unfinished))
        return batches

    def close(self) -> None:
        """Move the folder, so that a worker that is late knows that it is on its own."""
        with suppress(OSError):
            self.folder = self.folder.rename(f"{self.folder}-closed")

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _read(self, suffix: str) -> list[tuple[Path, Any]]:
        contents = []
        for path in sorted(self.folder.glob(f"*{suffix}")):
            try:
                contents.append((path, json.loads(path.read_bytes())))
            except OSError:  # Windows, while the worker replaces it
                continue
        return contents
