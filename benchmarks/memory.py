"""Peak memory after a short and a long run of each kind, with export on. Flat is a ratio of 1."""

import os
import subprocess
import sys

from sink import start_sink

PROGRAM = """
import resource, sys, threading
from otel_timers import hierarchical_timer

def call(name="step"):
    with hierarchical_timer(name):
        pass

def thread():
    started = threading.Thread(target=call)
    started.start()
    started.join()

for number in range(int(sys.argv[1])):
    {body}
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""
CASES = {
    "calls": ("call()", 100_000, 10_000_000),
    "short threads": ("thread()", 1_000, 50_000),
    "unique names": ("call(str(number))", 50_000, 1_000_000),
}


def peak(body, size, environment):
    command = [sys.executable, "-c", PROGRAM.format(body=body), str(size)]
    return int(subprocess.run(command, env=environment, capture_output=True, check=True).stdout)


if __name__ == "__main__":
    environment = {**os.environ, "OTEL_EXPORTER_OTLP_ENDPOINT": start_sink()}
    for name, (body, short, long) in CASES.items():
        ratio = peak(body, long, environment) / peak(body, short, environment)
        print(f"{long:,} {name} against {short:,}: {ratio:.2f}")
