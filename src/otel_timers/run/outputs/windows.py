"""Cuts a run into windows, each with only the time and calls since the one before."""

from __future__ import annotations

from otel_timers.timers.snapshot import Totals
from otel_timers.tree.document import Document
from otel_timers.tree.nodes import TimerNode, copy_tree, subtract


class Windows:
    def __init__(self, start: float) -> None:
        self.has_cut = False
        self._start = start
        self._before = TimerNode()
        self._epoch: int | None = None

    def cut(self, totals: Totals, epoch: int | None, now: float) -> Document:
        """`epoch` changes when the main thread resets its timers."""
        if epoch != self._epoch:
            before = self._before.children
            self._before.children = {n: before[n] for n in ("threads", "processes") if n in before}
        window = copy_tree(totals.root)
        subtract(window, self._before)
        window.total = now - self._start
        self._before, self._start, self._epoch, self.has_cut = totals.root, now, epoch, True
        return Totals(window, totals.gauges, totals.metadata).to_document()
