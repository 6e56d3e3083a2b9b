"""The public functions that control the run."""

from __future__ import annotations

import os
import sys
from time import perf_counter
from typing import TYPE_CHECKING

from otel_timers.runtime.context import working_folder
from otel_timers.runtime.process import process
from otel_timers.settings.reading import Reader
from otel_timers.settings.timers import parse_overrides
from otel_timers.system.diagnostics import describe, is_interruption, warn
from otel_timers.system.files import write_text
from otel_timers.system.streams import PATIENCE
from otel_timers.timers.reading import read_tree
from otel_timers.timers.threads import thread_stack
from otel_timers.tree.document import to_document
from otel_timers.tree.gauges import read_gauges
from otel_timers.tree.serializing import stamped_metadata, to_json
from otel_timers.tree.totals import Totals

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider


def configure(
    *,
    json: str | os.PathLike[str] | None = None,
    history: str | os.PathLike[str] | None = None,
    history_interval: float | None = None,
    run_id: str | None = None,
    spans: str | None = None,
    max_spans: int | None = None,
    save_interval: float | None = None,
    profile_interval: float | None = None,
    shutdown_timeout: float | None = None,
    report: bool | None = None,
    tracer_provider: TracerProvider | None = None,
) -> None:
    """Override the `OTEL_TIMERS_*` variable of each name given. Times are in milliseconds.

    `tracer_provider` takes the spans in place of the global provider or our own exporter.
    After `shutdown()`, this starts a new run, which counts from that moment.
    """
    arguments = dict(locals())
    del arguments["tracer_provider"]
    reader = Reader()
    overrides = parse_overrides(reader, arguments, working_folder())
    sdk_provider = getattr(sys.modules.get("opentelemetry.sdk.trace"), "TracerProvider", ())
    if tracer_provider is not None and not isinstance(tracer_provider, sdk_provider):
        reader.problems.append("ignoring tracer_provider: expected the SDK's TracerProvider")
        tracer_provider = None
    for problem in reader.problems:
        warn(problem)
    process.configure(overrides, tracer_provider)


def shutdown() -> None:
    """End open timers' spans and the root span, write the JSON, and export what is left.

    Runs by itself at exit. Safe to call early, twice, or inside a timer; timers go on counting
    afterwards, but nothing more is written or sent.
    """
    process.shutdown()


def write_timing_tree(summaries_dir: str | os.PathLike[str], run_id: str) -> None:
    """Write the calling thread's timers to `{summaries_dir}/{run_id}_timers.json`.

    Open timers count once, with their time so far. A failure is a warning, never an exception.
    """
    path = f"{summaries_dir}/{run_id}_timers.json"
    try:
        path = os.path.join(summaries_dir, f"{run_id}_timers.json")
        stack = thread_stack()
        totals = Totals(read_tree(stack, perf_counter()), read_gauges(stack.gauges))
        document = to_document(totals, stamped_metadata(stack.metadata.copy()))
        write_text(path, to_json(document), PATIENCE)
    except Exception as error:
        if is_interruption(error):
            raise
        warn(f"could not write the timers to {path}: {describe(error)}")
