"""What one timed call costs, with export on, as a ratio to `mlagents_envs.timers`.

All cases take turns in one process, and each ratio is the median over the rounds.
"""

import asyncio
import os
import platform
import statistics
from multiprocessing.reduction import ForkingPickler
from time import perf_counter

from codetiming import Timer
from mlagents_envs import timers as legacy
from opentelemetry.sdk.trace import TracerProvider
from sink import start_sink

os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] = start_sink()
import otel_timers as ours  # reads the endpoint on import

ROUNDS, CALLS = 41, 10_000


class Floor:
    """An empty `with` and two clock reads."""

    def __enter__(self):
        perf_counter()

    def __exit__(self, kind, error, traceback):
        perf_counter()


def with_block(make):
    def run():
        for _ in range(CALLS):
            with make("block"):
                pass

    return run


def nested(timers):
    timer = timers.hierarchical_timer

    def run():
        for _ in range(CALLS // 2):
            with timer("outer"), timer("inner"):
                pass

    return run


def floor():
    manager = Floor()
    for _ in range(CALLS):
        with manager:
            pass


def decorated(timers):
    @timers.timed
    def function():
        pass

    def run():
        for _ in range(CALLS):
            function()

    return run


def in_task(timers):
    async def task():
        with_block(timers.hierarchical_timer)()

    return lambda: asyncio.run(task())


def worker_step(timers):
    """What an ML-Agents worker does for each step: its timers, pickling the root, and a reset."""
    timer = timers.hierarchical_timer

    def run():
        for _ in range(CALLS // 10):
            with timer("UnityEnvironment.step"):
                with timer("UnityEnvironment._generate_step_input"):
                    pass
                with timer("communicator.exchange"):
                    pass
                with timer("steps_from_proto"), timer("_process_rank_one_or_two_observation"):
                    pass
            ForkingPickler.dumps(timers.get_timer_root())
            timers.reset_timers()

    return run


def codetiming_block():
    with_block(lambda name: Timer(name, logger=None))()
    Timer.timers.clear()  # it keeps every duration


def main():
    span = TracerProvider().get_tracer("benchmark").start_as_current_span
    legacy_with = with_block(legacy.hierarchical_timer)
    cases = {
        "with": (with_block(ours.hierarchical_timer), legacy_with),
        "with, nested": (nested(ours), nested(legacy)),
        "@timed": (decorated(ours), decorated(legacy)),
        "with, in an asyncio task": (in_task(ours), in_task(legacy)),
        "worker step": (worker_step(ours), worker_step(legacy)),
        "floor": (floor, legacy_with),
        "codetiming": (codetiming_block, legacy_with),
        "plain SDK span, no export": (with_block(span), legacy_with),
    }
    seconds = {name: [] for name in cases}
    for _ in range(ROUNDS):
        for name, pair in cases.items():
            seconds[name].append([_time(run) for run in pair])
    print(f"Python {platform.python_version()}")
    print(f"{'':28}{'ratio':>7}{'ns':>9}{'legacy ns':>11}")
    for name, rounds in seconds.items():
        ratio = statistics.median(own / base for own, base in rounds)
        scale = 1e9 / (CALLS // 10 if name == "worker step" else CALLS)
        own, base = (statistics.median(column) * scale for column in zip(*rounds, strict=True))
        print(f"{name:28}{ratio:7.2f}{own:9.0f}{base:11.0f}")


def _time(run):
    start = perf_counter()
    run()
    return perf_counter() - start


if __name__ == "__main__":
    main()
