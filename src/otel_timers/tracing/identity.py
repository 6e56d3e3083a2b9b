"""Which run this is: what its spans, metrics and history say about where they come from."""

from __future__ import annotations

import os
import socket
from collections.abc import Mapping
from dataclasses import dataclass

from otel_timers.masking import mask_metadata
from otel_timers.tracing.records import Attributes


@dataclass(frozen=True)
class RunIdentity:
    program: str
    run_id: str
    rank: int | None
    start: float  # on the timers' clock
    epoch_ns: int  # the wall-clock time at which the timers' clock read 0

    def wall_ns(self, seconds: float) -> int:
        """One wall-clock anchor plus the monotonic clock, because the wall clock can step."""
        return self.epoch_ns + round(seconds * 1e9)

    def attributes(self) -> Attributes:
        ranked = {} if self.rank is None else {"timers.rank": self.rank}
        return {"timers.run_id": self.run_id, **ranked}

    def resource(self, from_environment: Mapping[str, str]) -> Attributes:
        """Not `Resource.create`, which starts threads and so raises during exit."""
        return {
            "service.name": self.program,
            "host.name": socket.gethostname(),  # without it, Jaeger warns of clock skew
            "process.pid": os.getpid(),
            "telemetry.sdk.name": "opentelemetry",
            "telemetry.sdk.language": "python",
            **({} if self.rank is None else {"timers.rank": self.rank}),
            **mask_metadata(from_environment),
        }
