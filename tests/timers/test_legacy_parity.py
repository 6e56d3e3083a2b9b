import inspect
import json
import pickle
import sys

import cloudpickle
import pytest
from mlagents_envs import timers as legacy

import otel_timers
from support.programs import PROJECT
from support.spans import of_kind
from support.trees import counts

PUBLIC = [
    name
    for name, value in vars(legacy).items()
    if getattr(value, "__module__", None) == legacy.__name__ and name[0] != "_" and callable(value)
]


@pytest.mark.parametrize(
    ("variables", "exports_calls"),
    [
        ({"OTEL_TIMERS_SPANS": "auto"}, True),
        ({"OTEL_TIMERS_SPANS": "all", "OTEL_BSP_MAX_QUEUE_SIZE": "1000000"}, True),
        ({"OTEL_TIMERS_SPANS": "none"}, False),
        ({"OTEL_TIMERS_SPANS": "all", "OTEL_TRACES_SAMPLER": "always_off"}, False),
        ({"OTEL_TIMERS_SPANS": "all", "OTEL_SDK_DISABLED": "true"}, False),
        ({"OTEL_TRACES_EXPORTER": "none"}, False),
    ],
)
def test_random_programs_give_legacys_json(programs, collector, variables, exports_calls):
    command = [sys.executable, PROJECT / "tests/support/oracle.py"]
    variables = variables | collector.variables
    assert programs.finish(programs.launch(command, **variables)).quiet().stdout == "same\n"
    assert (len(of_kind(collector.spans, "call")) > 1) == exports_calls


def test_random_programs_give_legacys_json_in_an_applications_provider(programs):
    command = [sys.executable, PROJECT / "tests/support/oracle.py", "hosted"]
    result = programs.finish(programs.launch(command, OTEL_TIMERS_SPANS="all"))
    assert result.quiet().stdout == "same\n"


def parameters(function):
    return [(p.name, p.default, p.kind) for p in inspect.signature(function).parameters.values()]


@pytest.mark.parametrize("name", PUBLIC)
def test_signatures_and_attributes_are_legacys(name):
    ours, theirs = getattr(otel_timers, name), getattr(legacy, name)
    assert parameters(ours) == parameters(theirs)
    for member in dir(theirs) if inspect.isclass(theirs) else ():
        if inspect.isfunction(getattr(theirs, member)) and member[0] != "_":
            assert parameters(getattr(ours, member)) == parameters(getattr(theirs, member))
        elif member in theirs.__slots__:
            assert hasattr(ours, member)


def filled(timers):
    stack = timers.TimerStack()
    with timers.hierarchical_timer("a", stack), timers.hierarchical_timer("b", stack):
        stack.set_gauge("g", 2)
    return stack


@pytest.mark.parametrize("protocol", range(2, pickle.HIGHEST_PROTOCOL + 1))
def test_a_stack_survives_pickling_and_goes_on(protocol):
    stack = pickle.loads(pickle.dumps(filled(otel_timers), protocol))
    with otel_timers.hierarchical_timer("a", stack):
        stack.set_gauge("g", 5)
    tree = stack.get_timing_tree()
    assert counts(tree) == {"a": 2, "a/b": 1}
    assert tree["gauges"] == {"g": {"value": 5, "min": 2, "max": 5, "count": 2}}


def test_what_legacy_pickled_loads_as_ours(monkeypatch):
    stored = pickle.dumps(filled(legacy))
    monkeypatch.setitem(sys.modules, "mlagents_envs.timers", otel_timers)
    stack = pickle.loads(stored)
    assert type(stack.root) is otel_timers.TimerNode
    assert counts(stack.get_timing_tree()) == {"a": 1, "a/b": 1}


def test_a_class_with_timed_methods_can_be_cloudpickled_by_value(clock):
    class Environment:
        @otel_timers.timed
        def step(self):
            return 7

        @otel_timers.timed
        def steps(self):
            yield 8

    copy = pickle.loads(cloudpickle.dumps(Environment))()
    assert (copy.step(), list(copy.steps())) == (7, [8])
    assert list(counts(otel_timers.get_timer_tree()).values()) == [1, 1]


def test_a_stored_timer_can_be_pickled_even_while_it_is_open(clock):
    timer = otel_timers.hierarchical_timer("step")
    with timer, pickle.loads(pickle.dumps(timer)):
        pass
    assert counts(otel_timers.get_timer_tree()) == {"step": 1, "step/step": 1}


def test_the_file_is_laid_out_as_legacy_lays_it_out(tmp_path, clock):
    otel_timers.set_gauge("inf", float("inf"))
    otel_timers.add_metadata("nested", {"é": [1, {"x": None}], "empty": {}})
    with otel_timers.hierarchical_timer('"a"\n'), otel_timers.hierarchical_timer(3):
        clock.advance(0.1)
    otel_timers.write_timing_tree(tmp_path, "x")
    text = (tmp_path / "x_timers.json").read_text()
    tree = otel_timers.get_timer_tree()
    tree["metadata"]["end_time_seconds"] = json.loads(text)["metadata"]["end_time_seconds"]
    assert text == json.dumps(tree, indent=4)
