"""The report that a run prints as it ends."""

import os
import sys
from contextlib import suppress
from typing import TextIO, cast

from otel_timers.reports.attempts import say_how_to_restore
from otel_timers.reports.outline import View
from otel_timers.reports.screen import Screen
from otel_timers.reports.single import show_run
from otel_timers.runtime.run import Summary
from otel_timers.system.streams import Unbuffered
from otel_timers.text import duration
from otel_timers.tree.document import walk

_MOST_TIMERS_LISTED_WHOLE = 200  # more would scroll the program's own output away


def print_report(summary: Summary) -> None:
    if sys.stderr is None:  # pythonw
        return
    is_large = sum(1 for _ in walk(summary.document)) > _MOST_TIMERS_LISTED_WHOLE
    screen = Screen(cast(TextIO, Unbuffered(sys.stderr)))
    # In one write, so that the reports of ranks do not mix. The terminal may have closed.
    with suppress(OSError, ValueError), screen.all_at_once():
        show_run(screen, summary.document, View(threshold=1.0, depth=30) if is_large else View())
        screen.say()
        _say_which_run(screen, summary)
        _say_where(screen, summary)
        for kind, trace_id in summary.trace_ids.items():
            screen.say(f"{kind} trace: {trace_id}")


def _say_which_run(screen: Screen, summary: Summary) -> None:
    identity = summary.identity
    line = f"run: {identity.run_id}" + ("" if identity.rank is None else f", rank {identity.rank}")
    if summary.before_first_timer is not None:
        line += f"; {duration(summary.before_first_timer)} passed before its first timer"
    elif not summary.has_timed:
        line += "; nothing was timed"
    screen.say(line)


def _say_where(screen: Screen, summary: Summary) -> None:
    def short(path: str) -> str:
        """Relative to the folder that the user started the program in, if it is inside that."""
        return path.removeprefix(os.path.join(summary.started_in, ""))

    if summary.json_path:
        screen.say(f"timers: {short(summary.json_path)}")
    elif summary.kept_json:
        screen.say(f"timers: {short(summary.kept_json)} is left as it was")
    if (attempt := summary.attempt) is None:
        return
    screen.say(f"history: {short(attempt.folder)}")
    if attempt.number > 1:
        screen.say(
            f"This is attempt {attempt.number}. The earlier ones are kept; `show` lists them.",
            "yellow",
        )
        say_how_to_restore(screen, short(attempt.folder), attempt.number - 1)
