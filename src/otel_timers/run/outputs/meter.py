"""Sends the run's latest totals as OTLP metrics."""

from __future__ import annotations

from otel_timers.export.courier import Courier
from otel_timers.export.metrics import Reading, read
from otel_timers.export.outbox import Outbox
from otel_timers.masking import mask
from otel_timers.run.facts import Facts
from otel_timers.settings.otel import Batching, Endpoint, OtelSettings
from otel_timers.tree.document import Document


class Meter:
    def __init__(self, endpoint: Endpoint, otel: OtelSettings) -> None:
        self._resource = otel.resource
        self._latest: list[Reading] = []
        self.courier = Courier(endpoint, otel.ignored)
        # Readings are cumulative, so a retry sends the latest and not the one that failed.
        self.outbox = Outbox(
            lambda _: self.courier.send(self._latest),
            Batching(),
            "metric exports",
            mask(endpoint.url),
        )

    def send(self, document: Document, facts: Facts, now: float, *, final: bool = False) -> None:
        times = facts.wall_ns(facts.start), facts.wall_ns(now)
        self._latest = [read(document, *times, facts.attributes(), facts.resource(self._resource))]
        if final or self.outbox.is_idle():
            self.outbox.put_first([None])
