"""What a process is to do, worked out from its settings and its place among other processes."""

from __future__ import annotations

import os
import sys
import time
from dataclasses import dataclass, field
from time import perf_counter
from typing import TYPE_CHECKING, Any

from otel_timers.diagnostics import warn_once
from otel_timers.run import identity
from otel_timers.run.facts import Facts
from otel_timers.run.workers.parent import Parent
from otel_timers.settings.otel import Endpoint, OtelSettings, read_otel_settings
from otel_timers.settings.reading import Reader
from otel_timers.settings.timers import Settings, read_settings

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.trace import Span


@dataclass
class Origin:
    """What is fixed when a process starts, and what `configure` has been told since."""

    parent: Parent | None = None
    is_worker: bool = False
    overrides: dict[str, Any] = field(default_factory=dict)
    provider: TracerProvider | None = None
    is_timing: bool = False  # a timer has been used
    around: Span | None = None  # the application's current span at that moment
    program: str = field(default_factory=identity.program_name)
    folder: str = field(default_factory=lambda: _working_folder())
    start: float = field(default_factory=lambda: perf_counter())
    epoch_ns: int = field(default_factory=lambda: time.time_ns() - round(perf_counter() * 1e9))

    @staticmethod
    def of_worker(parent: Parent) -> Origin:
        overrides = dict(parent.overrides)
        origin = Origin(parent, True, overrides, program=parent.program, folder=parent.folder)
        origin.epoch_ns = parent.epoch_ns  # one anchor for the machine: the wall clock may step
        return origin


@dataclass(frozen=True)
class Plan:
    settings: Settings
    otel: OtelSettings
    facts: Facts
    provider: TracerProvider | None  # the application's
    around: Span | None
    traceparent: str | None
    json_path: str | None
    metrics: Endpoint | None
    is_worker: bool
    is_timing: bool
    is_relayed: bool  # its spans go through the main process
    is_traced: bool

    def has_outputs(self) -> bool:
        return bool(self.json_path or self.settings.report or self.is_traced or self.metrics)

    def traces_like(self, other: Plan) -> bool:
        def choices(plan: Plan) -> object:
            spans = plan.settings.spans, plan.settings.max_spans
            return spans, plan.otel, plan.facts, plan.provider, plan.around, plan.is_traced

        return choices(self) == choices(other)


def make_plan(origin: Origin) -> Plan:
    ours, standard = Reader(), Reader()
    settings, otel = read_settings(ours, origin.overrides), read_otel_settings(standard)
    provider = origin.provider or (global_provider() if origin.is_timing else None)
    if not origin.is_worker:  # the main process has said it once for all
        is_hosted = provider or global_provider()  # then the standard variables are not ours
        for problem in ours.problems + ([] if is_hosted else standard.problems):
            warn_once(problem, problem)

    parent = origin.parent
    launcher = parent if parent and (origin.is_worker or parent.has_as_rank()) else None
    started = time.localtime(origin.epoch_ns / 1e9 + origin.start)
    run_id = (
        settings.run_id
        or (None if origin.is_worker else identity.run_id_argument(sys.argv))
        or (launcher.run_id if launcher else None)
        or f"{origin.program}-{time.strftime('%Y%m%d-%H%M%S', started)}"
    )
    is_relayed = bool(origin.is_worker and parent and parent.traceparent and parent.spool)
    is_traced = bool(is_relayed or provider or otel.traces or otel.console)
    if origin.is_worker and settings.spans == "none":
        is_traced = False
    elif settings.spans == "all":
        is_traced = True
    return Plan(
        settings=settings,
        otel=otel,
        facts=Facts(origin.program, run_id, identity.rank(), origin.start, origin.epoch_ns),
        provider=provider,
        around=origin.around if provider else None,
        traceparent=(launcher.traceparent if launcher else None) or otel.traceparent,
        json_path=_json_path(settings.json, run_id, origin) if settings.json else None,
        metrics=None if origin.is_worker else otel.metrics,
        is_worker=origin.is_worker,
        is_timing=origin.is_timing,
        is_relayed=is_relayed,
        is_traced=is_traced and not otel.disabled,
    )


def _json_path(template: str, run_id: str, origin: Origin) -> str | None:
    """A worker's is its parent's, unless the template asks for one of its own."""
    parent = origin.parent
    if parent is None:
        return identity.json_path(template, run_id, origin.folder)
    is_rank = parent.has_as_rank()
    if (
        origin.is_worker
        and template == parent.json_template
        and not (is_rank or "{pid" in template)
    ):
        return parent.json_path
    path = identity.json_path(template, run_id, origin.folder, one_of_many=is_rank)
    is_taken = path == parent.json_path and not origin.is_worker
    return identity.with_suffix(path, str(os.getpid())) if is_taken else path


def global_provider() -> TracerProvider | None:
    """The SDK provider that the application has set. Looking imports nothing."""
    sdk, api = sys.modules.get("opentelemetry.sdk.trace"), sys.modules.get("opentelemetry.trace")
    # Not `get_tracer_provider()`, which can load and set one.
    provider: TracerProvider | None = getattr(api, "_TRACER_PROVIDER", None)
    return (
        provider if provider and isinstance(provider, getattr(sdk, "TracerProvider", ())) else None
    )


def application_span() -> Span | None:
    """The current span, for the run to nest under, unless it is one passing request."""
    api = sys.modules.get("opentelemetry.trace")
    if api is None or not hasattr(api, "get_current_span"):
        return None
    span: Span = api.get_current_span()
    is_request = getattr(span, "kind", None) in (api.SpanKind.SERVER, api.SpanKind.CONSUMER)
    return span if span.get_span_context().is_valid and not is_request else None


def _working_folder() -> str:
    try:
        return os.getcwd()
    except OSError:  # it has been deleted
        return ""
