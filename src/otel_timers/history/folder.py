"""Where a history is, and which attempts it holds."""

from __future__ import annotations

import os
import re
import zlib
from typing import NamedTuple

SUFFIX = ".history"
_FILE = re.compile(r"attempt-([1-9][0-9]{0,8})\.(jsonl|timers)")


class AttemptFiles(NamedTuple):
    """Either may be missing."""

    folder: str
    number: int

    @property
    def log(self) -> str:
        """What the run itself wrote."""
        return os.path.join(self.folder, f"attempt-{self.number}.jsonl")

    @property
    def copy(self) -> str:
        """A timers JSON that the log does not have, as it was found by a later attempt."""
        return os.path.join(self.folder, f"attempt-{self.number}.timers")


def folder_for(json_path: str, root: str | None = None) -> str:
    """Beside the JSON, or in `root`, where files of one name from many folders may meet."""
    stem = json_path.removesuffix(".json")
    if root is None:
        return stem + SUFFIX
    digest = zlib.crc32(os.fsencode(os.path.normcase(os.path.realpath(json_path))))
    return os.path.join(root, f"{os.path.basename(stem)}.{digest:08x}{SUFFIX}")


def attempts_in(folder: str) -> list[AttemptFiles]:
    """The earliest first."""
    try:
        names = os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []
    numbers = {int(match[1]) for name in names if (match := _FILE.fullmatch(name))}
    return [AttemptFiles(folder, number) for number in sorted(numbers)]


def spool_in(folder: str, token: str) -> str:
    """Where the workers of a running attempt leave their reports."""
    return os.path.join(folder, f"workers-{token}")
