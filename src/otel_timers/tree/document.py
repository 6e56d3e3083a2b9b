"""The timers JSON as Python dictionaries: what every writer, reader and report exchanges."""

import json
import math
from collections.abc import Iterator, Mapping
from json.encoder import encode_basestring_ascii
from typing import Any

from otel_timers.tree.rows import Rows, name_text
from otel_timers.tree.totals import Totals

TIMER_FORMAT_VERSION = "0.1.0"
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


def to_json(document: Document) -> str:
    """What `json.dumps(document, indent=4)` gives, at any depth and for any metadata."""
    parts = ["{"]
    open_objects = [(document, iter(document.items()))]
    separator = ""
    while open_objects:
        current, items = open_objects[-1]
        indent = "\n" + "    " * len(open_objects)
        for key, value in items:
            parts.append(f"{separator}{indent}{encode_basestring_ascii(name_text(key))}: ")
            if isinstance(value, dict) and value and current is not document.get("metadata"):
                parts.append("{")
                open_objects.append((value, iter(value.items())))
                separator = ""
                break
            parts.append(_value_to_json(value).replace("\n", indent))
            separator = ","
        else:
            open_objects.pop()
            parts.append(indent[:-4] + "}")
            separator = ","
    return "".join(parts)


def plain_metadata(metadata: Mapping[Any, Any]) -> dict[str, Any]:
    """A copy that JSON can take, and that `to_json` writes as it writes the original."""
    return {
        name_text(key): value if type(value) is str else json.loads(_value_to_json(value))
        for key, value in metadata.items()
    }


def _value_to_json(value: object) -> str:
    if type(value) is int or (type(value) is float and math.isfinite(value)):
        return repr(value)  # most values are numbers, and this is faster than `json.dumps`
    if isinstance(value, str | int | float):
        return json.dumps(value)
    try:
        return json.dumps(value, indent=4, default=str)
    except (TypeError, ValueError):  # keys that JSON cannot take, or a cycle
        return json.dumps(str(value))
