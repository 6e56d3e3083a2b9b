"""Lets the shutdown hook run before SIGTERM ends the process, with the same exit status.

The hook runs on a watcher thread, never in the handler, which may have interrupted code that
holds a lock. The handler only keeps the main thread still. And since a handler waits for the
main thread to return from native code, which may be never, `faulthandler` is what wakes the
watcher: it writes to a pipe from inside the C-level handler.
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

from otel_timers import background
from otel_timers.run import native_sigterm

_SIGTERM = signal.SIGTERM


class Stoppable(Protocol):
    def save_soon(self) -> None:
        """The program handles the signal itself, and may or may not exit."""

    def finish_for_signal(self) -> None: ...

    def seconds_to_finish(self) -> float | None:
        """How long the hook may still take, or None if the calling thread is running it."""


class _Handler:
    def __init__(self, watcher: _Watcher, previous: Any) -> None:
        self.watcher, self.previous = watcher, previous

    def __call__(self, number: int, frame: FrameType | None) -> None:
        run = self.watcher.run
        if self.watcher is _watcher and _is_fatal():
            self.watcher.wake()
            if (seconds := run.seconds_to_finish()) is not None:
                try:
                    _keep_still(seconds)  # the watcher ends the process before this is over
                finally:
                    self.watcher.end_process()
            return
        if self.watcher is _watcher:
            run.save_soon()
        if callable(self.previous):
            self.previous(number, frame)


class _Watcher:
    def __init__(self, run: Stoppable) -> None:
        self.run = run
        self.address: int | None = None  # of the handler, as we last left it
        self.exits_cleanly = False
        self.reading, self.writing = os.pipe()
        os.set_blocking(self.writing, False)
        background.start(self._watch)

    def wake(self) -> None:
        with suppress(OSError):
            os.write(self.writing, b"!")

    def end_process(self) -> None:
        if self.exits_cleanly:
            os._exit(0)
        try:
            if threading.get_ident() == threading.main_thread().ident:
                signal.signal(_SIGTERM, signal.SIG_DFL)
            else:
                native_sigterm.restore_default()
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [_SIGTERM])
            signal.raise_signal(_SIGTERM)
        finally:
            os._exit(128 + _SIGTERM)

    def _watch(self) -> None:
        with suppress(OSError):  # a daemonizing program closes every descriptor
            while os.read(self.reading, 65536):
                if _is_fatal():
                    try:
                        self.run.finish_for_signal()
                    finally:
                        self.end_process()


_watcher: _Watcher | None = None
_forking = threading.local()


def install(run: Stoppable) -> None:
    """Safe to repeat, which also takes in a handler that the program has installed since."""
    global _watcher
    if sys.platform == "win32":  # where nothing can catch a termination
        return
    current = signal.getsignal(_SIGTERM)
    if current is None or current is signal.SIG_IGN:
        return
    if _watcher:
        _watcher.run = run
    if isinstance(current, _Handler):
        return
    on_main_thread = threading.current_thread() is threading.main_thread()
    is_ours = _watcher is not None and _watcher.address == native_sigterm.address()
    is_native = not is_ours and native_sigterm.is_hidden_from_python(on_main_thread=on_main_thread)
    if is_native and not _is_data_loader_worker():
        return
    _watcher = _watcher or _Watcher(run)
    if is_native:
        # PyTorch's handler exits with 0, and its main process raises if a worker does otherwise.
        _watcher.exits_cleanly, current = True, signal.SIG_DFL
    if on_main_thread:
        faulthandler.unregister(_SIGTERM)
        signal.signal(_SIGTERM, _Handler(_watcher, current))
    if _is_fatal():
        faulthandler.register(_SIGTERM, _watcher.writing, all_threads=False, chain=on_main_thread)
    _watcher.address = native_sigterm.address()


def _is_data_loader_worker() -> bool:
    get_worker_info = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", None)
    return get_worker_info is not None and get_worker_info() is not None


def _is_fatal() -> bool:
    """Whether SIGTERM would end the process if we were not here."""
    handler = signal.getsignal(_SIGTERM)
    if isinstance(handler, _Handler):
        handler = handler.previous
    return handler is signal.SIG_DFL and os.getpid() != 1


def _keep_still(seconds: float) -> None:
    """Other handlers go on running, and may raise: PyTorch's does when a worker dies."""
    deadline = monotonic() + seconds
    while (left := deadline - monotonic()) > 0:
        with suppress(Exception, SystemExit):
            background.sleep(left)


def before_fork() -> None:
    """Until the child has let go of the pipe, a signal to it would wake the parent's watcher."""
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [_SIGTERM]) if _watcher else None


def after_fork_in_parent() -> None:
    if (mask := getattr(_forking, "mask", None)) is not None:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def after_fork_in_child() -> None:
    """The child gets the program's own handler back, until it uses a timer."""
    global _watcher
    try:
        if (watcher := _watcher) is not None:
            _watcher = None
            handler = signal.getsignal(_SIGTERM)
            own = handler.previous if isinstance(handler, _Handler) else handler
            is_replaced = native_sigterm.address() != watcher.address
            with native_sigterm.kept() if is_replaced else nullcontext():
                faulthandler.unregister(_SIGTERM)
                signal.signal(_SIGTERM, own)
            os.close(watcher.reading)
            os.close(watcher.writing)
    finally:
        after_fork_in_parent()
