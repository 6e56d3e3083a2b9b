"""What an output is, and the thread that keeps it from holding up or breaking any other."""

from __future__ import annotations

from abc import ABC, abstractmethod
from time import monotonic, perf_counter

from otel_timers.system.background import Flag
from otel_timers.system.diagnostics import describe, warn_once
from otel_timers.system.jobs import JobThread
from otel_timers.tree.snapshot import Snapshot


class Output(ABC):
    interval = 0.0
    """Seconds between updates. With 0 there are no periodic ones."""

    saves_run = False
    """Such an output is updated on a signal too, and is not held to the shutdown timeout."""

    needs_every_window = False
    """Such an output's windows leave no gaps. If it saves the run, it starts at the first timer."""

    @property
    @abstractmethod
    def task(self) -> str:
        """Completes the warning "could not ..."."""

    @abstractmethod
    def update(self, snapshot: Snapshot) -> None:
        """May block or raise."""

    def close(self, deadline: float) -> None:  # noqa: B027
        """After the final update: deliver what is left. May block or raise."""

    def abandon(self) -> list[str]:
        """From another thread: stop at once, and describe what was not delivered."""
        return []


class OutputThread:
    def __init__(self, output: Output) -> None:
        self.output = output
        self.jobs = JobThread(output.task)
        self.failure: str | None = None  # the cause, if the latest update failed
        self._done: Flag | None = None
        self._skipped: Snapshot | None = None
        self._updated = perf_counter()

    def is_due(self, now: float, slack: float) -> bool:
        """An output that is still busy is passed over, so that snapshots do not queue up."""
        is_idle = self._done is None or self._done.is_set
        return is_idle and 0 < self.output.interval <= now - self._updated + slack

    def skip(self, snapshot: Snapshot) -> None:
        if self.output.needs_every_window:
            self._skipped = snapshot.after(self._skipped)

    def update(self, snapshot: Snapshot) -> None:
        whole, self._skipped, self._updated = snapshot.after(self._skipped), None, snapshot.time
        self._done = self.jobs.submit(lambda: self._update(whole))

    def close(self, deadline: float) -> None:
        self._done = self.jobs.submit(lambda: self.output.close(deadline))
        self.jobs.stop()

    def wait(self, deadline: float) -> bool:
        return self._done is None or self._done.wait(deadline - monotonic())

    def report_failure(self) -> None:
        if self.failure:
            warn_once(self.output.task, f"could not {self.output.task}: {self.failure}")

    def _update(self, snapshot: Snapshot) -> None:
        try:
            self.output.update(snapshot)
        except Exception as error:
            # One failure loses nothing, since the next update makes up for it.
            is_repeated, self.failure = self.failure is not None, describe(error)
            if is_repeated and not snapshot.is_final:
                self.report_failure()
        else:
            self.failure = None
