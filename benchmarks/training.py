"""Real ML-Agents training with and without us, in alternating runs, with export on.

Run it with the Python of an environment that has both ML-Agents and otel-timers[mlagents].
With --one-core, which needs Linux, the two runs of a pair go at the same time, each held to a core,
so that none of our work can hide on a spare one. They swap cores several times a second, so that
the machine's noise hits both alike.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from time import perf_counter

from sink import start_sink

PAIRS = 8
SWAP_SECONDS = 0.1
SCRIPT = Path(__file__).resolve().parents[1] / "examples" / "train_corridor.py"
LAUNCHERS = {"legacy": [sys.executable], "ours": [sys.executable, "-m", "otel_timers", "run"]}


def train(launcher, folder, environment):
    """Seconds for the training loop, and for the whole process."""
    start = perf_counter()
    subprocess.run(
        [*launcher, SCRIPT], cwd=folder, env=environment, capture_output=True, check=True
    )
    whole = perf_counter() - start
    tree = json.loads(Path(folder, "results/corridor/run_logs/timers.json").read_text())
    return tree["children"]["TrainerController.start_learning"]["total"], whole


def pin(cores):
    """A run's trainer, workers and helper are known by their working folder."""
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            if (core := cores.get(os.readlink(f"/proc/{pid}/cwd"))) is not None:
                for thread in os.listdir(f"/proc/{pid}/task"):
                    os.sched_setaffinity(int(thread), [core])


def train_pair(names, environment, one_core):
    cores = sorted(os.sched_getaffinity(0))[:2] if one_core else []
    with tempfile.TemporaryDirectory() as root, ThreadPoolExecutor(len(cores) or 1) as pool:
        folders, runs = [os.path.realpath(tempfile.mkdtemp(dir=root)) for _ in names], {}
        for index, name in enumerate(names):
            taskset = ["taskset", "--cpu-list", str(cores[index])] if cores else []
            runs[name] = pool.submit(train, taskset + LAUNCHERS[name], folders[index], environment)
        while cores and wait(runs.values(), timeout=SWAP_SECONDS).not_done:
            cores.reverse()
            pin(dict(zip(folders, cores, strict=True)))
        return {name: run.result() for name, run in runs.items()}


if __name__ == "__main__":
    environment = {**os.environ, "OTEL_EXPORTER_OTLP_ENDPOINT": start_sink()}
    pairs = [
        train_pair(sorted(LAUNCHERS, reverse=pair % 2), environment, "--one-core" in sys.argv)
        for pair in range(PAIRS)
    ]
    for column, label in enumerate(["training loop", "whole process"]):
        ours, legacy = ([pair[name][column] for pair in pairs] for name in ("ours", "legacy"))
        ratios = [own / base for own, base in zip(ours, legacy, strict=True)]
        print(
            f"{label}: median ratio {statistics.median(ratios):.3f}, "
            f"from {min(ratios):.3f} to {max(ratios):.3f}; "
            f"legacy alone took {min(legacy):.1f} to {max(legacy):.1f} s"
        )
