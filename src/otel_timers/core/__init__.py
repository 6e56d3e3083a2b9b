"""The per-call path: `native.c`, or its Python twin `twin.py`, which documents both."""

import os


def _is_native() -> bool:
    choice = os.environ.get("OTEL_TIMERS_CORE", "").strip().lower() or "auto"
    if choice == "python":
        return False
    if choice not in ("auto", "c"):
        _warn(f"ignoring OTEL_TIMERS_CORE={choice!r}: expected auto, c or python")
    try:
        import otel_timers.core.native  # noqa: F401
    except ImportError as error:
        if choice == "c":
            _warn(f"OTEL_TIMERS_CORE is c, but the Python core is in use: {error}")
        return False
    return True


def _warn(message: str) -> None:
    if "OTEL_TIMERS_PARENT" not in os.environ:  # the main process warns for all
        from otel_timers.system.diagnostics import warn

        warn(message)


IS_NATIVE = _is_native()

if IS_NATIVE:
    from otel_timers.core.native import Call, Counts, Stack, as_factory, hooks, new_call, set_clock
else:
    from otel_timers.core.twin import Call, Counts, Stack, as_factory, hooks, new_call, set_clock

__all__ = ["IS_NATIVE", "Call", "Counts", "Stack", "as_factory", "hooks", "new_call", "set_clock"]
