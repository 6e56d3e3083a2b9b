"""The report that a run prints as it ends."""

import sys

from otel_timers.reports.outline import View
from otel_timers.reports.screen import Screen
from otel_timers.reports.single import show_run
from otel_timers.tree.document import Document, walk

_MOST_TIMERS_LISTED_WHOLE = 200  # more would scroll the program's own output away


def print_report(document: Document, trace_ids: dict[str, str]) -> None:
    if sys.stderr is None:  # pythonw
        return
    is_large = sum(1 for _ in walk(document)) > _MOST_TIMERS_LISTED_WHOLE
    screen = Screen(sys.stderr)
    show_run(screen, document, View(threshold=1.0, depth=30) if is_large else View())
    for kind, trace_id in trace_ids.items():
        screen.say(f"{kind} trace: {trace_id}")
