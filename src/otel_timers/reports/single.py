"""One run: where the time went."""

from __future__ import annotations

from otel_timers.masking import mask_metadata
from otel_timers.reports.outline import Line, View, by_name, count_hidden, outline
from otel_timers.reports.screen import Row, Screen
from otel_timers.text import duration, number
from otel_timers.tree.document import GAUGE_KEYS, PARTIAL, Document
from otel_timers.tree.lanes import Entry, split

_NUMBERS_WIDTH = 52  # about what the columns after the name take


def show_run(screen: Screen, document: Document, view: View) -> None:
    entries, _ = split(document)
    note_if_partial(screen, document)
    if view.flat:
        _show_flat(screen, entries, view)
    else:
        lines = outline(entries, view, indent_step(screen, entries), untimed=True)
        rows = [_row(line) for line in lines]
        screen.table(["timer", "calls", "total", "self", "mean", "share "], rows)
        if any(row.is_parallel for row in rows):
            legend = "∥ ran in parallel: a share of that parallel work, not of the run"
            screen.say(screen.glyphs(legend), "cyan")
        note_if_hidden(screen, entries, view)
    if gauges := document.get("gauges"):
        screen.say()
        rows = [
            Row(str(name), [number(g[key]) for key in GAUGE_KEYS]) for name, g in gauges.items()
        ]
        screen.table(["gauge", *GAUGE_KEYS], rows)


def show_metadata(screen: Screen, document: Document) -> None:
    for key, value in mask_metadata(document.get("metadata", {})).items():
        screen.say(f"{key}: {value}")


def note_if_partial(screen: Screen, document: Document) -> None:
    if note := document.get("metadata", {}).get(PARTIAL):
        screen.say(f"This is {note}.", "yellow")


def note_if_hidden(screen: Screen, entries: list[Entry], view: View) -> None:
    if hidden := count_hidden(entries, view):
        screen.say(f"{hidden:,} timer(s) too deep or too small to list", "dim")


def indent_step(screen: Screen, entries: list[Entry]) -> int:
    widest = max(2 * len(entry.path) + len(entry.name) for entry in entries)
    return 2 if widest + _NUMBERS_WIDTH <= screen.width else 1


def _row(line: Line) -> Row:
    entry, block = line.entry, line.entry.block
    if line.is_untimed:
        name, seconds, cells = "(untimed)", entry.self_time, ["", duration(entry.self_time), "", ""]
    else:
        times = (block["total"], entry.self_time, entry.mean)
        name, seconds, cells = (
            entry.name,
            entry.width,
            [f"{block['count']:,}", *map(duration, times)],
        )
    row = _with_share(name, cells, entry, seconds)
    row.guide, row.style = line.guide, "dim" if line.is_untimed else row.style
    return row


def _with_share(name: str, cells: list[str], entry: Entry, seconds: float) -> Row:
    share = entry.lane.share(seconds)
    percent = ("100%" if share >= 0.9995 else f"{share:.1%}") + ("∥" if entry.is_parallel else " ")
    style = "cyan" if entry.is_parallel else "none"
    return Row(name, [*cells, percent], share=share, is_parallel=entry.is_parallel, style=style)


def _show_flat(screen: Screen, entries: list[Entry], view: View) -> None:
    for lane, groups in by_name(entries, view).items():
        rows = []
        for name, group in groups.items():
            own, count = sum(e.self_time for e in group), sum(e.block["count"] for e in group)
            cells = [f"{count:,}", duration(own), duration(own / count if count else None)]
            rows.append(_with_share(name, cells, group[0], own))
        if lane.under is not None:
            screen.say()
        screen.table([lane.title, "calls", "self", "self/call", "share "], rows)
