"""Starts a new attempt in a history, unless another run is using it.

Creating the attempt's file exclusively is the claim. That is atomic on NFS and Windows too, and
leaves no lock for a killed run to hold.
"""

from __future__ import annotations

import json
import os
import shutil
import time
from contextlib import suppress

from otel_timers.history.folder import AttemptFiles, attempts_in, spool_in
from otel_timers.history.lines import Header, NewerFormatError, encode_header, encode_state
from otel_timers.history.reader import SILENCE, Log, read_log
from otel_timers.system.files import permissions, remove, replace_file, set_permissions
from otel_timers.system.streams import write_all
from otel_timers.tree.document import Document
from otel_timers.tree.serializing import to_json

ATTEMPTS_WITH_WINDOWS = 20
_TRIES = 20  # each lost race means that another process has made progress


def claim(folder: str, header: Header, earlier_json: str | None) -> AttemptFiles | None:
    """The new attempt, or None if the history is taken.

    Afterwards `earlier_json` can be replaced: all that it holds is in the history.
    """
    for _ in range(_TRIES):
        os.makedirs(folder, exist_ok=True)
        attempts = attempts_in(folder)
        latest = _log_of(attempts[-1]) if attempts else Log()
        if attempts and _is_taken(attempts[-1], latest, header):
            return None
        number = attempts[-1].number + 1 if attempts else 1
        content = _content(earlier_json)
        keep_as = _attempt_to_keep_as(content, attempts, number) if content else None
        new = AttemptFiles(folder, number + (keep_as == number))
        mode = permissions(earlier_json) if earlier_json else None  # both hold secrets
        with suppress(FileExistsError, FileNotFoundError):
            if _create(new, header, mode, attempts):
                try:
                    if keep_as is not None:
                        replace_file(AttemptFiles(folder, keep_as).copy, [content], mode=mode)
                except BaseException:
                    remove(new.log)
                    raise
                _tidy(new, latest)
                return new
    return None


def _is_taken(files: AttemptFiles, latest: Log, ours: Header) -> bool:
    theirs = latest.header
    if theirs is None:  # another run may be about to write the header
        try:
            status = os.stat(files.log)
        except FileNotFoundError:
            return False
        return not status.st_size and abs(time.time() - status.st_mtime) < SILENCE
    if theirs.process == ours.process:
        return False
    ran_beside_us = ours.start < latest.last_written < time.time() + 1
    return theirs.job == ours.job or ran_beside_us or latest.is_live(ours.process)


def _attempt_to_keep_as(content: bytes, attempts: list[AttemptFiles], new: int) -> int | None:
    """None if the history has this JSON already."""
    document = _document(content)
    for files in reversed(attempts):
        if _content(files.copy) == content:
            return None
        if (log := _log_of(files)).state is None:
            continue
        if to_json(log.state.document()).encode() == content:
            return None
        if log.wrote(document) and not os.path.exists(files.copy):
            return files.number if log.is_behind(document) else None
    return new


def _create(new: AttemptFiles, header: Header, mode: int | None, seen: list[AttemptFiles]) -> bool:
    """False if another process has started an attempt under another number meanwhile."""
    with open(new.log, "xb", buffering=0) as file:
        is_ours = False
        try:
            set_permissions(new.log, mode)
            write_all(file.fileno(), encode_header(header))
            is_ours = attempts_in(new.folder) == [*seen, new]
        finally:
            if not is_ours:
                file.close()
                remove(new.log)
    return is_ours


def _tidy(new: AttemptFiles, previous: Log) -> None:
    """Remove what a killed attempt's workers left, and the windows of an old attempt."""
    if previous.header and str(previous.header.token).isalnum():
        shutil.rmtree(spool_in(new.folder, previous.header.token), ignore_errors=True)
    for age in (ATTEMPTS_WITH_WINDOWS, ATTEMPTS_WITH_WINDOWS + 1):  # a claim can add two attempts
        old = AttemptFiles(new.folder, new.number - age)
        if (log := _log_of(old)).header and log.state:
            with suppress(OSError):
                replace_file(old.log, [encode_header(log.header), encode_state(log.state)])


def _log_of(files: AttemptFiles) -> Log:
    try:
        return read_log(files.log, with_windows=False)
    except (FileNotFoundError, IsADirectoryError, NewerFormatError, PermissionError):
        return Log()


def _content(path: str | None) -> bytes:
    if path is None:
        return b""
    try:
        with open(path, "rb") as file:
            return file.read()
    except FileNotFoundError:
        return b""


def _document(content: bytes) -> Document:
    """Empty unless `content` is a timers JSON."""
    try:
        document = json.loads(content)
    except (RecursionError, ValueError):
        return {}
    is_timers = isinstance(document, dict) and isinstance(document.get("total"), float)
    return document if is_timers and isinstance(document.get("metadata", {}), dict) else {}
