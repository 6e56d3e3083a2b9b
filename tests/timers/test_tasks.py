import asyncio

from otel_timers import get_timer_tree, hierarchical_timer
from support.trees import counts, parallel, totals


@hierarchical_timer("fetch")
async def fetch():
    with hierarchical_timer("wait"):
        await asyncio.sleep(0)


def test_a_coroutine_is_timed_across_its_awaits(clock):
    @hierarchical_timer("slow")
    async def slow():
        asyncio.get_running_loop().call_soon(clock.advance, 2)
        await asyncio.sleep(0)
        return "result"

    assert asyncio.run(slow()) == "result"
    assert totals(get_timer_tree()) == {"slow": 2}


def test_concurrent_tasks_are_parallel_siblings(clock):
    async def main():
        with hierarchical_timer("gather"):
            await asyncio.gather(*(fetch() for _ in range(50)))
        with hierarchical_timer("serial"):
            for _ in range(5):
                await asyncio.create_task(fetch())

    asyncio.run(main())
    assert counts(get_timer_tree()) == {
        **{"gather": 1, "gather/fetch": 50, "gather/fetch/wait": 50},
        **{"serial": 1, "serial/fetch": 5, "serial/fetch/wait": 5},
    }
    assert parallel(get_timer_tree()) == {"gather/fetch", "gather/fetch/wait"}


def test_a_task_stays_under_the_timer_that_started_it_after_that_has_closed(clock):
    async def main():
        with hierarchical_timer("start"):
            task = asyncio.create_task(fetch())
        with hierarchical_timer("join"):
            await task

    with hierarchical_timer("loop"):
        asyncio.run(main())
    assert set(counts(get_timer_tree())) == {
        *("loop", "loop/start", "loop/join", "loop/start/fetch", "loop/start/fetch/wait")
    }
    assert parallel(get_timer_tree()) == {"loop/start/fetch"}


def test_a_timer_closed_by_another_task_lets_go_of_the_first(clock):
    async def main():
        timer = hierarchical_timer("handed over")
        timer.__enter__()

        async def close():
            timer.__exit__(None, None, None)

        await asyncio.create_task(close())
        await fetch()

    asyncio.run(main())
    assert counts(get_timer_tree()) == {"handed over": 1, "fetch": 1, "fetch/wait": 1}


def test_trio_tasks_do_not_nest_into_each_other(programs):
    programs.run("""
        import trio

        async def work():
            for _ in range(10):
                with hierarchical_timer("work"):
                    await trio.sleep(0)

        async def main():
            async with trio.open_nursery() as nursery:
                for _ in range(3):
                    nursery.start_soon(work)

        for _ in range(50):  # so that the path's later calls take the short path
            with hierarchical_timer("work"):
                pass
        trio.run(main)
    """).quiet()
    assert (counts(programs.tree()), parallel(programs.tree())) == ({"work": 80}, {"work"})


def test_one_stored_timer_serves_many_tasks(clock):
    timer = hierarchical_timer("shared")

    async def work(seconds):
        with timer:
            for _ in range(seconds):
                await asyncio.sleep(0)
            with hierarchical_timer("inner"):
                pass

    async def main():
        await asyncio.gather(work(3), work(1), work(2))
        await fetch()

    asyncio.run(main())
    assert counts(get_timer_tree()) == {"shared": 3, "shared/inner": 3, "fetch": 1, "fetch/wait": 1}


def test_greenlets_have_their_own_stacks_if_gevent_patches_after_our_import(programs):
    programs.run("""
        from gevent import joinall, monkey, spawn
        monkey.patch_all()

        def actor():
            for _ in range(10):
                with hierarchical_timer("wait"):
                    time.sleep(0.001)

        actor()
        joinall([spawn(actor) for _ in range(3)])
    """).quiet()
    assert counts(programs.tree()) == {"wait": 10, "threads": 3, "threads/wait": 30}
