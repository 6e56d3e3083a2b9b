import pytest

from support.spans import assert_profile_equals, of_kind, paths, root_of
from support.trees import counts, parallel


def application(collector):
    return f"""
        from opentelemetry import trace
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        provider = TracerProvider()
        exporter = OTLPSpanExporter("{collector.url}/v1/traces")
        provider.add_span_processor(BatchSpanProcessor(exporter))
        span = provider.get_tracer("application").start_as_current_span
    """


def own_and_foreign(collector):
    return paths([s for s in collector.spans if s.attributes.get("timers.kind") != "profile"])


@pytest.mark.parametrize(
    "setup", ["trace.set_tracer_provider(provider)", "configure(tracer_provider=provider)"]
)
def test_timers_and_the_applications_spans_nest_in_each_other(programs, collector, setup):
    source = f"""
        {setup}
        with span("job"), hierarchical_timer("load"), span("query"), hierarchical_timer("parse"):
            pass
        assert trace.get_current_span() is trace.INVALID_SPAN
    """
    programs.run(application(collector) + source, **collector.variables).quiet()
    found = sorted(path for path, _ in own_and_foreign(collector))
    assert found == ["", "load", "load/query", "load/query/parse", "run"]
    assert counts(programs.tree()) == {"load": 1, "load/parse": 1}
    assert_profile_equals(collector.spans, programs.tree())


def test_a_late_slow_call_is_placed_under_the_span_that_was_around_it(programs, collector):
    source = """
        trace.set_tracer_provider(provider)
        with span("job"), hierarchical_timer("serve"):
            for number in range(300):
                with span("request"), hierarchical_timer("handle"), hierarchical_timer("render"):
                    time.sleep(0.3 if number == 290 else 0)
    """
    programs.run(application(collector) + source).quiet()
    slow = [p for p, s in own_and_foreign(collector) if s.name == "render" and s.seconds > 0.29]
    assert slow == ["serve/request/handle/render"]


def test_the_provider_outlives_our_shutdown_and_random_is_left_alone(programs, collector):
    source = """
        import random
        with hierarchical_timer("before the provider"):
            pass
        trace.set_tracer_provider(provider)
        state = random.getstate()
        with hierarchical_timer("step"):
            assert trace.get_current_span().name == "step"
        assert random.getstate() == state
        shutdown()
        with span("afterwards"):
            assert trace.get_tracer_provider() is provider
    """
    programs.run(application(collector) + source, OTEL_TIMERS_JSON=None).quiet()
    assert {"step", "run", "afterwards"} <= {span.name for span in collector.spans}


def test_the_root_span_survives_the_applications_own_shutdown(programs, collector):
    source = """
        trace.set_tracer_provider(provider)
        with hierarchical_timer("step"):
            pass
        provider.shutdown()
        with hierarchical_timer("step"):
            pass
    """
    programs.run(application(collector) + source).quiet()
    assert root_of(of_kind(collector.spans, "call")).name == "run"
    assert counts(programs.tree()) == {"step": 2}


@pytest.mark.parametrize("mode", ["auto", "all"])
def test_the_processor_turns_any_spans_into_timers(programs, collector, mode):
    source = """
        provider.add_span_processor(TimerTreeProcessor())
        trace.set_tracer_provider(provider)
        for _ in range(10):
            with span("request"), hierarchical_timer("handle"), span("query"):
                pass
        tracer = provider.get_tracer("application")
        first, second = tracer.start_span("a", start_time=10**9), tracer.start_span("b")
        first.end(3 * 10**9), second.end()
    """
    programs.run(application(collector) + source, OTEL_TIMERS_SPANS=mode).quiet()
    tree = programs.tree()
    assert counts(tree) == {
        **{"request": 10, "request/handle": 10, "request/handle/query": 10},
        **{"a": 1, "b": 1},
    }
    assert (tree["children"]["a"]["total"], parallel(tree)) == (2, {"a", "b"})


def test_the_processor_can_fill_a_stack_of_its_own(programs, collector):
    source = """
        stack = TimerStack()
        provider.add_span_processor(TimerTreeProcessor(stack))
        with span("outer"), span("inner"):
            pass
        print(list(get_timer_root(stack).children["outer"].children), get_timer_root().children)
    """
    assert programs.run(application(collector) + source).quiet().stdout == "['inner'] {}\n"
