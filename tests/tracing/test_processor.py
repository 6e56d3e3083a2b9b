"""Who books a call, and what `TimerTreeProcessor` makes of the timers' own spans."""

import json

import pytest

from support.histories import counts_in_windows
from support.spans import of_kind
from support.trees import counts, parallel, totals

PROVIDER = """
    import asyncio, json, multiprocessing
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider

    provider = TracerProvider()
    trace.set_tracer_provider(provider)
    span = provider.get_tracer("application").start_as_current_span
"""


@pytest.mark.parametrize(
    ("variables", "booked_by_core"),
    [
        ({"OTEL_TIMERS_SPANS": "all"}, [0]),
        ({"OTEL_TIMERS_SPANS": "auto"}, range(1, 98)),
        ({"OTEL_TIMERS_SPANS": "none"}, [100]),
        ({"OTEL_TIMERS_SPANS": "all", "OTEL_TRACES_SAMPLER": "always_off"}, [100]),
    ],
)
def test_the_core_books_only_the_calls_with_no_recorded_span(
    programs, collector, variables, booked_by_core
):
    source = """
        TimerTreeProcessor.on_end = lambda self, span: None
        for _ in range(100):
            with hierarchical_timer("step") as node:
                pass
        print(node.count)
    """
    count = int(programs.run(source, **variables, **collector.variables).quiet().stdout)
    spans = [s for s in collector.spans if s.name == "step" and "timers.reason" in s.attributes]
    assert (count in booked_by_core, count + len(spans)) == (True, 100)


def test_a_timer_whose_span_the_program_has_ended_still_counts(programs):
    source = """
    with hierarchical_timer("step"):
        trace.get_current_span().end()
        time.sleep(0.05)
    """
    programs.run(PROVIDER + source, OTEL_TIMERS_SPANS="all").quiet()
    assert (counts(programs.tree()), totals(programs.tree())["step"] >= 0.05) == ({"step": 1}, True)


EVERYTHING = """
    @timed
    def batches():
        with hierarchical_timer("epoch"):
            yield from range(3)

    async def fetch():
        with hierarchical_timer("fetch"):
            await asyncio.sleep(0)

    async def download():
        with hierarchical_timer("gather"):
            await asyncio.gather(fetch(), fetch())
        with hierarchical_timer("start"):
            late = asyncio.create_task(fetch())
        await late

    def step():
        for _ in batches():
            with hierarchical_timer("draft"), hierarchical_timer("inner"):
                pass
        with hierarchical_timer("draft"):
            timed(int)()
            trace.get_current_span().update_name("final")

    def with_thread():
        step()
        (thread := threading.Thread(target=step)).start()
        thread.join()

    if __name__ == "__main__":
        rebuilt = TimerStack()
        provider.add_span_processor(TimerTreeProcessor(rebuilt))
        with_thread(), with_thread()
        asyncio.run(download())
        (worker := multiprocessing.Process(target=with_thread)).start()
        worker.join()
        with hierarchical_timer("unfinished"):
            shutdown()
        print(json.dumps(get_timer_tree(rebuilt)))
"""


def test_the_spans_alone_give_the_tree_of_the_json(programs):
    result = programs.run(PROVIDER + EVERYTHING, OTEL_TIMERS_SPANS="all").quiet()
    rebuilt, saved = json.loads(result.stdout), programs.tree()
    assert counts(saved)["processes/threads/final/int"] == counts(saved)["start/fetch"] == 1
    assert (counts(rebuilt), parallel(rebuilt)) == (counts(saved), parallel(saved))
    assert totals(rebuilt) == pytest.approx(totals(saved), abs=1e-7)
    assert counts_in_windows(programs.history)["batches"] == 2  # and not again for the second tree


def test_timers_on_the_processors_own_stack_count_once(programs):
    source = """
    stack = TimerStack()
    provider.add_span_processor(TimerTreeProcessor(stack))
    with hierarchical_timer("a", stack), span("query"):
        pass
    print(json.dumps(get_timer_tree(stack)))
    """
    result = programs.run(PROVIDER + source, OTEL_TIMERS_SPANS="all").quiet()
    assert counts(json.loads(result.stdout)) == {"a": 1, "a/query": 1}


@pytest.mark.parametrize("mode", ["auto", "all", "none"])
def test_a_renamed_span_takes_along_what_ran_inside_it(programs, mode):
    source = """
    provider.add_span_processor(TimerTreeProcessor())

    async def request(route):
        with span("GET") as current:
            with hierarchical_timer("parse"), span("query"):
                await asyncio.sleep(0.01)
            with hierarchical_timer("render"):
                if route:
                    current.update_name(f"GET {route}")
                await asyncio.sleep(0.01)

    async def serve():
        await asyncio.gather(request("/a"), request("/b"), request("/a"))
        with hierarchical_timer("later"):
            await asyncio.gather(request("/a"), request(None))

    asyncio.run(serve())
    """
    programs.run(PROVIDER + source, OTEL_TIMERS_SPANS=mode).quiet()
    routes = {"GET /a": 2, "GET /b": 1, "later/GET /a": 1, "later/GET": 1}
    inside = ("", "/parse", "/parse/query", "/render")
    expected = {route + path: count for route, count in routes.items() for path in inside}
    assert counts(programs.tree()) == expected | {"later": 1}
    found = totals(programs.tree())
    assert all(found[f"{route}/parse/query"] >= 0.009 * count for route, count in routes.items())


def test_renaming_uses_up_neither_paths_nor_memory(programs):
    source = """
    provider.add_span_processor(TimerTreeProcessor())
    leaf = timed(int)
    with span("serve"):
        for number in range(11_000):
            with span("GET") as current:
                leaf()
                current.update_name("home")
            if number == 1000:
                before = sys.getallocatedblocks()
        assert sys.getallocatedblocks() - before < 20_000
    """
    programs.run(PROVIDER + source, OTEL_TIMERS_SPANS="none").quiet()
    assert counts(programs.tree()) == {"serve": 1, "serve/home": 11_000, "serve/home/int": 11_000}


def test_a_sampled_timer_keeps_its_name_so_that_totals_do_not_depend_on_sampling(programs):
    source = """
    for _ in range(20):
        with hierarchical_timer("step"):
            trace.get_current_span().update_name("other")
    """
    programs.run(PROVIDER + source).quiet()
    assert counts(programs.tree()) == {"step": 20}


def test_a_generators_spans_count_as_one_call(programs, collector):
    source = """
        @timed
        def items():
            yield from range(3)
        list(items())
    """
    programs.run(source, OTEL_TIMERS_SPANS="all", **collector.variables).quiet()
    *slices, root = sorted(of_kind(collector.spans, "call"), key=lambda s: (s.name, s.start))
    assert [span.attributes.get("timers.resumed") for span in slices] == [None, True, True, True]
    assert (root.attributes["timers.calls"], root.attributes["timers.calls_without_span"]) == (1, 0)
