"""The timers JSON as Python dictionaries: what every writer, reader and report exchanges."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from otel_timers.tree.nodes import TimerNode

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


def to_block(root: TimerNode) -> Block:
    top: Block = {}
    pairs = [(root, top)]
    for node, block in pairs:
        children = node.children.copy()
        in_children = 0.0
        for child in children.values():  # not sum(), whose rounding differs between Pythons
            in_children += child.total
        self_time = max(0.0, node.total - in_children)
        block.update(new_block(node.total, node.count, node.is_parallel, self_time))
        if children:
            block["children"] = {name: {} for name in children}
            pairs.extend(zip(children.values(), block["children"].values(), strict=True))
    return top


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
            name = json.dumps(key) if key is None or isinstance(key, int | float) else str(key)
            parts.append(f"{separator}{indent}{json.dumps(name)}: ")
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


def _value_to_json(value: object) -> str:
    if isinstance(value, str | int | float):
        return json.dumps(value)
    try:
        return json.dumps(value, indent=4, default=str)
    except (TypeError, ValueError):  # keys that JSON cannot take, or a cycle
        return json.dumps(str(value))
