"""Unity ML-Agents' hierarchical timers on OpenTelemetry spans."""

from typing import TYPE_CHECKING, Any

from otel_timers.runtime.process import process as _process
from otel_timers.settings.launch import program_name as _program_name
from otel_timers.timers.api import (
    add_metadata,
    get_timer_root,
    get_timer_tree,
    merge_gauges,
    reset_timers,
    set_gauge,
)
from otel_timers.timers.decorators import FuncT as FuncT
from otel_timers.timers.decorators import timed
from otel_timers.timers.general_path import connect_core as _connect_core
from otel_timers.timers.stack import TimerStack
from otel_timers.timers.threads import get_timer_stack_for_thread
from otel_timers.timers.wrappers import hierarchical_timer
from otel_timers.tree.gauges import GaugeNode
from otel_timers.tree.nodes import TimerNode
from otel_timers.version import TIMER_FORMAT_VERSION
from otel_timers.version import __version__ as __version__

if TYPE_CHECKING:
    from otel_timers.runtime.api import configure, shutdown, write_timing_tree
    from otel_timers.runtime.mlagents import patch_mlagents
    from otel_timers.runtime.run import Summary as _Summary
    from otel_timers.tracing.processor import TimerTreeProcessor

__all__ = [
    "TIMER_FORMAT_VERSION",
    "GaugeNode",
    "TimerNode",
    "TimerStack",
    "TimerTreeProcessor",
    "add_metadata",
    "configure",
    "get_timer_root",
    "get_timer_stack_for_thread",
    "get_timer_tree",
    "hierarchical_timer",
    "merge_gauges",
    "patch_mlagents",
    "reset_timers",
    "set_gauge",
    "shutdown",
    "timed",
    "write_timing_tree",
]


def __getattr__(name: str) -> Any:
    """What counting does not need is imported only by programs that use it."""
    module: Any
    if name in ("configure", "shutdown", "write_timing_tree"):
        from otel_timers.runtime import api as module
    elif name == "patch_mlagents":
        from otel_timers.runtime import mlagents as module
    elif name == "TimerTreeProcessor":
        from otel_timers.settings.otel import hidden, read_otel_settings
        from otel_timers.settings.reading import Reader

        with hidden(read_otel_settings(Reader()).ignored):
            from otel_timers.tracing import processor as module
    else:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals().setdefault(name, getattr(module, name))


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def _report(summary: "_Summary") -> None:
    from otel_timers.reports.at_exit import print_report  # which imports rich

    print_report(summary)


# Pickles name these classes by their public home, which will not move.
GaugeNode.__module__ = TimerNode.__module__ = TimerStack.__module__ = __name__

_connect_core()
# The command itself is no run: it must not write a JSON file over the one it was asked to show.
_process.start(_report, wait_for_timers=_program_name() in ("otel-timers", __name__))
