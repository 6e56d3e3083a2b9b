"""A background thread that runs jobs in order, so that no caller has to wait for one."""

from __future__ import annotations

from _queue import Empty, SimpleQueue  # `queue` has these too, until gevent replaces them
from collections.abc import Callable
from time import monotonic

from otel_timers.system import background
from otel_timers.system.diagnostics import contained

Job = Callable[[], object]


class JobThread:
    """Started at once, because some Pythons cannot start a thread during exit."""

    def __init__(self, task: str) -> None:
        """`task` completes the warning "could not ..." when a job raises."""
        self._task = task
        self._jobs: SimpleQueue[tuple[Job, background.Flag] | None] = SimpleQueue()
        self._alarm: tuple[float, Job] | None = None
        background.start(self._work)

    def submit(self, job: Job) -> background.Flag:
        """Returns a flag that is set when the job is done. Safe in a signal handler."""
        done = background.Flag()
        self._jobs.put((job, done))
        return done

    def schedule(self, when: float, job: Job) -> None:
        """From a job: run `job` at this monotonic time, in place of the one scheduled before."""
        self._alarm = when, job

    def stop(self) -> None:
        self._jobs.put(None)

    def _work(self) -> None:
        while self._run_next():
            pass

    def _run_next(self) -> bool:
        """A function of its own, so that no job's data is kept alive between jobs."""
        if request := self._next():
            job, done = request
            with contained(self._task):
                job()
            done.set()
        return request is not None

    def _next(self) -> tuple[Job, background.Flag] | None:
        if self._alarm is None:
            return self._jobs.get()
        when, job = self._alarm
        try:
            return self._jobs.get(timeout=max(0.0, when - monotonic()))
        except Empty:
            self._alarm = None
            return job, background.Flag()
