"""Adds up the run, and stores the result: in the JSON file, or for the main process."""

from __future__ import annotations

import os
import threading

from otel_timers.diagnostics import describe, warn_once
from otel_timers.run import identity
from otel_timers.run.outputs.files import replace_file
from otel_timers.run.plan import Origin, Plan
from otel_timers.run.workers.reports import Workers, own_totals
from otel_timers.run.workers.spool import SpoolWriter
from otel_timers.timers.snapshot import Totals, totals_of
from otel_timers.timers.stack import TimerStack
from otel_timers.timers.threads import get_timer_stack_for_thread, other_threads
from otel_timers.tree.document import Document, to_json


def add_up(plan: Plan, workers: Workers | None, now: float) -> tuple[Totals, int]:
    """The main thread's tree with all that nobody merged, and how often it has been reset."""
    stack = get_timer_stack_for_thread(threading.main_thread())
    if stack is None:
        stack = TimerStack()
        stack.start_time = plan.facts.start
        stack.metadata["start_time_seconds"] = str(plan.facts.wall_ns(stack.start_time) // 10**9)
    totals = totals_of(stack, now)
    totals.add_branch("threads", other_threads(now))
    if workers is not None:
        totals.add_branch("processes", workers.totals())
    return totals, stack.root._ledger.epoch


def own_json_path(plan: Plan, origin: Origin, *, is_heard: bool) -> str | None:
    """A worker leaves its parent's file alone. If the parent cannot hear it, it takes another."""
    if plan.json_path and origin.parent and plan.json_path == origin.parent.json_path:
        return None if is_heard else identity.with_suffix(plan.json_path, str(os.getpid()))
    return plan.json_path


def write_json(path: str, document: Document) -> None:
    try:
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        replace_file(path, to_json(document))
    except (OSError, ValueError) as error:
        warn_once(path, f"could not write the timers to {path}: {describe(error)}")


def report_to_parent(spool: SpoolWriter | None, now: float, *, is_final: bool) -> bool:
    """Returns whether the main process will get to see it."""
    try:
        if spool is not None:
            spool.write_totals(own_totals(now, is_final=is_final))
    except FileNotFoundError:
        return False
    except OSError as error:
        warn_once("spool", f"could not pass a worker's timers to its parent: {describe(error)}")
        return False
    return spool is not None
