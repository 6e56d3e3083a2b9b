"""`multiprocessing` and its forks. Their workers leave through `os._exit`, and so skip `atexit`."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

_LIBRARIES = ("multiprocessing", "multiprocess", "billiard")
_AFTER_ALL_OTHERS = -1000


def is_worker() -> bool:
    """Whether one of the libraries has started this process."""
    commands = tuple(f"from {library}." for library in _LIBRARIES)
    if any(argument.startswith(commands) for argument in sys.orig_argv):
        return True
    return any(_parent_pid(process.current_process()) for process, _ in _loaded())


def at_worker_exit(callback: Callable[[], None]) -> None:
    def finalize(util: Any) -> None:
        util.Finalize(None, callback, exitpriority=_AFTER_ALL_OTHERS)

    for process, util in _loaded():
        finalize(util)
        util.register_after_fork(util, finalize)  # a worker clears its finalizers as it starts
        target = getattr(process.current_process(), "_target", None)
        if isinstance(target, getattr(sys.modules.get("billiard.pool"), "Worker", ())):
            _before_billiard_exit(target, callback)


def after_workers_end(callback: Callable[[], None]) -> bool:
    """During exit. False if no library is about to stop or join workers of this process."""
    for process, util in _loaded():
        parents = set(map(_parent_pid, process.active_children()))
        if parents == {os.getpid()} and not util.is_exiting():
            util.Finalize(None, callback, exitpriority=_AFTER_ALL_OTHERS)
            return True
    return False


def _before_billiard_exit(worker: Any, callback: Callable[[], None]) -> None:
    """A worker of billiard's pool, which is Celery's, runs no finalizers either."""
    previous = worker.on_exit

    def on_exit(pid: int, status: int) -> None:
        try:
            if previous is not None:
                previous(pid, status)
        finally:
            callback()

    worker.on_exit = on_exit


def _loaded() -> Iterator[tuple[Any, Any]]:
    """The `process` and `util` modules of each library that the program has imported."""
    for library in _LIBRARIES:
        process, util = (sys.modules.get(f"{library}.{name}") for name in ("process", "util"))
        if hasattr(process, "active_children") and hasattr(util, "Finalize"):
            yield process, util


def _parent_pid(process: Any) -> int | None:
    return getattr(process, "_parent_pid", None)
