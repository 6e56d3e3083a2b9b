"""What the subcommands share: errors, argument types, input and output."""

from __future__ import annotations

import argparse
import math
import sys
from collections.abc import Iterable

from otel_timers.formats import sources
from otel_timers.formats.history import Choice
from otel_timers.formats.sources import Source
from otel_timers.system.diagnostics import describe
from otel_timers.system.files import write_text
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


def attempt(text: str) -> Choice:
    if text.lower() == "all":
        return "all"
    if text.isdecimal() and len(text) < 10 and int(text) > 0:
        return int(text)
    raise argparse.ArgumentTypeError(f"expected a number from 1, or all, not {text!r}")


def add_attempt_argument(
    parser: argparse.ArgumentParser, action: str = "store", more: str = ""
) -> None:
    summary = f"which attempt of a history, or all for their sum (default: the latest){more}"
    parser.add_argument("--attempt", type=attempt, action=action, metavar="N|all", help=summary)


def load_all(arguments: Iterable[str], choice: Choice) -> list[Source]:
    return [_noted(source) for argument in arguments for source in sources.load(argument, choice)]


def load_one(argument: str, choice: Choice) -> Source:
    return _noted(sources.load_one(argument, choice))


def _noted(source: Source) -> Source:
    if source.note:
        complain(source.note)
    return source


def mention_partial(runs: Iterable[Source]) -> None:
    for source in runs:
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
            write_text(path, text)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise CommandError(f"could not write {path}: {describe(error)}") from None
