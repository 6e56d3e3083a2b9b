"""Writes to pipes and terminals without waiting for ever, or changing the exit status.

Python's own streams keep what they could not write, and then make the program exit with 120.
"""

from __future__ import annotations

import errno
import os
import select
import stat
import sys
from contextlib import suppress
from typing import Any, TextIO

from otel_timers.system import background

PATIENCE = 1.0
"""Seconds that a full pipe may take to make room."""


def write_all(descriptor: int, content: bytes, patience: float | None = None) -> None:
    """With `patience`, raises OSError if the reader takes nothing for that many seconds."""
    may_block = patience is not None and _may_block(descriptor)
    unwritten = memoryview(content)
    while unwritten:
        if may_block:
            _wait_for_room(descriptor, patience or 0.0)
        size = select.PIPE_BUF if may_block else len(unwritten)  # a pipe with room takes this much
        unwritten = unwritten[os.write(descriptor, unwritten[:size]) :]


def is_stuck(stream: Any) -> bool:
    """Whether `stream` is a pipe or terminal that is closed, or full and not being read."""
    try:
        descriptor = stream.fileno()
    except (AttributeError, OSError, ValueError):
        return False
    try:
        if _may_block(descriptor):
            _wait_for_room(descriptor, PATIENCE)
    except OSError:
        return True
    return False


class Unbuffered:
    """Standard output or error, written past its buffer. Raises OSError if nobody reads."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        stream = self._stream
        if os.name != "posix" or stream not in (sys.__stdout__, sys.__stderr__):
            stream.write(text)
            stream.flush()
        elif is_stuck(stream):
            raise _nobody_reads()
        else:
            # Not from our threads: a signal may have paused the program while it holds the buffer.
            if not background.is_current():
                with suppress(OSError):
                    stream.flush()  # the program's own output comes first
            write_all(stream.fileno(), text.encode(stream.encoding, "backslashreplace"), PATIENCE)
        return len(text)

    def flush(self) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _may_block(descriptor: int) -> bool:
    return hasattr(select, "poll") and not stat.S_ISREG(os.fstat(descriptor).st_mode)


def _wait_for_room(descriptor: int, seconds: float) -> None:
    poll = select.poll()
    poll.register(descriptor, select.POLLOUT)
    ready = poll.poll(seconds * 1000)
    if not ready or ready[0][1] & (select.POLLERR | select.POLLHUP):
        raise _nobody_reads()


def _nobody_reads() -> OSError:
    return OSError(errno.EPIPE, "nobody is reading it")
