"""Folders in which workers leave their reports for the parent.

A file outlasts a killed worker, and writing one never waits for the reader. There are two
folders, and a worker takes the first that works. The one in the history is safe from a cleaned
or full temporary folder. The temporary one serves runs with no history, and workers that have
dropped root.
"""

from __future__ import annotations

import os
import shutil
import stat
import tempfile
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from otel_timers.history.folder import spool_in
from otel_timers.system.files import is_in_use, is_stream, replace_file

_SUFFIX = ".report"
_MOST_UNREAD = 4  # a parent that is stopped must not come back to thousands of files


class SpoolWriter:
    def __init__(self, folders: Sequence[str]) -> None:
        self._folders = folders
        self._written: deque[str] = deque(maxlen=_MOST_UNREAD)

    def is_backed_up(self) -> bool:
        return len(self._written) == _MOST_UNREAD and all(map(os.path.exists, self._written))

    def write(self, name: str, content: bytes) -> None:
        """Raises FileNotFoundError if no folder is there, as when the parent has finished."""
        if not self._folders:
            raise OSError("the parent could not make a folder for reports")
        failure: OSError = FileNotFoundError()
        for folder in self._folders:
            path = os.path.join(folder, name + _SUFFIX)
            try:
                replace_file(path, [content], mode=0o644, durable=False)
            except OSError as error:
                failure = error if isinstance(failure, FileNotFoundError) else failure
            else:
                self._written.append(path)
                return
        raise failure


class Spool:
    """The parent's side."""

    def __init__(self, token: str) -> None:
        self._token = token
        self._in_histories: dict[str, str] = {}  # the JSON's path, by spool folder
        self._temporary: str | None = None
        self._suffix = ""
        with suppress(OSError):
            # Only those who are told the inner name can find the inner folder.
            self._temporary = os.path.join(_new_temporary_folder(), os.urandom(12).hex())
            self.restore_temporary()

    @property
    def folders(self) -> list[str]:
        """The preferred one first."""
        return [*reversed(self._in_histories.copy()), *filter(None, [self._temporary])]

    def add_history(self, history: str, json_path: str) -> None:
        self._in_histories[spool_in(history, self._token)] = json_path

    def restore(self) -> None:
        """Make the folders that are missing."""
        self.restore_temporary()
        for folder, json_path in self._in_histories.copy().items():
            history = os.path.dirname(folder)
            if self._suffix or os.path.isdir(folder) or is_stream(json_path):
                continue
            if is_in_use(os.path.dirname(history)):
                with suppress(OSError):
                    os.makedirs(folder, 0o700)

    def restore_temporary(self) -> None:
        if self._suffix or self._temporary is None or os.path.isdir(self._temporary):
            return
        outer = os.path.dirname(self._temporary)
        with suppress(OSError):
            with suppress(FileExistsError):
                os.mkdir(outer, 0o700)
            if not hasattr(os, "geteuid") or os.lstat(outer).st_uid == os.geteuid():
                os.mkdir(self._temporary)
                if _is_root():
                    os.chmod(self._temporary, 0o777)
                    os.chmod(outer, 0o711)

    def take(self, reports: deque[bytes]) -> None:
        """Move the new reports into `reports`, each worker's in order."""
        found = []
        for folder in self.folders:
            with suppress(OSError):
                found += [
                    (name, folder + self._suffix) for name in os.listdir(folder + self._suffix)
                ]
        for name, folder in sorted(found):
            if name.endswith(_SUFFIX):
                with suppress(OSError):  # the report is then read at the next tick
                    path = os.path.join(folder, name)
                    with open(path, "rb", buffering=0) as file:
                        content = file.read()
                    os.unlink(path)
                    reports.append(content)

    def close(self) -> None:
        """Rename the folders, so that a worker that is too late knows to save itself."""
        self._suffix = "-closed"
        for folder in self.folders:
            try:
                os.rename(folder, folder + self._suffix)
            except OSError:  # on Windows, while a worker has a report open
                with suppress(OSError):
                    shutil.move(folder, folder + self._suffix)

    def remove(self) -> None:
        remove_folders(folder + suffix for folder in self.folders for suffix in ("-closed", ""))


def remove_folders(folders: Iterable[str]) -> None:
    """Remove spool folders, and the folder around each if that is empty then."""
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):
            os.rmdir(os.path.dirname(folder))


def _new_temporary_folder() -> str:
    remembered = tempfile.tempdir  # the program may yet set TMPDIR for itself
    try:
        folder = tempfile.gettempdir()
        if _is_root() and not _is_open_to_all(Path(folder)):
            with suppress(OSError):
                return tempfile.mkdtemp(prefix="otel-timers-", dir="/tmp")
        return tempfile.mkdtemp(prefix="otel-timers-", dir=folder)
    finally:
        tempfile.tempdir = remembered


def _is_root() -> bool:
    return hasattr(os, "geteuid") and os.geteuid() == 0


def _is_open_to_all(folder: Path) -> bool:
    return all(part.stat().st_mode & stat.S_IXOTH for part in (folder, *folder.parents))
