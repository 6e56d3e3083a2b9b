"""Who this process is: its program, run id, rank and JSON file."""

from __future__ import annotations

import os
import socket
import sys
from itertools import pairwise
from pathlib import Path


def program_name() -> str:
    argv = getattr(sys, "argv", None) or [""]
    if argv[0] == "-m":  # the module is still being looked for
        return sys.orig_argv[-len(argv)].removeprefix("-m")
    script = Path(argv[0])
    if script.name == "__main__.py":
        return script.parent.name
    if script.suffix in (".py", ".pyw", ".exe"):
        return script.stem
    return "python" if argv[0] in ("", "-", "-c") else script.name


def run_id_argument(arguments: list[str]) -> str | None:
    """The value of the program's `--run-id`. The last one wins, as in argparse."""
    found = None
    for previous, argument in pairwise(["", *arguments]):
        if argument.startswith("--run-id="):
            found = argument.partition("=")[2]
        elif previous == "--run-id":
            found = argument
    return found or None


def rank() -> int | None:
    for name in ("RANK", "SLURM_PROCID"):
        if (value := os.environ.get(name, "").strip()).isdecimal():
            return int(value)
    return None


def json_path(template: str, run_id: str, folder: str, *, one_of_many: bool = False) -> str:
    """Ranks get a file each, even if the template would give them the same."""
    own_rank = rank()
    path = template.format(
        run_id=run_id, pid=str(os.getpid()), host=socket.gethostname(), rank=str(own_rank or 0)
    )
    sizes = (os.environ.get(name, "1") for name in ("WORLD_SIZE", "SLURM_NTASKS"))
    has_peers = own_rank or one_of_many or any(size not in ("", "1") for size in sizes)
    if own_rank is not None and has_peers and "{rank" not in template and "{pid" not in template:
        path = with_suffix(path, f"rank{own_rank}")
    return os.path.join(folder, os.path.expanduser(path))


def with_suffix(path: str, suffix: str) -> str:
    stem, extension = os.path.splitext(path)
    return f"{stem}.{suffix}{extension}"
