"""What a run is to do, worked out from its settings and its context."""

from __future__ import annotations

import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from otel_timers.outputs.run_files import FilePaths
from otel_timers.runtime.context import RunContext, global_provider
from otel_timers.settings import launch, ranks
from otel_timers.settings.otel import Endpoint, OtelSettings, read_otel_settings
from otel_timers.settings.reading import Reader
from otel_timers.settings.timers import Settings, read_settings
from otel_timers.system.diagnostics import warn_once
from otel_timers.tracing.identity import RunIdentity
from otel_timers.workers.parent import Parent

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.trace import Span


@dataclass(frozen=True)
class RunConfig:
    settings: Settings
    otel: OtelSettings
    identity: RunIdentity
    rank: ranks.Rank | None
    files: FilePaths | None
    shares_path_with: Parent | None  # the parent, if the settings give it the same path
    reports_to: Parent | None  # the parent, if this is a worker
    metrics: Endpoint | None
    provider: TracerProvider | None  # the application's
    around: Span | None
    traceparent: str | None
    is_relayed: bool  # its spans go through the parent
    is_traced: bool

    def has_outputs(self) -> bool:
        own = self.files or self.settings.report or self.is_traced or self.metrics
        return bool(own or self.reports_to)

    def has_own_files(self) -> bool:
        """A worker's work goes into its parent's files, unless it is given another path."""
        return self.files is not None and not (self.reports_to and self.shares_path_with)

    def collects_workers(self) -> bool:
        return self.reports_to is None or self.has_own_files()

    def traces_like(self, other: RunConfig) -> bool:
        def choices(c: RunConfig) -> object:
            spans = c.settings.spans, c.settings.max_spans
            return spans, c.otel, c.identity, c.provider, c.around, c.is_traced

        return choices(self) == choices(other)


def read_config(context: RunContext) -> RunConfig:
    ours, standard = Reader(), Reader()
    settings, otel = read_settings(ours, context.overrides), read_otel_settings(standard)
    provider = context.provider or (global_provider() if context.is_in_use else None)
    parent, is_worker = context.parent, context.is_worker
    if not is_worker:  # the main process warns for all
        is_hosted = provider or global_provider()  # then the standard variables are not ours
        for problem in ours.problems + ([] if is_hosted else standard.problems):
            warn_once(problem, problem)

    rank, is_rank = _rank(context)
    launcher = parent if is_worker or is_rank else None
    run_id = (
        settings.run_id
        or (None if is_worker else launch.run_id_argument(sys.argv))
        or (launcher.run_id if launcher else _default_run_id(context))
    )
    files = _files(settings, run_id, context.folder, rank)
    # Under srun, torchrun has a rank number too. A real rank of that number takes the path.
    is_shared = files and parent and files.path == parent.json_path and (is_worker or not is_rank)
    is_relayed = bool(is_worker and parent and parent.traceparent)
    is_traced = bool(is_relayed or provider or otel.traces or otel.console)
    if is_worker and settings.spans == "none":
        is_traced = False
    elif settings.spans == "all":
        is_traced = True
    number = rank.number if rank else None
    return RunConfig(
        settings=settings,
        otel=otel,
        identity=RunIdentity(context.program, run_id, number, context.start, context.epoch_ns),
        rank=rank,
        files=files,
        shares_path_with=parent if is_shared else None,
        reports_to=parent if is_worker else None,
        metrics=None if is_worker else otel.metrics,
        provider=provider,
        around=context.around if provider else None,
        traceparent=(launcher.traceparent if launcher else None) or otel.traceparent,
        is_relayed=is_relayed,
        is_traced=is_traced and not otel.disabled,
    )


def _rank(context: RunContext) -> tuple[ranks.Rank | None, bool]:
    """This process's rank, and whether its parent has launched it as one of several."""
    parent, rank = context.parent, ranks.rank()
    # A worker inherits the variables, which Lightning sets in the parent after that has started.
    if parent and context.is_worker and launch.rank_variables() == context.rank_variables:
        return parent.rank, False
    if parent and parent.has_as_rank():
        return rank and rank._replace(has_peers=True), True
    return rank, False


def _default_run_id(context: RunContext) -> str:
    started = time.localtime(context.epoch_ns / 1e9 + context.start)
    return f"{context.program}-{time.strftime('%Y%m%d-%H%M%S', started)}-{context.token[:6]}"


def _files(
    settings: Settings, run_id: str, folder: str, rank: ranks.Rank | None
) -> FilePaths | None:
    history = settings.history if settings.has_history else None
    if settings.json:
        path = str(Path(ranks.file_of_rank(settings.json, run_id, folder, rank)))
        root = history and ranks.fill_in(history, run_id, folder, rank)
        return FilePaths(path, True, settings.has_history, root)
    if history:
        template = os.path.join(history, "{run_id}.json")
        return FilePaths(ranks.file_of_rank(template, run_id, folder, rank), False, True, None)
    return None
