"""Opens whatever the user names, and tells the formats apart by content."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from otel_timers.formats import json_text
from otel_timers.formats.errors import MAX_BYTES, InputError
from otel_timers.formats.history import Choice, History, damage_in, skipped_note
from otel_timers.formats.jaeger import is_jaeger, read_jaeger
from otel_timers.formats.otlp import is_otlp, read_otlp
from otel_timers.formats.timers import is_timers, read_timers
from otel_timers.formats.traces import documents_of
from otel_timers.history.folder import SUFFIX, attempts_in, folder_for
from otel_timers.history.lines import HEADER_START, NewerFormatError
from otel_timers.history.reader import parse_log
from otel_timers.tracing.records import SpanRecord
from otel_timers.tree.document import Document


@dataclass(frozen=True)
class Source:
    name: str
    document: Document
    history: History | None = None
    note: str | None = None  # what the user should know about the reading

    @property
    def title(self) -> str:
        if self.history is None or len(self.history.attempts) == 1:
            return self.name
        first, *others = self.history.chosen
        return f"{self.name} ({'all attempts' if others else f'attempt {first.number}'})"


def load(argument: str, attempt: Choice = None) -> list[Source]:
    """The runs in a file, a history, a results folder, or standard input ("-")."""
    is_results = os.path.isdir(argument) and not _is_history(argument)
    sources = []
    for path in _files_in(Path(argument)) if is_results else [argument]:
        name = "standard input" if path == "-" else path
        try:
            sources += _load_file(path, name, attempt)
        except (InputError, NewerFormatError) as error:
            raise InputError(f"{name}: {error}") from None
        except OSError as error:
            raise InputError(f"{name}: {error.strerror}") from None
    return sources


def load_one(argument: str, attempt: Choice = None) -> Source:
    first, *others = load(argument, attempt)
    if others:
        raise InputError(
            f"{argument}: holds {len(others) + 1} runs ({first.name}, {others[0].name}"
            f"{', ...' if others[1:] else ''}); name one, or merge them first"
        )
    return first


def _load_file(path: str, name: str, attempt: Choice) -> list[Source]:
    if _is_history(path):
        return [_from_history(name, History(path), attempt)]
    folder = _history_of(path)
    if folder and not os.path.exists(path):  # the run was killed before it saved its JSON
        return [_from_history(name, History(folder), attempt)]
    content, note = _read(path), None
    if content.startswith(HEADER_START):
        documents, note = _one_log(content)
    else:
        try:
            documents = parse(content)
        except InputError as error:
            raise InputError(
                f"{error}; its history is {folder}" if folder else str(error)
            ) from None
    if folder and len(documents) == 1:
        history = History(folder)
        if history.take_in(documents[0]):
            return [_from_history(name, history, attempt)]
        note = history.note()
        if attempt is not None:
            raise InputError(
                note or f"{folder} is the history of other runs; name it to read those"
            )
    if attempt not in (None, 1, "all"):
        raise InputError(f"there is no attempt {attempt}: the file has no history")
    if documents[1:]:
        return [Source(f"{name} #{n}", document) for n, document in enumerate(documents, 1)]
    return [Source(name, documents[0], note=note and f"{folder or name}: {note}")]


def _from_history(name: str, history: History, attempt: Choice) -> Source:
    document, note = history.choose(attempt), history.note()
    if note:
        note = f"{history.folder}: {note}"
    elif attempt is None and history.owner and history.owner is not history.chosen[0]:
        saved, latest = history.owner.number, history.chosen[0].number
        note = f"{name} still holds attempt {saved}; reading attempt {latest} from its history"
    return Source(name, document, history, note)


def _one_log(content: bytes) -> tuple[list[Document], str | None]:
    log = parse_log(content, with_windows=True)
    if (document := log.document()) is None:
        raise InputError("an attempt's log, but with no timers that are whole")
    return [document], skipped_note(damage_in(log, "the log"))


def _is_history(path: str) -> bool:
    try:
        return bool(attempts_in(path))
    except OSError:
        return False


def _history_of(path: str) -> str | None:
    """Beside the JSON, or where `OTEL_TIMERS_HISTORY` would have a run put it."""
    root = os.path.expanduser(os.environ.get("OTEL_TIMERS_HISTORY", "").strip())
    folders = [folder_for(path, root), folder_for(path)] if root else [folder_for(path)]
    return None if path == "-" else next(filter(_is_history, folders), None)


def parse(content: bytes) -> list[Document]:
    timers: list[Document] = []
    spans: list[SpanRecord] = []
    for index, (line, value) in enumerate(json_text.values(json_text.decode(content))):
        if timers or (index and is_timers(value)):
            raise InputError(f"line {line}: a second document starts here; keep one to a file")
        if is_timers(value):
            timers.append(read_timers(value))
            continue
        if not (is_otlp(value) or is_jaeger(value)):
            raise InputError(f"line {line}: JSON, but neither timers nor an OTLP or Jaeger trace")
        try:
            for span in read_otlp(value) if is_otlp(value) else read_jaeger(value):
                spans.append(span)
        except KeyError as error:
            raise InputError(f"line {line}, span {len(spans) + 1}: {error} is missing") from None
        except (ArithmeticError, AttributeError, TypeError, ValueError) as error:
            raise InputError(f"line {line}, span {len(spans) + 1}: malformed ({error})") from None
    return timers or documents_of(spans)


def _files_in(folder: Path) -> list[str]:
    """One run's own file; else all that are named as timers files are; else any JSON."""
    for pattern in ("run_logs/timers", "**/*timers*", "*"):
        files = [str(path) for path in folder.glob(f"{pattern}.json") if path.is_file()]
        brought = {os.path.abspath(history) for history in map(_history_of, files) if history}
        histories = filter(_is_history, map(str, folder.glob(pattern + SUFFIX)))
        if files := files + [h for h in histories if os.path.abspath(h) not in brought]:
            return sorted(files)
    raise InputError(f"{folder}: no timers file in this folder")


def _read(path: str) -> bytes:
    too_large = InputError(f"larger than the limit of {MAX_BYTES // 2**20} MiB")
    with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
        if os.fstat(file.fileno()).st_size > MAX_BYTES:
            raise too_large
        content = file.read(MAX_BYTES + 1)  # a pipe has no size to ask for
    if len(content) > MAX_BYTES:
        raise too_large
    return content
