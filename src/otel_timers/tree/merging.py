"""Adds documents up, as for the ranks of a job or the repeats of a run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from otel_timers.tree.document import Block, Document, children_of, new_block, new_document


def merge_documents(documents: Sequence[Document]) -> Document:
    root: Block = {}
    pending = [(root, list(documents))]
    for merged, blocks in pending:
        total, count, self_time = (
            sum(b[key] for b in blocks) for key in ("total", "count", "self")
        )
        merged.update(new_block(total, count, any(b.get("is_parallel") for b in blocks), self_time))
        groups: dict[str, list[Block]] = {}
        for block in blocks:
            for name, child in children_of(block).items():
                groups.setdefault(name, []).append(child)
        if groups:
            merged["children"] = {name: {} for name in groups}
            pending.extend(zip(merged["children"].values(), groups.values(), strict=True))
    return new_document(root, _gauges(documents), _metadata(documents))


def _gauges(documents: Sequence[Document]) -> dict[str, Any]:
    """The last document's value wins."""
    merged: dict[str, Any] = {}
    for document in documents:
        for name, gauge in document.get("gauges", {}).items():
            before = merged.get(name, gauge | {"count": 0})
            low, high = min(before["min"], gauge["min"]), max(before["max"], gauge["max"])
            count = before["count"] + gauge["count"]
            merged[name] = before | gauge | {"min": low, "max": high, "count": count}
    return merged


def _metadata(documents: Sequence[Document]) -> dict[str, Any]:
    """The first document's values win, but the times span all."""
    values: dict[str, list[Any]] = {}
    for document in documents:
        for key, value in document.get("metadata", {}).items():
            values.setdefault(key, []).append(value)
    merged = {key: found[0] for key, found in values.items()}
    for key, choose in (("start_time_seconds", min), ("end_time_seconds", max)):
        if key in values:  # whole numbers, as text
            merged[key] = choose(values[key], key=lambda time: (len(str(time)), str(time)))
    return merged
