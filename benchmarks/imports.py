"""What `import otel_timers` costs with nothing set, as a ratio to `mlagents_envs.timers`."""

import os
import platform
import statistics
import subprocess
import sys
import tempfile

ROUNDS = 41
PROGRAM = "import time; start = time.perf_counter(); import {}; print(time.perf_counter() - start)"


def seconds_to_import(module, environment):
    command = [sys.executable, "-c", PROGRAM.format(module)]
    return float(subprocess.check_output(command, env=environment))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        # Both are read as bytecode, as after an install.
        environment = {**os.environ, "PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
        modules = "otel_timers", "mlagents_envs.timers"
        rounds = [[seconds_to_import(m, environment) for m in modules] for _ in range(ROUNDS + 1)]
    ratio = statistics.median(ours / legacy for ours, legacy in rounds[1:])
    ours, legacy = (statistics.median(column) * 1e3 for column in zip(*rounds[1:], strict=True))
    print(
        f"Python {platform.python_version()}: {ratio:.2f} ({ours:.1f} ms, legacy {legacy:.1f} ms)"
    )
