"""Decides which calls are worth a span. Each method answers with the reason, or None."""

from __future__ import annotations

import math
from dataclasses import dataclass

from otel_timers.timers.call import Call
from otel_timers.timers.observer import FIRST_CALLS, SLOW_SECONDS, watch
from otel_timers.tracing.budget import Budget, Pool
from otel_timers.tree.nodes import MAX_PATHS

_SLOW_FACTOR = 3.0  # times the path's mean, for a call that sets a record
_REPEATED_SLOW_FACTOR = 10.0  # for any other; less would fill the timeline with jitter
_BURST = 8  # calls in a row for one sample, so that it shows a loop's whole step
_LONGEST_GAP = 1.0  # seconds between samples, while their pool has room


class Selection:
    """Chooses no call."""

    def start(self) -> None:
        watch.wake_at(math.inf)

    def on_open(self, call: Call) -> str | None:
        return None

    def on_close(self, call: Call, end: float, error: BaseException | None) -> str | None:
        return None


class EveryCall(Selection):
    def start(self) -> None:
        watch.wake_at(-math.inf)

    def on_open(self, call: Call) -> str | None:
        return "all"


@dataclass(slots=True)
class _History:
    """What is known of a path, in all threads and across resets."""

    opened: int = 0
    closed: int = 0
    total: float = 0.0
    slowest: float = 0.0
    failures: frozenset[str] = frozenset()


class TellingCalls(Selection):
    """Chooses first, slow and failed calls, and samples from the whole run, within a budget."""

    def __init__(self, spans: int, run_start: float) -> None:
        self._budget = Budget(spans)
        self._run_start = run_start
        self._histories: dict[int, _History] = {}
        self._burst_left = 1
        self._next_sample = run_start

    def start(self) -> None:
        watch.wake_at(self._next_sample)

    def on_open(self, call: Call) -> str | None:
        history = self._histories.get(call.node._path) or self._new_history(call)
        history.opened += 1
        if history.opened <= FIRST_CALLS:
            pool = self._budget.first if history.opened == 1 else self._budget.early
            if self._admit(call, pool, call.start):
                return "first"
        return self._sample(call) if call.start >= self._next_sample else None

    def on_close(self, call: Call, end: float, error: BaseException | None) -> str | None:
        history = self._histories.get(call.node._path) or self._new_history(call)
        elapsed, node, budget = end - call.start, call.node, self._budget
        # A worker that resets every step has no mean in its node.
        total, count = (node.total, node.count) if node.count else (history.total, history.closed)
        history.total += elapsed
        history.closed += 1
        if call.span is not None:
            return None
        if error is not None:
            kind = type(error).__name__
            if kind not in history.failures and self._admit(call, budget.new_failure, end):
                history.failures |= {kind}
                return "failed"
            if self._admit(call, budget.repeat, end):
                return "failed"
        if elapsed > SLOW_SECONDS and elapsed * count >= _SLOW_FACTOR * total:
            if elapsed > 1.25 * history.slowest and self._admit(call, budget.slowest, end):
                history.slowest = elapsed
                return "slow"
            stands_out = elapsed * count >= _REPEATED_SLOW_FACTOR * total
            if stands_out and self._admit(call, budget.repeat, end):
                return "slow"
        return None

    def _new_history(self, call: Call) -> _History:
        if len(self._histories) >= 2 * MAX_PATHS:
            return _History(opened=FIRST_CALLS)
        return self._histories.setdefault(call.node._path, _History())

    def _sample(self, call: Call) -> str | None:
        pool, age = self._budget.sample, call.start - self._run_start
        taken = self._budget.spend(pool, _spans_needed(call))
        self._burst_left -= 1
        if self._burst_left <= 0 or not taken:
            # The pool fills fastest at the start. Spent as it came, it would all go there.
            self._burst_left = _BURST if age > 1 else 1
            next_age = max(pool.opens_at(), age + min(age / 4, _LONGEST_GAP))
            self._next_sample = self._run_start + next_age if taken else math.inf
            watch.wake_at(self._next_sample)
        return "sample" if taken else None

    def _admit(self, call: Call, pool: Pool, now: float) -> bool:
        budget = self._budget
        return budget.has_room(pool, now - self._run_start) and budget.spend(
            pool, _spans_needed(call)
        )


def _spans_needed(call: Call) -> int:
    return sum(ancestor.span is None for ancestor in call.ancestry())
