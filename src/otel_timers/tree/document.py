"""The timers JSON as Python dictionaries: what every writer, reader and report exchanges."""

from collections.abc import Iterator, Mapping
from typing import Any

from otel_timers.tree.rows import Rows
from otel_timers.tree.totals import Totals

GAUGE_KEYS = ("value", "min", "max", "count")
PARTIAL = "partial_totals"
"""The metadata key under which a document made from some of a run's spans says so."""

Block = dict[str, Any]
"""One node: `total`, `count`, `is_parallel` if true, `self`, and `children` if any."""

Document = dict[str, Any]
"""The root's block, led by `name`, then `gauges` and `metadata` if any."""

Path = tuple[str, ...]


def new_block(total: float, count: int, is_parallel: bool, self_time: float) -> Block:
    if is_parallel:
        return {"total": total, "count": count, "is_parallel": True, "self": self_time}
    return {"total": total, "count": count, "self": self_time}


def new_document(root: Block, gauges: Mapping[str, Any], metadata: Mapping[str, Any]) -> Document:
    extras = {"gauges": gauges, "metadata": metadata}
    return {"name": "root", **{key: value for key, value in extras.items() if value}, **root}


def to_block(rows: Rows) -> Block:
    in_children = [0.0] * len(rows)
    for parent, _, total, _, _ in rows[1:]:
        in_children[parent] += total  # not sum(), whose rounding differs between Pythons
    blocks: list[Block] = []
    for (parent, name, total, count, is_parallel), inside in zip(rows, in_children, strict=True):
        blocks.append(new_block(total, count, is_parallel, max(0.0, total - inside)))
        if parent >= 0:
            blocks[parent].setdefault("children", {})[name] = blocks[-1]
    return blocks[0]


def to_document(totals: Totals, metadata: Mapping[str, Any]) -> Document:
    gauges = {name: dict(zip(GAUGE_KEYS, g[:4], strict=True)) for name, g in totals.gauges.items()}
    return new_document(to_block(totals.rows), gauges, dict(metadata))


def children_of(block: Block) -> dict[str, Block]:
    children: dict[str, Block] = block.get("children", {})
    return children


def walk(root: Block) -> Iterator[tuple[Path, Block]]:
    """Every block with its path, depth first. The root's path is empty."""
    pending: list[tuple[Path, Block]] = [((), root)]
    while pending:
        path, block = pending.pop()
        yield path, block
        for name, child in reversed(children_of(block).items()):
            pending.append(((*path, str(name)), child))
