"""The process's one run, and the moments that start and end it: import, first timer, fork, exit."""

from __future__ import annotations

import atexit
import os
import sys
import threading
from contextlib import suppress
from typing import TYPE_CHECKING

from otel_timers import background
from otel_timers.diagnostics import contained, describe, is_interruption, warn
from otel_timers.run import sigterm
from otel_timers.run.outputs.files import replace_file
from otel_timers.run.plan import Origin, application_span, global_provider, make_plan
from otel_timers.run.run import Reporter, Run, uncaught_error
from otel_timers.run.workers.parent import Parent
from otel_timers.settings.reading import Reader
from otel_timers.settings.timers import parse_overrides
from otel_timers.timers import threads
from otel_timers.timers.call import Call
from otel_timers.timers.observer import watch
from otel_timers.timers.snapshot import totals_of
from otel_timers.tree.document import to_json
from otel_timers.tree.nodes import merged_copies

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider


class _Process:
    """All the global state of the lifecycle. A forked child gets a new one."""

    def __init__(self, origin: Origin, reporter: Reporter, *, is_forked: bool = False) -> None:
        self.origin, self.reporter, self.is_forked = origin, reporter, is_forked
        self.run: Run | None = None
        self.is_shut_down = False
        self.lock = threading.RLock()

    def refresh(self) -> None:
        """Read the settings again, and start or adjust the run."""
        try:
            self._refresh()
        except BaseException:  # a signal handler has raised, and the program may well go on
            self._refresh()
            raise

    def _refresh(self) -> None:
        origin = self.origin
        if self.is_shut_down or (origin.is_worker and not origin.is_timing):
            return
        with self.lock, contained("start the run"):
            plan = make_plan(origin)
            if self.run is None and (plan.has_outputs() or origin.is_worker):
                self.run = Run(origin, plan, self.reporter)
                self._hook_exit()
            if self.run is not None:
                self.run.follow(plan)
                sigterm.install(self.run)
            if not plan.is_traced and plan.provider is None:
                watch.observer = _LateProvider()

    def on_new_thread(self) -> None:
        with self.lock:
            is_first, self.origin.is_timing = not self.origin.is_timing, True
            if is_first:
                self.origin.around = application_span()
            if is_first or threading.current_thread() is threading.main_thread():
                self.refresh()

    def shutdown(self, error: BaseException | None = None) -> None:
        self.is_shut_down = True
        if self.run is not None:
            self.run.finish(error)

    def _hook_exit(self) -> None:
        atexit.unregister(_at_exit)
        atexit.register(_at_exit)
        util = sys.modules.get("multiprocessing.util")
        if util and (self.is_forked or self.origin.is_worker):
            # Its processes skip atexit, and clear their finalizers as they start.
            _finalize_last(self)
            util.register_after_fork(self, _finalize_last)


class _LateProvider:
    """Observes timers only to notice that the application has set a provider after all."""

    def opened(self, call: Call) -> None:
        if "opentelemetry.sdk.trace" in sys.modules and global_provider() is not None:
            watch.observer = None
            _process.refresh()
            if (timeline := watch.observer) is not None:
                timeline.opened(call)

    def closed(self, call: Call, end: float, error: BaseException | None, inmost: bool) -> None:
        pass


_process: _Process


def start(reporter: Reporter, *, wait_for_timers: bool) -> None:
    """Called once, on import."""
    global _process
    parent = Parent.from_environment()
    is_worker = parent is not None and parent.has_as_worker()
    _process = _Process(
        Origin.of_worker(parent) if parent and is_worker else Origin(parent), reporter
    )
    watch.on_new_thread = lambda: _process.on_new_thread()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=_before_fork,
            after_in_parent=sigterm.after_fork_in_parent,
            after_in_child=_after_fork_in_child,
        )
    # A helper script that merely inherits a run's settings should not leave a file of its own.
    if not (wait_for_timers or (parent and parent.is_same_run())):
        _process.refresh()


