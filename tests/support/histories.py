"""Reads a history's files with nothing but `json`, as docs/formats.md describes them."""

import json
from collections import Counter


def entries(folder, kind, attempt=1):
    log = folder / f"attempt-{attempt}.jsonl"
    whole_lines = log.read_bytes().split(b"\n")[:-1] if log.exists() else []
    return [entry for entry in map(json.loads, whole_lines) if entry["type"] == kind]


def paths_of(window):
    """The window's rows by their number, each as (path, total, count, max)."""
    rows = {}
    for number, (parent, name, *figures) in enumerate(window["paths"], 1):
        rows[number] = (f"{rows[parent][0]}/{name}" if parent else name, *figures[:3])
    return rows


def counts_in_windows(folder, attempt=1):
    found = Counter()
    for window in entries(folder, "window", attempt):
        for path, _, count, _ in paths_of(window).values():
            found[path] += count
    return dict(+found)


def counts_by_worker(folder, attempt=1):
    found = {}
    for window in entries(folder, "window", attempt):
        rows = paths_of(window)
        for worker, (numbers, _, counts) in window["workers"].items():
            for number, count in zip(numbers, counts, strict=True):
                found.setdefault(worker, Counter())[rows[number][0]] += count
    return found
