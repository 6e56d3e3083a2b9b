"""Hands batches to a helper process, which runs the official OTLP exporters.

Inside the program they would change it: they draw from `random`, log tracebacks, load
protobuf and hold the GIL, and once gRPC has been used, a forked worker that uses it hangs.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from otel_timers.export.outbox import DeliveryError
from otel_timers.settings.otel import Endpoint

# On POSIX the helper detaches first, so that the program never finds a child it did not start.
# Under the name of the command, importing the package starts no run.
_LAUNCH = """\
import os, sys
if hasattr(os, "fork") and os.fork():
    os._exit(0)
sys.path[:], sys.argv[:] = sys.argv[1:], ["otel-timers"]
from otel_timers.export.helper import serve
serve()
"""
_WINDOWS_NO_WINDOW_OWN_GROUP = 0x08000200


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


class Courier:
    """The helper leaves when its input closes, which the end of this process ensures."""

    def __init__(self, endpoint: Endpoint, ignored_variables: frozenset[str]) -> None:
        self._endpoint = endpoint
        self._environment = {k: v for k, v in os.environ.items() if k not in ignored_variables}
        self._helper: subprocess.Popen[bytes] | None = None

    def start(self) -> subprocess.Popen[bytes]:
        if self._helper is None:
            package_folder = str(Path(__file__).parents[2])
            path = [*(str(entry) for entry in sys.path if entry), package_folder]
            self._helper = subprocess.Popen(
                [sys.executable, "-S", "-c", _LAUNCH, *path],
                bufsize=0,  # a forked child must inherit no half-written buffer
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=self._environment,
                start_new_session=True,  # out of reach of Ctrl-C
                creationflags=_WINDOWS_NO_WINDOW_OWN_GROUP if sys.platform == "win32" else 0,
            )
            if hasattr(os, "fork"):
                self._helper.wait()
            self._write(self._helper, asdict(self._endpoint))
        return self._helper

    def send(self, records: list[Any]) -> None:
        helper = self.start()
        assert helper.stdout is not None
        try:
            self._write(helper, [vars(record) for record in records])
            failure = json.loads(helper.stdout.readline())
        except (OSError, ValueError):
            self.stop()
            failure = "the exporting process stopped"
        if failure:
            raise DeliveryError(failure)

    @staticmethod
    def _write(helper: subprocess.Popen[bytes], message: object) -> None:
        assert helper.stdin is not None
        unsent = memoryview(json.dumps(message, default=str).encode() + b"\n")
        while unsent:
            unsent = unsent[helper.stdin.write(unsent) :]

    def stop(self) -> None:
        helper, self._helper = self._helper, None
        for pipe in (helper.stdin, helper.stdout) if helper else ():
            if pipe is not None:
                pipe.close()
