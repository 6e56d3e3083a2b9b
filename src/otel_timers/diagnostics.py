"""How the library reports trouble: one plain line, never an exception."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from otel_timers import background

_logger = logging.getLogger("otel_timers")
_reported: set[str] = set()


def warn(message: str) -> None:
    _logger.warning("otel-timers: %s", " ".join(message.splitlines()))
    background.stay_unlisted()


def warn_once(topic: str, message: str) -> None:
    if topic not in _reported:
        _reported.add(topic)
        warn(message)


def describe(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return f"{type(error).__name__}: {error}"


@contextmanager
def contained(task: str) -> Iterator[None]:
    """Turn a failure of ours into one warning, so that the program goes on."""
    try:
        yield
    except Exception as error:
        warn_once(task, f"could not {task}: {describe(error)}")
