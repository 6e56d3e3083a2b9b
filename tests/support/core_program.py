"""Exercises a core: `core_program.py results COUNT`, or `leaks`, `signals` or `threads`.

`results` prints all that can be observed of seeded random programs under a fake clock.
"""

import asyncio
import gc
import json
import math
import random
import signal
import sys
import threading
import time
from contextlib import ExitStack, suppress

import otel_timers
from otel_timers import core, get_timer_root, hierarchical_timer, reset_timers, timed
from otel_timers.timers import generators  # noqa: F401  # now, so that it gets the fake clock
from otel_timers.timers.statistics import statistics
from otel_timers.timers.threads import threads
from otel_timers.timers.watch import watch

NAMES = ["a", "b", ("not", "text")]


class Program:
    """Also the timers' clock and their observer."""

    due = math.inf

    def __init__(self, seed):
        self.dice, self.now, self.seen = random.Random(seed), 0.0, []
        self.stored, self.generators = hierarchical_timer("stored"), []
        self.given = otel_timers.TimerStack()

    def __call__(self):
        return self.now

    def opened(self, call):
        self.seen.append(["opened", call.stats.path])

    def closed(self, call, end, error, inmost):
        if error is not None:
            self.seen.append(["failed", call.stats.path, inmost])
        return False

    def timer(self):
        name = self.dice.choice(NAMES)
        choices = [hierarchical_timer(name), self.stored, hierarchical_timer(name, self.given)]
        return self.dice.choices(choices, [12, 1, 1])[0]

    def work(self, depth):
        for _ in range(self.dice.randint(1, 4)):
            self.now += self.dice.choice([0, 1, 3, 5, 2**10, 2**16]) * 2**-20  # sums are exact
            if depth:
                actions = [self.block, self.decorated, self.fail, self.resume, self.misnest]
                self.dice.choices([*actions, self.disturb], [9, 3, 1, 2, 1, 1])[0](depth - 1)

    def block(self, depth):
        with self.timer():
            self.work(depth)

    def decorated(self, depth):
        self.timer()(self.work)(depth)

    def fail(self, depth):
        with suppress(KeyError), ExitStack() as stack:
            stack.enter_context(self.timer())
            self.work(depth)
            raise KeyError

    def resume(self, depth):
        if not self.generators or self.dice.random() < 0.3:
            self.generators.append(timed(self.items)(depth))
        generator = self.generators.pop(self.dice.randrange(len(self.generators)))
        if next(generator, False):
            self.generators.append(generator)

    def items(self, depth):
        with hierarchical_timer("inside"):
            for _ in range(2):
                self.work(depth)
                yield True

    def misnest(self, depth):
        timers = [hierarchical_timer(name) for name in NAMES]
        for timer in timers:
            timer.__enter__()
        for timer in self.dice.sample(timers, len(timers)):
            self.work(0)
            timer.__exit__(None, None, None)

    def disturb(self, depth):
        self.look()
        root = get_timer_root()
        if self.dice.random() < 0.5:
            reset_timers()
        elif node := root.children.get("a"):
            node.total, node.count = int(node.total), float(node.count)

    async def task(self, depth):
        with self.timer():
            self.work(1)
            tasks = [asyncio.create_task(self.task(depth - 1)) for _ in range(depth)]
            await asyncio.sleep(0)
            self.work(1)
            if self.dice.random() < 0.7:
                await asyncio.gather(*tasks)
        await asyncio.gather(*tasks)

    def look(self):
        for stack in (None, self.given):
            tree = otel_timers.get_timer_tree(stack)
            self.seen.append(repr(tree.get("children")))
        self.seen.append(repr([(p, s[:4], sorted(s[4].items())) for p, s in taken().items()]))
        self.seen.append(sorted(call.stats.path for call in threads.trees.open_calls()))

    def run(self):
        core.set_clock(self)
        for name, module in sys.modules.items():
            if name.startswith("otel_timers.") and hasattr(module, "perf_counter"):
                module.perf_counter = self
        reset_timers()
        watch.observe(self)
        for _ in range(6):
            self.work(3)
            asyncio.run(self.task(2))
        while self.generators:
            self.generators.pop().close()
        self.look()
        return self.seen


