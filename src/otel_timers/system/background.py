"""Background threads that are hidden from the host program."""

import _thread
import sys
import threading
from collections.abc import Callable
from types import BuiltinFunctionType
from typing import Any


def _real_thread_module() -> Any:
    """gevent replaces threads with greenlets, and one of ours would block all the others."""
    if isinstance(_thread.start_new_thread, BuiltinFunctionType):
        return _thread
    from importlib.machinery import BuiltinImporter
    from importlib.util import module_from_spec

    spec = BuiltinImporter.find_spec("_thread")
    assert spec is not None
    module = module_from_spec(spec)
    BuiltinImporter.exec_module(module)
    return module


_real = _real_thread_module()
_start_new_thread = _real.start_new_thread
get_ident: Callable[[], int] = _real.get_ident
new_lock: Callable[[], _thread.LockType] = _real.allocate_lock
_ours: set[int] = set()


class Flag:
    """A `threading.Event` for real threads, which is set once."""

    def __init__(self) -> None:
        self.is_set = False
        self._gate = new_lock()
        self._gate.acquire()

    def set(self) -> None:
        self.is_set = True
        self._gate.release()

    def wait(self, seconds: float) -> bool:
        if not self.is_set and self._gate.acquire(timeout=max(0.0, seconds)):
            self._gate.release()
        return self.is_set


def sleep(seconds: float) -> None:
    Flag().wait(seconds)


def start(target: Callable[[], None]) -> None:
    """Run `target` on a thread that `threading.enumerate()` does not list.

    Programs join every listed thread, or wait until only one is left.
    """

    import signal

    def run() -> None:
        try:
            target()
        finally:
            _ours.discard(get_ident())

    if not hasattr(signal, "pthread_sigmask"):
        _ours.add(_start_new_thread(run, ()))
        return
    # The thread inherits the mask. A signal that it took while starting would wake no one.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        _ours.add(_start_new_thread(run, ()))
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def is_current() -> bool:
    """Whether the calling thread is one of ours."""
    return get_ident() in _ours


def stay_unlisted() -> None:
    """`logging` calls `threading.current_thread()`, which lists the thread. Undo that."""
    if is_current():
        getattr(threading, "_active", {}).pop(threading.get_ident(), None)


def before_fork() -> None:
    """Python 3.12+ warns of a fork among threads. Ours hold nothing that a child needs."""
    if sys.version_info < (3, 12):
        return
    import re
    import warnings

    # Not `filterwarnings`, after which every warning that was shown once is shown again.
    filters: list[object] = vars(warnings)["filters"]
    ours = "ignore", re.compile("This process .* is multi-threaded"), DeprecationWarning, None, 0
    if ours in filters:
        filters.remove(ours)
    if _ours and threading.active_count() == 1:
        filters.insert(0, ours)


def after_fork() -> None:
    _ours.clear()
