"""What one timed call costs, with export and the history on, as a ratio to `mlagents_envs.timers`.

All cases take turns in one process, and each ratio is the median over the rounds.
Set OTEL_TIMERS_CORE=python for the Python core.
"""

import asyncio
import os
import platform
import statistics
import tempfile
from importlib.util import find_spec
from multiprocessing.reduction import ForkingPickler
from time import perf_counter

from codetiming import Timer
from mlagents_envs import timers as legacy
from opentelemetry.sdk.trace import TracerProvider
from sink import start_sink

os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] = start_sink()
FOLDER = tempfile.TemporaryDirectory()
os.environ["OTEL_TIMERS_JSON"] = os.path.join(FOLDER.name, "timers.json")
import otel_timers as ours  # noqa: E402  # reads the variables on import
from otel_timers.core import IS_NATIVE  # noqa: E402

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


def in_two_tasks(timers):
    async def task():
        for _ in range(CALLS // 2):
            with timers.hierarchical_timer("block"):
                await asyncio.sleep(0)

    async def both():
        await asyncio.gather(task(), task())

    return lambda: asyncio.run(both())


def on_stack(timers):
    stack, timer = timers.TimerStack(), timers.hierarchical_timer

    def run():
        for _ in range(CALLS):
            with timer("block", stack):
                pass

    return run


def generator(timers):
    @timers.timed
    def items():
        yield from range(CALLS)

    return lambda: sum(items())


def around(name, seconds):
    """A timer's own cost around a wait of this length, with that of reading the clock left in."""
    before = perf_counter()
    with ours.hierarchical_timer(name):
        start = end = perf_counter()
        while end - start < seconds:
            end = perf_counter()
    return perf_counter() - end + start - before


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
        "with, in two tasks that await": (in_two_tasks(ours), in_two_tasks(legacy)),
        "with, on a given stack": (on_stack(ours), on_stack(legacy)),
        "a generator's item": (generator(ours), legacy_with),
        "worker step": (worker_step(ours), worker_step(legacy)),
        "floor": (floor, legacy_with),
        "codetiming": (codetiming_block, legacy_with),
        "plain SDK span, no export": (with_block(span), legacy_with),
    }
    if find_spec("nvtx"):
        import nvtx

        cases["nvtx.annotate, not recording"] = with_block(nvtx.annotate), legacy_with
    seconds = {name: [] for name in cases}
    for _ in range(ROUNDS):
        for name, pair in cases.items():
            seconds[name].append([_time(run) for run in pair])
    print(f"Python {platform.python_version()}, {'C' if IS_NATIVE else 'Python'} core")
    print(f"{'':32}{'ratio':>7}{'ns':>9}{'legacy ns':>11}")
    for name, rounds in seconds.items():
        ratio = statistics.median(own / base for own, base in rounds)
        scale = 1e9 / (CALLS // 10 if name == "worker step" else CALLS)
        own, base = (statistics.median(column) * scale for column in zip(*rounds, strict=True))
        print(f"{name:32}{ratio:7.3f}{own:9.0f}{base:11.0f}")
    pairs = [(around("under", 0.00095), around("over", 0.00105)) for _ in range(2000)]
    under, over = map(statistics.median, zip(*pairs, strict=True))
    print(f"a call just over 1 ms costs {over / under:.2f} times what one just under does")


def _time(run):
    start = perf_counter()
    run()
    return perf_counter() - start


if __name__ == "__main__":
    main()
