"""A process's place among other processes, and what it has been told by `configure`."""

from __future__ import annotations

import os
import sys
import time
from functools import cached_property
from time import perf_counter
from typing import TYPE_CHECKING, Any

from otel_timers.runtime import pools
from otel_timers.settings import launch

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.trace import Span

    from otel_timers.system.processes import ProcessId
    from otel_timers.workers.parent import Parent


def working_folder() -> str:
    try:
        return os.getcwd()
    except OSError:  # it has been deleted
        return ""


class RunContext:
    """A forked child gets a new one, as does a run that `configure` starts after `shutdown`."""

    def __init__(self, parent: Parent | None) -> None:
        self.parent, self.is_worker = parent, False
        self.overrides: dict[str, Any] = {}
        self.provider: TracerProvider | None = None
        self.is_configured = False
        self.is_in_use = False  # the timers' API has been used
        self.around: Span | None = None  # the application's current span at that moment
        self.first_timer: float | None = None
        self.is_first_run = True
        self.program, self.folder = launch.program_name(), working_folder()
        self.start = perf_counter()
        self.epoch_ns = time.time_ns() - round(perf_counter() * 1e9)
        self.token = os.urandom(8).hex()
        self.rank_variables = launch.rank_variables()

    @staticmethod
    def at_import() -> RunContext:
        if launch.PARENT not in os.environ:
            return RunContext(None)
        from otel_timers.workers.parent import Parent

        context = RunContext(Parent.from_environment())
        context.succeed_lost_parent()
        parent = context.parent
        if parent and (pools.is_worker() or parent.has_as_worker(context.process)):
            return RunContext.of_worker(parent)
        return context

    @staticmethod
    def of_worker(parent: Parent) -> RunContext:
        context = RunContext(parent)
        context.is_worker, context.overrides = True, dict(parent.overrides)
        context.program, context.folder = parent.program, parent.folder
        context.epoch_ns = parent.epoch_ns  # one anchor for the machine: the wall clock may step
        return context

    def asks_for_nothing(self) -> bool:
        """Known without reading the settings, and so without importing most of this package."""
        has_variable = any(n.startswith("OTEL_") and n != "OTEL_TIMERS_CORE" for n in os.environ)
        has_provider = self.is_in_use and global_provider()
        return not (has_variable or has_provider or self.parent or self.overrides or self.provider)

    @cached_property
    def process(self) -> ProcessId:
        from otel_timers.system.processes import ProcessId

        return ProcessId.of(os.getpid())

    def program_start(self) -> float:
        """On the timers' clock. Where the system does not say, it is the start of the run."""
        # Under `otel-timers run`, the process is older than the program.
        age = (
            self.process.age()
            if self.is_first_run and not os.environ.get(launch.UNDER_RUN)
            else None
        )
        return min(self.start, perf_counter() - (age or 0.0))

    def job(self) -> str:
        """An id that sibling workers share even if their parent has no run. See `Header.job`."""
        from otel_timers.system.processes import ProcessId, was_forked

        is_child = pools.is_worker() or was_forked()
        return str(ProcessId.of(os.getppid())) if is_child else self.token

    def succeed_lost_parent(self) -> None:
        """A parent that is gone without having finished has daemonized, or called `exec`.

        On Windows that starts a new process. Either way, this process is the program now.
        """
        parent = self.parent
        if parent and parent.is_gone(self.process) and parent.has_spool() and not pools.is_worker():
            parent.remove_spools()
            if self.is_worker:
                self.overrides.setdefault("run_id", parent.run_id)
            if self.is_worker or parent.is_same_run():
                self.parent, self.is_worker = None, False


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
