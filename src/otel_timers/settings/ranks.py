"""A process's rank, and the file that each rank gets."""

from __future__ import annotations

import os
import socket
from typing import NamedTuple

from otel_timers.settings.launch import LAUNCHERS, number_in

_SET_ONLY_BY_LAUNCHERS = ("OMPI_COMM_WORLD_RANK", "PMI_RANK")


class Rank(NamedTuple):
    number: int
    has_peers: bool
    node: int = 0  # set if the number is unique only on one machine

    @property
    def suffix(self) -> str:
        return f"node{self.node}.rank{self.number}" if self.node else f"rank{self.number}"


def rank() -> Rank | None:
    found = {name: number for name in LAUNCHERS if (number := number_in(name)) is not None}
    if not found:
        return None
    name = next((name for name in found if not _is_alone(name)), next(iter(found)))
    number, node = found[name], 0
    if name == "LOCAL_RANK":
        node = number_in("NODE_RANK") or number_in("GROUP_RANK") or 0
        if per_node := number_in("LOCAL_WORLD_SIZE"):
            number, node = node * per_node + number, 0
    is_one_of_many = any((number_in(size) or 1) > 1 for size in LAUNCHERS.values())
    is_launched = name in _SET_ONLY_BY_LAUNCHERS and not _is_alone(name)
    return Rank(number, bool(number or node or is_one_of_many or is_launched), node)


def fill_in(template: str, run_id: str, folder: str, rank: Rank | None) -> str:
    """A path from its template."""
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
    return number_in(name) == 0 and (number_in(LAUNCHERS[name]) or default_size) == 1
