"""The traces: window profiles and the final profile, and the delivery of the timeline's spans."""

from __future__ import annotations

from collections import deque

from otel_timers.export.destinations import Destination
from otel_timers.export.exporter import ExporterProcess
from otel_timers.outputs.output import Output
from otel_timers.tracing.identity import RunIdentity
from otel_timers.tracing.profile import to_profile
from otel_timers.tracing.records import Attributes, SpanIds, SpanRecord, new_ids
from otel_timers.tracing.timeline import Timeline
from otel_timers.tree.document import Document, to_document, walk
from otel_timers.tree.snapshot import Snapshot
from otel_timers.tree.totals import PROCESSES, THREADS, Totals
from otel_timers.tree.windows import Window, add_up


class Traces(Output):
    task = "send the traces"
    needs_every_window = True
    exporter: ExporterProcess | None = None
    is_exported = True
    has_profiles = True
    profile_interval = 0.0

    def __init__(
        self,
        timeline: Timeline,
        destination: Destination,
        identity: RunIdentity,
        resource: Attributes,
        profile_ids: SpanIds,
    ) -> None:
        self.timeline = timeline
        self.relayed: deque[SpanRecord] = deque()  # workers' spans
        self._destination, self._identity = destination, identity
        self._resource, self._profile_ids = resource, profile_ids
        context = timeline.root.get_span_context()
        self._root_ids = context.trace_id, context.span_id
        self._is_sampled = context.trace_flags.sampled
        self._unsent: Window | None = None
        self._has_sent_window = False

    @property
    def traceparent(self) -> str:
        return "00-{:032x}-{:016x}-{:02x}".format(*self._root_ids, self._is_sampled)

    def trace_ids(self) -> dict[str, str]:
        if not (self._is_sampled and self.is_exported):
            return {}
        return {"timeline": f"{self._root_ids[0]:032x}", "profile": f"{self._profile_ids[0]:032x}"}

    def update(self, snapshot: Snapshot) -> None:
        self._destination.put([self.relayed.popleft() for _ in range(len(self.relayed))])
        if not (self.has_profiles and self._is_sampled and self.is_exported):
            return
        window = snapshot.whole_run  # this output may have started later than the run
        if self._has_sent_window:
            window = self._unsent = add_up(filter(None, [self._unsent, snapshot.window]))
        if snapshot.is_final:
            if self._has_sent_window:  # so that the windows add up to the run
                self._send_window(snapshot, window)
            self._send(snapshot.document(), snapshot.whole_run, "profile", self._profile_ids)
        elif 0 < self.profile_interval <= window.end - window.start + self.interval / 2:
            self._send_window(snapshot, window)

    def close(self, deadline: float) -> None:
        self._destination.close(deadline)

    def abandon(self) -> list[str]:
        problems = self._destination.abandon()
        if self.exporter is not None:
            self.exporter.stop()
        return problems

    def _send_window(self, snapshot: Snapshot, window: Window) -> None:
        self._unsent, self._has_sent_window = None, True
        totals = snapshot.totals()
        document = to_document(Totals(window.rows(), totals.gauges), snapshot.metadata)
        # Only the trees know what ran in parallel. A path that they lack was merged by hand.
        in_trees = dict(walk(to_document(totals, {})))
        for path, block in walk(document):
            is_branch = path[:1] in ((THREADS,), (PROCESSES,))
            block["is_parallel"] = (
                in_trees[path].get("is_parallel") if path in in_trees else is_branch
            )
        self._send(document, window, "window", new_ids())

    def _send(self, document: Document, window: Window, kind: str, ids: SpanIds) -> None:
        start_ns = self._identity.wall_ns(window.end - document["total"])
        attributes = {"timers.kind": kind, **self._identity.attributes()}
        links = [self._root_ids]
        records = to_profile(
            document, ids, start_ns, attributes, self._resource, links, window.paths
        )
        self._destination.put(records, final=kind == "profile")
