"""Names a process so that another can tell whether it is still running."""

from __future__ import annotations

import os
import socket
import sys
from contextlib import suppress
from typing import NamedTuple

# Positions in Linux's /proc/PID/stat, counted from the field after the program's name.
_STATE, _SESSION, _FLAGS, _START_TICKS = 0, 3, 6, 19
_FORKED_WITHOUT_EXEC = 0x40
_PR_GET_CHILD_SUBREAPER = 37


class ProcessId(NamedTuple):
    host: str
    namespace: str  # on Linux, the boot and the container within which `pid` has a meaning
    pid: int
    started: int | None  # on Linux, in ticks since the boot; tells a reused pid apart

    @staticmethod
    def of(pid: int) -> ProcessId:
        fields = _status(pid)
        started = int(fields[_START_TICKS]) if fields else None
        return ProcessId(socket.gethostname(), _namespace(), pid, started)

    def is_alive(self, asked_by: ProcessId) -> bool | None:
        """None for a process on another machine or in another container."""
        if (self.host, self.namespace) != (asked_by.host, asked_by.namespace):
            return None
        if not _exists(self.pid):
            return False
        if not (fields := _status(self.pid)):
            return True
        is_zombie = fields[_STATE] in (b"Z", b"X")
        return not is_zombie and self.started in (None, int(fields[_START_TICKS]))

    def age(self) -> float | None:
        """Seconds since the process started. Known only on Linux."""
        if self.started is None or sys.platform != "linux":
            return None
        try:  # conda's Python has no `time.CLOCK_BOOTTIME`
            with open("/proc/uptime", encoding="ascii") as file:
                return float(file.read().split()[0]) - self.started / os.sysconf("SC_CLK_TCK")
        except OSError:
            return None


def was_forked() -> bool:
    """Whether this process is a fork of its present parent, and no daemon. Known only on Linux."""
    own, parent = _status(os.getpid()), _status(os.getppid())
    is_beside_parent = own and parent and own[_SESSION] == parent[_SESSION]
    return bool(is_beside_parent and int(own[_FLAGS]) & _FORKED_WITHOUT_EXEC)


def adopts_orphans() -> bool:
    """Whether detached processes become children of this one, as they do of a container's PID 1."""
    if sys.platform == "linux" and os.getpid() != 1:
        with suppress(AttributeError, ImportError, OSError):
            import ctypes

            is_subreaper = ctypes.c_int()
            ctypes.CDLL(None).prctl(_PR_GET_CHILD_SUBREAPER, ctypes.byref(is_subreaper), 0, 0, 0)
            return bool(is_subreaper.value)
    return os.getpid() == 1


def _exists(pid: int) -> bool:
    if sys.platform == "win32":  # where `os.kill` with signal 0 sends Ctrl-C
        import _winapi

        try:
            handle = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, pid)
        except OSError as error:
            return isinstance(error, PermissionError)
        try:
            return _winapi.WaitForSingleObject(handle, 0) == _winapi.WAIT_TIMEOUT
        finally:
            _winapi.CloseHandle(handle)
    try:
        os.kill(pid, 0)
    except (OSError, OverflowError) as error:
        return isinstance(error, PermissionError)
    return True


def _status(pid: int) -> list[bytes]:
    with suppress(OSError):
        if os.readlink("/proc/self") == str(os.getpid()):  # or /proc is another container's
            with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
                return file.read(4096).rpartition(b")")[2].split()
    return []


def _namespace() -> str:
    try:
        with open("/proc/sys/kernel/random/boot_id", encoding="ascii") as file:
            return f"{file.read().strip()} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return ""
