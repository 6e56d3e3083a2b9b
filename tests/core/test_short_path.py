"""With a run's outputs on, the calls that programs make all day never reach the general path."""

import sys

import pytest

from support.programs import PROJECT

PROGRAM = """
    import asyncio
    from otel_timers.core import hooks

    def step(seconds=0):
        with hierarchical_timer("step"), hierarchical_timer("inner"):
            until = time.perf_counter() + seconds
            while time.perf_counter() < until:
                pass

    async def task():
        for _ in range(50):
            with hierarchical_timer("task"):
                await asyncio.sleep(0)

    async def tasks():
        await asyncio.gather(task(), task())

    general = []
    for name in ("open", "close"):
        def counted(*arguments, original=getattr(hooks, name)):
            general.append(1)
            return original(*arguments)
        setattr(hooks, name, counted)
    {work}
    assert general
    general.clear()
    {work}
    print(len(general))
"""


@pytest.mark.parametrize(
    "work",
    [
        "for _ in range(100): step(); reset_timers()",
        "for _ in range(100): step(0.002)",
        "asyncio.run(tasks())",
    ],
)
def test_most_calls_stay_on_the_short_path(programs, collector, work):
    result = programs.run(
        PROGRAM.format(work=work), OTEL_TIMERS_MAX_SPANS=20, **collector.variables
    )
    # Of 200 or 400 chances. A busy machine makes some calls slow, and those are looked at.
    assert int(result.quiet().stdout) < 80


@pytest.mark.parametrize("between", ["pass", "reset_timers()", "node.add_time(0)"])
def test_durations_do_not_pile_up(programs, between):
    source = f"""
        for number in range(30_000):
            with hierarchical_timer("step") as node:
                pass
            {between}
            if number == 5000:
                before = sys.getallocatedblocks()
        print(sys.getallocatedblocks() - before)
    """
    assert int(programs.run(source, OTEL_TIMERS_JSON=None).quiet().stdout) < 5000


def test_counting_alone_imports_little(programs):
    source = """
        import sys
        from otel_timers import hierarchical_timer, set_gauge, timed
        with hierarchical_timer("a"):
            timed(set_gauge)("g", 1)
        heavy = "asyncio ctypes dataclasses inspect json logging opentelemetry socket subprocess"
        print(sorted(sys.modules.keys() & set(heavy.split())))
    """
    command = [sys.executable, "-S", programs.write(source, prelude="")]
    assert programs.finish(programs.launch(command, PYTHONPATH=PROJECT / "src")).stdout == "[]\n"
