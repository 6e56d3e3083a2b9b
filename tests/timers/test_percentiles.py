import math
from collections import Counter

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from otel_timers import hierarchical_timer, reset_timers
from otel_timers.timers.statistics import statistics
from otel_timers.tree.stats import NO_STATS
from support.histories import entries
from support.spans import of_kind, paths


def taken(*path):
    return statistics.take({}).get(path, NO_STATS)


def call(clock, seconds):
    clock.now = 0.0  # so that the duration is not rounded
    with hierarchical_timer("measured"):
        clock.advance(seconds)


durations = st.floats(-8, 5).map(lambda exponent: 10**exponent)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(durations, st.integers(1, 300), st.booleans()), min_size=1, max_size=12))
def test_percentiles_are_within_five_percent_across_windows_and_resets(clock, groups):
    taken()
    stats, exact = NO_STATS, []
    for seconds, times, ends_window in groups:
        for number in range(times):
            exact.append(seconds * (1 + number / 100))
            call(clock, exact[-1])
        reset_timers()
        stats = stats.plus(taken("measured")) if ends_window else stats
    stats = stats.plus(taken("measured"))
    exact.sort()
    assert (sum(stats.histogram.values()), stats.max) == (len(exact), exact[-1])
    for percent in (50, 90, 99):
        rank = math.ceil(len(exact) * percent / 100)
        assert stats.percentile(percent) == pytest.approx(exact[rank - 1], rel=0.05, abs=0)


def test_buckets_are_opentelemetrys_at_scale_three(clock):
    from opentelemetry.sdk.metrics._internal.exponential_histogram.mapping import logarithm_mapping

    samples = [2.0**power for power in range(-20, 10)] + [1.07**n for n in range(-250, 200)]
    taken()
    for seconds in [*samples, 0.0, 1e300]:
        call(clock, seconds)
    theirs = Counter(map(logarithm_mapping.LogarithmMapping(3).map_to_index, samples))
    assert taken("measured").histogram == {**theirs, -240: 1, 200: 1}


def test_a_generator_and_a_timer_inside_it_are_one_call_each(clock):
    @hierarchical_timer("produce")
    def produce():
        with hierarchical_timer("epoch"):
            for _ in range(5):
                yield clock.advance(1)

    taken()
    start = clock.now
    for _ in produce():
        clock.advance(100)
    for stats in statistics.take({}).values():
        assert stats == (5, 1, 5, start, {math.ceil(8 * math.log2(5)) - 1: 1})


PROGRAM = """
    import multiprocessing

    def work(results=None):
        for number in range(20):
            with hierarchical_timer("step"):
                time.sleep(0.3 if number == 15 else 0.002)
            if results:
                results.put(get_timer_root())
                reset_timers()

    if __name__ == "__main__":
        results = multiprocessing.SimpleQueue()
        worker = multiprocessing.Process(target=work, args=(results,))
        worker.start()
        with hierarchical_timer("workers") as node:
            for _ in range(20):
                node.merge(results.get(), "worker_root")
        worker.join()
        time.sleep(0.5)
        work()
        (thread := threading.Thread(target=lambda: timed(time.sleep)(0.3))).start()
        thread.join()
"""


def test_they_reach_the_history_the_profile_and_the_windows(programs, collector):
    quick = {"OTEL_TIMERS_HISTORY_INTERVAL": 100, "OTEL_TIMERS_PROFILE_INTERVAL": 200}
    programs.run(PROGRAM, **quick, **collector.variables).quiet()
    profile = {path: span.attributes for path, span in paths(of_kind(collector.spans, "profile"))}
    for path in ("step", "workers/worker_root/step"):
        p50, p90, p99, longest = (
            profile[path][f"timers.{n}"] for n in ("p50", "p90", "p99", "max")
        )
        assert 0.0019 < p50 <= p90 < 0.28 < p99 <= longest
    assert profile["threads/sleep"]["timers.max"] == profile["threads/sleep"]["timers.total"]
    assert "timers.p50" not in profile[""] | profile["workers/worker_root"]

    windows = paths(of_kind(collector.spans, "window"))
    for path, whole in [("step", "step"), ("processes/step", "workers/worker_root/step")]:
        maxima = [span.attributes.get("timers.max", 0) for p, span in windows if p == path]
        assert max(maxima) == profile[whole]["timers.max"]

    rows = [
        (w, r) for w in entries(programs.history, "window") for r in w["paths"] if r[1] == "step"
    ]
    assert sum(sum(row[7]) for _, row in rows) == 40
    for window, (parent, _, _, _, longest, start, buckets, _) in rows:
        if longest:
            assert max(buckets) == math.ceil(8 * math.log2(longest)) - 1
            assert 0 < start < start + longest < window["end"] + 1
            assert parent or start + longest > window["start"] - 0.01  # a worker reports later
