"""A process's place among other processes, and what it has been told by `configure`."""

from __future__ import annotations

import os
import time
from dataclasses import dataclass, field
from functools import cached_property
from time import perf_counter
from typing import TYPE_CHECKING, Any

from otel_timers.runtime import pools
from otel_timers.settings import launch
from otel_timers.settings.timers import UNDER_RUN
from otel_timers.system.processes import ProcessId, was_forked
from otel_timers.workers.parent import Parent
from otel_timers.workers.spool import remove_folders

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.trace import Span


def working_folder() -> str:
    try:
        return os.getcwd()
    except OSError:  # it has been deleted
        return ""


@dataclass
class RunContext:
    """A forked child gets a new one, as does a run that `configure` starts after `shutdown`."""

    parent: Parent | None = None
    is_worker: bool = False
    overrides: dict[str, Any] = field(default_factory=dict)
    provider: TracerProvider | None = None
    is_configured: bool = False
    is_in_use: bool = False  # the timers' API has been used
    around: Span | None = None  # the application's current span at that moment
    first_timer: float | None = None
    is_first_run: bool = True
    program: str = field(default_factory=launch.program_name)
    folder: str = field(default_factory=working_folder)
    start: float = field(default_factory=lambda: perf_counter())
    epoch_ns: int = field(default_factory=lambda: time.time_ns() - round(perf_counter() * 1e9))
    token: str = field(default_factory=lambda: os.urandom(8).hex())
    rank_variables: list[str] = field(default_factory=launch.rank_variables)

    @staticmethod
    def at_import() -> RunContext:
        context = RunContext(Parent.from_environment())
        context.succeed_lost_parent()
        parent = context.parent
        if parent and (pools.is_worker() or parent.has_as_worker(context.process)):
            return RunContext.of_worker(parent)
        return context

    @staticmethod
    def of_worker(parent: Parent) -> RunContext:
        return RunContext(
            parent,
            is_worker=True,
            overrides=dict(parent.overrides),
            program=parent.program,
            folder=parent.folder,
            epoch_ns=parent.epoch_ns,  # one anchor for the machine, because the wall clock may step
        )

    @cached_property
    def process(self) -> ProcessId:
        return ProcessId.of(os.getpid())

    def program_start(self) -> float:
        """On the timers' clock. Where the system does not say, it is the start of the run."""
        # Under `otel-timers run`, the process is older than the program.
        age = self.process.age() if self.is_first_run and not os.environ.get(UNDER_RUN) else None
        return min(self.start, perf_counter() - (age or 0.0))

    def job(self) -> str:
        """An id that sibling workers share even if their parent has no run. See `Header.job`."""
        is_child = pools.is_worker() or was_forked()
        return str(ProcessId.of(os.getppid())) if is_child else self.token

    def succeed_lost_parent(self) -> None:
        """A parent that is gone without having finished has daemonized, or called `exec`.

        On Windows that starts a new process. Either way, this process is the program now.
        """
        parent = self.parent
        if parent and parent.is_gone(self.process) and parent.has_spool() and not pools.is_worker():
            remove_folders(parent.spools)
            if self.is_worker:
                self.overrides.setdefault("run_id", parent.run_id)
            if self.is_worker or parent.is_same_run():
                self.parent, self.is_worker = None, False
