"""One run: it follows its config while it lasts, and the shutdown hook finishes it."""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic, perf_counter
from typing import TYPE_CHECKING

from otel_timers.history.folder import AttemptFiles
from otel_timers.outputs.output import OutputThread
from otel_timers.outputs.timers_json import TimersJson
from otel_timers.runtime.config import RunConfig
from otel_timers.runtime.context import RunContext
from otel_timers.runtime.output_set import OutputSet
from otel_timers.runtime.recorder import Recorder
from otel_timers.runtime.ticker import Ticker
from otel_timers.settings import launch
from otel_timers.system import background
from otel_timers.system.diagnostics import contained, uncaught_error, warn
from otel_timers.tracing.identity import RunIdentity
from otel_timers.tree.document import Document
from otel_timers.workers.aggregator import Aggregator
from otel_timers.workers.parent import Parent, run_variables

if TYPE_CHECKING:
    from otel_timers.outputs.traces import Traces

_EXIT_MARGIN = 0.9  # of the shutdown timeout is spent waiting; the rest is for leaving
_WAIT_AT_FIRST_TIMER = 0.25  # seconds
_WAIT_AT_SIGNAL = 1.0
_LEAST_WAIT_FOR_FILES = 10.0  # however short the shutdown timeout is
_WAIT_FOR_SNAPSHOT = 15.0
_WAIT_FOR_REPORT = 3.0


@dataclass(frozen=True)
class Summary:
    """What the exit report says."""

    identity: RunIdentity
    document: Document
    has_timed: bool
    before_first_timer: float | None  # seconds
    started_in: str
    json_path: str | None  # if it was written
    kept_json: str | None  # an earlier run's, if this one left it in place
    attempt: AttemptFiles | None
    trace_ids: dict[str, str]


Reporter = Callable[[Summary], None]


