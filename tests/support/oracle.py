"""Runs random programs on both `mlagents_envs.timers` and `otel_timers`, with one fake clock.

A script, so that each configuration gets a process of its own: `python oracle.py [hosted]`.
"""

import itertools
import json
import pickle
import sys
import time

from hypothesis import given, settings
from hypothesis import strategies as st


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


clock = time.perf_counter = Clock()

from mlagents_envs import timers as legacy  # noqa: E402

import otel_timers  # noqa: E402

names = st.sampled_from(["a", "b", "c", "é/ü"])
stacks = st.sampled_from([None, None, None, 0, 1])
numbers = st.one_of(st.integers(-5, 5), st.floats(), st.just(float("nan")))
simple = st.one_of(
    st.tuples(st.just("tick"), st.sampled_from([2**-9, 0.125, 1.0, 64.0])),
    st.tuples(st.just("gauge"), names, numbers, stacks),
    st.tuples(st.just("metadata"), names, st.text(max_size=3), stacks),
    st.tuples(st.just("merge"), st.integers(0, 1), st.none() | names, st.booleans(), st.booleans()),
    st.tuples(st.just("merge_gauges"), st.integers(0, 1)),
    st.tuples(st.just("recurse"), st.integers(0, 6)),
    st.tuples(st.just("reset"), stacks),
    st.tuples(st.just("look"), stacks),
    st.tuples(st.just("fail")),
)
programs = st.recursive(
    st.lists(simple, max_size=4),
    lambda body: st.lists(
        st.one_of(
            simple,
            st.tuples(st.sampled_from(["block", "decorated", "pushed"]), names, stacks, body),
            st.tuples(st.just("repeat"), st.integers(2, 6), body),
            st.tuples(st.just("catch"), body),
        ),
        max_size=4,
    ),
    max_leaves=12,
)


class Machine:
    def __init__(self, timers):
        clock.now = 0.0
        time.time = itertools.count(1_700_000_000, 2**-20).__next__  # orders the gauges
        timers.reset_timers()
        self.timers, self.seen, self.open = timers, [], []
        self.stacks = {None: None, 0: timers.TimerStack(), 1: timers.TimerStack()}

    def run(self, program):
        for operation, *arguments in program:
            getattr(self, operation)(*arguments)

    def tick(self, seconds):
        clock.now += seconds

    def gauge(self, name, value, stack):
        self.timers.set_gauge(name, value, self.stacks[stack])

    def metadata(self, key, value, stack):
        self.timers.add_metadata(key, value, self.stacks[stack])

    def merge(self, stack, root_name, is_parallel, pickled):
        root = self.timers.get_timer_root(self.stacks[stack])
        with self.timers.hierarchical_timer("workers") as node:
            node.merge(
                pickle.loads(pickle.dumps(root)) if pickled else root, root_name, is_parallel
            )

    def merge_gauges(self, stack):
        self.timers.merge_gauges(self.stacks[stack].gauges)

    def recurse(self, depth):
        @self.timers.timed
        def descend(left):
            self.tick(0.25)
            return left and descend(left - 1)

        descend(depth)

    def reset(self, stack):
        if stack not in self.open:  # inside a timer, legacy breaks
            self.timers.reset_timers(self.stacks[stack])

    def look(self, stack):
        self.seen.append(json.dumps(self.timers.get_timer_tree(self.stacks[stack]), indent=4))
        if stack is not None:
            self.seen.append([node.count for node in self.stacks[stack].stack])

    def fail(self):
        raise KeyError("on purpose")

    def inside(self, stack, body):
        self.open.append(stack)
        try:
            self.run(body)
        finally:
            self.open.pop()

    def block(self, name, stack, body):
        with self.timers.hierarchical_timer(name, self.stacks[stack]):
            self.inside(stack, body)

    def decorated(self, name, stack, body):
        self.timers.hierarchical_timer(name, self.stacks[stack])(self.inside)(stack, body)

    def pushed(self, name, stack, body):
        stack = stack or 0
        self.stacks[stack].push(name).add_time(0.5)
        try:
            self.inside(stack, body)
        finally:
            self.stacks[stack].pop()

    def repeat(self, times, body):
        for _ in range(times):
            self.catch(body)

    def catch(self, body):
        try:
            self.run(body)
        except KeyError:
            self.seen.append("caught")

    def result(self, program):
        self.catch(program)
        for stack in self.stacks:
            self.look(stack)
        return self.seen


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(programs)
def same_results(program):
    assert Machine(otel_timers).result(program) == Machine(legacy).result(program)


if __name__ == "__main__":
    if sys.argv[1:] == ["hosted"]:
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider

        trace.set_tracer_provider(TracerProvider())
    same_results()
    print("same")
