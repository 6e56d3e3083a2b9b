"""The run: starts the outputs that its plan asks for, keeps them fresh, and finishes them."""

from __future__ import annotations

import math
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from time import monotonic, perf_counter

from otel_timers import background
from otel_timers.diagnostics import contained, warn
from otel_timers.run.outputs import saving
from otel_timers.run.outputs.telemetry import Telemetry
from otel_timers.run.outputs.windows import Windows
from otel_timers.run.plan import Origin, Plan
from otel_timers.run.scheduler import Scheduler
from otel_timers.run.workers.parent import Parent, telling_variables
from otel_timers.run.workers.reports import Workers
from otel_timers.run.workers.spool import SpoolWriter
from otel_timers.timers.snapshot import Totals
from otel_timers.tree.document import Document

Reporter = Callable[[Document, dict[str, str]], None]
"""Shows the final document and the trace ids."""

_WORKER_SAVE_INTERVAL = 5.0  # at most; Windows kills a pool's workers without notice
_EXIT_MARGIN = 0.9  # of the shutdown timeout is spent waiting; the rest is for leaving


def uncaught_error() -> Exception | None:
    """During exit: the exception that is ending the program, if one is."""
    error = sys.exc_info()[1] or getattr(sys, "last_value", None)
    return error if isinstance(error, Exception) else None


