"""The run's latest totals as OTLP metrics."""

from __future__ import annotations

from otel_timers.export.exporter import ExporterProcess
from otel_timers.export.metrics import Reading, read
from otel_timers.outputs.output import Output
from otel_timers.settings.otel import Batching, Endpoint, OtelSettings
from otel_timers.tracing.identity import RunIdentity
from otel_timers.tree.snapshot import Snapshot


class Metrics(Output):
    task = "send the metrics"

    def __init__(self, endpoint: Endpoint, otel: OtelSettings, identity: RunIdentity) -> None:
        self.identity = identity
        self.exporter = ExporterProcess(endpoint, otel.ignored)
        self._resource = otel.resource
        self._latest: list[Reading] = []
        # Readings are cumulative, so a retry sends the latest and not the one that failed.
        self._outbox = self.exporter.outbox(
            Batching(), "metric exports", lambda _: self.exporter.send(self._latest)
        )

    def update(self, snapshot: Snapshot) -> None:
        identity = self.identity
        times = identity.wall_ns(identity.start), identity.wall_ns(snapshot.time)
        resource = identity.resource(self._resource)
        self._latest = [read(snapshot, *times, identity.attributes(), resource)]
        if snapshot.is_final or self._outbox.is_idle():
            self._outbox.put_first([None])

    def close(self, deadline: float) -> None:
        self._outbox.close()
        self._outbox.wait(deadline)

    def abandon(self) -> list[str]:
        problem = self._outbox.abandon()
        self.exporter.stop()
        return [problem] if problem else []
