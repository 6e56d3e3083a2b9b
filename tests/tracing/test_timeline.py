import re

import pytest

from otel_timers.tracing.budget import Budget
from support.spans import assert_profile_equals, of_kind, root_of, timeline
from support.trees import counts

LOOP = """
    with hierarchical_timer("train"):
        for step in range(50):
            with hierarchical_timer("step"):
                set_gauge("reward", step)
"""
TRACEPARENT = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


@pytest.mark.parametrize("collector", ["http/protobuf", "grpc"], indirect=True)
def test_a_run_sends_a_timeline_and_a_profile_that_link_to_each_other(programs, collector):
    programs.run(LOOP, "--run-id", "walker", **collector.variables).quiet()
    assert_profile_equals(collector.spans, programs.tree())
    root = dict(timeline(collector.spans))[""]
    profile = root_of(of_kind(collector.spans, "profile"))
    assert (root.links, profile.links) == ([profile.trace], [root.trace])
    assert {span.attributes["timers.run_id"] for span in collector.spans} == {"walker"}
    assert (root.resource["service.name"], bool(root.resource["host.name"])) == ("program", True)
    assert root.attributes["timers.calls_without_span"] == 51 - (len(timeline(collector.spans)) - 1)


def test_ten_million_calls_are_exact_and_late_events_still_get_spans(programs, collector):
    source = """
        def step(number):
            with hierarchical_timer("step"):
                with hierarchical_timer("act"):
                    if number == 4_700_000:
                        time.sleep(0.5)
                    elif number == 4_800_000:
                        raise KeyError("late")
                    elif number == 4_900_000:
                        with hierarchical_timer("checkpoint"):
                            pass
                    elif number % 1000 == 0:
                        raise ValueError("all the time")

        with hierarchical_timer("train"):
            for number in range(5_000_000):
                try:
                    step(number)
                except (KeyError, ValueError):
                    pass
    """
    programs.run(source, **collector.variables).quiet()
    assert list(counts(programs.tree()).values()) == [1, 5_000_000, 5_000_000, 1]
    spans = timeline(collector.spans)
    assert len(spans) <= 5000
    assert [path for path, s in spans if s.seconds >= 0.5 and s.name == "act"] == ["train/step/act"]
    late = [p for p, s in spans if s.failed and s.events[0]["exception.type"] == "KeyError"]
    assert sorted(late) == ["train/step", "train/step/act"]
    assert "train/step/act/checkpoint" in dict(spans)
    root = dict(spans)[""]
    assert root.attributes["timers.calls"] == 10_000_002
    samples = [
        s.start - root.start for _, s in spans if s.attributes.get("timers.reason") == "sample"
    ]
    assert max(samples) > root.seconds / 2


def test_spans_lie_inside_their_parents_though_the_wall_clock_steps(programs, collector):
    source = """
        real_ns = time.time_ns
        with hierarchical_timer("outer"):
            for hours in (1, -5, 3):
                time.time_ns = lambda: real_ns() + hours * 3600 * 10**9
                time.time = lambda: time.time_ns() / 1e9
                with hierarchical_timer("inner"):
                    time.sleep(0.01)
    """
    programs.run(source, **collector.variables).quiet()
    by_id = {span.id: span for _, span in timeline(collector.spans)}
    for span in by_id.values():
        outer = by_id.get(span.parent, span)
        assert outer.start <= span.start <= span.start + span.seconds
        assert span.start + span.seconds <= outer.start + outer.seconds + 1e-6 < outer.start + 600
    assert 0.03 <= programs.tree()["children"]["outer"]["total"] < 600


@pytest.mark.parametrize(("mode", "spans"), [("all", 52), ("none", 1)])
def test_the_span_mode_changes_the_timeline_and_not_the_counts(programs, collector, mode, spans):
    programs.run(LOOP, OTEL_TIMERS_SPANS=mode, **collector.variables).quiet()
    assert len(timeline(collector.spans)) == spans
    assert counts(programs.tree()) == {"train": 1, "train/step": 50}
    assert_profile_equals(collector.spans, programs.tree())


def test_all_mode_says_how_many_spans_it_dropped(programs, collector):
    source = "for _ in range(5000):\n    with hierarchical_timer('step'): pass"
    variables = {"OTEL_TIMERS_SPANS": "all", "OTEL_BSP_MAX_QUEUE_SIZE": 100}
    (warning,) = programs.run(source, **variables, **collector.variables).warnings
    dropped = int(re.search(r"(\d+) dropped from a full queue", warning)[1])
    assert len(timeline(collector.spans)) + dropped == 5001
    assert_profile_equals(collector.spans, programs.tree())


