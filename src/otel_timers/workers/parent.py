"""What a run tells the processes that it starts. It travels in the environment."""

from __future__ import annotations

import json
import os
import sys
from dataclasses import dataclass
from typing import Any

from otel_timers.settings import launch, ranks
from otel_timers.system.processes import ProcessId
from otel_timers.workers.spool import remove_folders

# A subprocess that is given other values than its parent has is meant to be a run of its own.
_RUN_VARIABLES = (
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
    process: ProcessId
    job: str
    json_path: str | None  # as the settings give it, even if another run has taken that path
    spools: list[str]
    traceparent: str | None
    epoch_ns: int
    overrides: dict[str, Any]
    rank: ranks.Rank | None
    rank_variables: list[str]
    run_variables: list[str]

    @staticmethod
    def from_environment() -> Parent | None:
        try:
            fields = json.loads(os.environ[launch.PARENT])
            fields["process"] = ProcessId(*fields["process"])
            fields["rank"] = fields["rank"] and ranks.Rank(*fields["rank"])
            return Parent(**fields)
        except (KeyError, TypeError, ValueError):
            return None

    def publish(self) -> None:
        os.environ[launch.PARENT] = json.dumps(vars(self))

    def is_gone(self, asked_by: ProcessId) -> bool:
        """Also true if it is this very process, which has replaced its program with `exec`."""
        return self.process == asked_by or self.process.is_alive(asked_by) is False

    def has_spool(self) -> bool:
        """False once the run has finished."""
        return any(map(os.path.isdir, self.spools))

    def remove_spools(self) -> None:
        remove_folders(self.spools)

    def has_as_rank(self) -> bool:
        """Whether the parent is a launcher such as torchrun, and this process one of its ranks."""
        return launch.rank_variables() != self.rank_variables

    def has_as_worker(self, process: ProcessId) -> bool:
        """For a subprocess that no pool has started."""
        return self.is_same_run() and self.process.host == process.host and self.has_spool()

    def is_same_run(self) -> bool:
        """Whether nothing marks this process as a run or a rank of its own."""
        same_run_id = launch.run_id_argument(sys.argv) in (None, self.run_id)
        return same_run_id and run_variables() == self.run_variables and not self.has_as_rank()


def run_variables() -> list[str]:
    return [os.environ.get(name, "") for name in _RUN_VARIABLES]
