"""Opens whatever the user names, and tells the formats apart by content."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from otel_timers.formats import json_text
from otel_timers.formats.errors import MAX_BYTES, InputError
from otel_timers.formats.jaeger import is_jaeger, read_jaeger
from otel_timers.formats.otlp import is_otlp, read_otlp
from otel_timers.formats.timers import is_timers, read_timers
from otel_timers.formats.traces import documents_of
from otel_timers.tracing.records import SpanRecord
from otel_timers.tree.document import Document


@dataclass(frozen=True)
class Source:
    name: str
    document: Document


def load(argument: str) -> list[Source]:
    """The runs in a file, a results folder, or standard input ("-")."""
    sources = []
    for path in _files_in(Path(argument)) if os.path.isdir(argument) else [argument]:
        name = "standard input" if path == "-" else path
        try:
            documents = parse(_read(path))
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        except OSError as error:
            raise InputError(f"{name}: {error.strerror}") from None
        for number, document in enumerate(documents, 1):
            sources.append(Source(f"{name} #{number}" if documents[1:] else name, document))
    return sources


def load_one(argument: str) -> Source:
    first, *others = load(argument)
    if others:
        raise InputError(
            f"{argument}: holds {len(others) + 1} runs ({first.name}, {others[0].name}"
            f"{', ...' if others[1:] else ''}); name one, or merge them first"
        )
    return first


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
    for pattern in ("run_logs/timers.json", "**/*timers*.json", "*.json"):
        if files := sorted(str(path) for path in folder.glob(pattern) if path.is_file()):
            return files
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
