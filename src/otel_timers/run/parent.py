"""What a run tells the processes that it starts. It travels in the environment."""

from __future__ import annotations

import json
import os
import sys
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
            return Parent(**json.loads(os.environ[VARIABLE]))
        except (KeyError, TypeError, ValueError):
            return None

    def publish(self) -> None:
        os.environ[VARIABLE] = json.dumps(asdict(self))

    def has_as_rank(self) -> bool:
        """Whether the parent is a launcher such as torchrun, and this process one of its ranks."""
        return identity.rank() != self.rank

    def has_as_worker(self) -> bool:
        """For a process that was not forked. One that was is always a worker."""
        if any(argument.startswith("from multiprocessing.") for argument in sys.orig_argv):
            return True
        same_run_id = identity.run_id_argument(sys.argv) in (None, self.run_id)
        return same_run_id and not self.has_as_rank() and telling_variables() == self.variables


def telling_variables() -> list[str]:
    return [os.environ.get(name, "") for name in _TELLING_VARIABLES]
