"""What a run tells the processes that it starts. It travels in the environment."""

from __future__ import annotations

import json
import os
import sys
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

from otel_timers.run import identity

VARIABLE = "OTEL_TIMERS_PARENT"

# A subprocess that is given other values than its parent has is meant to be a run of its own.
_TELLING_VARIABLES = (
    "OTEL_TIMERS_JSON",
    "OTEL_TIMERS_RUN_ID",
    "OTEL_EXPORTER_OTLP_ENDPOINT",
    "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
)


@dataclass(frozen=True)
class Parent:
    run_id: str
    program: str
    folder: str
    pid: int
    json_template: str | None
    json_path: str | None
    spool: str | None
    traceparent: str | None
    epoch_ns: int
    overrides: dict[str, Any]
    rank: int | None
    variables: list[str]

    @staticmethod
    def from_environment() -> Parent | None:
        try:
            parent = Parent(**json.loads(os.environ[VARIABLE]))
        except (KeyError, TypeError, ValueError):
            return None
        if parent.pid == os.getpid() and parent.is_listening():
            with suppress(OSError):
                os.rmdir(parent.spool or "")
            return None  # it is this process, before it replaced itself with `exec`
        return parent

    def is_listening(self) -> bool:
        """False once it has finished, and on another machine."""
        return self.spool is not None and os.path.isdir(self.spool)

    def publish(self) -> None:
        os.environ[VARIABLE] = json.dumps(asdict(self))

    def has_as_rank(self) -> bool:
        """Whether the parent is a launcher such as torchrun, and this process one of its ranks."""
        return identity.rank() != self.rank

    def has_as_worker(self) -> bool:
        """For a process that was not forked. One that was is always a worker."""
        if any(argument.startswith("from multiprocessing.") for argument in sys.orig_argv):
            return True
        return self.is_same_run() and self.is_listening()

    def is_same_run(self) -> bool:
        """Whether nothing marks this process as a run or a rank of its own."""
        same_run_id = identity.run_id_argument(sys.argv) in (None, self.run_id)
        same_settings = same_run_id and telling_variables() == self.variables
        return same_settings and not self.has_as_rank()


def telling_variables() -> list[str]:
    return [os.environ.get(name, "") for name in _TELLING_VARIABLES]
