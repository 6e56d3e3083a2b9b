"""Appends to one attempt's log, and now and then merges its old windows to keep it small.

The file is opened for each write: NFS shows others what was written once a file is closed,
and Windows replaces no open file.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO, NamedTuple

from otel_timers.history.lines import State, decode, encode_state, encode_window
from otel_timers.system.files import replace_file
from otel_timers.system.streams import write_all
from otel_timers.tree.windows import Window, add_up

_APPENDS_BETWEEN_MERGES = 200
_BYTES_BETWEEN_MERGES = 4 * 2**20
_BYTES_OF_OLD_WINDOWS = 8 * 2**20
_FEWEST_OLD_WINDOWS, _MOST_OLD_WINDOWS = 16, 256
_RECENT_WINDOWS = 30  # are never merged


class LogGoneError(Exception):
    """Someone has removed, replaced or cut the file."""


class _Line(NamedTuple):
    """One window in the file."""

    start: float
    end: float
    offset: int
    size: int


class LogWriter:
    def __init__(self, path: str, header: bytes) -> None:
        """The file exists, and holds `header`."""
        self._path, self._header = path, header
        self._size = self._size_at_merge = len(header)
        self._windows: list[_Line] = []
        self._appends = 0

    @property
    def is_empty(self) -> bool:
        return not self._windows

    def append(self, window: Window, state: State) -> None:
        """If this raises, the window is not in the log."""
        window_line, state_line = encode_window(window), encode_state(state)
        with self._open() as file:
            file.seek(self._size)
            try:
                write_all(file.fileno(), window_line + state_line)
            except OSError:
                file.truncate(self._size)
                raise
            if state.has_ended:
                with suppress(OSError):
                    os.fsync(file.fileno())
        self._windows.append(_Line(window.start, window.end, self._size, len(window_line)))
        self._size += len(window_line) + len(state_line)
        self._appends += 1
        grown = self._size - self._size_at_merge
        is_large = grown > max(_BYTES_BETWEEN_MERGES, self._size_at_merge // 2)
        if not state.has_ended and (is_large or self._appends >= _APPENDS_BETWEEN_MERGES):
            with suppress(OSError, LogGoneError):  # the log stays as it is until the next time
                self._merge_old_windows(state_line)
            self._appends, self._size_at_merge = 0, self._size

    def _open(self) -> BinaryIO:
        try:
            file = open(self._path, "r+b", buffering=0)  # noqa: SIM115
        except FileNotFoundError:
            raise LogGoneError from None
        size = os.fstat(file.fileno()).st_size
        if size < self._size or file.read(len(self._header)) != self._header:
            file.close()
            raise LogGoneError
        if size > self._size:  # a failed write has left part of a line
            file.truncate(self._size)
        return file

    def _merge_old_windows(self, state_line: bytes) -> None:
        """Write the file anew, with only the latest state."""
        kept: list[_Line] = []
        offset = len(self._header) + len(state_line)

        def chunks() -> Iterator[bytes]:
            nonlocal offset
            yield self._header + state_line
            with self._open() as file:
                for group in _groups(self._windows):
                    line = _read(file, group[0]) if len(group) == 1 else _merged(file, group)
                    kept.append(_Line(group[0].start, group[-1].end, offset, len(line)))
                    offset += len(line)
                    yield line

        replace_file(self._path, chunks())
        self._windows, self._size = kept, offset


def _groups(windows: list[_Line]) -> Iterator[list[_Line]]:
    """Old windows get about equal lengths, so that every part of a run keeps the same detail."""
    affordable = _BYTES_OF_OLD_WINDOWS * len(windows) // sum(line.size for line in windows)
    most = min(max(affordable, _FEWEST_OLD_WINDOWS), _MOST_OLD_WINDOWS)
    recent = min(_RECENT_WINDOWS, most // 4)
    old = windows[:-recent]
    # Two neighbouring groups together exceed this, so there are at most `most`.
    longest = 2 * (windows[-1].end - windows[0].start) / most
    group: list[_Line] = []
    for line in old:
        if group and (len(old) <= most or line.end - group[0].start > longest):
            yield group
            group = []
        group.append(line)
    if group:
        yield group
    yield from ([line] for line in windows[-recent:])


def _read(file: BinaryIO, line: _Line) -> bytes:
    file.seek(line.offset)
    return file.read(line.size)


def _merged(file: BinaryIO, group: list[_Line]) -> bytes:
    def windows() -> Iterator[Window]:
        for line in group:
            try:
                window = decode(_read(file, line))
            except ValueError:  # damaged on disk
                window = None
            yield window if isinstance(window, Window) else Window(line.start, line.end)

    return encode_window(add_up(windows()))
