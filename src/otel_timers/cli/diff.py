"""Compare two runs, the largest changes first."""

from __future__ import annotations

import argparse
import sys

from otel_timers.cli.common import (
    CommandError,
    add_attempt_argument,
    complain,
    load_one,
    mention_partial,
    percent,
)
from otel_timers.reports.comparison import compare, regressions, show_changes, show_gauge_changes
from otel_timers.reports.screen import Screen
from otel_timers.text import duration


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("before", metavar="A")
    parser.add_argument("after", metavar="B")
    add_attempt_argument(parser, "append", "; give it twice for A and for B")
    parser.add_argument(
        "--fail-over",
        type=percent,
        metavar="PERCENT",
        help="exit with 1 if a path's time per call grew by more than this",
    )
    parser.add_argument(
        "--min-share",
        type=percent,
        default=1.0,
        metavar="PERCENT",
        help="--fail-over ignores paths that take less of run B (default: 1)",
    )


def execute(options: argparse.Namespace) -> int:
    attempts, screen = options.attempt or [None], Screen(sys.stdout)
    if attempts[2:]:
        raise CommandError("give --attempt once for both runs, or twice for A and for B")
    before, after = load_one(options.before, attempts[0]), load_one(options.after, attempts[-1])
    mention_partial([before, after])
    changes = compare(before.document, after.document)
    screen.say(f"A: {before.title}")
    screen.say(f"B: {after.title}")
    screen.say()
    show_changes(screen, changes)
    show_gauge_changes(screen, before.document, after.document)
    if options.fail_over is None:
        return 0
    slower = regressions(changes, options.fail_over, options.min_share)
    for change in slower:
        means = " to ".join(
            duration(entry.mean) for entry in (change.before, change.after) if entry
        )
        complain(f"{'/'.join(change.path)} went from {means} per call ({change.per_call:+.1%})")
    return 1 if slower else 0
