"""Two runs: what got slower."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from otel_timers.reports.screen import Row, Screen
from otel_timers.text import duration, number
from otel_timers.tree.document import Document, Path
from otel_timers.tree.lanes import Entry, split

_NUMBERS_WIDTH = 48  # about what the columns after the path take
_SHORTEST_THAT_MATTERS = 0.01  # seconds; below this, the scheduler decides


@dataclass(frozen=True)
class Change:
    path: Path
    before: Entry | None
    after: Entry | None

    @property
    def seconds(self) -> float:
        return _total(self.after) - _total(self.before)

    @property
    def per_call(self) -> float | None:
        """The change in time per call, as a fraction."""
        before, after = _mean(self.before), _mean(self.after)
        return after / before - 1 if before and after is not None else None


def compare(before: Document, after: Document) -> list[Change]:
    """A change for each path of either run, the largest first."""
    old, new = ({entry.path: entry for entry in split(run)[0]} for run in (before, after))
    changes = [Change(path, old.get(path), new.get(path)) for path in old | new]
    return sorted(changes, key=lambda change: -abs(change.seconds))


def regressions(changes: Sequence[Change], percent: float, min_share: float) -> list[Change]:
    run = next(_total(change.after) for change in changes if not change.path)
    least = max(run * min_share / 100, _SHORTEST_THAT_MATTERS if min_share else 0.0)
    return [
        change
        for change in changes
        if change.path
        and 100 * (change.per_call or 0.0) > percent + 1e-9
        and _total(change.after) >= least
        and not _is_a_longer_run(change)
    ]


def _is_a_longer_run(change: Change) -> bool:
    """A timer around the whole loop is called once, however many steps the loop takes."""
    calls = [
        (entry.block["count"], sum(child.block["count"] for child in entry.children))
        for entry in (change.before, change.after)
        if entry is not None
    ]
    (own_before, inside_before), (own_after, inside_after) = calls
    return own_before == own_after == 1 and 0 < inside_before < inside_after


def show_changes(screen: Screen, changes: Sequence[Change]) -> None:
    rows = []
    for change, label in zip(changes, _labels(screen, changes), strict=True):
        entries = change.before, change.after
        if change.before is None or change.after is None:
            verdict = "removed" if change.before else "added"
        else:
            verdict = "-" if change.per_call is None else f"{change.per_call:+.1%}"
        totals = [duration(entry.block["total"]) if entry else "-" for entry in entries]
        difference = ("+" if change.seconds >= 1e-9 else "") + duration(change.seconds)
        cells = [*totals, difference, *(duration(_mean(entry)) for entry in entries), verdict]
        trend = change.per_call or 0.0
        rows.append(
            Row(label, cells, style="red" if trend > 0.05 else "green" if trend < -0.05 else "none")
        )
    screen.table(["path", "total A", "B", "change", "per call A", "B", "change"], rows)


def show_gauge_changes(screen: Screen, before: Document, after: Document) -> None:
    old, new = before.get("gauges", {}), after.get("gauges", {})
    rows = [
        Row(
            name,
            [number(gauges[name]["value"]) if name in gauges else "-" for gauges in (old, new)],
        )
        for name in old | new
    ]
    if rows:
        screen.say()
        screen.table(["gauge", "A", "B"], rows)


def _labels(screen: Screen, changes: Sequence[Change]) -> list[str]:
    """Whole paths where they fit beside the numbers; otherwise the shortest unique end."""
    labels = {change.path: "/".join(change.path) or "root" for change in changes}
    ambiguous, length = list(labels), 1
    while ambiguous:
        uses = Counter(path[-length:] for path in ambiguous)
        longer = [path for path in ambiguous if len(path) > length]
        for path in longer:
            if uses[path[-length:]] == 1 and len(labels[path]) > screen.width - _NUMBERS_WIDTH:
                labels[path] = screen.glyphs("…/") + "/".join(path[-length:])
        ambiguous, length = [path for path in longer if uses[path[-length:]] > 1], length + 1
    return list(labels.values())


def _total(entry: Entry | None) -> float:
    return float(entry.block["total"]) if entry else 0.0


def _mean(entry: Entry | None) -> float | None:
    return entry.mean if entry else None
