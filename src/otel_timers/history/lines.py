"""The lines of an attempt's file, as docs/formats.md describes them. Each stands by itself."""

from __future__ import annotations

import json
import math
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from otel_timers.system.processes import ProcessId
from otel_timers.tree.document import Document, Path, to_document
from otel_timers.tree.rows import Row
from otel_timers.tree.snapshot import OpenTimer
from otel_timers.tree.stats import NO_STATS, from_columns, to_columns
from otel_timers.tree.totals import Gauge, Totals
from otel_timers.tree.windows import Share, Window, number_paths

VERSION = 1
HEADER_START = b'{"type":"otel-timers history"'
STATE_START = b'{"type":"state"'


class NewerFormatError(Exception):
    pass


@dataclass(frozen=True)
class Header:
    run_id: str
    rank: int | None
    start: float  # seconds since 1970. Other times count from here, unless they say otherwise.
    process: ProcessId
    token: str  # names this run among all others
    job: str  # shared by processes that belong together, and so are not attempts of each other


@dataclass(frozen=True)
class State:
    """The attempt at one moment. The latest state replaces all earlier ones."""

    time: float
    written: float  # seconds since 1970
    interval: float  # until the next state is due
    has_ended: bool
    open_timers: Sequence[OpenTimer]
    totals: Totals
    metadata: Mapping[str, Any]

    def document(self) -> Document:
        return to_document(self.totals, self.metadata)


def encode_header(header: Header) -> bytes:
    return _line("otel-timers history", version=VERSION, **vars(header))


def encode_state(state: State) -> bytes:
    fields = {name: value for name, value in vars(state).items() if name != "totals"}
    return _line("state", **fields, timers=state.totals.rows, gauges=state.totals.gauges)


def encode_window(window: Window) -> bytes:
    shares = window.workers
    entries = number_paths(chain(window.paths, *{share.paths for share in shares.values()}))
    numbers = {path: number for number, path in enumerate(entries, 1)}
    workers = {
        name: ([numbers[path] for path in share.paths], share.totals.tolist(), share.calls.tolist())
        for name, share in shares.items()
    }
    paths = [
        (*entry, *to_columns(window.paths.get(path, NO_STATS))) for path, entry in entries.items()
    ]
    times = {"start": window.start, "end": window.end}
    return _line("window", **times, paths=paths, gauges=window.gauges, workers=workers)


def decode(line: bytes) -> Header | State | Window | None:
    """None for a kind of line that this version does not know. Raises ValueError for damage."""
    try:
        fields = json.loads(line)
        decoder = _DECODERS.get(fields["type"])
        return decoder(fields) if decoder else None
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError) as error:
        raise ValueError(str(error)) from None


def _line(kind: str, **fields: object) -> bytes:
    text = json.dumps({"type": kind, **fields}, separators=(",", ":"), check_circular=False)
    return text.encode() + b"\n"


def _decode_header(fields: dict[str, Any]) -> Header:
    if fields["version"] > VERSION:
        raise NewerFormatError(
            f"history format {fields['version']} is newer than the {VERSION} that this "
            "otel-timers reads; upgrade otel-timers"
        )
    host, namespace, pid, started = fields["process"]
    rank = None if fields["rank"] is None else int(fields["rank"])
    process = ProcessId(host, namespace, int(pid), started)
    start = _seconds(fields["start"])
    return Header(str(fields["run_id"]), rank, start, process, fields["token"], fields["job"])


def _decode_state(fields: dict[str, Any]) -> State:
    rows: list[Row] = []
    for parent, name, total, count, is_parallel in fields["timers"]:
        if not (type(parent) is int and (0 <= parent < len(rows) if rows else parent == -1)):
            raise ValueError("a timer has no parent")
        rows.append((parent, str(name), _seconds(total), int(count), bool(is_parallel)))
    if not rows:
        raise ValueError("no root")
    gauges = {name: Gauge(*map(_number, gauge)) for name, gauge in fields["gauges"].items()}
    open_timers = [
        OpenTimer(int(pid), str(thread), tuple(map(str, path)), _seconds(since))
        for pid, thread, path, since in fields["open_timers"]
    ]
    time, written, interval = (_seconds(fields[key]) for key in ("time", "written", "interval"))
    totals, metadata = Totals(rows, gauges), dict(fields["metadata"])
    return State(time, written, interval, bool(fields["has_ended"]), open_timers, totals, metadata)


def _decode_window(fields: dict[str, Any]) -> Window:
    numbered: list[Path] = [()]
    paths = {}
    for parent, name, *columns in fields["paths"]:
        numbered.append((*numbered[parent], str(name)))
        if (stats := from_columns(*columns)) != NO_STATS:
            paths[numbered[-1]] = stats
    workers = {}
    for name, (numbers, totals, calls) in fields["workers"].items():
        if not len(numbers) == len(totals) == len(calls):
            raise ValueError("a worker's columns differ in length")
        own = tuple(map(numbered.__getitem__, numbers))
        workers[name] = Share(own, array("d", totals), array("q", calls))
    start, end = _seconds(fields["start"]), _seconds(fields["end"])
    return Window(start, end, paths, dict(fields["gauges"]), workers)


def _seconds(value: Any) -> float:
    if not math.isfinite(value):
        raise ValueError("a time is not finite")
    return float(value)


def _number(value: Any) -> Any:
    if type(value) not in (int, float, bool):
        raise ValueError("not a number")
    return value


_DECODERS: dict[str, Any] = {
    "otel-timers history": _decode_header,
    "state": _decode_state,
    "window": _decode_window,
}
