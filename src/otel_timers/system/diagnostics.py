"""How the library reports trouble: one plain line, never an exception."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from otel_timers.system import background

_WARNING = 30  # as in `logging`
_HAS_STAR_ARGS = 0x04  # a flag of code objects
_reported: set[str] = set()


def warn(message: str) -> None:
    """Goes to the program's log handlers or, as `logging` does without any, to standard error."""
    try:
        from otel_timers.system.streams import Unbuffered, is_stuck
    except (ImportError, OSError):  # the program has no file descriptor left to import with
        return
    line = "otel-timers: " + " ".join(message.splitlines())
    # Until `logging` is fully imported, which its `shutdown` shows, the program has no handlers.
    logging = sys.modules.get("logging")
    logger = logging.getLogger("otel_timers") if logging and hasattr(logging, "shutdown") else None
    if logging and logger and logger.hasHandlers():
        handlers = logger.handlers + logging.root.handlers
        if not any(is_stuck(getattr(handler, "stream", None)) for handler in handlers):
            logger.warning("%s", line)
            background.stay_unlisted()
    elif (logger is None or logger.isEnabledFor(_WARNING)) and sys.stderr is not None:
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
    outer = error.__traceback__
    while outer and (inner := outer.tb_next):
        code, values = inner.tb_frame.f_code, inner.tb_frame.f_locals
        named = code.co_argcount + code.co_kwonlyargcount
        arguments = [values.get(name) for name in code.co_varnames[:named]]
        if code.co_flags & _HAS_STAR_ARGS:
            rest = values.get(code.co_varnames[named])
            arguments += rest if isinstance(rest, tuple) else ()
        if any(argument is outer.tb_frame for argument in arguments):
            return True
        outer = inner
    return False


def uncaught_error() -> Exception | None:
    """During exit: the exception that is ending the program, if one is."""
    error = sys.exc_info()[1] or last_fatal_error()
    return error if isinstance(error, Exception) else None


def last_fatal_error() -> BaseException | None:
    """A prompt, a notebook and pytest set `sys.last_value` too, for errors that they survive."""
    error: BaseException | None = getattr(sys, "last_value", None)
    traceback = getattr(error, "__traceback__", None)
    outermost = traceback.tb_frame.f_code.co_name if traceback else "<module>"
    is_fatal = outermost in ("<module>", "_run_module_as_main") and not hasattr(sys, "ps1")
    return error if is_fatal else None


@contextmanager
def contained(task: str) -> Iterator[None]:
    """Turn a failure of ours into one warning, so that the program goes on."""
    try:
        yield
    except Exception as error:
        if is_interruption(error):
            raise
        warn_once(task, f"could not {task}: {describe(error)}")
