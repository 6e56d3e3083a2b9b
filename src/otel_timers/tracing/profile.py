"""The profile trace: a timers document as spans, one for each node, and back again."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from otel_timers.masking import mask_metadata
from otel_timers.tracing.records import Attributes, SpanIds, SpanRecord, new_id
from otel_timers.tree.document import (
    GAUGE_KEYS,
    Block,
    Document,
    Path,
    children_of,
    new_block,
    new_document,
)
from otel_timers.tree.stats import NO_STATS, Paths, Stats
from otel_timers.tree.totals import PROCESSES, THREADS

_METADATA = "timers.metadata."
_LAST_NS = 2**63 - 1
_NO_PATHS: Paths = {}


def to_profile(
    document: Document,
    ids: SpanIds,
    start_ns: int,
    attributes: Attributes,
    resource: Attributes,
    links: Sequence[SpanIds] = (),
    paths: Paths = _NO_PATHS,
) -> list[SpanRecord]:
    """The root comes first. Children lie end to end, and each lasts its `total`."""
    records: list[SpanRecord] = []
    pending: list[tuple[str, Block, int | None, int, Path]] = [
        ("root", document, None, start_ns, ())
    ]
    for name, block, parent_id, start, path in pending:
        span_id = new_id(8) if records else ids[1]
        own = {
            "timers.count": block["count"],
            "timers.total": float(block["total"]),
            "timers.self": float(block["self"]),
            "timers.is_parallel": bool(block.get("is_parallel")),
            "timers.index": len(records),  # backends reorder spans
            **_percentiles(paths.get(path, NO_STATS)),
        }
        end = _after(start, block)
        records.append(
            SpanRecord(name, ids[0], span_id, parent_id, start, end, attributes | own, resource)
        )
        for child_name, child in children_of(block).items():
            child_path = _measured_path(paths, path, str(child_name))
            pending.append((str(child_name), child, span_id, start, child_path))
            start = _after(start, child)

    root, metadata = records[0], mask_metadata(document.get("metadata", {}))
    root.links = links
    root.attributes["timers.nodes"] = len(records)
    root.attributes |= {f"{_METADATA}{key}": value for key, value in metadata.items()}
    root.attributes["timers.metadata_keys"] = json.dumps([str(key) for key in metadata])
    root.events = [
        ("gauge", start_ns, {"name": str(name), **gauge, "timers.index": index})
        for index, (name, gauge) in enumerate(document.get("gauges", {}).items())
    ]
    return records


def _measured_path(paths: Paths, parent: Path, name: str) -> Path:
    """What was merged by hand has its statistics where it ran: in the workers, or the threads."""
    path = (*parent, name)
    if path in paths or parent[:1] in ((PROCESSES,), (THREADS,)):
        return path
    elsewhere = [other for other in ((PROCESSES, name), (THREADS, name)) if other in paths]
    return elsewhere[0] if len(elsewhere) == 1 else path


def _percentiles(stats: Stats) -> Attributes:
    if not stats.histogram:
        return {}
    return {f"timers.p{n}": stats.percentile(n) for n in (50, 90, 99)} | {"timers.max": stats.max}


def _after(start_ns: int, block: Block) -> int:
    duration_ns: int = round(min(block["total"], 1e10) * 1e9)
    return min(start_ns + duration_ns, _LAST_NS)


def from_profile(records: Sequence[SpanRecord]) -> Document:
    """The document behind one whole profile trace. Raises ValueError if spans are missing."""
    ordered = sorted(records, key=lambda record: record.attributes["timers.index"])
    blocks: dict[int | None, Block] = {}
    for index, record in enumerate(ordered):
        values = record.attributes
        if values["timers.index"] != index or (index and record.parent_id not in blocks):
            raise ValueError(f"span number {index} of the profile is missing")
        block = blocks[record.span_id] = new_block(
            float(values["timers.total"]),
            int(values["timers.count"]),
            values["timers.is_parallel"],
            float(values["timers.self"]),
        )
        if index:
            blocks[record.parent_id].setdefault("children", {})[record.name] = block
    root = ordered[0]
    if len(ordered) < root.attributes["timers.nodes"]:
        raise ValueError(f"span number {len(ordered)} of the profile is missing")
    keys = json.loads(root.attributes["timers.metadata_keys"])
    metadata = {key: root.attributes.get(f"{_METADATA}{key}", "") for key in keys}
    gauges = sorted(
        (values for name, _, values in root.events if name == "gauge"),
        key=lambda values: values["timers.index"],
    )
    return new_document(blocks[root.span_id], {g["name"]: _gauge(g) for g in gauges}, metadata)


def _gauge(values: Attributes) -> dict[str, Any]:
    """Infinities travel as text."""
    standard = [key for key in GAUGE_KEYS if key in values]
    keys = standard + sorted(values.keys() - {*standard, "name", "timers.index"})
    return {
        key: float(values[key]) if isinstance(values[key], str) else values[key] for key in keys
    }
