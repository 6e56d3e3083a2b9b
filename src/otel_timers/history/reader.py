"""Reads an attempt's log. It may be written meanwhile, cut short, or damaged."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from typing import Any

from otel_timers.history.lines import STATE_START, Header, State, decode
from otel_timers.system.processes import ProcessId
from otel_timers.tree.document import Document, to_document
from otel_timers.tree.totals import Totals
from otel_timers.tree.windows import Window, add_up

SILENCE = 10.0
"""Seconds, at least, for which a log that we cannot check otherwise counts as live."""


@dataclass
class Log:
    header: Header | None = None
    state: State | None = None
    windows: list[Window] = field(default_factory=list)
    damaged_lines: list[int] = field(default_factory=list)
    is_cut: bool = False  # the last line is not whole

    @property
    def has_ended(self) -> bool:
        return self.state is not None and self.state.has_ended

    @property
    def last_written(self) -> float:
        return self.state.written if self.state else self.header.start if self.header else 0.0

    def document(self) -> Document | None:
        if self.state is not None:
            return self.state.document()
        return to_document(Totals(add_up(self.windows).rows(), {}), {}) if self.windows else None

    def is_live(self, asked_by: ProcessId) -> bool:
        if self.header is None or self.has_ended:
            return False
        is_alive = self.header.process.is_alive(asked_by)
        if is_alive is False or (is_alive and self.header.process.started is not None):
            return is_alive
        # The run is on another machine, or the pid may have been reused. So go by the log's age.
        silence = max(SILENCE, 5 * self.state.interval if self.state else 0.0)
        return abs(time.time() - self.last_written) < silence

    def wrote(self, document: Document) -> bool:
        """Whether this timers JSON was saved by the attempt. The JSON has no id that would say."""
        if self.state is None:
            return False
        ours, theirs = self.state.metadata, document.get("metadata") or {}
        if ours.get("command_line_arguments") != theirs.get("command_line_arguments"):
            return False
        start, latest_start = _start(theirs), _start(ours)
        if self.has_ended:
            return (start, document.get("total")) == (latest_start, self.state.totals.rows[0][2])
        # The start moves with each `reset_timers()`.
        earliest = int(self.header.start) - 1 if self.header else latest_start
        return start > 0 and earliest <= start <= latest_start

    def is_behind(self, document: Document) -> bool:
        """Whether a JSON that the attempt wrote is at least as recent as its log."""
        assert self.state is not None
        ours = _start(self.state.metadata), self.state.totals.rows[0][2]
        return (_start(document.get("metadata") or {}), document.get("total", 0)) >= ours


def read_log(path: str, *, with_windows: bool) -> Log:
    """Without the windows, only the header and the latest state are checked for damage."""
    with open(path, "rb") as file:
        return parse_log(file.read(), with_windows=with_windows)


def parse_log(content: bytes, *, with_windows: bool) -> Log:
    log, lines = Log(), content.split(b"\n")
    numbers = [number for number, line in enumerate(lines, 1) if line.strip()]
    for number in numbers[:1] + numbers[:0:-1]:  # the header, then the latest first
        line = lines[number - 1]
        is_state = line.startswith(STATE_START)
        is_whole = number < len(lines)
        if with_windows or not is_whole or number == numbers[0] or (is_state and not log.state):
            try:
                entry = decode(line.removeprefix(b"\xef\xbb\xbf"))
            except ValueError:
                if is_whole:
                    log.damaged_lines.append(number)
                log.is_cut |= not is_whole
                continue
            if isinstance(entry, Header):
                log.header = entry
            elif isinstance(entry, State):
                log.state = log.state or entry
            elif isinstance(entry, Window):
                log.windows.append(entry)
    log.is_cut |= not numbers
    log.windows.sort(key=lambda window: window.start)
    log.damaged_lines.sort()
    return log


def _start(metadata: Any) -> int:
    try:
        return int(metadata["start_time_seconds"])
    except (ArithmeticError, KeyError, TypeError, ValueError):
        return 0
