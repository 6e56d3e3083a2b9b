"""Keeps a run's traces and metrics in step with its plan."""

from __future__ import annotations

from collections.abc import Callable
from time import perf_counter
from typing import TYPE_CHECKING

from otel_timers.diagnostics import contained, warn_once
from otel_timers.export.courier import Courier, why_unavailable
from otel_timers.run.outputs.meter import Meter
from otel_timers.run.plan import Plan
from otel_timers.run.workers.spool import SpoolWriter
from otel_timers.settings.otel import hidden

if TYPE_CHECKING:
    from otel_timers.run.outputs.traces import Traces


class Telemetry:
    def __init__(self, spool: SpoolWriter | None, on_provider_shutdown: Callable[[], None]) -> None:
        self.traces: Traces | None = None
        self.meter: Meter | None = None
        self._spool, self._on_provider_shutdown = spool, on_provider_shutdown
        self._plan: Plan | None = None
        self._replaced: list[Traces] = []  # by `configure`, after they had spans

    def follow(self, plan: Plan) -> None:
        if self._plan is None or not plan.traces_like(self._plan):
            with contained("set up tracing"):
                self._replace_traces(plan)
        self._plan = plan
        if self.meter is None and plan.metrics is not None:
            if problem := why_unavailable(plan.metrics):
                warn_once(problem, problem)
            else:
                self.meter = Meter(plan.metrics, plan.otel)
        if plan.is_timing and not plan.is_relayed:
            for courier in self._couriers():
                with contained("start the exporter"):
                    courier.start()  # now, so that it is ready by the time the program ends

    def end_timeline(self, now: float, error: BaseException | None) -> None:
        if self.traces is not None:
            self.traces.timeline.end(now, error)

    def close(self, deadline: float) -> None:
        if self.meter is not None:
            self.meter.outbox.close()
        for traces in self._all_traces():
            traces.destination.close(deadline)

    def wait(self, deadline: float) -> list[str]:
        """Describe what was not delivered by the deadline, and let the exporters go."""
        problems = [p for traces in self._all_traces() for p in traces.destination.wait(deadline)]
        if self.meter is not None and (problem := self.meter.outbox.wait(deadline)):
            problems.append(problem)
        self.stop_couriers()
        return problems

    def stop_couriers(self) -> None:
        for courier in self._couriers():
            courier.stop()

    def _replace_traces(self, plan: Plan) -> None:
        old, self.traces = self.traces, None
        if old is not None and old.timeline.spans_started:
            old.timeline.end(perf_counter(), None)
            self._replaced.append(old)
        elif old is not None:
            old.discard()
        if plan.is_traced:
            with hidden(plan.otel.ignored):
                from otel_timers.run.outputs.traces import start_traces  # which imports the SDK

                relay = self._spool if plan.is_relayed else None
                self.traces = start_traces(plan, relay, self._on_provider_shutdown)

    def _all_traces(self) -> list[Traces]:
        return [*self._replaced, *([self.traces] if self.traces else [])]

    def _couriers(self) -> list[Courier]:
        senders: list[Traces | Meter | None] = [*self._all_traces(), self.meter]
        return [sender.courier for sender in senders if sender and sender.courier]