class Run:
    def __init__(self, context: RunContext, config: RunConfig, reporter: Reporter) -> None:
        self._context, self._config, self._reporter = context, config, reporter
        self._pid = os.getpid()
        self._recorder = Recorder(context)
        self._ticker = Ticker(self._recorder, is_worker=context.is_worker)
        self._finisher: dict[str, int] = {}  # `setdefault` elects one thread, with no lock
        self._finished = background.Flag()
        self._reporting_until: float | None = None
        self.outputs = OutputSet(context, config, self._ticker, self._on_provider_shutdown)

    @property
    def is_finishing(self) -> bool:
        return bool(self._finisher)

    def follow(self, config: RunConfig) -> None:
        if self.is_finishing:
            return
        self._config, settings = config, config.settings
        self.outputs.follow(config)
        if config.collects_workers():
            aggregator = self._recorder.aggregator or Aggregator(self._context.token)
            self._recorder.aggregator, aggregator.on_spans = aggregator, self.outputs.relay_spans
            is_budgeted = settings.spans == "auto"
            aggregator.span_limit = 0.8 * settings.max_spans if is_budgeted else math.inf
            if config.files and config.files.has_history:
                aggregator.use_history(config.files.history, config.files.path)
        if parent := self.as_parent():
            parent.publish()

    def as_parent(self) -> Parent | None:
        """Whom the processes that this one starts are to report to."""
        context, config, aggregator = self._context, self._config, self._recorder.aggregator
        if aggregator is None or (context.is_worker and self.is_finishing):
            return context.parent
        files, traces = self.outputs.files, self.outputs.traces
        return Parent(
            run_id=config.identity.run_id,
            program=context.program,
            folder=context.folder,
            process=context.process,
            job=files.header.job if files else context.token,
            json_path=config.files.path if config.files else None,
            spools=aggregator.spool.folders,
            traceparent=traces.traceparent if traces else None,
            epoch_ns=context.epoch_ns,
            overrides=context.overrides,
            rank=config.rank,
            rank_variables=launch.rank_variables(),
            run_variables=run_variables(),
        )

    def before_fork(self) -> None:
        if self._recorder.aggregator and not self.is_finishing:
            self._recorder.aggregator.spool.restore_temporary()

    def announce(self) -> None:
        """At the first timer: claim the path, or tell the parent, so that others know at once."""
        threads = [t for t in self._saving_threads() if t.output.needs_every_window]
        if threads and not self.is_finishing:
            self._ticker.update_now(threads, _WAIT_AT_FIRST_TIMER)

    # On a signal

    def save_soon(self) -> None:
        if not self.is_finishing:
            self._ticker.update_now(self._saving_threads(), _WAIT_AT_SIGNAL)

    def seconds_to_finish(self) -> float | None:
        if self._finished.is_set:
            return 0.0
        if self._finisher.get("thread") == background.get_ident():
            return None
        if self._reporting_until is not None:  # printing may need a lock that the caller holds
            return max(0.0, self._reporting_until - monotonic())
        return self._config.settings.shutdown_timeout + _WAIT_FOR_SNAPSHOT + self._wait_for_files()

    # At the end

    def finish(self, error: BaseException | None = None, *, wait_for_workers: bool = False) -> None:
        """The shutdown hook. A second caller waits for the first."""
        me = background.get_ident()
        if self.is_finishing or self._finisher.setdefault("thread", me) != me:
            self._finished.wait(self.seconds_to_finish() or 0)
            return
        try:
            with contained("finish the run"):
                self._finish(error, wait_for_workers)
        finally:
            self._finished.set()

    def _finish(self, error: BaseException | None, wait_for_workers: bool) -> None:
        timeout, now = self._config.settings.shutdown_timeout, perf_counter()
        deadline = monotonic() + timeout * _EXIT_MARGIN
        aggregator = self._recorder.aggregator
        try:
            self.outputs.end_timeline(now, error, timeout / 4)
            patience = min(1.0, timeout / 4) if wait_for_workers else 0.0
            if not self._ticker.finish(now, deadline, patience).wait(_WAIT_FOR_SNAPSHOT):
                warn("could not read the timers at exit: no answer in time")
            self._save()
        finally:
            if aggregator:
                aggregator.remove_files()
        problems = self._deliver(deadline)
        self._reporting_until = monotonic() + _WAIT_FOR_REPORT
        if problems:
            warn("; ".join(problems))
        if aggregator and (lost := aggregator.lost).count:
            warn(
                f"{lost.count} worker process(es) were killed or are still running "
                f"(pid {', '.join(map(str, lost.pids))}); they count up to their last save"
            )
        if self._config.settings.report and not self._config.reports_to:
            self._report()

    def _save(self) -> None:
        """Wait for the files. One cause gives one warning, and the JSON's comes first."""
        deadline, causes = monotonic() + self._wait_for_files(), set()
        for thread in sorted(
            self._saving_threads(), key=lambda t: not isinstance(t.output, TimersJson)
        ):
            if not thread.wait(deadline):
                thread.failure = "no answer in time"
            if thread.failure not in causes:
                thread.report_failure()
            causes.add(thread.failure)

    def _deliver(self, deadline: float) -> list[str]:
        """Wait for the exports, and describe what was not delivered."""
        problems = []
        for thread in self._threads():
            is_done = thread.wait(deadline)
            problems += (undelivered := thread.output.abandon())
            if not thread.output.saves_run:
                if not (is_done or undelivered):
                    thread.failure = "not done within the shutdown timeout"
                thread.report_failure()
        return problems

    def _report(self) -> None:
        if (snapshot := self._ticker.final) is None:
            return
        files, traces, first = self.outputs.files, self.outputs.traces, snapshot.first_timer
        is_kept = files and not snapshot.has_timed and not files.saved_json and files.paths.has_json
        summary = Summary(
            identity=self._config.identity,
            document=snapshot.document(),
            has_timed=snapshot.has_timed,
            before_first_timer=None if first is None else first - self._context.program_start(),
            started_in=self._context.folder,
            json_path=files.saved_json if files else None,
            kept_json=files.paths.path if files and is_kept else None,
            attempt=files.claimed.attempt if files and files.claimed else None,
            trace_ids=traces.trace_ids() if traces else {},
        )
        self._reporter(summary)

    def _on_provider_shutdown(self, traces: Traces) -> None:
        """The application is shutting its provider down: the last moment for our spans."""
        if os.getpid() != self._pid or self.is_finishing or traces is not self.outputs.traces:
            return
        if not threading.main_thread().is_alive():  # the provider's exit hook precedes ours
            self.finish(uncaught_error())
            return
        timeout = self._config.settings.shutdown_timeout
        self.outputs.end_timeline(perf_counter(), None, timeout)
        self.outputs.finish_early([traces], timeout)
        self.outputs.traces = None

    def _threads(self) -> list[OutputThread]:
        return list(self.outputs.threads.copy().values())

    def _saving_threads(self) -> list[OutputThread]:
        return [thread for thread in self._threads() if thread.output.saves_run]

    def _wait_for_files(self) -> float:
        least = _LEAST_WAIT_FOR_FILES + self._ticker.least_interval / 10  # huge trees take longer
        return max(self._config.settings.shutdown_timeout, least)
