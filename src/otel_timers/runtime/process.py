"""The one owner of process-wide state: the run, and the hooks for fork, exit and signals.

Lower layers keep what the timers need at hand (`threads`, `statistics`, `ledger`, `watch`), but
only this file resets those, and only this file registers hooks with the interpreter.

All that only a run needs is imported when one starts, so that a program which only counts does
not wait for it.
"""

from __future__ import annotations

import atexit
import math
import os
import sys
import threading
from contextlib import suppress
from time import perf_counter
from typing import TYPE_CHECKING, Any

from otel_timers.core import Call
from otel_timers.runtime import pools
from otel_timers.runtime.context import RunContext, application_span, global_provider
from otel_timers.system import background
from otel_timers.system.diagnostics import (
    contained,
    describe,
    last_fatal_error,
    uncaught_error,
    warn,
)
from otel_timers.timers.statistics import statistics
from otel_timers.timers.threads import threads
from otel_timers.timers.watch import watch
from otel_timers.tree.handmerge import ledger

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider

    from otel_timers.runtime.run import Reporter, Run
    from otel_timers.runtime.signals import Signals
    from otel_timers.system.descriptors import Reserve


class Process:
    def start(self, reporter: Reporter, *, wait_for_timers: bool) -> None:
        """Called once, on import."""
        self._reporter = reporter
        self._signals: Signals | None = None
        self._descriptors: Reserve | None = None
        self._lock, self._is_forked, self._has_pool_hook = threading.RLock(), False, False
        self._begin(RunContext.at_import())
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._before_fork,
                after_in_parent=self._after_fork_in_parent,
                after_in_child=self._after_fork_in_child,
            )
        parent = self._context.parent
        # A helper script that merely inherits a run's settings should not leave a file of its own.
        if parent and parent.is_same_run():
            import otel_timers.runtime.run  # now: a worker may drop root, and with it our files
            import otel_timers.runtime.signals
            import otel_timers.system.descriptors  # noqa: F401
        elif not wait_for_timers:
            self.refresh()

    def configure(self, overrides: dict[str, Any], provider: TracerProvider | None) -> None:
        with self._lock:
            if self._is_shut_down:
                self._begin_next_run()
            context = self._context
            context.overrides |= overrides
            context.provider, context.is_configured = provider or context.provider, True
            self.refresh()

    def refresh(self) -> None:
        """Read the settings again, and start or adjust the run."""
        try:
            self._refresh()
        except BaseException:  # a signal handler has raised, and the program may well go on
            self._refresh()
            raise

    def shutdown(self, error: BaseException | None = None, *, is_signal: bool = False) -> None:
        self._is_shut_down = True
        if (run := self._run) is not None:
            self._release_descriptors()
            run.finish(error, wait_for_workers=is_signal)  # a scheduler signals them too
            ledger.track_changes(False)
            if self._context.is_worker and self._context.parent and not is_signal:
                self._context.parent.publish()

    # Starting a run

    def _begin(self, context: RunContext) -> None:
        self._context, self._is_shut_down = context, False
        self._run: Run | None = None
        watch.reset(on_new_stack=self._on_new_stack)
        watch.before_next_call(self._on_first_timer)

    def _begin_next_run(self) -> None:
        from otel_timers.runtime.recorder import leave_out_earlier_runs

        old, parent = self._context, self._context.parent
        context = RunContext.of_worker(parent) if parent and old.is_worker else RunContext(parent)
        context.is_in_use, context.is_first_run = old.is_in_use, False
        context.rank_variables = old.rank_variables
        leave_out_earlier_runs(context.start)
        self._begin(context)

    def _refresh(self) -> None:
        context = self._context
        if self._is_shut_down:
            return
        if self._run is None and context.asks_for_nothing():
            watch.observe(_LateProvider(self))
            return
        with self._lock, contained("start the run"):
            from otel_timers.runtime.config import read_config
            from otel_timers.runtime.run import Run
            from otel_timers.runtime.signals import Signals
            from otel_timers.system.descriptors import Reserve

            # Only after the imports: a worker may drop root, and with it access to them.
            if context.is_worker and not (context.is_in_use or context.is_configured):
                return
            if self._run is None:
                context.succeed_lost_parent()
            config = read_config(context)
            if self._run is None and config.has_outputs():
                self._run = Run(context, config, self._reporter)
                ledger.track_changes(True)
                self._hook_exit()
                self._release_descriptors()
                self._descriptors = Reserve()
            if self._run is not None:
                self._run.follow(config)
                if traces := self._run.outputs.traces:
                    watch.observe(traces.timeline)
                if context.first_timer is not None:
                    self._run.announce()
                self._signals = self._signals or Signals(self)
                self._signals.install()
            if not config.is_traced and config.provider is None:
                watch.observe(_LateProvider(self))

    def _on_new_stack(self) -> None:
        with self._lock:
            is_first, self._context.is_in_use = not self._context.is_in_use, True
            if is_first:
                self._context.around = application_span()
            if is_first or threading.current_thread() is threading.main_thread():
                self.refresh()

    def _on_first_timer(self) -> None:
        with self._lock:
            if self._context.first_timer is None:
                watch.before_next_call(None)
                now = perf_counter()
                if not self._context.is_in_use:  # the timer is on a stack of the program's own
                    self._on_new_stack()
                self._context.first_timer = now
                if self._run is not None:
                    self._run.announce()

    def _release_descriptors(self) -> None:
        if self._descriptors is not None:
            self._descriptors.release()

    # Signals

    def save_soon(self) -> None:
        if self._run is not None:
            self._run.save_soon()

    def finish_for_signal(self) -> None:
        self.shutdown(is_signal=True)

    def seconds_to_finish(self) -> float | None:
        return self._run.seconds_to_finish() if self._run else 0.0

    # Exit

    def _hook_exit(self) -> None:
        atexit.unregister(self._at_exit)
        atexit.register(self._at_exit)
        if not self._has_pool_hook and (self._is_forked or pools.is_worker()):
            self._has_pool_hook = True
            pools.at_worker_exit(self._exit)

    def _at_exit(self) -> None:
        if not pools.after_workers_end(self._exit):
            self._exit()

    def _exit(self) -> None:
        try:
            self.shutdown(uncaught_error())
        except KeyboardInterrupt:  # a second Ctrl-C: the user will not wait
            pass
        except Exception as error:  # no code of the program is left to catch it
            warn(f"a signal handler cut the last export short: {describe(error)}")
        _keep_ctrl_c_status()

    # Fork

    def _before_fork(self) -> None:
        if self._run is not None:
            self._run.before_fork()
        if self._signals is not None:  # there has been a run, with threads of its own
            background.before_fork()
            self._signals.before_fork()

    def _after_fork_in_parent(self) -> None:
        if self._signals is not None:
            self._signals.after_fork_in_parent()

    def _after_fork_in_child(self) -> None:
        """The child starts from nothing, as a worker if this process has a run."""
        old, run = self._context, self._run
        parent = run.as_parent() if run else old.parent
        is_worker = run is not None or old.is_worker
        context = RunContext.of_worker(parent) if parent and is_worker else RunContext(parent)
        if not (old.is_worker and self._is_shut_down):
            context.overrides, context.provider = dict(old.overrides), old.provider
        self._lock, self._is_forked, self._has_pool_hook = threading.RLock(), True, False
        background.after_fork()
        for state in (ledger, statistics, threads):
            state.reset()
        self._begin(context)
        with contained("prepare a forked process"):
            if self._signals is not None:
                self._signals.after_fork_in_child()
            self._release_descriptors()
            for exporter in run.outputs.exporters() if run else ():
                exporter.stop()


class _LateProvider:
    """Observes timers only to notice that the application has set a provider after all."""

    due = math.inf

    def __init__(self, process: Process) -> None:
        self._process = process

    def opened(self, call: Call) -> None:
        if "opentelemetry.sdk.trace" in sys.modules and global_provider() is not None:
            watch.observe(None)
            self._process.refresh()
            if (timeline := watch.observer) is not None:
                timeline.opened(call)

    def closed(self, call: Call, end: float, error: BaseException | None, inmost: bool) -> bool:
        return False


def _keep_ctrl_c_status() -> None:
    """Python exits by SIGINT only if the last source code that it ran raised KeyboardInterrupt.

    Building a dataclass runs source code, so an import during the hook would change the status.
    """
    if type(last_fatal_error()) is KeyboardInterrupt:
        with suppress(KeyboardInterrupt):
            exec("raise KeyboardInterrupt")


process = Process()
