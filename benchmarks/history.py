"""The history of 30 simulated days of 60 paths and 16 workers: its size, and the time to open it.

The real writer gets a window for every five minutes, and for every two seconds of the last hour.
Old windows are merged by their length, so finer ones would leave the same file.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

from otel_timers.history.lines import Header, State, encode_header
from otel_timers.history.reader import read_log
from otel_timers.history.writer import LogWriter
from otel_timers.system.processes import ProcessId
from otel_timers.tree.stats import Stats, add_paths
from otel_timers.tree.totals import Totals
from otel_timers.tree.windows import Share, Window

DAYS, WORKERS = 30, 16
PATHS = [
    ("Environment.step", f"Component{n}.update_observations")[: 1 + bool(n)] for n in range(60)
]


def with_histogram(stats, end):
    """The calls take from 0.1 to 3 ms, which is 40 buckets."""
    buckets = dict.fromkeys(range(-107, -67), stats.calls // 40)
    return stats._replace(max_start=end - stats.max, histogram=buckets)


def simulate(log):
    """Returns the most bytes that the file ever had, and the calls that were made."""
    header = encode_header(Header("run", None, 0.0, ProcessId.of(os.getpid()), "a", "a"))
    log.write_bytes(header)
    writer, dice, most, calls = LogWriter(str(log), header), random.Random(1), 0, 0
    last_hour = DAYS * 86_400 - 3600
    ends = [*range(300, last_hour + 1, 300), *range(last_hour + 2, DAYS * 86_400 + 1, 2)]
    for start, end in zip([0, *ends], ends, strict=False):
        paths, shares = {}, {}
        for worker in range(WORKERS):
            count = (end - start) * dice.randrange(200, 300)
            own = {path: Stats(count * dice.random() / 1e4, count, dice.random()) for path in PATHS}
            add_paths(paths, own, ("processes",))
            shares[f"pid {100_000 + worker}"] = Share.of(own)
            calls += count * len(own)
        paths = {path: with_histogram(stats, end) for path, stats in paths.items()}
        window = Window(start, end, paths, {f"gauge {n}": dice.random() for n in range(20)}, shares)
        writer.append(window, State(end, 0.0, 2.0, False, [], Totals(window.rows(), {}), {}))
        most = max(most, log.stat().st_size)
    return most, calls


def seconds(function):
    start = perf_counter()
    function()
    return perf_counter() - start


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(suffix=".history") as folder:
        log = Path(folder, "attempt-1.jsonl")
        most, calls = simulate(log)
        megabytes = log.stat().st_size / 1e6
        windows = read_log(str(log), with_windows=True).windows
        assert sum(stats.calls for window in windows for stats in window.paths.values()) == calls
        command = [sys.executable, "-m", "otel_timers", "show", folder]
        show = seconds(lambda: subprocess.run(command, capture_output=True, check=True))
        read = seconds(lambda: read_log(str(log), with_windows=True))
        floor = seconds(lambda: [json.loads(line) for line in log.read_bytes().splitlines()])
        print(f"{len(windows)} windows in {megabytes:.1f} MB, at most {most / 1e6:.1f} MB")
        print(f"reading them: {read:.2f} s, {read / floor:.1f} times parsing the JSON alone")
        print(f"otel-timers show, from start to exit: {show:.2f} s")
