import asyncio
import contextlib
import inspect
import types

import pytest

from otel_timers import get_timer_tree, hierarchical_timer
from support.trees import counts, totals


def test_a_generator_counts_once_and_is_not_charged_for_its_consumer(clock):
    @hierarchical_timer("produce")
    def produce():
        with hierarchical_timer("epoch"):
            for item in range(5):
                clock.advance(1)
                yield item

    for _ in produce():
        with hierarchical_timer("consume"):
            clock.advance(10)
    assert inspect.isgeneratorfunction(produce)
    assert totals(get_timer_tree()) == {"produce": 5, "consume": 50, "produce/epoch": 5}
    assert counts(get_timer_tree()) == {"produce": 1, "consume": 5, "produce/epoch": 1}


def test_send_throw_close_and_return_pass_through(clock):
    @hierarchical_timer("echo")
    def echo():
        try:
            try:
                yield (yield "ready")
            except KeyError:
                yield "caught"
            return "done"
        finally:
            clock.advance(3)

    generator = echo()
    assert [next(generator), generator.send(1), generator.throw(KeyError())] == [
        "ready",
        1,
        "caught",
    ]
    with pytest.raises(StopIteration, match="done"):
        next(generator)
    generator = echo()
    next(generator)
    generator.close()
    assert (counts(get_timer_tree()), totals(get_timer_tree())) == ({"echo": 2}, {"echo": 6})


def test_a_generator_is_charged_to_the_timer_that_resumes_it(clock):
    @hierarchical_timer("batch")
    def batches():
        while True:
            yield clock.advance(1)

    stream = batches()
    for phase in ("train", "test", "test"):
        with hierarchical_timer(phase):
            next(stream)
    assert totals(get_timer_tree()) == {"train": 1, "test": 2, "train/batch": 1, "test/batch": 2}


def test_an_async_generator_is_timed_while_it_works_or_waits(clock):
    @hierarchical_timer("produce")
    async def produce():
        for item in range(3):
            with hierarchical_timer("fetch"):
                await asyncio.sleep(0)
                clock.advance(1)
            yield item

    async def consume():
        return [(item, clock.advance(10))[0] async for item in produce()]

    assert asyncio.run(consume()) == [0, 1, 2]
    assert totals(get_timer_tree()) == {"produce": 3, "produce/fetch": 3}
    assert counts(get_timer_tree()) == {"produce": 1, "produce/fetch": 3}


def test_an_abandoned_async_generator_cleans_up_once_and_quietly(clock, caplog):
    cleaned, kept = [], []

    @hierarchical_timer("produce")
    async def produce():
        try:
            yield 1
        finally:
            await asyncio.sleep(0)
            cleaned.append(True)

    async def abandon():
        kept.append(produce())
        await anext(kept[0])

    asyncio.run(abandon())
    assert (cleaned, caplog.messages) == ([True], [])


def test_a_generator_based_coroutine_can_still_be_awaited(clock):
    @hierarchical_timer("old")
    @types.coroutine
    def old_style():
        yield
        return 5

    async def main():
        return await old_style()

    assert asyncio.run(main()) == 5


def test_a_generator_counts_where_it_began_and_no_count_is_ever_negative(clock):
    @hierarchical_timer("steps")
    def steps():
        yield
        yield counts(get_timer_tree())

    running = steps()
    with hierarchical_timer("a"):
        next(running)
    with hierarchical_timer("b"):
        assert next(running) == {"a": 1, "b": 0, "a/steps": 1, "b/steps": 0}


def test_a_timer_around_the_yield_of_a_context_manager_times_the_body(clock):
    @contextlib.contextmanager
    @hierarchical_timer("phase")
    def phase():
        with hierarchical_timer("rollout"):
            yield

    @contextlib.asynccontextmanager
    @hierarchical_timer("phase")
    async def async_phase():
        with hierarchical_timer("rollout"):
            yield

    @contextlib.contextmanager
    @hierarchical_timer("lock")
    def lock():
        yield clock.advance(1)

    async def main():
        async with async_phase():
            with hierarchical_timer("step"):
                clock.advance(10)

    with lock(), phase(), hierarchical_timer("step"):
        clock.advance(10)
    asyncio.run(main())
    phases = ["phase", "phase/rollout", "phase/rollout/step"]
    assert totals(get_timer_tree()) == {"lock": 1} | dict.fromkeys(phases, 20)
    assert counts(get_timer_tree()) == {"lock": 1} | dict.fromkeys(phases, 2)


def test_a_generator_can_be_resumed_by_a_task_that_it_made(clock):
    async def drain():
        return list(running)

    @hierarchical_timer("produce")
    def produce():
        with hierarchical_timer("inside"):
            yield asyncio.create_task(drain())
            yield clock.advance(1)

    async def main():
        await next(running)

    running = produce()
    asyncio.run(main())
    assert totals(get_timer_tree()) == {"produce": 1, "produce/inside": 1}
