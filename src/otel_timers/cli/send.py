"""Send finished runs to Jaeger, or any OTLP endpoint, as profile traces."""

from __future__ import annotations

import argparse
import os
import sys
import time
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path

from otel_timers.cli.common import CommandError, add_attempt_argument, complain, load_all
from otel_timers.export.exporter import ExporterProcess, why_unavailable
from otel_timers.export.outbox import DeliveryError
from otel_timers.formats.sources import Source
from otel_timers.masking import mask
from otel_timers.reports.screen import Screen
from otel_timers.settings.launch import run_id_argument
from otel_timers.settings.otel import OtelSettings, read_otel_settings
from otel_timers.settings.reading import Reader
from otel_timers.tracing.identity import RunIdentity
from otel_timers.tracing.profile import to_profile
from otel_timers.tracing.records import SpanRecord, new_ids

_LONGEST_BACKDATING = 600.0  # seconds; Jaeger's default search finds starts in the last hour
_RETRY_PAUSES = (0.5, 1.5)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE")
    add_attempt_argument(parser)
    parser.add_argument(
        "--endpoint",
        metavar="URL",
        help="default: OTEL_EXPORTER_OTLP_ENDPOINT, or else http://localhost:4318",
    )


def execute(options: argparse.Namespace) -> int:
    sources, otel = load_all(options.files, options.attempt), _settings(options.endpoint)
    if otel.traces is None:
        raise CommandError("OTEL_SDK_DISABLED or OTEL_TRACES_EXPORTER has turned OTLP off")
    if problem := why_unavailable(otel.traces):
        raise CommandError(problem)
    exporter, size = ExporterProcess(otel.traces, otel.ignored), otel.batching.batch_size
    for done, source in enumerate(sources):
        records = _profile(source, otel)
        try:
            for start in range(0, len(records), size):
                _send(exporter, records[start : start + size])
        except DeliveryError as error:
            rest = f" and {len(sources) - done - 1} more" if sources[done + 1 :] else ""
            target = mask(otel.traces.url)
            raise CommandError(
                f"{source.name}{rest}: not delivered to {target} ({error})", 1
            ) from None
        Screen(sys.stdout).say(f"{records[0].trace_id:032x} {source.title}")
    exporter.rest()
    return 0


def _settings(endpoint: str | None) -> OtelSettings:
    if endpoint is not None:
        os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] = endpoint
        os.environ.pop("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", None)
    reader = Reader()
    otel = read_otel_settings(reader, default_exporter="otlp")
    for problem in reader.problems:
        if "ENDPOINT=" in problem:  # the default would be somewhere that the user did not mean
            raise CommandError(f"bad endpoint {problem.partition('=')[2]}")
        complain(problem)
    return otel


def _profile(source: Source, otel: OtelSettings) -> list[SpanRecord]:
    metadata = source.document.get("metadata", {})
    arguments = str(metadata.get("command_line_arguments", "")).split()
    run_id, rank = run_id_argument(arguments) or _run_id_of(source.name), None
    if header := source.history and source.history.chosen[-1].log.header:
        run_id, rank = header.run_id, header.rank
    identity = RunIdentity("otel-timers", run_id, rank, 0, 0)
    attributes = {"timers.kind": "profile", **identity.attributes()}
    start_ns = time.time_ns() - round(min(source.document["total"], _LONGEST_BACKDATING) * 1e9)
    records = to_profile(
        source.document, new_ids(), start_ns, attributes, identity.resource(otel.resource)
    )
    with suppress(KeyError, OSError, OverflowError, TypeError, ValueError):  # old files have none
        started = datetime.fromtimestamp(float(metadata["start_time_seconds"]), timezone.utc)
        records[0].attributes["timers.start_time"] = started.isoformat()
    return records


def _run_id_of(name: str) -> str:
    path = Path(name).absolute()
    if path.parent.name == "run_logs":
        return path.parents[1].name
    return path.stem.removesuffix("_timers")


def _send(exporter: ExporterProcess, records: list[SpanRecord]) -> None:
    for pause in _RETRY_PAUSES:
        with suppress(DeliveryError):
            return exporter.send(records)
        time.sleep(pause)
    return exporter.send(records)
