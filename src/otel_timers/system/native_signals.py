"""A signal's handler as the operating system has it.

`signal.getsignal` knows nothing of a handler that native code has installed, and `signal.signal`
would silently replace it.
"""

from __future__ import annotations

import signal
from collections.abc import Iterator
from contextlib import contextmanager

try:
    import ctypes
except ImportError:  # a Python built without libffi
    ctypes = None  # type: ignore[assignment]

_SIGACTION_BYTES = 512  # more than any platform's `struct sigaction`, which is only copied


def address(number: int) -> int | None:
    """Where the handler's code is. None for the default action."""
    if not ctypes:
        return None
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)
    found: int | None = prototype(("PyOS_getsig", ctypes.pythonapi))(number)
    return found


def is_hidden_from_python(number: int, *, on_main_thread: bool) -> bool:
    actual, believed = address(number), signal.getsignal(number)
    if not callable(believed):
        return actual is not None
    if not on_main_thread:  # there is no way to tell, nor to replace a Python handler
        return False
    with kept(number):
        signal.signal(number, believed)
        return address(number) != actual


@contextmanager
def kept(number: int) -> Iterator[None]:
    """Put the handler back afterwards, with its flags."""
    if not ctypes:
        yield
        return
    sigaction, saved = ctypes.CDLL(None).sigaction, ctypes.create_string_buffer(_SIGACTION_BYTES)
    sigaction(number, None, saved)
    try:
        yield
    finally:
        sigaction(number, saved, None)


def restore_default(number: int) -> None:
    """Works on any thread, which `signal.signal` does not."""
    ctypes.pythonapi.PyOS_setsig(number, None)
