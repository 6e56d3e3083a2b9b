"""What the threads' trees add to the current run."""

from __future__ import annotations

from time import perf_counter
from typing import NamedTuple

from otel_timers.core import Call
from otel_timers.timers.per_thread import PerThread
from otel_timers.timers.reading import read_tree
from otel_timers.timers.stack import TimerStack, calls_of, source_of_stack
from otel_timers.tree.gauges import read_gauges_of_run, start_run
from otel_timers.tree.handmerge import Contribution, EndedSum, Receipt, ledger, remainder
from otel_timers.tree.rows import Rows, subtract
from otel_timers.tree.totals import NO_TOTALS, Totals, TotalsSum


class _Baseline(NamedTuple):
    """The main thread's tree as the run began. The live tree is the program's, so is not reset."""

    epoch: int
    rows: Rows


class ThreadTrees:
    def __init__(self, stacks: PerThread[TimerStack]) -> None:
        self._stacks = stacks
        self._ended = EndedSum()
        self._baseline: _Baseline | None = None

    def start_run(self, now: float) -> None:
        """Leave all that has been timed so far out of the readings."""
        with self._stacks.all() as stacks:
            self._ended = EndedSum()
            for stack in stacks:
                source, rows = source_of_stack(stack), read_tree(stack, now, count_open=False)
                start_run(stack.gauges)
                if stack is self._stacks.main():
                    self._baseline = _Baseline(source.epoch, rows)
                elif source.account:  # as if the earlier run had merged the tree by hand
                    source.account.merged = {None: Receipt.of_tree(source.epoch, rows)}

    def read_main(self, stack: TimerStack, now: float) -> Contribution:
        contribution, baseline = _read(stack, now), self._baseline
        if baseline is None or baseline.epoch != contribution.epoch:
            return contribution
        (_, name, total, count, is_parallel), *rest = subtract(
            contribution.totals.rows, baseline.rows
        )
        rows = [(-1, name, max(0.0, total - baseline.rows[0][2]), count, is_parallel), *rest]
        return contribution._replace(totals=contribution.totals._replace(rows=rows))

    def read_others(self, now: float) -> tuple[Totals, int]:
        """What the other threads have timed and nobody has merged, and how many rows that took."""
        total, size = TotalsSum(), 0
        with self._stacks.others() as others:
            total.add(self._ended.totals())
            for stack in others:
                total.add(remainder(contribution := _read(stack, now)))
                size += len(contribution.totals.rows)
        return total.totals(), size

    def open_calls(self) -> list[Call]:
        with self._stacks.all() as stacks:
            return [call for stack in stacks for call in calls_of(stack).open_calls()]

    def retire(self, stack: TimerStack) -> None:
        self._ended.add(_read(stack, perf_counter()), NO_TOTALS, NO_TOTALS)


def _read(stack: TimerStack, now: float) -> Contribution:
    source = source_of_stack(stack)
    totals = Totals(read_tree(stack, now), read_gauges_of_run(stack.gauges, source))
    account = source.account or ledger.open_account()
    return Contribution(account, source.epoch, totals, account.sent.copy())
