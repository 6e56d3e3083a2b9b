"""Add ranks or repeats up into one timers file."""

from __future__ import annotations

import argparse

from otel_timers.cli.common import (
    add_attempt_argument,
    add_output_argument,
    load_all,
    mention_partial,
    write_output,
)
from otel_timers.tree.merging import merge_documents
from otel_timers.tree.serializing import to_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE")
    add_attempt_argument(parser)
    add_output_argument(parser)


def execute(options: argparse.Namespace) -> int:
    sources = load_all(options.files, options.attempt)
    mention_partial(sources)
    write_output(options.output, to_json(merge_documents([source.document for source in sources])))
    return 0
