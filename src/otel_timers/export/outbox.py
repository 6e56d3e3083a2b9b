"""A bounded queue with a thread that sends it in batches.

The SDK's `BatchSpanProcessor` does not do: it discards a batch that failed, cannot say what
was lost, and its flush ignores the timeout.
"""

from __future__ import annotations

from _queue import Empty, SimpleQueue  # `queue` has these too, until gevent replaces them
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import Any

from otel_timers.settings.otel import Batching
from otel_timers.system import background
from otel_timers.system.diagnostics import describe, warn

_OUTAGE_WORTH_A_WARNING = 60.0  # seconds; a restart of the collector is shorter

Send = Callable[[list[Any]], None]


class DeliveryError(Exception):
    """Says in plain words why a batch did not arrive."""


class Outbox:
    """`put` takes no lock, so it is safe wherever a signal interrupts it."""

    def __init__(
        self,
        send: Send,
        batching: Batching,
        noun: str,
        target: str,
        rest: Callable[[], None] = lambda: None,
    ) -> None:
        """`rest` is called before each pause in sending."""
        self._rest = rest
        self._send, self._batching, self._noun, self._target = send, batching, noun, target
        self._queue: deque[Any] = deque()
        self._wake: SimpleQueue[None] = SimpleQueue()
        self._accepted = self._delivered = self._dropped = 0
        self._cause: str | None = None
        self._failing_since: float | None = None
        self._closing = self._abandoned = False
        self._done = background.Flag()
        background.start(self._work)

    def put(self, item: Any) -> None:
        if self._accepted - self._delivered >= self._batching.queue_size:
            self._dropped += 1
            return
        self._accepted += 1
        self._queue.append(item)
        if len(self._queue) == self._batching.batch_size:
            self._wake.put(None)

    def put_first(self, items: list[Any]) -> None:
        """For what matters most: it goes ahead of the queue, however full that is."""
        self._accepted += len(items)
        self._queue.extendleft(reversed(items))
        self._wake.put(None)

    def is_idle(self) -> bool:
        return self._accepted == self._delivered

    def close(self) -> None:
        """Start sending all that is left."""
        self._closing = True
        self._wake.put(None)

    def wait(self, deadline: float) -> None:
        self._done.wait(deadline - monotonic())

    def abandon(self) -> str | None:
        """Stop sending, and describe what was not delivered."""
        self._abandoned = True
        self._wake.put(None)
        unsent, causes = self._accepted - self._delivered, []
        if unsent:
            causes.append(self._cause or "no answer within the shutdown timeout")
        if self._dropped:
            causes.append(f"{self._dropped} dropped from a full queue")
        if not causes:
            return None
        lost, total = unsent + self._dropped, self._accepted + self._dropped
        return (
            f"{lost} of {total} {self._noun} were not delivered to {self._target} "
            f"({'; '.join(causes)})"
        )

    def _work(self) -> None:
        pause, failures = self._batching.delay, 0
        while not self._abandoned:
            with suppress(Empty):
                self._wake.get(timeout=pause)
            closing = self._closing
            is_drained = self._drain()
            if is_drained or not closing:
                self._rest()
            if is_drained:
                if closing:
                    break
                pause, failures = self._batching.delay, 0
            else:
                failures += 1
                pause = 0.2 if self._closing else min(0.2 * 2 ** min(failures, 8), 30.0)
        self._done.set()

    def _drain(self) -> bool:
        while self._queue and not self._abandoned:
            size = min(len(self._queue), self._batching.batch_size)
            batch = [self._queue.popleft() for _ in range(size)]
            try:
                self._send(batch)
            except Exception as error:
                self._queue.extend(batch)  # at the back, in case this very batch is the trouble
                self._note_failure(error)
                return False
            self._delivered += size
            self._cause = self._failing_since = None
        return True

    def _note_failure(self, error: Exception) -> None:
        self._cause = str(error) if isinstance(error, DeliveryError) else describe(error)
        if self._failing_since is None:
            self._failing_since = monotonic()
        elif monotonic() - self._failing_since > _OUTAGE_WORTH_A_WARNING and not self._closing:
            self._failing_since = float("inf")  # once for each outage
            warn(f"cannot send {self._noun} to {self._target} ({self._cause}); still trying")
