"""Sets up a run's traces. Imported only when something is traced, since it imports the SDK."""

from __future__ import annotations

from collections.abc import Callable

from opentelemetry.context import Context
from opentelemetry.sdk.trace import Tracer
from opentelemetry.trace import Link, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from otel_timers.export.destinations import Application, Destination, Outboxes, print_spans
from otel_timers.export.exporter import ExporterProcess, why_unavailable
from otel_timers.export.outbox import Outbox
from otel_timers.export.relay import Relay
from otel_timers.outputs.traces import Traces
from otel_timers.runtime.config import RunConfig
from otel_timers.system.diagnostics import warn_once
from otel_timers.tracing.records import SpanIds, SpanRecord, new_ids
from otel_timers.tracing.samplers import BudgetedSampler, EveryCall, Sampler
from otel_timers.tracing.sdk import private_provider, sampled_context, tracer_of
from otel_timers.tracing.timeline import Root, Timeline

_WORKER_SHARE = 20  # so that 16 workers add at most 4,000 spans to the default 5,000


def start_traces(
    config: RunConfig, relay: Relay, on_provider_shutdown: Callable[[Traces], None]
) -> Traces | None:
    """A worker's spans go to `relay`, and others' to the application's provider or our own."""
    if config.is_relayed:
        relay.exporter = relay.exporter or _exporter(config)
        traces = _with_private_provider(config, relay)
        relay.open_spans = traces.timeline.unfinished
        return traces
    if config.provider is None:
        return _with_own_exporters(config)
    if (tracer := tracer_of(config.provider)) is None:
        return None
    application = Application(config.provider, tracer)
    traces = _traces(config, tracer, application)
    application.before_its_shutdown(lambda: on_provider_shutdown(traces))
    return traces


def _with_own_exporters(config: RunConfig) -> Traces:
    exporter, batching = _exporter(config), config.otel.batching
    outboxes = [exporter.outbox(batching, "spans")] if exporter else []
    if config.otel.console:
        outboxes.append(Outbox(print_spans, batching, "spans", "the console"))
    traces = _with_private_provider(config, Outboxes(outboxes))
    traces.exporter, traces.is_exported = exporter, bool(outboxes)
    return traces


def _exporter(config: RunConfig) -> ExporterProcess | None:
    if (endpoint := config.otel.traces) is None:
        return None
    if (problem := why_unavailable(endpoint)) is None:
        return ExporterProcess(endpoint, config.otel.ignored)
    if not config.is_relayed:
        warn_once(problem, problem)
    return None


def _with_private_provider(config: RunConfig, destination: Destination) -> Traces:
    def emit(record: SpanRecord) -> None:
        destination.put([record], final=record.span_id == root_id)

    # Only the tracer is kept: a live provider would start threads in every forked child.
    tracer = tracer_of(private_provider(config.identity.resource(config.otel.resource), emit))
    assert tracer is not None  # the config knows when the SDK is disabled
    traces = _traces(config, tracer, destination)
    root_id = traces.timeline.root.get_span_context().span_id
    return traces


def _traces(config: RunConfig, tracer: Tracer, destination: Destination) -> Traces:
    identity, profile_ids = config.identity, new_ids()
    timeline = Timeline(
        tracer,
        _sampler(config),
        _root(config, profile_ids),
        identity.attributes(),
        identity.wall_ns,
        nest_in_application=config.provider is not None,
    )
    return Traces(timeline, destination, identity, dict(tracer.resource.attributes), profile_ids)


def _root(config: RunConfig, profile_ids: SpanIds) -> Root:
    identity = config.identity
    parent = TraceContextTextMapPropagator().extract({"traceparent": config.traceparent or ""})
    if config.reports_to:
        return Root("worker", identity.start, parent, [])
    if config.around is not None:
        parent = set_span_in_context(config.around, Context())
    name = "run" if identity.rank is None else f"rank {identity.rank}"
    return Root(name, identity.start, parent, [Link(sampled_context(*profile_ids))])


def _sampler(config: RunConfig) -> Sampler:
    if config.settings.spans == "auto":
        spans = config.settings.max_spans // (_WORKER_SHARE if config.reports_to else 1)
        return BudgetedSampler(spans - 1, config.identity.start)  # one is the root's
    return EveryCall() if config.settings.spans == "all" else Sampler()
