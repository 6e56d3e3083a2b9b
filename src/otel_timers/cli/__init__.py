"""The `otel-timers` command. Each subcommand is a module with `add_arguments` and `execute`."""

from __future__ import annotations

import argparse
import gc
import os
import sys
from collections.abc import Sequence

from otel_timers.cli import convert, diff, merge, run, send, show
from otel_timers.cli.common import CommandError, complain
from otel_timers.formats.errors import InputError
from otel_timers.version import __version__

_COMMANDS = (run, show, diff, send, merge, convert)


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    gc.disable()  # its passes over a big tree make the time grow faster than the tree
    try:
        if words[:1] == ["run"] and words[1:2] not in ([], ["-h"], ["--help"]):
            options = argparse.Namespace(program=words[1:])  # argparse would eat "--" and "-m"
            return run.execute(options)
        options = _parser().parse_args(words)
        status: int = options.execute(options)
        sys.stdout.flush()
        return status
    except (CommandError, InputError) as error:
        complain(str(error))
        return error.status if isinstance(error, CommandError) else 2
    except BrokenPipeError:  # `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        return 130
    finally:
        gc.enable()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="otel-timers",
        description="Time a Python program, and read, compare and send timers files.",
        epilog="A FILE is timers JSON, a history, a results folder, a trace, or - for stdin.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in _COMMANDS:
        name, summary = module.__name__.rpartition(".")[2], module.__doc__
        command = commands.add_parser(name, help=summary, description=summary)
        module.add_arguments(command)
        command.set_defaults(execute=module.execute)
    return parser
