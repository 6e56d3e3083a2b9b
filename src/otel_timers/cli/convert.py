"""Write a run in another format."""

from __future__ import annotations

import argparse
from collections.abc import Callable

from otel_timers.cli.common import (
    add_attempt_argument,
    add_output_argument,
    load_one,
    mention_partial,
    write_output,
)
from otel_timers.formats.page import to_html
from otel_timers.formats.speedscope import to_speedscope
from otel_timers.formats.spreadsheet import to_csv
from otel_timers.tree.document import Document
from otel_timers.tree.serializing import to_json

_WRITERS: dict[str, Callable[[Document, str], str]] = {
    "timers": lambda document, title: to_json(document),
    "csv": lambda document, title: to_csv(document),
    "speedscope": to_speedscope,
    "html": to_html,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    add_attempt_argument(parser)
    parser.add_argument("--to", choices=_WRITERS, required=True)
    add_output_argument(parser)


def execute(options: argparse.Namespace) -> int:
    source = load_one(options.file, options.attempt)
    mention_partial([source])
    text = _WRITERS[options.to](source.document, source.title)
    if options.to == "csv" and options.output != "-" and not text.isascii():
        text = "\ufeff" + text  # or Excel reads it as ANSI
    write_output(options.output, text)
    return 0
