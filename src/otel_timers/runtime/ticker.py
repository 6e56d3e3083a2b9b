"""Takes one snapshot at each tick, and hands it to every output that is due."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from time import monotonic, perf_counter

from otel_timers.outputs.output import OutputThread
from otel_timers.runtime.recorder import Recorder
from otel_timers.system.background import Flag
from otel_timers.system.jobs import JobThread
from otel_timers.tree.snapshot import Snapshot

_LONGEST_PERIOD = 5.0  # seconds; workers' reports must be read even if no output is due
_WORKER_LEAD = 0.25  # of a period, so that a parent's tick finds its workers' reports fresh


class Ticker:
    """All its work is done on its own thread, in the order in which it was asked for."""

    def __init__(self, recorder: Recorder, *, is_worker: bool) -> None:
        self.final: Snapshot | None = None
        self.least_interval = 0.0
        self._recorder = recorder
        self._lead = _WORKER_LEAD if is_worker else 0.0
        self._outputs: Sequence[OutputThread] = ()
        self._jobs = JobThread("read the timers")

    def serve(self, outputs: Sequence[OutputThread]) -> None:
        def serve() -> None:
            self._outputs = outputs
            self._schedule()

        self._jobs.submit(serve)

    def update_now(self, outputs: Sequence[OutputThread], seconds: float) -> None:
        """Give these outputs a new snapshot, and wait at most this long for them."""
        deadline = monotonic() + seconds
        self._jobs.submit(lambda: self._publish(outputs.__contains__)).wait(seconds)
        for output in outputs:
            output.wait(deadline)

    def finish_some(self, outputs: Sequence[OutputThread], deadline: float) -> Flag:
        """Give these outputs their final snapshot, while the run goes on."""

        def finish() -> None:
            self._outputs = [output for output in self._outputs if output not in outputs]
            snapshot = self._publish(lambda _: False)
            for output in outputs:
                output.update(replace(snapshot, is_final=True))
                output.close(deadline)

        return self._jobs.submit(finish)

    def finish(self, now: float, deadline: float, wait_for_workers: float) -> Flag:
        def finish() -> None:
            if aggregator := self._recorder.aggregator:
                aggregator.close(wait_for_workers)
            self.final = self._recorder.take(now, is_final=True)
            for output in self._outputs:
                output.update(self.final)
                output.close(deadline)

        done = self._jobs.submit(finish)
        self._jobs.stop()
        return done

    def _tick(self) -> None:
        try:
            now, slack = perf_counter(), self._period() / 2
            self._publish(lambda output: output.is_due(now, slack))
        finally:
            self._schedule()

    def _publish(self, is_chosen: Callable[[OutputThread], bool]) -> Snapshot:
        outputs = self._outputs
        snapshot = self._recorder.take(perf_counter())
        self.least_interval = snapshot.least_interval
        for output in outputs:
            if is_chosen(output):
                output.update(snapshot)
            else:
                output.skip(snapshot)
        return snapshot

    def _period(self) -> float:
        wanted = min([_LONGEST_PERIOD, *filter(None, (o.output.interval for o in self._outputs))])
        return max(wanted, self.least_interval)

    def _schedule(self) -> None:
        """Ticks fall on a grid of the machine's clock, which all processes share."""
        period = self._period()
        # A coarse clock can wake a tick early. The 0.1 keeps that tick from running twice.
        number = math.floor(monotonic() / period + self._lead + 0.1) + 1
        self._jobs.schedule((number - self._lead) * period, self._tick)
