"""How the library reports trouble: one plain line, never an exception."""

import inspect
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from traceback import walk_tb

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
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def is_interruption(error: BaseException) -> bool:
    """Whether the program's signal handler raised `error`, as a timeout's does: not ours to catch.

    A handler shows in the traceback as a function that was given the frame before it.
    """
    if isinstance(error, KeyboardInterrupt):
        return True
    for (interrupted, _), (frame, _) in pairwise(walk_tb(error.__traceback__)):
        names, rest, _, values = inspect.getargvalues(frame)
        arguments = [values.get(name) for name in names]
        if rest and isinstance(values.get(rest), tuple):
            arguments += values[rest]
        if any(argument is interrupted for argument in arguments):
            return True
    return False


@contextmanager
def contained(task: str) -> Iterator[None]:
    """Turn a failure of ours into one warning, so that the program goes on."""
    try:
        yield
    except Exception as error:
        if is_interruption(error):
            raise
        warn_once(task, f"could not {task}: {describe(error)}")
