"""Show where the time went. For several files, show how far they differ."""

from __future__ import annotations

import argparse
import sys

from otel_timers.cli.common import add_attempt_argument, count, load_all, percent
from otel_timers.reports.attempts import show_history
from otel_timers.reports.outline import SORT_KEYS, View
from otel_timers.reports.screen import Screen
from otel_timers.reports.single import show_metadata, show_run
from otel_timers.reports.spread import show_spread


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE")
    add_attempt_argument(parser)
    add("--sort", choices=SORT_KEYS, default=View.sort, help="order of siblings (default: total)")
    add("--depth", type=count, metavar="N", help="list only N levels")
    add("--threshold", type=percent, default=0.0, metavar="PERCENT", help="hide smaller shares")
    add("--flat", action="store_true", help="list timer names by self time")
    add("--top", type=count, default=View.top, metavar="N", help="rows of --flat (default: 20)")
    add("--metadata", action="store_true", help="list the metadata too, with secrets masked")


def execute(options: argparse.Namespace) -> int:
    sources, screen = load_all(options.files, options.attempt), Screen(sys.stdout)
    view = View(options.sort, options.depth, options.threshold, options.flat, options.top)
    if len(sources) == 1:
        show_run(screen, sources[0].document, view)
        if history := sources[0].history:
            show_history(screen, history, sources[0].name)
    else:
        show_spread(screen, sources, view)
        if any(source.title != source.name for source in sources):
            screen.say("Some of these have several attempts. Show one file to list them.", "dim")
    for source in sources if options.metadata else ():
        screen.say()
        screen.say(source.title, "bold")
        show_metadata(screen, source.document)
    return 0
