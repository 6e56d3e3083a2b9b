"""Shares a run's spans among the reasons to keep a call, without knowing how long it will last."""

from __future__ import annotations

import math
from dataclasses import dataclass

_DAY = 86_400.0
_CURVE = 0.25  # releases 6 % in a second, 45 % in an hour, 84 % in a day, and never all


@dataclass
class Pool:
    """Spans for one reason: `at_once` from the start, and up to `later` more as time passes."""

    at_once: float
    later: float
    spent: int = 0

    def opens_at(self) -> float:
        """The age of the run, in seconds, from which this pool has room."""
        owed = self.spent - self.at_once
        if owed < 0:
            return 0.0
        if owed >= self.later:
            return math.inf
        share = math.pow(owed / self.later, 1 / _CURVE)
        return _DAY * share / (1 - share)


class Budget:
    """Each reason has its own pool, so a flood of one kind of call cannot crowd out another."""

    def __init__(self, spans: int) -> None:
        self.left = spans
        self.first = Pool(0.25 * spans, 0.10 * spans)  # a path's very first call
        self.early = Pool(0.08 * spans, 0.02 * spans)  # the next few
        self.sample = Pool(0.0, 0.28 * spans)
        self.slowest = Pool(0.15 * spans, 0.15 * spans)  # slower than its path has been
        self.new_failure = Pool(0.15 * spans, 0.15 * spans)  # a kind that is new to its path
        self.repeat = Pool(0.02 * spans, 0.13 * spans)  # any other slow or failed call

    def has_room(self, pool: Pool, age: float) -> bool:
        return self.left > 0 and age >= pool.opens_at()

    def spend(self, pool: Pool, spans: int) -> bool:
        """A pool may overdraw, since a call needs all its ancestors. The whole budget may not."""
        if spans > self.left:
            return False
        self.left -= spans
        pool.spent += spans
        return True
