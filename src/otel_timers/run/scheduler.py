"""The run's one working thread: periodic jobs, and those that the program must not wait for.

It exists from the start because some Pythons cannot start a thread during exit.
"""

from __future__ import annotations

from _queue import Empty, SimpleQueue  # `queue` has these too, until gevent replaces them
from collections.abc import Callable
from time import monotonic

from otel_timers import background
from otel_timers.diagnostics import contained

Job = Callable[[], None]


class Scheduler:
    def __init__(self) -> None:
        self._requests: SimpleQueue[tuple[Job, background.Flag] | None] = SimpleQueue()
        self._intervals: dict[Job, float] = {}
        background.start(self._work)

    def repeat(self, intervals: dict[Job, float]) -> None:
        """Replace the periodic jobs. An interval of 0 is off."""
        self._intervals = {job: seconds for job, seconds in intervals.items() if seconds > 0}
        self.submit(lambda: None)

    def submit(self, job: Job) -> background.Flag:
        """Returns a flag that is set when the job is done. Safe in a signal handler."""
        done = background.Flag()
        self._requests.put((job, done))
        return done

    def stop(self) -> None:
        self._requests.put(None)

    def _work(self) -> None:
        last_run: dict[Job, float] = {}
        while True:
            intervals, now = self._intervals, monotonic()
            waits = {job: last_run.setdefault(job, now) + s - now for job, s in intervals.items()}
            next_job = min(waits, key=waits.__getitem__, default=None)
            try:
                request = self._requests.get(timeout=max(0, waits[next_job]) if next_job else None)
            except Empty:
                if next_job in self._intervals:
                    _run(next_job)
                    last_run[next_job] = monotonic()
                continue
            if request is None:
                return
            _run(request[0])
            request[1].set()


def _run(job: Job) -> None:
    with contained("save or export the timers"):
        job()
