"""Writes a file so that a reader, or a crash, finds either the old one or the new one."""

from __future__ import annotations

import os
import stat
import time
from contextlib import suppress

_STREAMS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/")


def replace_file(path: str, text: str, *, durable: bool = True) -> None:
    try:
        mode: int | None = os.stat(path).st_mode
    except FileNotFoundError:
        mode = None
    if mode is not None and (not stat.S_ISREG(mode) or path.startswith(_STREAMS)):
        _write_to_stream(path, text)
        return
    target = os.path.realpath(path)  # a link stays a link
    temporary = os.path.join(os.path.dirname(target), f".{os.urandom(6).hex()}.tmp")
    try:
        with open(temporary, "xb", buffering=0) as file:  # a forked child inherits no buffer
            _write_all(file.fileno(), text)
            if durable:
                os.fsync(file.fileno())
        if mode is not None:
            with suppress(OSError):
                os.chmod(temporary, stat.S_IMODE(mode))
        _replace(temporary, target)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary)
        raise


def _write_all(descriptor: int, text: str) -> None:
    unwritten = memoryview(text.encode("utf-8", "backslashreplace"))
    while unwritten:
        unwritten = unwritten[os.write(descriptor, unwritten) :]


def _write_to_stream(path: str, text: str) -> None:
    """A device or pipe must not be replaced, nor waited for if nobody reads it."""
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | getattr(os, "O_NONBLOCK", 0))
    try:
        if hasattr(os, "O_NONBLOCK"):
            os.set_blocking(descriptor, True)
        _write_all(descriptor, text)
    finally:
        os.close(descriptor)


def _replace(source: str, target: str) -> None:
    # Windows refuses while a viewer or a virus scanner has the target open.
    for pause in (0.02, 0.1, 0.3) if os.name == "nt" else ():
        with suppress(PermissionError):
            return os.replace(source, target)
        time.sleep(pause)
    return os.replace(source, target)
