"""All that is known of a run at one moment. Every output is made from this, and changes none."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from otel_timers.tree.document import Document, Path, to_document
from otel_timers.tree.handmerge import Contribution, Receipts
from otel_timers.tree.totals import PROCESSES, THREADS, Totals
from otel_timers.tree.windows import Window, add_up


class OpenTimer(NamedTuple):
    pid: int
    thread: str
    path: Path
    since: float


@dataclass(frozen=True)
class Snapshot:
    """Times are on the timers' clock. Open timers count once, with their time so far."""

    # The trees, which make the timers JSON
    main: Contribution
    threads: Totals
    processes: Totals
    metadata: Mapping[str, Any]
    receipts: Mapping[str, Receipts]  # new hand merges, by the owner of what was merged

    # The path statistics, which make everything else
    window: Window  # since the previous snapshot
    whole_run: Window  # without the workers' shares
    open_timers: Sequence[OpenTimer]

    least_interval: float  # until the next periodic snapshot; 0 unless the trees are huge
    first_timer: float | None  # here or in a worker
    has_timed: bool  # a timer or gauge has been used, here or in a worker
    is_final: bool

    @property
    def time(self) -> float:
        return self.window.end

    def after(self, skipped: Snapshot | None) -> Snapshot:
        """This snapshot, with what was new in an earlier one that an output did not get to."""
        if skipped is None:
            return self
        window = add_up([skipped.window, self.window])
        return replace(self, window=window, receipts={**skipped.receipts, **self.receipts})

    def totals(self) -> Totals:
        totals = self.main.totals.with_branch(THREADS, self.threads)
        return totals.with_branch(PROCESSES, self.processes)

    def document(self) -> Document:
        return to_document(self.totals(), self.metadata)


def earliest(*times: float | None) -> float | None:
    return min((time for time in times if time is not None), default=None)
