"""Keeps a run's outputs in step with its config. A worker differs by having other outputs."""

from __future__ import annotations

from collections.abc import Callable
from time import monotonic, perf_counter
from typing import TYPE_CHECKING

from otel_timers.export.exporter import ExporterProcess, why_unavailable
from otel_timers.export.relay import Relay
from otel_timers.history.lines import Header
from otel_timers.outputs.history import History
from otel_timers.outputs.metrics import Metrics
from otel_timers.outputs.output import Output, OutputThread
from otel_timers.outputs.parent_report import ParentReport
from otel_timers.outputs.run_files import RunFiles
from otel_timers.outputs.timers_json import TimersJson
from otel_timers.runtime.config import RunConfig
from otel_timers.runtime.context import RunContext
from otel_timers.runtime.ticker import Ticker
from otel_timers.settings.otel import hidden
from otel_timers.system.diagnostics import contained, warn_once
from otel_timers.tracing.records import SpanRecord

if TYPE_CHECKING:
    from otel_timers.outputs.traces import Traces

_LONGEST_REPORT_INTERVAL = 5.0  # seconds; Windows kills a pool's workers without notice
_WAIT_FOR_OLD_FILES = 2.0


class OutputSet:
    def __init__(
        self,
        context: RunContext,
        config: RunConfig,
        ticker: Ticker,
        on_provider_shutdown: Callable[[Traces], None],
    ) -> None:
        self.threads: dict[Output, OutputThread] = {}
        self.files: RunFiles | None = None
        self.traces: Traces | None = None
        self._context, self._ticker = context, ticker
        self._on_provider_shutdown = on_provider_shutdown
        self._traced_as: RunConfig | None = None
        self._json: TimersJson | None = None
        self._history: History | None = None
        self._metrics: Metrics | None = None
        self._relay = Relay(config.otel.batching)
        self._report: ParentReport | None = None
        if config.reports_to:
            report = ParentReport(config.reports_to, context.process, context.token, self._relay)
            self._report = report
            self._start(report)

    def follow(self, config: RunConfig) -> None:
        self._follow_files(config)
        with contained("set up tracing"):
            self._follow_traces(config)
        self._follow_metrics(config)
        self._follow_report(config)
        self._ticker.serve(list(self.threads.values()))
        for exporter in self.exporters() if self._context.is_in_use else ():
            with contained("start the exporter"):
                exporter.warm_up()

    def exporters(self) -> list[ExporterProcess]:
        return [e for output in self.threads if (e := getattr(output, "exporter", None))]

    def relay_spans(self, spans: list[SpanRecord]) -> None:
        """Pass on the spans of this process's workers."""
        if self.traces in self.threads:
            self.traces.relayed += spans
        elif self.traces is not None:
            self._relay.put(spans)

    def end_timeline(self, now: float, error: BaseException | None, seconds: float) -> None:
        if (traces := self.traces) is None:
            return
        if thread := self.threads.get(traces):  # an application's span processors may block
            thread.jobs.submit(lambda: traces.timeline.end(now, error)).wait(seconds)
        else:
            traces.timeline.end(now, error)

    def finish_early(self, outputs: list[Output], seconds: float) -> None:
        deadline = monotonic() + seconds
        threads = [self.threads.pop(output) for output in outputs]
        self._ticker.finish_some(threads, deadline).wait(seconds)
        for thread in threads:
            thread.wait(deadline)

    def _start(self, output: Output) -> OutputThread:
        thread = self.threads[output] = OutputThread(output)
        return thread

    def _follow_files(self, config: RunConfig) -> None:
        if self.files and self.files.paths != config.files:
            self._leave_files(self.files)
        if config.files is None:
            return
        header = self._header(config)
        if self.files is None:
            self.files = RunFiles(config.files, header, config.shares_path_with)
            # A worker with no path of its own writes files only as a fallback, on no extra thread.
            has_threads, jobs = config.has_own_files(), None
            if config.files.has_history:
                self._history = History(self.files)
                jobs = self._start(self._history).jobs if has_threads else None
            if config.files.has_json:
                self._json = TimersJson(self.files, jobs)
                if has_threads:
                    self._start(self._json)
        self.files.header = header
        if self._history:
            self._history.interval = config.settings.history_interval
        if self._json:
            self._json.interval = config.settings.save_interval

    def _leave_files(self, files: RunFiles) -> None:
        """The run has been given another path, where it will be saved whole."""
        running: list[Output] = [o for o in (self._history, self._json) if o in self.threads and o]
        files.is_withdrawn = files.saved_json is None
        self.finish_early(running, _WAIT_FOR_OLD_FILES)
        self.files = self._history = self._json = None

    def _header(self, config: RunConfig) -> Header:
        context, identity = self._context, config.identity
        parent = config.shares_path_with
        job = parent.job if parent else context.job()
        start = identity.wall_ns(identity.start) / 1e9
        return Header(identity.run_id, identity.rank, start, context.process, context.token, job)

    def _follow_traces(self, config: RunConfig) -> None:
        if self._traced_as is None or not config.traces_like(self._traced_as):
            self._leave_traces()
            if config.is_traced:
                with hidden(config.otel.ignored):
                    from otel_timers.runtime.tracing import start_traces

                    self.traces = start_traces(config, self._relay, self._on_provider_shutdown)
                if self.traces and not config.is_relayed:
                    self.traces.has_profiles = config.reports_to is None
                    self._start(self.traces)
            self._traced_as = config
        if self.traces:
            self.traces.profile_interval = (
                0 if config.reports_to else config.settings.profile_interval
            )
            self.traces.interval = _shortest(
                config.otel.batching.delay, self.traces.profile_interval
            )

    def _leave_traces(self) -> None:
        old, self.traces = self.traces, None
        if old is None:
            return
        old.has_profiles = False
        if old.timeline.spans_started:  # they are still delivered
            old.timeline.end(perf_counter(), None)
            return
        old.timeline.stop_choosing()  # its root never ends, so is never sent
        if thread := self.threads.pop(old, None):
            old.abandon()
            thread.jobs.stop()

    def _follow_metrics(self, config: RunConfig) -> None:
        if self._metrics is None and config.metrics is not None:
            if problem := why_unavailable(config.metrics):
                warn_once(problem, problem)
            else:
                self._metrics = Metrics(config.metrics, config.otel, config.identity)
                self._start(self._metrics)
        if self._metrics:
            self._metrics.identity = config.identity
            self._metrics.interval = config.otel.metrics_interval

    def _follow_report(self, config: RunConfig) -> None:
        if (report := self._report) is None:
            return
        settings, outputs = config.settings, (self._history, self._json, self.traces)
        report.fallback = [output for output in outputs if output and output not in self.threads]
        report.interval = _shortest(
            _LONGEST_REPORT_INTERVAL,
            settings.history_interval,
            settings.save_interval,
            config.otel.batching.delay,
        )
        if config.rank and config.reports_to and config.rank != config.reports_to.rank:
            report.label = f"rank {config.rank.number}"


def _shortest(*intervals: float) -> float:
    """An interval of 0 is off."""
    return min(filter(None, intervals))