class Run:
    def __init__(self, origin: Origin, plan: Plan, reporter: Reporter) -> None:
        self._origin, self._plan, self._reporter = origin, plan, reporter
        self._pid = os.getpid()
        self._scheduler = Scheduler()
        self._windows = Windows(origin.start)
        self._saving = background.new_lock()
        self._finisher: dict[str, int] = {}  # `setdefault` elects one thread, with no lock
        self._finished = background.Flag()
        self._workers: Workers | None = None
        self._spool: SpoolWriter | None = None
        if not origin.is_worker:
            with suppress(OSError):  # with no temporary folder, workers write their own files
                self._workers = Workers()
        elif origin.parent and origin.parent.spool:
            self._spool = SpoolWriter(origin.parent.spool)
            saving.report_to_parent(self._spool, perf_counter(), is_final=False)
        self.telemetry = Telemetry(self._spool, self._on_provider_shutdown)

    @property
    def is_finishing(self) -> bool:
        return bool(self._finisher)

    def follow(self, plan: Plan) -> None:
        """Bring the outputs in line with `plan`."""
        if self.is_finishing:
            return
        self._plan, settings = plan, plan.settings
        self.telemetry.follow(plan)
        if self._origin.is_worker:
            self._scheduler.repeat({self._save: min(settings.save_interval, _WORKER_SAVE_INTERVAL)})
            return
        self._scheduler.repeat(
            {
                self._save: settings.save_interval if plan.json_path else 0,
                self._relay_spans: plan.otel.batching.delay if plan.is_traced else 0,
                self._send_window: settings.profile_interval if plan.is_traced else 0,
                self._send_metrics: plan.otel.metrics_interval if plan.metrics else 0,
            }
        )
        self.as_parent().publish()

    def as_parent(self) -> Parent:
        if self._origin.is_worker and self._origin.parent:
            return self._origin.parent
        facts, traces = self._plan.facts, self.telemetry.traces
        return Parent(
            run_id=facts.run_id,
            program=facts.program,
            folder=self._origin.folder,
            pid=self._pid,
            json_template=self._plan.settings.json,
            json_path=self._plan.json_path,
            spool=self._workers.address if self._workers else None,
            traceparent=traces.traceparent if traces else None,
            epoch_ns=facts.epoch_ns,
            overrides=self._origin.overrides,
            rank=facts.rank,
            variables=telling_variables(),
        )

    # While it runs

    def _save(self) -> None:
        with self._saving:
            if not self.is_finishing:
                self._store(perf_counter(), is_final=False)

    def _store(self, now: float, *, is_final: bool) -> None:
        is_heard = saving.report_to_parent(self._spool, now, is_final=is_final)
        if path := saving.own_json_path(self._plan, self._origin, is_heard=is_heard):
            totals, _ = saving.add_up(self._plan, self._workers, now)
            saving.write_json(path, totals.to_document())

    def _add_up(self, now: float) -> tuple[Totals, int]:
        with self._saving:
            return saving.add_up(self._plan, self._workers, now)

    def _relay_spans(self) -> None:
        if self._workers and (traces := self.telemetry.traces):
            settings = self._plan.settings
            limit = 0.8 * settings.max_spans if settings.spans == "auto" else math.inf
            traces.destination.put(self._workers.take_spans(limit))

    def _send_window(self) -> None:
        if traces := self.telemetry.traces:
            now = perf_counter()
            traces.send_profile(self._windows.cut(*self._add_up(now), now), now, "window")

    def _send_metrics(self) -> None:
        if meter := self.telemetry.meter:
            now = perf_counter()
            meter.send(self._add_up(now)[0].to_document(), self._plan.facts, now)

    # On SIGTERM

    def save_soon(self) -> None:
        if not self.is_finishing:
            self._scheduler.submit(self._save).wait(1.0)

    def finish_for_signal(self) -> None:
        self.finish(wait_for_workers=True)  # a job scheduler signals them at the same time

    def seconds_to_finish(self) -> float | None:
        if self._finished.is_set:
            return 0.0
        if self._finisher.get("thread") == background.get_ident():
            return None
        return self._plan.settings.shutdown_timeout + 2.0  # the JSON is not held to the timeout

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
            self._scheduler.stop()
            if self._workers:
                self._workers.spool.remove()
            self._finished.set()

    def _on_provider_shutdown(self) -> None:
        """The application is shutting its provider down: the last moment for our spans."""
        if os.getpid() != self._pid or self.is_finishing:
            return
        if not threading.main_thread().is_alive():  # its exit hook has come before ours
            self.finish(uncaught_error())
        else:
            now = perf_counter()
            self.telemetry.end_timeline(now, None)
            self._send_last(*self._add_up(now), now)
            self.telemetry.traces = None

    def _finish(self, error: BaseException | None, wait_for_workers: bool) -> None:
        timeout, now = self._plan.settings.shutdown_timeout, perf_counter()
        deadline = monotonic() + timeout * _EXIT_MARGIN
        self._scheduler.repeat({})
        # Not on this thread: the application's span processors may block on the network.
        self._scheduler.submit(lambda: self.telemetry.end_timeline(now, error)).wait(timeout / 4)
        if self._spool and self._spool.is_open():
            self._deliver(deadline)  # first, because the final totals say that all is done
            with self._last_to_save():
                self._store(now, is_final=True)
            return

        if self._workers:
            self._workers.close(patience=min(1.0, timeout / 4) if wait_for_workers else 0.0)
        with self._last_to_save():
            totals, epoch = saving.add_up(self._plan, self._workers, now)
            document = totals.to_document()
            if path := saving.own_json_path(self._plan, self._origin, is_heard=False):
                saving.write_json(path, document)
        self._scheduler.submit(lambda: self._send_last(totals, epoch, now))
        self._deliver(deadline)
        if self._workers and (pids := self._workers.unfinished_pids):
            warn(
                f"{len(pids)} worker process(es) were killed or are still running "
                f"(pid {', '.join(map(str, pids[:5]))}); they count up to their last save"
            )
        if self._plan.settings.report and not self._origin.is_worker:
            traces = self.telemetry.traces
            self._reporter(document, traces.trace_ids() if traces else {})

    @contextmanager
    def _last_to_save(self) -> Iterator[None]:
        """Let a periodic save end first, unless it is stuck on a dead file system."""
        is_locked = self._saving.acquire(timeout=max(1.0, self._plan.settings.shutdown_timeout))
        try:
            yield
        finally:
            if is_locked:
                self._saving.release()

    def _send_last(self, totals: Totals, epoch: int, now: float) -> None:
        document = totals.to_document()
        if traces := self.telemetry.traces:
            self._relay_spans()
            if self._workers:
                traces.destination.put(self._workers.abandoned_spans())
            if self._windows.has_cut:  # so that the windows add up to the run
                traces.send_profile(self._windows.cut(totals, epoch, now), now, "window")
            traces.send_profile(document, now)
        if meter := self.telemetry.meter:
            meter.send(document, self._plan.facts, now, final=True)

    def _deliver(self, deadline: float) -> None:
        closed = self._scheduler.submit(lambda: self.telemetry.close(deadline))
        closed.wait(deadline - monotonic())
        if problems := self.telemetry.wait(deadline):
            warn("; ".join(problems))
