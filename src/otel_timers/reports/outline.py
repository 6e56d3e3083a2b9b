"""Which timers a report lists, and in what order: as a tree, or flat by self time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from otel_timers.tree.lanes import Entry, Lane

SORT_KEYS: dict[str, Callable[[Entry], Any]] = {
    "total": lambda entry: -entry.width,
    "self": lambda entry: -entry.self_time,
    "calls": lambda entry: -entry.block["count"],
    "mean": lambda entry: -(entry.mean or 0.0),
    "name": lambda entry: entry.name.casefold(),
    "file": lambda entry: 0,
}
_DEEPEST_GUIDE = 20  # levels; below this, a number stands for the outer ones
_UNTIMED_WORTH_A_ROW = 0.01


@dataclass(frozen=True)
class View:
    sort: str = "total"
    depth: int | None = None
    threshold: float = 0.0  # percent of the lane
    flat: bool = False
    top: int = 20


@dataclass(frozen=True)
class Line:
    guide: str
    entry: Entry
    is_untimed: bool = False  # it stands for the time that the entry's children leave over


def outline(entries: list[Entry], view: View, step: int, *, untimed: bool) -> Iterator[Line]:
    """`step` is how many columns one level indents."""
    shown = _shown(entries, view)
    pending = [(Line("", entries[0]), "")]
    while pending:
        line, rails = pending.pop()
        yield line
        entry = line.entry
        children = sorted((c for c in entry.children if c in shown), key=SORT_KEYS[view.sort])
        if line.is_untimed or not children:
            continue
        below = [(child, False) for child in children]
        least = max(_UNTIMED_WORTH_A_ROW if entry.path else 0.0, view.threshold / 100)
        if untimed and entry.children_in_lane() and entry.lane.share(entry.self_time) >= least:
            below.append((entry, True))
        for place, (child, is_untimed) in enumerate(reversed(below)):
            corner, rail = ("├", "│") if place else ("└", " ")
            guide = _guide(rails + corner, step)
            pending.append((Line(guide, child, is_untimed), rails + rail))


def count_hidden(entries: list[Entry], view: View) -> int:
    return len(entries) - len(_shown(entries, view))


def by_name(entries: list[Entry], view: View) -> dict[Lane, dict[str, list[Entry]]]:
    """For each lane, its timers of each name, the names with the most self time first."""
    lanes: dict[Lane, dict[str, list[Entry]]] = {}
    for entry in entries:
        if view.depth is None or len(entry.path) <= view.depth:
            lanes.setdefault(entry.lane, {}).setdefault(entry.name, []).append(entry)
    for lane, groups in lanes.items():
        own = {name: sum(entry.self_time for entry in group) for name, group in groups.items()}
        names = sorted(own, key=own.__getitem__, reverse=True)[: view.top]
        lanes[lane] = {n: groups[n] for n in names if 100 * lane.share(own[n]) >= view.threshold}
    return lanes


def _shown(entries: list[Entry], view: View) -> set[Entry]:
    """A small timer stays if one below it is large, as `workers` is above its workers."""
    shown = {entries[0]}
    for entry in reversed(entries):
        if view.depth is not None and len(entry.path) > view.depth:
            continue
        is_large = 100 * entry.lane.share(entry.width) >= view.threshold
        if is_large or any(child in shown for child in entry.children):
            shown.add(entry)
    return shown


def _guide(rails: str, step: int) -> str:
    skipped = f"+{len(rails) - _DEEPEST_GUIDE}" if len(rails) > _DEEPEST_GUIDE else ""
    return skipped + (" " * (step - 1)).join(rails[-_DEEPEST_GUIDE:]) + " "
