"""What a history adds to a report: how the attempt ended, and which others there are."""

from __future__ import annotations

import os
import shlex
import subprocess
import time
from contextlib import suppress

from otel_timers.formats.history import Attempt, History
from otel_timers.reports.screen import Row, Screen
from otel_timers.text import duration, printable
from otel_timers.tree.document import Path
from otel_timers.tree.snapshot import OpenTimer

_MOST_LISTED = 10


def show_history(screen: Screen, history: History, file: str) -> None:
    """Says nothing of a single attempt that has ended."""
    if len(history.chosen) == 1:
        _show_if_unfinished(screen, history.chosen[0])
    if len(history.attempts) == 1:
        return
    shown = [attempt.number for attempt in history.chosen]
    listed = history.attempts[-_MOST_LISTED:]
    screen.say()
    screen.table(["attempt", "started", "total", "state"], [_row(a, shown) for a in listed])
    if earlier := len(history.attempts) - len(listed):
        screen.say(f"and {earlier:,} before those", "dim")
    others = [a.number for a in history.attempts if a.has_timers and a.number not in shown]
    if others:
        say_how_to_restore(screen, file, others[-1])
    elif shown[1:]:
        screen.say("The timers above are the sum of these attempts.")


def say_how_to_restore(screen: Screen, file: str, number: int) -> None:
    words = ["otel-timers", "convert", file, "--attempt", str(number), "--to", "timers"]
    words += ["-o", f"attempt{number}.json"]
    screen.say("Every command takes --attempt N, or --attempt all for their sum. To get one back:")
    screen.say("  " + (subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)))


def _row(attempt: Attempt, shown: list[int]) -> Row:
    name = f"{attempt.number}{' (shown)' if attempt.number in shown else ''}"
    document = attempt.document() if attempt.has_timers else {}
    header = attempt.log.header
    start = header.start if header else document.get("metadata", {}).get("start_time_seconds")
    return Row(name, [_date(start), duration(document.get("total")), _state(attempt)])


def _state(attempt: Attempt) -> str:
    if attempt.log.has_ended:
        return "ended"
    if attempt.log.header is None:
        return "JSON only" if attempt.has_timers else "unreadable"
    return "running" if attempt.is_live() else "did not end"


def _show_if_unfinished(screen: Screen, attempt: Attempt) -> None:
    state = attempt.log.state
    if state is None or state.has_ended:
        return
    status = "is still running" if attempt.is_live() else "did not end: it was killed, or crashed"
    screen.say()
    screen.say(f"This run {status}. Its last entry is from {_date(state.written)}.", "yellow")
    if innermost := _innermost(list(state.open_timers)):
        rows = [
            Row(
                _label(screen, t.path),
                [str(t.pid), printable(t.thread), duration(state.time - t.since)],
            )
            for t in innermost[:_MOST_LISTED]
        ]
        screen.table(["open then", "pid", "thread", "for"], rows)
        if more := len(innermost[_MOST_LISTED:]):
            screen.say(f"and {more:,} more", "dim")


def _label(screen: Screen, path: Path) -> str:
    return (screen.glyphs("…/") if path[:-2] else "") + "/".join(path[-2:])


def _innermost(timers: list[OpenTimer]) -> list[OpenTimer]:
    outer = {(timer.pid, timer.thread, timer.path[:-1]) for timer in timers}
    return [timer for timer in timers if (timer.pid, timer.thread, timer.path) not in outer]


def _date(seconds: float | str | None) -> str:
    with suppress(OSError, OverflowError, TypeError, ValueError):
        return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(float(seconds or "")))
    return "-"