@pytest.mark.parametrize("limit", [1, 7, 100])
def test_the_span_limit_holds_under_floods_and_resets(programs, collector, limit):
    source = """
        for number in range(3000):
            try:
                with hierarchical_timer(f"a{number % 700}"), hierarchical_timer("b"):
                    raise KeyError
            except KeyError:
                reset_timers()
    """
    programs.run(source, OTEL_TIMERS_MAX_SPANS=limit, **collector.variables).quiet()
    assert limit // 3 < len(timeline(collector.spans)) <= limit


def test_samples_have_room_on_every_day_of_a_long_run():
    pool, days = Budget(5000).sample, []
    while pool.opens_at() < 10 * 86_400:
        days.append(int(pool.opens_at() // 86_400))
        pool.spent += 1
    assert set(days) == set(range(10))


def test_a_slow_task_gets_its_ancestors_even_after_they_have_closed(programs, collector):
    source = """
        import asyncio

        @timed
        async def job(seconds):
            await asyncio.sleep(seconds)

        async def main():
            for number in range(3000):
                with hierarchical_timer("submit"):
                    task = asyncio.create_task(job(0.3 if number == 2990 else 0))
                await task

        asyncio.run(main())
    """
    programs.run(source, **collector.variables).quiet()
    assert [p for p, span in timeline(collector.spans) if p and span.seconds > 0.29] == [
        "submit/job"
    ]


def test_all_gauges_and_metadata_travel_past_the_sdks_limits(programs, collector):
    source = "for n in range(200):\n    set_gauge(f'g{n}', n); add_metadata(f'm{n}', str(n))"
    programs.run(source, **collector.variables).quiet()
    root = root_of(of_kind(collector.spans, "profile"))
    assert {e["name"]: e["value"] for e in root.events} == {f"g{n}": n for n in range(200)}
    assert all(root.attributes[f"timers.metadata.m{n}"] == str(n) for n in range(200))


def test_secrets_stay_in_the_json_and_out_of_the_traces(programs, collector):
    source = """
        import subprocess
        with hierarchical_timer("launch \\udcff"):
            raise subprocess.CalledProcessError(1, sys.argv)
    """
    arguments = ["-accessToken", "s3cr3t", "--password", "two s3cr3t", "-force"]
    programs.run(source, *arguments, **collector.variables)
    assert "-accessToken s3cr3t" in programs.tree()["metadata"]["command_line_arguments"]
    sent = b"".join(request.SerializeToString() for request in collector.requests)
    assert b"-accessToken *** --password *** -force" in sent
    assert b"CalledProcessError" in sent
    assert b"s3cr3t" not in sent


@pytest.mark.parametrize("collector", ["http/protobuf", "grpc"], indirect=True)
def test_the_standard_variables_apply(programs, collector):
    variables = {
        "OTEL_SERVICE_NAME": "trainer",
        "OTEL_RESOURCE_ATTRIBUTES": "team=rl%20lab",
        "OTEL_EXPORTER_OTLP_HEADERS": "x-tenant=7",
        "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
        "TRACEPARENT": TRACEPARENT,
    }
    programs.run(LOOP, **variables, **collector.variables).quiet()
    (root,) = [span for span in collector.spans if span.name == "run"]
    assert f"00-{root.trace}-{root.parent}-01" == TRACEPARENT
    assert (root.resource["service.name"], root.resource["team"]) == ("trainer", "rl lab")
    assert collector.headers[0]["x-tenant"] == "7"


def test_the_console_exporter_prints_spans(programs):
    assert '"name": "step"' in programs.run(LOOP, OTEL_TRACES_EXPORTER="console").quiet().stdout


def test_a_seeded_program_draws_the_same_numbers_but_new_trace_ids(programs, collector):
    source = """
        import random
        random.seed(1)
        for _ in range(30):
            with hierarchical_timer("step"):
                time.sleep(0.01)
        shutdown()
        print(random.random())
    """
    variables = {"OTEL_BSP_SCHEDULE_DELAY": 10, **collector.variables}
    outputs = {programs.run(source, **variables).quiet().stdout for _ in range(2)}
    assert outputs == {"0.13436424411240122\n"}
    assert len({span.trace for span in collector.spans}) == 4
