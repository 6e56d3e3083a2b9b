"""File descriptors set aside, so that a program that has leaked all others can still be saved."""

from __future__ import annotations

import os
from contextlib import suppress

_PIPES = 3  # two descriptors each: enough for the outputs, which finish at the same time


class Reserve:
    def __init__(self) -> None:
        self._inodes: dict[int, int] = {}  # by descriptor
        if os.name == "posix":  # Windows has no low limit, and its pipes have no inodes
            with suppress(OSError):
                for _ in range(_PIPES):
                    self._inodes |= {end: os.fstat(end).st_ino for end in os.pipe()}

    def release(self) -> None:
        while self._inodes:
            descriptor, inode = self._inodes.popitem()
            with suppress(OSError):
                # A daemon closes every descriptor, and may then reuse the number.
                if os.fstat(descriptor).st_ino == inode:
                    os.close(descriptor)
