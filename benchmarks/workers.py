"""Short workers of 100 paths, each merged by hand: 3,000 against 300. Flat is a ratio of 1."""

import os
import subprocess
import sys
import tempfile

from sink import start_sink

PROGRAM = """
import multiprocessing, resource, sys, time
import otel_timers

def work(_):
    for number in range(100):
        with otel_timers.hierarchical_timer(f"timer {number}"):
            pass
    return otel_timers.get_timer_root()

workers, start = int(sys.argv[1]), time.perf_counter()
with otel_timers.hierarchical_timer("workers") as node:
    pool = multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1)
    for root in pool.imap_unordered(work, range(workers)):
        node.merge(root, root_name="worker_root")
    pool.close(), pool.join()
otel_timers.shutdown()
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, (time.perf_counter() - start) / workers)
"""


def measure(workers, environment):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", PROGRAM, str(workers)]
        output = subprocess.run(
            command, cwd=folder, env=environment, stdout=subprocess.PIPE, check=True
        )
    return [float(figure) for figure in output.stdout.split()]


if __name__ == "__main__":
    variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": start_sink(), "OTEL_TIMERS_JSON": "timers.json"}
    (few_memory, few_time), (memory, time) = (
        measure(n, os.environ | variables) for n in (300, 3000)
    )
    print(f"the parent's peak memory: {memory / few_memory:.2f}")
    print(f"time for each worker: {time / few_time:.2f} ({1000 * time:.1f} ms)")
