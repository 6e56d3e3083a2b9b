"""Run a Python program with its timers swapped for ours."""

from __future__ import annotations

import argparse
import os
import shutil
import signal
import subprocess
import sys

from otel_timers.cli.common import CommandError
from otel_timers.runtime.mlagents import python_path_with_bootstrap
from otel_timers.settings.launch import PARENT, UNDER_RUN
from otel_timers.system.diagnostics import describe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s (SCRIPT | -m MODULE | COMMAND) [ARGUMENT ...]"
    parser.add_argument("program", nargs="+", help="what to run, and its arguments")


def execute(options: argparse.Namespace) -> int:
    command = _command(options.program[1:] if options.program[0] == "--" else options.program)
    environment = {name: value for name, value in os.environ.items() if name != PARENT}
    environment |= {UNDER_RUN: "1", "PYTHONPATH": python_path_with_bootstrap()}
    try:
        if sys.platform == "win32":  # no exec; Ctrl-C reaches the program by itself
            process = subprocess.Popen(command, env=environment)
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            return process.wait()
        # Becoming the program is what passes every signal and the exit status through.
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execve(command[0], command, environment)
    except OSError as error:
        raise CommandError(f"could not run {command[0]}: {describe(error)}", 126) from None


def _command(words: list[str]) -> list[str]:
    if words in ([], ["-m"]):
        raise CommandError("run needs a script, -m and a module, or a command")
    first = words[0]
    if first.startswith(("-m", "-c")) or (first.endswith(".py") and os.path.isfile(first)):
        return [sys.executable, *words]
    # Beside this Python too, for a virtual environment that is not activated.
    if found := shutil.which(first) or shutil.which(first, path=os.path.dirname(sys.executable)):
        return [found, *words[1:]]
    if os.path.exists(first):
        return [sys.executable, *words]
    raise CommandError(f"{first}: no such script or command", 127)
