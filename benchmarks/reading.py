"""Each command's time on 100,000 nodes, as a ratio to 10,000. In proportion is 10."""

import json
import os
import tempfile
from contextlib import redirect_stdout
from pathlib import Path
from time import perf_counter

from otel_timers.cli import main

COMMANDS = ["show", "show --flat", "show FILE", "diff FILE", "merge FILE"] + [
    f"convert --to {name}" for name in ("timers", "csv", "speedscope", "html")
]


def tree(nodes):
    blocks = [{"total": 1.0 / (n + 1), "count": n + 1, "self": 0.0} for n in range(nodes)]
    for number in range(1, nodes):
        blocks[(number - 1) // 10].setdefault("children", {})[f"timer {number}"] = blocks[number]
    return blocks[0]


def seconds(command, path):
    with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere):
        start = perf_counter()
        assert main([path if word == "FILE" else word for word in f"{command} FILE".split()]) == 0
        return perf_counter() - start


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        paths = [str(Path(folder, f"{nodes}.json")) for nodes in (10_000, 100_000)]
        for path, nodes in zip(paths, (10_000, 100_000), strict=True):
            Path(path).write_text(json.dumps(tree(nodes), indent=4))
        for command in COMMANDS:
            small, large = (min(seconds(command, path) for _ in range(2)) for path in paths)
            print(f"{command:26}{large / small:5.1f}  ({large:.1f} s)")
