"""Lets the shutdown hook run before SIGTERM or SIGHUP ends the process, with the same status.

The hook runs on a watcher thread, never in the handler, which may have interrupted code that
holds a lock. The handler only pauses the main thread. A Python handler waits for the main thread
to return from native code, which may never happen. So `faulthandler` wakes the watcher: it writes
to a pipe from inside the C-level handler.

SIGUSR1 and SIGUSR2 are left alone, because Lightning installs its SLURM handler only if they have
none.
"""

from __future__ import annotations

import faulthandler
import os
import signal
import sys
import threading
from contextlib import nullcontext, suppress
from time import monotonic
from types import FrameType
from typing import Any, Protocol

from otel_timers.system import background, native_signals

# On Windows, nothing can catch a termination.
_SIGNALS = () if sys.platform == "win32" else (int(signal.SIGTERM), int(signal.SIGHUP))


class Stoppable(Protocol):
    def save_soon(self) -> None:
        """The program handles the signal itself, and may or may not exit."""

    def finish_for_signal(self) -> None: ...

    def seconds_to_finish(self) -> float | None:
        """How long the hook may still take, or None if the calling thread is running it."""


class Signals:
    def __init__(self, process: Stoppable) -> None:
        self._process = process
        self._watchers: dict[int, _Watcher] = {}
        self._forking = threading.local()

    def install(self) -> None:
        """Safe to repeat, which also wraps a handler that the program has installed since."""
        for number in _SIGNALS:
            self._install(number)

    def before_fork(self) -> None:
        """Until the child has closed the pipes, a signal to it would wake the parent's watcher."""
        numbers = list(self._watchers)
        self._forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, numbers) if numbers else None

    def after_fork_in_parent(self) -> None:
        if (mask := getattr(self._forking, "mask", None)) is not None:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def after_fork_in_child(self) -> None:
        """The child gets the program's own handlers back, until it uses a timer."""
        try:
            while self._watchers:
                self._watchers.popitem()[1].uninstall()
        finally:
            self.after_fork_in_parent()

    def _install(self, number: int) -> None:
        current, watcher = signal.getsignal(number), self._watchers.get(number)
        if current is None or current is signal.SIG_IGN or isinstance(current, _Handler):
            return
        on_main_thread = threading.current_thread() is threading.main_thread()
        is_ours = watcher is not None and watcher.address == native_signals.address(number)
        is_native = not is_ours and native_signals.is_hidden_from_python(
            number, on_main_thread=on_main_thread
        )
        if is_native and not (number == signal.SIGTERM and _is_data_loader_worker()):
            return
        watcher = self._watchers[number] = watcher or _Watcher(number, self._process)
        if is_native:
            # PyTorch's handler exits with 0, and its main process raises on any other status.
            watcher.exits_cleanly, current = True, signal.SIG_DFL
        if on_main_thread:
            faulthandler.unregister(number)
            signal.signal(number, _Handler(watcher, current))
        if watcher.is_fatal():
            faulthandler.register(number, watcher.writing, all_threads=False, chain=on_main_thread)
        watcher.address = native_signals.address(number)


class _Handler:
    def __init__(self, watcher: _Watcher, previous: Any) -> None:
        self.watcher, self.previous = watcher, previous

    def __call__(self, number: int, frame: FrameType | None) -> None:
        watcher = self.watcher
        if watcher.is_installed and watcher.is_fatal():
            watcher.wake()
            if (seconds := watcher.process.seconds_to_finish()) is not None:
                try:
                    _pause(watcher.process, seconds)  # normally the watcher ends the process first
                finally:
                    watcher.end_process()
            return
        if watcher.is_installed:
            watcher.process.save_soon()
        if callable(self.previous):
            self.previous(number, frame)


class _Watcher:
    def __init__(self, number: int, process: Stoppable) -> None:
        self.number, self.process = number, process
        self.address: int | None = None  # of the handler, as we last left it
        self.is_installed, self.exits_cleanly = True, False
        self.reading, self.writing = os.pipe()
        os.set_blocking(self.writing, False)
        background.start(self._watch)

    def is_fatal(self) -> bool:
        """Whether the signal would end the process if we were not here."""
        return self._programs_handler() is signal.SIG_DFL and os.getpid() != 1

    def wake(self) -> None:
        with suppress(OSError):
            os.write(self.writing, b"!")

    def end_process(self) -> None:
        if self.exits_cleanly:
            os._exit(0)
        try:
            if threading.get_ident() == threading.main_thread().ident:
                signal.signal(self.number, signal.SIG_DFL)
            else:
                native_signals.restore_default(self.number)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [self.number])
            signal.raise_signal(self.number)
        finally:
            os._exit(128 + self.number)

    def uninstall(self) -> None:
        self.is_installed, own = False, self._programs_handler()
        is_replaced = native_signals.address(self.number) != self.address
        with native_signals.kept(self.number) if is_replaced else nullcontext():
            faulthandler.unregister(self.number)
            signal.signal(self.number, own)
        os.close(self.reading)
        os.close(self.writing)

    def _programs_handler(self) -> Any:
        handler = signal.getsignal(self.number)
        return handler.previous if isinstance(handler, _Handler) else handler

    def _watch(self) -> None:
        with suppress(OSError):  # a daemonizing program closes every descriptor
            while os.read(self.reading, 65536):
                if self.is_fatal():
                    try:
                        self.process.finish_for_signal()
                    finally:
                        self.end_process()


def _is_data_loader_worker() -> bool:
    get_worker_info = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", None)
    return get_worker_info is not None and get_worker_info() is not None


def _pause(process: Stoppable, seconds: float) -> None:
    """Other handlers go on running, and may raise: PyTorch's does when a worker dies."""
    deadline = monotonic() + seconds
    while monotonic() < deadline:
        with suppress(Exception, SystemExit):
            if not process.seconds_to_finish():
                return
            background.sleep(0.1)
