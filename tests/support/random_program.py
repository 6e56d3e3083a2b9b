"""Threads, workers, resets and hand merges at random: `random_program.py SEED RESETS METHOD`.

Prints how often it called each timer, by its own count.
"""

import copy
import json
import multiprocessing
import pickle
import random
import sys
import threading
import time
from collections import Counter

import otel_timers as timers

SEED, HAS_RESETS, METHOD = int(sys.argv[1]), sys.argv[2] == "1", sys.argv[3]


@timers.timed
def call_generator():
    yield
    yield


def work(dice, depth):
    """Returns the calls made here, and in the threads and workers started here."""
    made = Counter()
    for _ in range(dice.randint(2, 5) if depth < 2 else 25):
        roll = dice.random()
        if roll < 0.5 or (roll > 0.7 and not depth):
            name = f"call{dice.randrange(4)}"
            made[name] += 1
            with timers.hierarchical_timer(name):
                timers.set_gauge("load", 1)
                time.sleep(dice.choice([0, 0, 0.004]))
                if depth and dice.random() < 0.3:
                    made += work(dice, depth - 1)
        elif roll < 0.6:
            made["call_generator"] += 1
            for _ in call_generator():
                time.sleep(0.001)
            timers.set_gauge("load", 1)
        elif roll < 0.7:
            if HAS_RESETS:
                timers.reset_timers()
        else:
            is_main = threading.current_thread() is threading.main_thread()
            start = dice.choice([in_thread, in_worker]) if is_main else in_thread
            more, root, gauges = start(dice.random(), depth - 1)
            made += more
            time.sleep(dice.choice([0, 0.03]))  # so that some merges come after the last report
            merge(dice, root, gauges)
    return made


def work_and_return(seed, depth, results):
    made = work(random.Random(seed), depth)
    root = timers.get_timer_root()
    gauges = timers.get_timer_stack_for_thread(threading.current_thread()).gauges
    results.send((made, root, gauges))


class Box:
    def send(self, content):
        self.content = content


def in_thread(seed, depth):
    box = Box()
    thread = threading.Thread(target=work_and_return, args=(seed, depth, box))
    thread.start(), thread.join()
    return box.content


def in_worker(seed, depth):
    context = multiprocessing.get_context(METHOD)
    ours, theirs = context.Pipe()
    worker = context.Process(target=work_and_return, args=(seed, depth, theirs))
    worker.start()
    result = ours.recv()
    worker.join()
    return result


def merge(dice, root, gauges):
    how = dice.choice(["directly", "as a copy", "in two steps", "only look", "not at all"])
    if how == "as a copy":
        root, gauges = pickle.loads(pickle.dumps(root)), copy.deepcopy(gauges)
    if how in ("in two steps", "only look"):
        scratch = timers.TimerNode()
        scratch.merge(root)
        root, gauges = scratch, copy.deepcopy(gauges)
    if how not in ("only look", "not at all"):
        with timers.hierarchical_timer("merged") as node:
            node.merge(root, "root")
        timers.merge_gauges(gauges)


if __name__ == "__main__":
    dice = random.Random(SEED)
    print(json.dumps(work(dice, 2) + work(dice, 2)))
