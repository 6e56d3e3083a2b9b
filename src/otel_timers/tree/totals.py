"""A tree and its gauges at one moment, and sums of those."""

from __future__ import annotations

from collections.abc import Mapping

from otel_timers.system.diagnostics import warn_once
from otel_timers.system.tuples import NamedTuple
from otel_timers.tree.rows import NO_ROWS, OVERFLOW, Rows, RowSum, with_branch

MAX_GAUGES = 20_000
THREADS, PROCESSES = "threads", "processes"


class Gauge(NamedTuple):
    value: float
    min: float
    max: float
    updates: int
    time: float  # of the latest update, which decides whose value wins

    def plus(self, other: Gauge) -> Gauge:
        latest = other if other.time > self.time else self
        low, high = min(self.min, other.min), max(self.max, other.max)
        return Gauge(latest.value, low, high, self.updates + other.updates, latest.time)


Gauges = Mapping[str, Gauge]


class Totals(NamedTuple):
    rows: Rows
    gauges: Gauges

    @property
    def is_empty(self) -> bool:
        return len(self.rows) == 1 and not self.gauges

    def with_branch(self, name: str, parallel: Totals) -> Totals:
        if parallel.is_empty:
            return self
        gauges = dict(self.gauges)
        add_gauges(gauges, parallel.gauges)
        return Totals(with_branch(self.rows, name, parallel.rows), gauges)


NO_TOTALS = Totals(NO_ROWS, {})


def name_with_room(gauges: Mapping[str, object], name: str) -> str:
    if name in gauges or len(gauges) < MAX_GAUGES:
        return name
    warn_once(
        "gauges",
        f"gauge {name!r} is past the limit of {MAX_GAUGES} gauges; "
        f"its values and those of others like it are kept in the gauge {OVERFLOW}",
    )
    return OVERFLOW


def add_gauges(target: dict[str, Gauge], source: Gauges) -> None:
    for name, gauge in source.items():
        name = name_with_room(target, name)
        target[name] = target[name].plus(gauge) if name in target else gauge


class TotalsSum:
    """Work that ran in parallel. The root's count is how many threads or processes contributed."""

    def __init__(self) -> None:
        self.tree = RowSum()
        self.gauges: dict[str, Gauge] = {}

    def add(self, totals: Totals) -> None:
        if len(totals.rows) > 1:
            self.tree.add(totals.rows)
        add_gauges(self.gauges, totals.gauges)

    def totals(self) -> Totals:
        return Totals(self.tree.rows(), self.gauges.copy())
