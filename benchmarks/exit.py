"""How long exit takes with each kind of collector, as a ratio to the shutdown timeout."""

import os
import socket
import statistics
import subprocess
import sys
import time

from sink import start_sink

TIMEOUT, REPEATS = 3.0, 3
PROGRAM = """
import sys, time
from otel_timers import hierarchical_timer
with hierarchical_timer("step"):
    time.sleep(float(sys.argv[1]))
print(flush=True)
"""


def exit_seconds(endpoint, run_seconds):
    environment = {**os.environ, "OTEL_EXPORTER_OTLP_ENDPOINT": endpoint}
    command = [sys.executable, "-c", PROGRAM, str(run_seconds)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=environment, **pipes) as process:
        process.stdout.readline()
        start = time.perf_counter()
        process.wait()
    return time.perf_counter() - start


if __name__ == "__main__":
    with socket.create_server(("127.0.0.1", 0)) as silent, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        cases = {
            "healthy": (start_sink(), 1),
            "healthy, program ends at once": (start_sink(), 0),
            "refuses": (f"http://127.0.0.1:{closed.getsockname()[1]}", 1),
            "never answers": (f"http://127.0.0.1:{silent.getsockname()[1]}", 1),
            "returns 503": (start_sink(503), 1),
        }
        for name, case in cases.items():
            seconds = statistics.median(exit_seconds(*case) for _ in range(REPEATS))
            print(f"{name:32}{seconds / TIMEOUT:5.2f}  ({seconds:.2f} s)")
