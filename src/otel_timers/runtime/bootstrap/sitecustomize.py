"""Runs as any Python starts whose `PYTHONPATH` holds this folder, and swaps in otel_timers."""

import os
import sys
from contextlib import suppress


def _start() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]

    this_module = sys.modules.pop("sitecustomize")
    try:
        with suppress(ImportError):
            __import__("sitecustomize")  # the one that this file stands in front of
    finally:
        sys.modules.setdefault("sitecustomize", this_module)

    try:
        import otel_timers
    except (ImportError, SyntaxError):
        # A helper script in another environment is no concern of ours; the program itself is.
        if os.environ.get("OTEL_TIMERS_UNDER_RUN") and not os.environ.get("OTEL_TIMERS_PARENT"):
            sys.stderr.write(
                "otel-timers: not installed for " + sys.executable + ", so nothing is timed\n"
            )
    else:
        otel_timers.patch_mlagents()


_start()
