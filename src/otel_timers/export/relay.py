"""A worker's spans, which wait here for its next report to the parent."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

from otel_timers.export.exporter import ExporterProcess
from otel_timers.export.outbox import DeliveryError
from otel_timers.settings.otel import Batching
from otel_timers.tracing.records import SpanRecord


class Relay:
    """A destination that takes no lock and starts no thread."""

    def __init__(self, batching: Batching) -> None:
        self.exporter: ExporterProcess | None = None  # for when the parent has finished
        self.open_spans: Callable[[], list[SpanRecord]] = list
        self.cause = "it has finished"
        self._batching = batching
        self._waiting: deque[SpanRecord] = deque()
        self._dropped = 0

    def put(self, records: list[SpanRecord], *, final: bool = False) -> None:
        room = len(records) if final else max(0, self._batching.queue_size - len(self._waiting))
        self._waiting += records[:room]
        self._dropped += len(records[room:])

    def send(self, send: Callable[[list[SpanRecord]], None], most: int | None = None) -> None:
        """Pass the waiting spans to `send`. If that raises, they wait on."""
        records = list(self._waiting.copy())[:most]
        send(records)
        for _ in records:
            self._waiting.popleft()

    def export(self) -> None:
        """Send the spans ourselves, with one try."""
        if self.exporter is None:
            return
        try:
            while self._waiting:
                self.send(self.exporter.send, self._batching.batch_size)
        except DeliveryError as error:
            self.cause = f"it has finished, and the collector failed: {error}"

    def close(self, deadline: float) -> None:
        pass

    def abandon(self) -> list[str]:
        lost, self._dropped = len(self._waiting) + self._dropped, 0
        cause = self.cause if self._waiting else "dropped from a full queue"
        self._waiting = deque()
        return [f"{lost} spans were not delivered to the main process ({cause})"] if lost else []
