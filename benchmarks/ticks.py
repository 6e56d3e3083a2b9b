"""The share of a core that snapshots, the history and the JSON take at the default intervals.

Every path gets a call in every window. The figure is the processor time of the process less that
of its main thread, over the time that passed. Export is on. An argument sets the seconds to run.
"""

import os
import subprocess
import sys
import tempfile

from sink import start_sink

SECONDS = float(sys.argv[1]) if sys.argv[1:] else 1300  # old windows are merged, too
PROGRAM = """
import multiprocessing, sys, time
from otel_timers import hierarchical_timer

paths, workers, seconds = int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])

def work(paths, until):
    while time.monotonic() < until:
        for number in range(paths):
            with hierarchical_timer(f"Component{number}.update"):
                pass
        time.sleep(1)

def ours():
    return time.process_time() - time.thread_time()

start = time.monotonic() + 10
for _ in range(workers):
    multiprocessing.get_context("fork").Process(target=work, args=(paths, start + seconds)).start()
work(paths, start)
before, began = ours(), time.monotonic()
work(paths, start + seconds)
print((ours() - before) / (time.monotonic() - began))
"""
CASES = {
    "60 paths": (60, 0),
    "20,000 paths": (20_000, 0),
    "60 paths, as parent of 16 workers with 60 each": (60, 16),
}

if __name__ == "__main__":
    variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": start_sink(), "OTEL_TIMERS_JSON": "{run_id}.json"}
    with tempfile.TemporaryDirectory() as folder:
        runs = {
            name: subprocess.Popen(
                [sys.executable, "-c", PROGRAM, *map(str, (*case, SECONDS))],
                cwd=folder,
                env=os.environ | variables,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
            for name, case in CASES.items()
        }
        for name, run in runs.items():
            print(f"{name}: {float(run.communicate()[0]):.2%} of a core")
