"""Reads a history: its attempts, the one that the user asks for, and what had to be skipped."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from otel_timers.formats import json_text
from otel_timers.formats.errors import InputError
from otel_timers.formats.timers import is_timers, read_timers
from otel_timers.history.folder import AttemptFiles, attempts_in
from otel_timers.history.lines import NewerFormatError
from otel_timers.history.reader import Log, read_log
from otel_timers.system.diagnostics import describe
from otel_timers.system.processes import ProcessId
from otel_timers.tree.document import Document
from otel_timers.tree.merging import merge_documents

Choice = int | Literal["all"] | None
"""An attempt's number, all attempts, or the latest."""


@dataclass
class Attempt:
    files: AttemptFiles
    log: Log = field(default_factory=Log)
    saved: Document | None = None  # a timers JSON that is as recent as the log, or more so
    newer_format: str | None = None
    unreadable: list[str] = field(default_factory=list)

    @property
    def number(self) -> int:
        return self.files.number

    @property
    def has_timers(self) -> bool:
        return bool(self.saved or self.log.state or self.log.windows)

    def document(self) -> Document:
        document = self.saved or self.log.document()
        assert document is not None
        return document

    def is_live(self) -> bool:
        return self.log.is_live(ProcessId.of(os.getpid()))

    def read_log(self, *, with_windows: bool) -> None:
        try:
            self.log = read_log(self.files.log, with_windows=with_windows)
        except FileNotFoundError:
            pass
        except NewerFormatError as error:
            self.newer_format = str(error)
        except OSError as error:
            self._cannot_read(self.files.log, describe(error))

    def read_copy(self) -> None:
        try:
            _, value = next(json_text.values(json_text.decode(Path(self.files.copy).read_bytes())))
            if not is_timers(value):
                raise InputError("not a timers JSON")
            self.saved = read_timers(value)
        except FileNotFoundError:
            pass
        except (InputError, OSError) as error:
            self._cannot_read(self.files.copy, getattr(error, "strerror", None) or str(error))

    def skipped(self) -> list[str]:
        name = os.path.basename(self.files.log)
        if self.newer_format:
            return [f"{name} ({self.newer_format})"]
        # A live run may be in the middle of writing a line.
        return self.unreadable + damage_in(
            self.log, name, is_live=self.log.is_cut and self.is_live()
        )

    def _cannot_read(self, path: str, cause: str) -> None:
        if (problem := f"{os.path.basename(path)} ({cause})") not in self.unreadable:
            self.unreadable.append(problem)


class History:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.attempts = [Attempt(files) for files in attempts_in(folder)]
        self.chosen: list[Attempt] = []
        self.owner: Attempt | None = None  # the attempt that wrote the JSON
        for attempt in self.attempts:
            attempt.read_log(with_windows=False)
            attempt.read_copy()

    def take_in(self, document: Document) -> bool:
        """Whether the JSON beside the history belongs to it."""
        for attempt in reversed(self.attempts):
            if attempt.saved == document or attempt.log.wrote(document):
                if attempt.saved is None and attempt.log.is_behind(document):
                    attempt.saved = document
                self.owner = attempt
                return True
        latest = self.attempts[-1]
        if latest.skipped() and not (latest.has_timers or latest.newer_format):
            latest.saved, self.owner = document, latest  # all that is left of a damaged attempt
        return self.owner is not None

    def choose(self, choice: Choice) -> Document:
        if isinstance(choice, int):
            wanted = [attempt for attempt in self.attempts if attempt.number == choice]
            if not wanted:
                first, last = self.attempts[0].number, self.attempts[-1].number
                known = f"attempts {first} to {last}" if first < last else f"only attempt {last}"
                raise InputError(f"there is no attempt {choice}: the history has {known}")
        else:
            wanted = self.attempts[::-1]
        for attempt in wanted:
            attempt.read_log(with_windows=True)
            if attempt.newer_format:
                raise InputError(f"attempt {attempt.number}: {attempt.newer_format}")
            if attempt.has_timers:
                self.chosen.insert(0, attempt)
                if choice != "all":
                    break
        if not self.chosen:
            cause = self.note() or "the run ended before it saved any"
            raise InputError(f"no timers to read; {cause}")
        documents = [attempt.document() for attempt in self.chosen]
        return merge_documents(documents) if documents[1:] else documents[0]

    def note(self) -> str | None:
        """One line for all that was skipped."""
        return skipped_note([part for attempt in self.attempts for part in attempt.skipped()])


def damage_in(log: Log, name: str, *, is_live: bool = False) -> list[str]:
    parts = []
    if lines := log.damaged_lines:
        more = f" and {len(lines) - 1} more" if lines[1:] else ""
        parts.append(f"line {lines[0]}{more} of {name} (damaged)")
    if log.is_cut and not is_live:
        parts.append(f"the end of {name} (cut short)")
    return parts


def skipped_note(parts: list[str]) -> str | None:
    more = f", and {len(parts) - 3} more" if parts[3:] else ""
    return f"skipped {', '.join(parts[:3])}{more}" if parts else None
