"""Several runs or ranks at once: how far each timer differs among them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from otel_timers.formats.sources import Source
from otel_timers.reports.outline import View, by_name, outline
from otel_timers.reports.screen import Row, Screen
from otel_timers.reports.single import indent_step, note_if_hidden, note_if_partial
from otel_timers.text import duration, number
from otel_timers.tree.lanes import split
from otel_timers.tree.merging import merge_documents

_COLUMNS = ("files", "min", "mean", "max", "max in")
_STRAGGLER = 1.2  # times the mean of the other files


def show_spread(screen: Screen, sources: Sequence[Source], view: View) -> None:
    for file, source in enumerate(sources, 1):
        screen.say(f"#{file} {source.title}")
    merged = merge_documents([source.document for source in sources])
    note_if_partial(screen, merged)
    screen.say()
    entries, _ = split(merged)
    runs = [{entry.path: entry for entry in split(source.document)[0]} for source in sources]
    if view.flat:
        for lane, groups in by_name(entries, view).items():
            rows = []
            for name, group in groups.items():
                found = [[run[e.path].self_time for e in group if e.path in run] for run in runs]
                rows.append(_time_row(name, [sum(times) if times else None for times in found]))
            screen.table([f"self time, {lane.title}", *_COLUMNS], rows)
    else:
        rows = []
        for line in outline(entries, view, indent_step(screen, entries), untimed=False):
            entry = line.entry
            totals = [run[entry.path].block["total"] if entry.path in run else None for run in runs]
            name = entry.name + (screen.glyphs(" ∥") if entry.is_parallel else "")
            rows.append(_time_row(name, totals, line.guide))
        screen.table(["total time", *_COLUMNS], rows)
        note_if_hidden(screen, entries, view)
    screen.say(f"! at least {_STRAGGLER} times the mean of the other files", "dim")
    if names := merged.get("gauges"):
        gauges = [source.document.get("gauges", {}) for source in sources]
        values = {name: [g[name]["value"] if name in g else None for g in gauges] for name in names}
        screen.say()
        screen.table(
            ["gauge value", *_COLUMNS], [Row(n, _cells(v, number)) for n, v in values.items()]
        )


def _time_row(name: str, times: list[float | None], guide: str = "") -> Row:
    cells = _cells(times, duration)
    *others, highest = sorted(time for time in times if time is not None)
    if others and highest > 0 and highest >= _STRAGGLER * sum(others) / len(others):
        return Row(name, [*cells[:-1], f"! {cells[-1]}"], guide, style="yellow")
    return Row(name, cells, guide)


def _cells(by_file: list[float | None], spell: Callable[[float], str]) -> list[str]:
    values = [value for value in by_file if value is not None]
    figures = (min(values), sum(values) / len(values), max(values))
    return [str(len(values)), *map(spell, figures), f"#{by_file.index(max(values)) + 1}"]
