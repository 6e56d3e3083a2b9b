"""Gauges: the latest, lowest and highest value of a metric."""

from __future__ import annotations

import math
import time
from typing import Any

from otel_timers.tree.handmerge import Source
from otel_timers.tree.rows import name_text
from otel_timers.tree.totals import Gauge, name_with_room

_STATE = ("value", "min_value", "max_value", "count", "_timestamp")


class GaugeNode:
    """Tracks the most recent value of a metric, as a statsd gauge does."""

    __slots__ = (*_STATE, "_in_run", "_source")

    def __init__(self, value: float) -> None:
        self.value = self.min_value = self.max_value = _plain(value)
        self.count = 1
        self._timestamp = time.time()  # decides whose value wins a merge
        self._source = Source()
        self._in_run: Gauge | None = None  # the updates since the run began, if the gauge is older

    def update(self, new_value: float) -> None:
        self.value = new_value = _plain(new_value)
        self.min_value = min(self.min_value, new_value)
        self.max_value = max(self.max_value, new_value)
        self.count += 1
        self._timestamp = time.time()
        if self._in_run:
            self._in_run = self._in_run.plus(Gauge(new_value, new_value, new_value, 1, 0.0))

    def merge(self, other: GaugeNode) -> None:
        taken = _read(other)
        if taken.time > self._timestamp:
            self.value, self._timestamp = taken.value, taken.time
        self.min_value = min(self.min_value, taken.min)
        self.max_value = max(self.max_value, taken.max)
        self.count += taken.updates
        if self._in_run:
            self._in_run = self._in_run.plus(taken)
        if isinstance(other, GaugeNode):
            other._source.merged_into(self._source, taken.updates)

    def as_dict(self) -> dict[str, float]:
        return {
            "value": self.value,
            "min": self.min_value,
            "max": self.max_value,
            "count": self.count,
        }

    def __getstate__(self) -> tuple[None, dict[str, Any]]:
        state, source = {name: getattr(self, name) for name in _STATE}, self._source
        return None, state | {"_source": (source.pickled(self.count), source.epoch, source.key)}

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        for name in _STATE:
            setattr(self, name, state[1][name])
        self._source, self._in_run = Source(), None
        owner, epoch, self._source.key = state[1].get("_source", (None, 0, None))
        self._source.unpickled(owner, epoch, self.count)


GaugeNodes = dict[str, GaugeNode]


def add_gauge(gauges: GaugeNodes, name: str, gauge: GaugeNode, stack: Source) -> None:
    """Put a gauge among a stack's gauges, or merge it into the one of that name."""
    name = name_with_room(gauges, name)
    if name in gauges:
        gauges[name].merge(gauge)
        return
    gauges[name] = gauge  # shared, not copied, as in mlagents_envs.timers
    if stack.is_live and isinstance(gauge, GaugeNode):
        gauge._source.merged_into(stack, gauge.count)
        gauge._source = source = Source()
        source.account, source.epoch, source.key = stack.account, stack.epoch, name_text(name)


def read_gauges(gauges: GaugeNodes) -> dict[str, Gauge]:
    return {name_text(name): _read(gauge) for name, gauge in gauges.copy().items()}


def read_gauges_of_run(gauges: GaugeNodes, stack: Source) -> dict[str, Gauge]:
    """Without updates from before the run, and without gauges that another thread has taken."""
    found = {}
    for name, gauge in gauges.copy().items():
        reading = _read(gauge)
        if isinstance(gauge, GaugeNode):
            if gauge._source.is_live and gauge._source.account is not stack.account:
                continue
            if gauge._in_run:
                reading = gauge._in_run._replace(value=reading.value, time=reading.time)
        if reading.updates:
            found[name_text(name)] = reading
    return found


def start_run(gauges: GaugeNodes) -> None:
    for gauge in gauges.copy().values():
        if isinstance(gauge, GaugeNode):
            gauge._in_run = Gauge(0.0, math.inf, -math.inf, 0, 0.0)


def _read(gauge: GaugeNode) -> Gauge:
    low, high = _plain(gauge.min_value), _plain(gauge.max_value)
    return Gauge(_plain(gauge.value), low, high, gauge.count, gauge._timestamp)


def _plain(value: Any) -> float:
    """JSON takes no NumPy scalar or tensor, and a kept tensor would pin its whole graph."""
    if type(value) is float or type(value) is int:
        return value
    number = value.item() if hasattr(value, "item") else value
    return number if isinstance(number, int) else float(number)
