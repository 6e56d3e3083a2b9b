"""Sets up a run's timeline and sends its profiles. Imported only when something is traced."""

from __future__ import annotations

from collections.abc import Callable

from opentelemetry.context import Context
from opentelemetry.sdk.trace import Tracer
from opentelemetry.trace import Link, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from otel_timers.diagnostics import warn_once
from otel_timers.export.courier import Courier, why_unavailable
from otel_timers.export.destinations import Application, Destination, Outboxes, print_spans
from otel_timers.export.outbox import DeliveryError, Outbox
from otel_timers.masking import mask
from otel_timers.run.plan import Plan
from otel_timers.run.workers.spool import SpoolWriter
from otel_timers.tracing.profile import to_profile
from otel_timers.tracing.records import SpanIds, SpanRecord, new_ids
from otel_timers.tracing.sdk import private_provider, sampled_context, tracer_of
from otel_timers.tracing.selection import EveryCall, Selection, TellingCalls
from otel_timers.tracing.timeline import Root, Timeline
from otel_timers.tree.document import Document

_WORKER_SHARE = 20  # so that 16 workers add at most 4,000 spans to the default 5,000


def start_traces(
    plan: Plan, relay: SpoolWriter | None, on_provider_shutdown: Callable[[], None]
) -> Traces | None:
    """A worker's spans go through `relay`, others' to the application's provider or our own."""
    if plan.provider is None or relay is not None:
        return _OwnTraces(plan, relay)
    if (tracer := tracer_of(plan.provider)) is None:
        return None
    application = Application(plan.provider, tracer)
    traces = Traces(plan, tracer, application)
    application.before_its_shutdown(lambda: None if traces.is_over else on_provider_shutdown())
    return traces


class Traces:
    courier: Courier | None = None
    is_exported = True

    def __init__(self, plan: Plan, tracer: Tracer, destination: Destination) -> None:
        self.destination = destination
        self._facts = facts = plan.facts
        self._resource = dict(tracer.resource.attributes)
        self._profile_ids = new_ids()
        self._is_discarded = False
        self.timeline = Timeline(
            tracer,
            _selection(plan),
            _root(plan, self._profile_ids),
            facts.attributes(),
            facts.wall_ns,
            nest_in_application=plan.provider is not None,
        )
        context = self.timeline.root.get_span_context()
        self._root_ids = context.trace_id, context.span_id
        self._is_sampled = context.trace_flags.sampled
        self.timeline.observe()

    @property
    def is_over(self) -> bool:
        return self._is_discarded or not self.timeline.root.is_recording()

    @property
    def traceparent(self) -> str:
        return "00-{:032x}-{:016x}-{:02x}".format(*self._root_ids, self._is_sampled)

    def trace_ids(self) -> dict[str, str]:
        if not (self._is_sampled and self.is_exported):
            return {}
        return {"timeline": f"{self._root_ids[0]:032x}", "profile": f"{self._profile_ids[0]:032x}"}

    def send_profile(self, document: Document, end: float, kind: str = "profile") -> None:
        if self._is_sampled and self.is_exported:
            is_final = kind == "profile"
            records = to_profile(
                document,
                self._profile_ids if is_final else new_ids(),
                self._facts.wall_ns(end - document["total"]),
                {"timers.kind": kind, **self._facts.attributes()},
                self._resource,
                links=[self._root_ids],
            )
            self.destination.put(records, final=is_final)

    def discard(self) -> None:
        """Drop a timeline that has no spans yet. Its root never ends, so is never sent."""
        self._is_discarded = True
        self.timeline.stop_observing()
        self.destination.wait(0.0)
        if self.courier is not None:
            self.courier.stop()


class _OwnTraces(Traces):
    def __init__(self, plan: Plan, relay: SpoolWriter | None) -> None:
        self._relay, otel = relay, plan.otel
        outboxes = []
        if otel.traces is not None:
            if not (problem := why_unavailable(otel.traces)):
                self.courier = Courier(otel.traces, otel.ignored)
            elif relay is None:
                warn_once(problem, problem)
        if relay is not None:
            outboxes.append(Outbox(self._send_on, otel.batching, "spans", "the main process"))
        elif otel.traces is not None and self.courier is not None:
            target = mask(otel.traces.url)
            outboxes.append(Outbox(self.courier.send, otel.batching, "spans", target))
        if otel.console and relay is None:
            outboxes.append(Outbox(print_spans, otel.batching, "spans", "the console"))
        self.is_exported = bool(outboxes)
        # Only the tracer is kept: a live provider would start threads in every forked child.
        tracer = tracer_of(private_provider(plan.facts.resource(otel.resource), self._emit))
        assert tracer is not None  # the plan knows when the SDK is disabled
        super().__init__(plan, tracer, Outboxes(outboxes))

    def _emit(self, record: SpanRecord) -> None:
        self.destination.put([record], final=record.span_id == self._root_ids[1])

    def _send_on(self, records: list[SpanRecord]) -> None:
        assert self._relay is not None
        try:
            self._relay.write_spans(records, self.timeline.unfinished())
        except FileNotFoundError:
            if self.courier is None:
                raise DeliveryError("it has finished") from None
            self.courier.send(records)


def _root(plan: Plan, profile_ids: SpanIds) -> Root:
    facts = plan.facts
    parent = TraceContextTextMapPropagator().extract({"traceparent": plan.traceparent or ""})
    if plan.is_worker:
        return Root("worker", facts.start, parent, [])
    if plan.around is not None:
        parent = set_span_in_context(plan.around, Context())
    name = "run" if facts.rank is None else f"rank {facts.rank}"
    return Root(name, facts.start, parent, [Link(sampled_context(*profile_ids))])


def _selection(plan: Plan) -> Selection:
    if plan.settings.spans == "auto":
        spans = plan.settings.max_spans // (_WORKER_SHARE if plan.is_worker else 1)
        return TellingCalls(spans - 1, plan.facts.start)  # one is the root's
    return EveryCall() if plan.settings.spans == "all" else Selection()
