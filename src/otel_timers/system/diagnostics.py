"""How the library reports trouble: one plain line, never an exception."""

import inspect
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from traceback import walk_tb

from otel_timers.system import background
from otel_timers.system.streams import Unbuffered, is_stuck

_logger = logging.getLogger("otel_timers")
_reported: set[str] = set()


def warn(message: str) -> None:
    """Goes to the program's log handlers or, as `logging` does without any, to standard error."""
    line = "otel-timers: " + " ".join(message.splitlines())
    if _logger.hasHandlers():
        handlers = _logger.handlers + logging.root.handlers
        if not any(is_stuck(getattr(handler, "stream", None)) for handler in handlers):
            _logger.warning("%s", line)
            background.stay_unlisted()
    elif _logger.isEnabledFor(logging.WARNING) and sys.stderr is not None:
        with suppress(OSError, ValueError):
            Unbuffered(sys.stderr).write(line + "\n")


def warn_once(topic: str, message: str) -> None:
    if topic not in _reported:
        _reported.add(topic)
        warn(message)


def describe(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def is_interruption(error: BaseException) -> bool:
    """Whether one of the program's signal handlers raised `error`, which we must not catch.

    In the traceback, a handler is a function that has the previous frame as an argument.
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
