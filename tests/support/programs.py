"""Runs real Python programs, with none of the caller's telemetry variables."""

import json
import os
import subprocess
import sys
import tempfile
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.trees import counts

PROJECT = Path(__file__).parents[2]
CACHE = Path(os.environ.get("TOOLS", Path.home() / ".cache" / "otel-timers"))
COMMAND = [sys.executable, "-m", "otel_timers"]
PRELUDE = "import os, signal, sys, threading, time\nfrom otel_timers import *\n"

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork or signals")
root_only = pytest.mark.skipif(
    not os.environ.get("CI") and getattr(os, "geteuid", lambda: 1)() != 0, reason="needs root"
)
START_METHODS = ["fork", "spawn", "forkserver"] if os.name == "posix" else ["spawn"]


def is_telemetry_variable(name):
    if name == "OTEL_TIMERS_CORE":  # chooses the core that the whole suite runs on
        return False
    is_launchers = name.startswith(("SLURM_", "OMPI_", "PMI_")) or name.endswith(
        ("RANK", "WORLD_SIZE")
    )
    return is_launchers or name.startswith("OTEL_") or name == "TRACEPARENT"


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str

    @property
    def warnings(self):
        return self.stderr.splitlines()

    def quiet(self):
        assert (self.status, self.stderr) == (0, "")
        return self


class Programs:
    def __init__(self, folder):
        self.folder = folder
        self.json = folder / "timers.json"
        self.temporary = Path(tempfile.mkdtemp())  # short: forkserver puts a socket in it
        self.temporary.chmod(0o711)  # or a program run as root would prefer /tmp
        self.history = folder / "timers.history"
        self.started = []

    def write(self, source, name="program.py", prelude=PRELUDE):
        (self.folder / name).write_text(prelude + textwrap.dedent(source), encoding="utf-8")
        return name

    def launch(self, command, **variables):
        environment = {k: v for k, v in os.environ.items() if not is_telemetry_variable(k)}
        environment |= {"TMPDIR": self.temporary, "PYTHONUNBUFFERED": "1", **variables}
        process = subprocess.Popen(
            [str(word) for word in command],
            cwd=self.folder,
            env={name: str(value) for name, value in environment.items() if value is not None},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        )
        self.started.append(process)
        return process

    def start(self, source, *arguments, **variables):
        """The program writes `self.json` unless told otherwise."""
        variables = {"OTEL_TIMERS_JSON": self.json, **variables}
        return self.launch([sys.executable, self.write(source), *arguments], **variables)

    def run(self, source, *arguments, **variables):
        return self.finish(self.start(source, *arguments, **variables))

    def command(self, *arguments, stdin=None, **variables):
        return self.finish(self.launch([*COMMAND, *arguments], **variables), stdin)

    def finish(self, process, stdin=None, seconds=300):
        stdout, stderr = process.communicate(stdin, timeout=seconds)
        return Result(process.returncode, stdout, stderr)

    def tree(self):
        return json.loads(self.json.read_text())

    def trees(self, pattern="*.json"):
        """The counts in each JSON file, by its name."""
        return {
            p.name: counts(json.loads(p.read_text())) for p in sorted(self.folder.glob(pattern))
        }

    def calls(self, name):
        """In all JSON files, at any depth."""
        found = [item for tree in self.trees().values() for item in tree.items()]
        return sum(count for path, count in found if path.split("/")[-1] == name)

    def attempt(self, choice, file="timers.json"):
        result = self.command("convert", file, "--attempt", choice, "--to", "timers")
        return json.loads(result.quiet().stdout)
