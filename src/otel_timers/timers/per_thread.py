"""A value for each thread, which lasts as long as the program can name that thread."""

from __future__ import annotations

import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from otel_timers.system import background

T = TypeVar("T")


class PerThread(Generic[T]):
    def __init__(self, retire: Callable[[T], None]) -> None:
        """`retire` gets each value whose Thread object is gone, so that memory can stay flat."""
        self._retire = retire
        self._by_thread: dict[int, tuple[weakref.ref[threading.Thread], T]] = {}
        self._others: dict[T, None] = {}  # of all threads but the main one, in order
        self._gone: deque[T] = deque()
        self._lock = background.new_lock()
        self._locals: list[threading.local] = []

    @property
    def local(self) -> threading.local:
        """Made on first use, so that it is gevent's kind if the program has patched by then."""
        if not self._locals:
            self._locals.append(threading.local())
        return self._locals[0]  # the same one, even if two threads got here at once

    def mine(self) -> T | None:
        """The calling thread's value. Thread-local, because thread ids are reused."""
        return getattr(self.local, "value", None)

    def add(self, value: T) -> None:
        """Make `value` the calling thread's."""
        thread = threading.current_thread()
        key = id(thread)  # a subclass of Thread need not be hashable

        def forget(_: object = None) -> None:
            if entry := self._by_thread.pop(key, None):
                self._gone.append(entry[1])

        self.local.value = value
        forget()  # threads started outside Python can share one Thread object
        self._by_thread[key] = weakref.ref(thread, forget), value
        if thread is not threading.main_thread():
            self._others[value] = None
        if self._lock.acquire(blocking=False):
            try:
                while self._gone:
                    self._others.pop(gone := self._gone.popleft(), None)
                    self._retire(gone)
            finally:
                self._lock.release()

    def get(self, thread: threading.Thread) -> T | None:
        entry = self._by_thread.get(id(thread))
        return entry[1] if entry else None

    def main(self) -> T | None:
        return self.get(threading.main_thread())

    def by_ident(self) -> dict[int, T]:
        entries = [(ref(), value) for ref, value in self._by_thread.copy().values()]
        return {thread.ident or 0: value for thread, value in entries if thread is not None}

    @contextmanager
    def all(self) -> Iterator[list[T]]:
        with self.others() as others:
            yield others if (main := self.main()) is None else [main, *others]

    @contextmanager
    def others(self) -> Iterator[list[T]]:
        """The values of the other threads. No value is retired while the block runs."""
        # Bounded, because a signal may have stopped the thread that holds the lock.
        is_locked = self._lock.acquire(timeout=1)
        try:
            yield list(self._others.copy())
        finally:
            if is_locked:
                self._lock.release()
