"""Gauges: the latest, lowest and highest value of a metric."""

from __future__ import annotations

import time
from typing import Any

_STATE = ("value", "min_value", "max_value", "count", "_timestamp")


class GaugeNode:
    """Tracks the most recent value of a metric, as a statsd gauge does."""

    __slots__ = (*_STATE, "_adopted_by", "_handed_over")

    def __init__(self, value: float) -> None:
        self.value = self.min_value = self.max_value = _plain(value)
        self.count = 1
        self._timestamp = time.time()  # decides whose value wins a merge
        # These two keep the shutdown hook from counting again what was merged by hand.
        self._handed_over = 0
        self._adopted_by: int | None = None

    def update(self, new_value: float) -> None:
        self.value = new_value = _plain(new_value)
        self.min_value = min(self.min_value, new_value)
        self.max_value = max(self.max_value, new_value)
        self.count += 1
        self._timestamp = time.time()

    def merge(self, other: GaugeNode) -> None:
        if other._timestamp > self._timestamp:
            self.value, self._timestamp = other.value, other._timestamp
        self.min_value = min(self.min_value, other.min_value)
        self.max_value = max(self.max_value, other.max_value)
        self.count += other.count
        if isinstance(other, GaugeNode):
            other._handed_over = other.count

    def as_dict(self) -> dict[str, float]:
        return {
            "value": self.value,
            "min": self.min_value,
            "max": self.max_value,
            "count": self.count,
        }

    def __getstate__(self) -> tuple[None, dict[str, Any]]:
        self._handed_over = self.count
        return None, gauge_state(self)

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        self._handed_over, self._adopted_by = 0, None
        for name in _STATE:
            setattr(self, name, state[1][name])


Gauges = dict[str, GaugeNode]


def gauge_state(gauge: GaugeNode) -> dict[str, Any]:
    return {name: getattr(gauge, name) for name in _STATE}


def gauge_from_state(state: dict[str, Any]) -> GaugeNode:
    gauge = object.__new__(GaugeNode)
    gauge.__setstate__((None, state))
    return gauge


def merge_into(target: Gauges, source: Gauges) -> None:
    for name, gauge in source.copy().items():
        if name in target:
            target[name].merge(gauge)
        else:
            target[name] = gauge  # shared, not copied, as in mlagents_envs.timers
            if isinstance(gauge, GaugeNode):
                gauge._adopted_by = id(target)


def copy_gauges(gauges: Gauges) -> Gauges:
    return {name: gauge_from_state(gauge_state(gauge)) for name, gauge in gauges.copy().items()}


def unmerged_gauges(gauges: Gauges) -> Gauges:
    """Copies that count only the updates which no other set of gauges has taken."""
    rest = {}
    for name, gauge in gauges.copy().items():
        count = gauge.count - getattr(gauge, "_handed_over", 0)
        if count > 0 and getattr(gauge, "_adopted_by", None) in (None, id(gauges)):
            rest[name] = gauge_from_state(gauge_state(gauge) | {"count": count})
    return rest


def _plain(value: Any) -> float:
    """JSON takes no NumPy scalar or tensor, and a kept tensor would pin its whole graph."""
    if type(value) is float or type(value) is int:
        return value
    number = value.item() if hasattr(value, "item") else value
    return number if isinstance(number, int) else float(number)
