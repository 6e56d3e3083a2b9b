"""Hands batches to a helper process, which runs the official OTLP exporters.

Inside the program they would change it: they draw from `random`, log tracebacks, load
protobuf and hold the GIL, and once gRPC has been used, a forked worker that uses it hangs.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
from dataclasses import asdict, replace
from importlib.util import find_spec
from io import FileIO
from pathlib import Path
from typing import Any

from otel_timers.export.outbox import DeliveryError, Outbox, Send
from otel_timers.masking import mask
from otel_timers.settings.otel import Batching, Endpoint
from otel_timers.system.processes import adopts_orphans

# On POSIX the helper detaches first, so that the program never finds a child it did not start.
# Under the name of the command, importing the package starts no run.
_LAUNCH = """\
import os, sys
if sys.argv[1] == "detach" and os.fork():
    os._exit(0)
sys.path[:], sys.argv[:] = sys.argv[2:], ["otel-timers"]
from otel_timers.export.helper import serve
serve()
"""
_WINDOWS_NO_WINDOW_OWN_GROUP = 0x08000200
_SHORT_LIVED_DELAY = 60.0  # seconds between batches, since the helper is slow to start


def why_unavailable(endpoint: Endpoint) -> str | None:
    name = Path(sys.executable or "").name.lower()
    if getattr(sys, "frozen", False) or not name.startswith(("python", "pypy")):
        return "OTLP export needs a Python executable; here, configure a TracerProvider instead"
    try:
        if find_spec(f"opentelemetry.exporter.otlp.proto.{endpoint.protocol[:4]}"):
            return None
    except ImportError:
        pass
    return (
        "OTLP export needs an exporter: install otel-timers[otlp], "
        "or otel-timers[mlagents] beside ML-Agents"
    )


class ExporterProcess:
    """The helper exits when its input closes, as it does at the latest when this process ends.

    Where a detached helper would become this process's child, a program that waits for all its
    children would wait for ever. There the helper runs only while there is something to send.
    """

    def __init__(self, endpoint: Endpoint, ignored_variables: frozenset[str]) -> None:
        self._is_short_lived = adopts_orphans()
        self._detaches = hasattr(os, "fork") and not self._is_short_lived
        self._endpoint = endpoint
        self._environment = {k: v for k, v in os.environ.items() if k not in ignored_variables}
        # Unbuffered, so that a forked child inherits no half-written batch.
        self._pipes: tuple[FileIO, FileIO] | None = None
        self._process: subprocess.Popen[bytes] | None = None

    def warm_up(self) -> None:
        """Start the helper early, so that it is ready by the time the program ends."""
        if not self._is_short_lived:
            self._start()

    def rest(self) -> None:
        """There is nothing more to send for now."""
        if self._is_short_lived and self._process is not None:
            self.stop()
            self._process.wait()

    def _start(self) -> tuple[FileIO, FileIO]:
        """Returns the pipes for requests and for answers."""
        if (pipes := self._pipes) is None:
            (its_input, requests), (answers, its_output) = _pipe(), _pipe()
            path = [*(str(entry) for entry in sys.path if entry), str(Path(__file__).parents[2])]
            with its_input, its_output:
                self._process = subprocess.Popen(
                    [
                        sys.executable,
                        "-S",
                        "-c",
                        _LAUNCH,
                        "detach" if self._detaches else "stay",
                        *path,
                    ],
                    stdin=its_input,
                    stdout=its_output,
                    stderr=subprocess.DEVNULL,
                    env=self._environment,
                    start_new_session=True,  # out of reach of Ctrl-C
                    creationflags=_WINDOWS_NO_WINDOW_OWN_GROUP if sys.platform == "win32" else 0,
                )
                _write(requests, asdict(self._endpoint))
            pipes = self._pipes = requests, answers
            if self._detaches:
                self._process.wait()
        return pipes

    def outbox(self, batching: Batching, noun: str, send: Send | None = None) -> Outbox:
        if self._is_short_lived:
            batching = replace(batching, delay=max(batching.delay, _SHORT_LIVED_DELAY))
        return Outbox(send or self.send, batching, noun, mask(self._endpoint.url), self.rest)

    def send(self, records: list[Any]) -> None:
        try:
            requests, answers = self._start()
            _write(requests, [vars(record) for record in records])
            failure = json.loads(answers.readline())
        except (OSError, ValueError):
            self.stop()
            failure = "the exporting process stopped"
        if failure:
            raise DeliveryError(failure)

    def stop(self) -> None:
        pipes, self._pipes = self._pipes, None
        for pipe in pipes or ():
            pipe.close()


def _pipe() -> tuple[FileIO, FileIO]:
    reading, writing = os.pipe()
    return FileIO(reading), FileIO(writing, "w")


def _write(pipe: FileIO, message: object) -> None:
    unsent = memoryview(json.dumps(message, default=str).encode() + b"\n")
    while unsent:
        unsent = unsent[pipe.write(unsent) :]
