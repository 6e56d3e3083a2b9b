"""Writes a file so that a reader, or a crash, finds either the old one or the new one."""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Iterable
from contextlib import suppress

from otel_timers.system.streams import write_all

_STREAMS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/")


def write_text(path: str, text: str, patience: float | None = None) -> None:
    """Replace a file, or write to a device or pipe. `patience` is as for `write_all`."""
    content = text.encode("utf-8", "backslashreplace")
    if not is_stream(path):
        replace_file(path, [content])
        return
    # Opening a named pipe that has no reader would otherwise wait for one.
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | getattr(os, "O_NONBLOCK", 0))
    try:
        if hasattr(os, "O_NONBLOCK"):
            os.set_blocking(descriptor, True)
        write_all(descriptor, content, patience)
    finally:
        os.close(descriptor)


def is_stream(path: str) -> bool:
    """Whether `path` exists, and is something other than a file that can be replaced."""
    try:
        return not stat.S_ISREG(os.stat(path).st_mode) or path.startswith(_STREAMS)
    except (OSError, ValueError):
        return False


def permissions(path: str) -> int | None:
    try:
        return stat.S_IMODE(os.stat(path).st_mode)
    except OSError:
        return None


def replace_file(
    path: str, chunks: Iterable[bytes], *, mode: int | None = None, durable: bool = True
) -> None:
    """The new file has the old one's permissions, unless `mode` is given."""
    target = os.path.realpath(path) if os.path.islink(path) else path  # a link stays a link
    temporary = os.path.join(os.path.dirname(target), f".{os.urandom(6).hex()}.tmp")
    try:
        with open(temporary, "xb", buffering=0) as file:  # a forked child inherits no buffer
            set_permissions(temporary, mode or permissions(target))
            for chunk in chunks:
                write_all(file.fileno(), chunk)
            if durable:
                os.fsync(file.fileno())
        _replace(temporary, target)
    except BaseException:
        remove(temporary)
        raise


def set_permissions(path: str, mode: int | None) -> None:
    if mode is not None:
        with suppress(OSError):
            os.chmod(path, mode)


def remove(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)


def is_in_use(folder: str) -> bool:
    """Whether `folder` exists and holds something.

    Programs refuse to start if their output folder exists, as ML-Agents does, or is not empty.
    So we put nothing into a missing or empty folder until they have had time to check.
    """
    try:
        with os.scandir(folder or ".") as entries:
            return any(entries)
    except OSError:
        return False


def _replace(source: str, target: str) -> None:
    # Windows refuses while a viewer or a virus scanner has the target open.
    for pause in (0.02, 0.1, 0.3) if os.name == "nt" else ():
        with suppress(PermissionError):
            return os.replace(source, target)
        time.sleep(pause)
    return os.replace(source, target)
