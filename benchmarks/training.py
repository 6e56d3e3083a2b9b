"""Real ML-Agents training with and without us, in alternating runs, with export on.

Run it with the Python of an environment that has both ML-Agents and otel-timers[mlagents].
With --one-core, the two runs of a pair go at the same time, each held to a core by `taskset`.
The machine's noise then hits both alike, and none of our work can hide on a spare core.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import perf_counter

from sink import start_sink

PAIRS = 8
SCRIPT = Path(__file__).resolve().parents[1] / "examples" / "train_corridor.py"
LAUNCHERS = {"legacy": [sys.executable], "ours": [sys.executable, "-m", "otel_timers", "run"]}


def train(launcher, environment):
    """Seconds for the training loop, and for the whole process."""
    with tempfile.TemporaryDirectory() as folder:
        start = perf_counter()
        subprocess.run(
            [*launcher, SCRIPT], cwd=folder, env=environment, capture_output=True, check=True
        )
        whole = perf_counter() - start
        tree = json.loads(Path(folder, "results/corridor/run_logs/timers.json").read_text())
    return tree["children"]["TrainerController.start_learning"]["total"], whole


if __name__ == "__main__":
    environment = {**os.environ, "OTEL_EXPORTER_OTLP_ENDPOINT": start_sink()}
    runs = {name: [] for name in LAUNCHERS}
    one_core = "--one-core" in sys.argv
    for pair in range(PAIRS):
        with ThreadPoolExecutor(2 if one_core else 1) as pool:
            for core, name in enumerate(sorted(LAUNCHERS, reverse=pair % 2)):
                pin = ["taskset", "--cpu-list", str(core)] if one_core else []
                runs[name].append(pool.submit(train, [*pin, *LAUNCHERS[name]], environment))
    for column, label in enumerate(["training loop", "whole process"]):
        ours = [run.result()[column] for run in runs["ours"]]
        legacy = [run.result()[column] for run in runs["legacy"]]
        ratios = [own / base for own, base in zip(ours, legacy, strict=True)]
        print(
            f"{label}: median ratio {statistics.median(ratios):.3f}, "
            f"from {min(ratios):.3f} to {max(ratios):.3f}; "
            f"legacy alone took {min(legacy):.1f} to {max(legacy):.1f} s"
        )