def configure(
    *,
    json: str | os.PathLike[str] | None = None,
    run_id: str | None = None,
    spans: str | None = None,
    max_spans: int | None = None,
    save_interval: float | None = None,
    profile_interval: float | None = None,
    shutdown_timeout: float | None = None,
    report: bool | None = None,
    tracer_provider: TracerProvider | None = None,
) -> None:
    """Override the `OTEL_TIMERS_*` variable of each name given. Times are in milliseconds.

    `tracer_provider` takes the spans in place of the global provider or our own exporter.
    After `shutdown()`, this starts a new run.
    """
    global _process
    arguments = dict(locals())
    del arguments["tracer_provider"]
    reader = Reader()
    overrides = parse_overrides(reader, arguments)
    sdk_provider = getattr(sys.modules.get("opentelemetry.sdk.trace"), "TracerProvider", ())
    if tracer_provider is not None and not isinstance(tracer_provider, sdk_provider):
        reader.problems.append("ignoring tracer_provider: expected the SDK's TracerProvider")
        tracer_provider = None
    for problem in reader.problems:
        warn(problem)
    if _process.is_shut_down and not _process.origin.is_worker:
        origin = Origin(_process.origin.parent, is_timing=_process.origin.is_timing)
        _process = _Process(origin, _process.reporter, is_forked=_process.is_forked)
    _process.origin.overrides |= overrides
    _process.origin.provider = tracer_provider or _process.origin.provider
    _process.refresh()


def shutdown() -> None:
    """End open timers' spans and the root span, write the JSON, and export what is left.

    Runs by itself at exit. Safe to call early, twice, or inside a timer; timers go on counting
    afterwards, but nothing more is written or sent.
    """
    _process.shutdown()


def write_timing_tree(summaries_dir: str | os.PathLike[str], run_id: str) -> None:
    """Write the calling thread's timers to `{summaries_dir}/{run_id}_timers.json`.

    Open timers count once, with their time so far. A failure is a warning, never an exception.
    """
    path = f"{summaries_dir}/{run_id}_timers.json"
    try:
        path = os.path.join(summaries_dir, f"{run_id}_timers.json")
        replace_file(path, to_json(totals_of(threads.thread_stack()).to_document()))
    except Exception as error:
        if is_interruption(error):
            raise
        warn(f"could not write the timers to {path}: {describe(error)}")


def _at_exit() -> None:
    util = sys.modules.get("multiprocessing.util")
    if util and not _process.is_forked and not util.is_exiting() and util.process.active_children():
        _finalize_last(_process)  # multiprocessing is about to stop or join its workers
    else:
        _exit(_process)


def _finalize_last(process: _Process) -> None:
    sys.modules["multiprocessing.util"].Finalize(None, _exit, (process,), exitpriority=-1000)


def _exit(process: _Process) -> None:
    if process is _process:
        try:
            process.shutdown(uncaught_error())
        except KeyboardInterrupt:  # a second Ctrl-C: the user will not wait
            pass
        except Exception as error:  # no code of the program is left to catch it
            warn(f"a signal handler cut the last export short: {describe(error)}")
        _keep_ctrl_c_status()


def _keep_ctrl_c_status() -> None:
    """Python ends by SIGINT if the last source it ran raised KeyboardInterrupt.

    Any import during the hook that builds a dataclass runs source too, and makes it forget.
    """
    if type(getattr(sys, "last_value", None)) is KeyboardInterrupt and not hasattr(sys, "ps1"):
        with suppress(KeyboardInterrupt):
            exec("raise KeyboardInterrupt")


def _before_fork() -> None:
    background.before_fork()
    sigterm.before_fork()


def _after_fork_in_child() -> None:
    global _process
    old = _process
    parent = old.run.as_parent() if old.run else old.origin.parent
    is_worker = old.run is not None or old.origin.is_worker
    origin = Origin.of_worker(parent) if parent and is_worker else Origin(parent)
    origin.overrides, origin.provider = dict(old.origin.overrides), old.origin.provider
    _process = _Process(origin, old.reporter, is_forked=True)
    background.after_fork()
    threads.after_fork()
    merged_copies.clear()
    watch.observer = None
    watch.wake_at(float("inf"))
    with contained("prepare a forked process"):
        sigterm.after_fork_in_child()
        if old.run is not None:
            old.run.telemetry.stop_couriers()
