"""What the command line and the launcher say: the program, run id and rank."""

from __future__ import annotations

import os
import sys
from itertools import pairwise

UNDER_RUN = "OTEL_TIMERS_UNDER_RUN"
"""Internal: set by `otel-timers run`, under which two defaults differ."""

PARENT = "OTEL_TIMERS_PARENT"
"""Internal: set by a run for the processes that it starts."""

# The variables for a rank and for the number of ranks. An inner launcher comes before an outer one.
LAUNCHERS = {
    "RANK": "WORLD_SIZE",  # torchrun
    "OMPI_COMM_WORLD_RANK": "OMPI_COMM_WORLD_SIZE",  # Open MPI
    "PMI_RANK": "PMI_SIZE",  # MPICH and Intel MPI
    "SLURM_PROCID": "SLURM_NTASKS",
    "LOCAL_RANK": "WORLD_SIZE",  # Lightning's own launcher
}


def program_name() -> str:
    argv: list[str] = getattr(sys, "argv", None) or [""]
    if argv[0] == "-m":  # the module is still being looked for
        return sys.orig_argv[-len(argv)].removeprefix("-m")
    if argv[0] in ("", "-", "-c"):
        return "python"
    folder, name = os.path.split(os.path.normpath(argv[0]))
    stem, extension = os.path.splitext(name)
    if name == "__main__.py":
        return os.path.basename(folder)
    return stem if extension in (".py", ".pyw", ".exe") else name


def run_id_argument(arguments: list[str]) -> str | None:
    """The value of the program's `--run-id`. The last one wins, as in argparse."""
    found = None
    for previous, argument in pairwise(["", *arguments]):
        if argument.startswith("--run-id="):
            found = argument.partition("=")[2]
        elif previous == "--run-id":
            found = argument
    return found or None


def rank_variables() -> list[str]:
    return [str(number_in(name)) for name in LAUNCHERS]


def number_in(name: str) -> int | None:
    value = os.environ.get(name, "").strip()
    return int(value) if value.isdecimal() and len(value) < 10 else None