def taken():
    return statistics.take({})


def results():
    general = []
    for hook in ("open", "close"):
        original = getattr(core.hooks, hook)

        def counted(call, *arguments, hook=hook, original=original):
            general.append([hook, str(call.name)])
            return original(call, *arguments)

        setattr(core.hooks, hook, counted)
    with hierarchical_timer("start"):
        pass
    taken()
    for seed in range(int(sys.argv[2])):
        print(json.dumps([Program(seed).run(), general]))
        general.clear()


def leaks():
    """Prints how much each measure has grown over 300 programs."""

    def measures():
        reset_timers()
        gc.collect()
        (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
        taken()
        shared = [*NAMES[2:], core.hooks.open, core.hooks.close, core.hooks.local, None, True, 1]
        return [sys.getallocatedblocks(), len(gc.get_objects()), *map(sys.getrefcount, shared)]

    def run(times):
        for _ in range(times):
            Program(1).run()
            core.set_clock(time.perf_counter)
            interrupted(0.002, 3)
            misuse()
        return measures()

    before = run(30)
    print(json.dumps([late - early for early, late in zip(before, run(300), strict=True)]))


def misuse():
    """Each is an exception, and no crash."""

    class Unequal:
        def __hash__(self):
            raise ValueError

    for action in [
        hierarchical_timer([]).__enter__,
        hierarchical_timer(Unequal()).__enter__,
        hierarchical_timer("a", "no stack").__enter__,
        lambda: hierarchical_timer("a").__exit__(None, None, None),
        lambda: hierarchical_timer("a").__exit__(None),
        lambda: hierarchical_timer("a")(),
        lambda: hierarchical_timer(),
        lambda: hierarchical_timer("a", None, None),
    ]:
        with suppress(AttributeError, TypeError, ValueError):
            action()
            raise AssertionError(action)
    for _ in range(5):
        with suppress(TypeError), hierarchical_timer("spoilt") as node:
            node.total = "text"
        reset_timers()


def interrupted(seconds, times):
    """A signal handler runs a timer and raises, at any point of the timers' work."""

    def handler(number, frame):
        with hierarchical_timer("handler"):
            raise TimeoutError

    @timed
    def spin():
        while True:
            with hierarchical_timer("a"):
                leaf()

    leaf = timed(int)
    signal.signal(signal.SIGALRM, handler)
    for _ in range(times):
        with suppress(TimeoutError), hierarchical_timer("outer"):
            signal.setitimer(signal.ITIMER_REAL, seconds)
            spin()


def signals():
    interrupted(0.0005, 1000)
    root = get_timer_root()
    print(list(root.children), root.children["outer"].count, threads.trees.open_calls())
    with ExitStack() as stack:  # freeing a long line of calls must not recurse
        for _ in range(100_000):
            stack.enter_context(hierarchical_timer("deep"))


def in_threads():
    """Prints the calls that a reader found while four threads made 200,000, and the GIL's state."""

    async def in_task():
        work()

    def work():
        for number in range(12_500):
            with hierarchical_timer("a"), hierarchical_timer("b"):
                pass
            if number % 100 == 0:
                reset_timers()

    workers = [threading.Thread(target=lambda: (work(), asyncio.run(in_task()))) for _ in range(4)]
    for worker in workers:
        worker.start()
    calls = recorded = 0
    is_running = True
    while is_running:
        is_running = any(worker.is_alive() for worker in workers)
        threads.trees.read_others(time.perf_counter())
        for path, stats in taken().items():
            calls += stats.calls if len(path) > 1 else 0
            recorded += sum(stats.histogram.values())
    print(calls, recorded, getattr(sys, "_is_gil_enabled", lambda: True)())


if __name__ == "__main__":
    print("native" if core.IS_NATIVE else "twin")
    {"results": results, "leaks": leaks, "signals": signals, "threads": in_threads}[sys.argv[1]]()
