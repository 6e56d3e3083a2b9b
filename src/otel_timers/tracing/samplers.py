"""Decides which calls are worth a span. Each method answers with the reason, or None."""

from __future__ import annotations

import math
from dataclasses import dataclass

from otel_timers.core import Call
from otel_timers.timers.call import ancestry, span_of
from otel_timers.timers.watch import FIRST_CALLS, SLOW_FACTOR, SLOW_SECONDS
from otel_timers.tracing.budget import Budget, Pool
from otel_timers.tree.document import Path
from otel_timers.tree.rows import MAX_PATHS

_REPEATED_SLOW_FACTOR = 10.0  # for a call that sets no record; less would mostly find jitter
_BURST = 8  # calls in a row for one sample, so that it shows a loop's whole step
_LONGEST_GAP = 1.0  # seconds between samples, while their pool has room


class Sampler:
    """Chooses no call."""

    due = math.inf  # from this time on, `on_open` wants to see every call

    def on_open(self, call: Call) -> str | None:
        return None

    def on_close(self, call: Call, end: float, error: BaseException | None) -> str | None:
        return None


class EveryCall(Sampler):
    due = -math.inf

    def on_open(self, call: Call) -> str | None:
        return "all"


@dataclass(slots=True)
class _Seen:
    """What is known of a path, in all threads and across resets."""

    opened: int = 0
    closed: int = 0
    total: float = 0.0
    slowest: float = 0.0
    failures: frozenset[str] = frozenset()


class BudgetedSampler(Sampler):
    """Chooses first, slow and failed calls, and samples from the whole run, within a budget."""

    def __init__(self, spans: int, run_start: float) -> None:
        self._budget = Budget(spans)
        self._run_start = run_start
        self._seen: dict[Path, _Seen] = {}
        self._burst_left = 1
        self.due = run_start

    def on_open(self, call: Call) -> str | None:
        seen = self._seen.get(call.stats.path) or self._first_seen(call)
        seen.opened += 1
        if seen.opened <= FIRST_CALLS:
            pool = self._budget.first if seen.opened == 1 else self._budget.early
            if self._admit(call, pool, call.start):
                return "first"
        return self._sample(call) if call.start >= self.due else None

    def on_close(self, call: Call, end: float, error: BaseException | None) -> str | None:
        seen = self._seen.get(call.stats.path) or self._first_seen(call)
        elapsed, stats, budget = end - call.start, call.stats, self._budget
        # A new thread has no mean of its own yet.
        total, count = (stats.total, stats.count) if stats.count else (seen.total, seen.closed)
        seen.total += elapsed
        seen.closed += 1
        if span_of(call) is not None:
            return None
        if error is not None:
            kind = type(error).__name__
            if kind not in seen.failures and self._admit(call, budget.new_failure, end):
                seen.failures |= {kind}
                return "failed"
            if self._admit(call, budget.repeat, end):
                return "failed"
        if elapsed > SLOW_SECONDS and elapsed * count >= SLOW_FACTOR * total:
            if elapsed > 1.25 * seen.slowest and self._admit(call, budget.slowest, end):
                seen.slowest = elapsed
                return "slow"
            stands_out = elapsed * count >= _REPEATED_SLOW_FACTOR * total
            if stands_out and self._admit(call, budget.repeat, end):
                return "slow"
        return None

    def _first_seen(self, call: Call) -> _Seen:
        if len(self._seen) >= 2 * MAX_PATHS:
            return _Seen(opened=FIRST_CALLS)
        return self._seen.setdefault(call.stats.path, _Seen())

    def _sample(self, call: Call) -> str | None:
        pool, age = self._budget.sample, call.start - self._run_start
        taken = self._budget.spend(pool, _spans_needed(call))
        self._burst_left -= 1
        if self._burst_left <= 0 or not taken:
            # The pool fills fastest at the start. A minimum gap saves some samples for later.
            self._burst_left = _BURST if age > 1 else 1
            next_age = max(pool.opens_at(), age + min(age / 4, _LONGEST_GAP))
            self.due = self._run_start + next_age if taken else math.inf
        return "sample" if taken else None

    def _admit(self, call: Call, pool: Pool, now: float) -> bool:
        budget = self._budget
        return budget.has_room(pool, now - self._run_start) and budget.spend(
            pool, _spans_needed(call)
        )


def _spans_needed(call: Call) -> int:
    return sum(span_of(ancestor) is None for ancestor in ancestry(call))
