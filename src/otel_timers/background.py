"""Threads that the host program cannot trip over."""

import _thread
import signal
import threading
import warnings
from collections.abc import Callable

_ours: set[int] = set()


def start(target: Callable[[], None]) -> None:
    """Run `target` on a thread that `threading.enumerate()` does not list.

    Programs join every listed thread, or wait until only one is left.
    """

    def run() -> None:
        if hasattr(signal, "pthread_sigmask"):
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            target()
        finally:
            _ours.discard(_thread.get_ident())

    _ours.add(_thread.start_new_thread(run, ()))


def stay_unlisted() -> None:
    """Undo `threading.current_thread()`, which `logging` calls and which lists its caller."""
    if _thread.get_ident() in _ours:
        getattr(threading, "_active", {}).pop(_thread.get_ident(), None)


def before_fork() -> None:
    """Python 3.12+ warns of a fork among threads. Ours hold nothing that a child needs."""
    if _ours and threading.active_count() == 1:
        warnings.filterwarnings("ignore", r"This process .* is multi-threaded", DeprecationWarning)


def after_fork() -> None:
    _ours.clear()
