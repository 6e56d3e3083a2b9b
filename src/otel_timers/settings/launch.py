"""What the command line and the launcher say: the program, run id and rank."""

from __future__ import annotations

import os
import sys
from itertools import pairwise

from otel_timers.system.tuples import NamedTuple

UNDER_RUN = "OTEL_TIMERS_UNDER_RUN"
"""Internal: set by `otel-timers run`, under which two defaults differ."""

PARENT = "OTEL_TIMERS_PARENT"
"""Internal: set by a run for the processes that it starts."""

# The variables for a rank and for the number of ranks. An inner launcher comes before an outer one.
_LAUNCHERS = {
    "RANK": "WORLD_SIZE",  # torchrun
    "OMPI_COMM_WORLD_RANK": "OMPI_COMM_WORLD_SIZE",  # Open MPI
    "PMI_RANK": "PMI_SIZE",  # MPICH and Intel MPI
    "SLURM_PROCID": "SLURM_NTASKS",
    "LOCAL_RANK": "WORLD_SIZE",  # Lightning's own launcher
}
_SET_ONLY_BY_LAUNCHERS = ("OMPI_COMM_WORLD_RANK", "PMI_RANK")


class Rank(NamedTuple):
    number: int
    has_peers: bool
    node: int = 0  # set if the number is unique only on one machine

    @property
    def suffix(self) -> str:
        return f"node{self.node}.rank{self.number}" if self.node else f"rank{self.number}"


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


def rank() -> Rank | None:
    found = {name: number for name in _LAUNCHERS if (number := _number(name)) is not None}
    if not found:
        return None
    name = next((name for name in found if not _is_alone(name)), next(iter(found)))
    number, node = found[name], 0
    if name == "LOCAL_RANK":
        node = _number("NODE_RANK") or _number("GROUP_RANK") or 0
        if per_node := _number("LOCAL_WORLD_SIZE"):
            number, node = node * per_node + number, 0
    is_one_of_many = any((_number(size) or 1) > 1 for size in _LAUNCHERS.values())
    is_launched = name in _SET_ONLY_BY_LAUNCHERS and not _is_alone(name)
    return Rank(number, bool(number or node or is_one_of_many or is_launched), node)


def rank_variables() -> list[str]:
    return [str(_number(name)) for name in _LAUNCHERS]


def fill_in(template: str, run_id: str, folder: str, rank: Rank | None) -> str:
    """A path from its template."""
    import socket

    number = str(rank.number if rank else 0)
    path = template.format(
        run_id=run_id, pid=str(os.getpid()), host=socket.gethostname(), rank=number
    )
    return os.path.join(folder, os.path.expanduser(path))


def file_of_rank(template: str, run_id: str, folder: str, rank: Rank | None) -> str:
    """Ranks get a file each, even if the template would give them the same."""
    path = fill_in(template, run_id, folder, rank)
    if rank is None or not rank.has_peers or "{pid" in template:
        return path
    return path if "{rank" in template and not rank.node else with_suffix(path, rank.suffix)


def with_suffix(path: str, suffix: str) -> str:
    stem, extension = os.path.splitext(path)
    return f"{stem}.{suffix}{extension}"


def _is_alone(name: str) -> bool:
    """Whether this launcher started one process only, as SLURM does for a batch script."""
    default_size = 1 if name == "SLURM_PROCID" else None
    return _number(name) == 0 and (_number(_LAUNCHERS[name]) or default_size) == 1


def _number(name: str) -> int | None:
    value = os.environ.get(name, "").strip()
    return int(value) if value.isdecimal() and len(value) < 10 else None
