"""What the subcommands share: errors, argument types, input and output."""

from __future__ import annotations

import argparse
import math
import sys
from collections.abc import Iterable

from otel_timers.diagnostics import describe
from otel_timers.formats.sources import Source, load
from otel_timers.run.outputs.files import replace_file
from otel_timers.text import printable
from otel_timers.tree.document import PARTIAL


class CommandError(Exception):
    def __init__(self, message: str, status: int = 2) -> None:
        super().__init__(message)
        self.status = status


def complain(message: str) -> None:
    print(f"otel-timers: {printable(message)}", file=sys.stderr)


def percent(text: str) -> float:
    if not 0 <= (value := float(text.removesuffix("%"))) < math.inf:
        raise ValueError(text)
    return value


def count(text: str) -> int:
    if (value := int(text)) < 0:
        raise ValueError(text)
    return value


def load_all(arguments: Iterable[str]) -> list[Source]:
    return [source for argument in arguments for source in load(argument)]


def mention_partial(sources: Iterable[Source]) -> None:
    for source in sources:
        if note := source.document.get("metadata", {}).get(PARTIAL):
            complain(f"{source.name} is {note}")


def add_output_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", default="-", help="a file; default: standard output")


def write_output(path: str, text: str) -> None:
    try:
        if path == "-":
            sys.stdout.buffer.write(text.encode("utf-8", "backslashreplace"))
            sys.stdout.flush()
        else:
            replace_file(path, text)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise CommandError(f"could not write {path}: {describe(error)}") from None
