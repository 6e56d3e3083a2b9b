"""Reads every dialect of the timers JSON: ML-Agents from 0.9 on, and Unity's C# side."""

from __future__ import annotations

import math
from typing import Any

from otel_timers.formats.errors import MAX_DEPTH, InputError, too_deep
from otel_timers.tree.document import (
    GAUGE_KEYS,
    Block,
    Document,
    Path,
    children_of,
    new_block,
    new_document,
)


def is_timers(value: Any) -> bool:
    return (
        isinstance(value, dict) and len(value.keys() & {"total", "count", "self", "children"}) > 1
    )


def read_timers(value: dict[str, Any]) -> Document:
    root: Block = {}
    pending: list[tuple[Path, Any, Block]] = [(("root",), value, root)]
    lacking_self: list[Block] = []
    while pending:
        path, source, block = pending.pop()
        if len(path) > MAX_DEPTH + 1:
            raise too_deep()
        try:
            children = _read_block(source, block)
        except InputError as error:
            raise InputError(f"at {'/'.join(path)}: {error}") from None
        if "self" not in source:
            lacking_self.append(block)
        for name, child in children.items():
            pending.append(((*path, name), child, block["children"][name]))
    for block in lacking_self:  # only now are its children's totals checked
        in_children = sum(child["total"] for child in children_of(block).values())
        block["self"] = max(0.0, block["total"] - in_children)
    gauges = {name: _gauge(name, gauge) for name, gauge in _by_name(value, "gauges").items()}
    metadata = value.get("metadata") or {}
    if not isinstance(metadata, dict):
        raise InputError("'metadata' should be an object")
    return new_document(root, gauges, metadata)


def _read_block(source: Any, block: Block) -> dict[str, Any]:
    """Fill `block`, and return the children that are still to be read."""
    if not isinstance(source, dict):
        raise InputError("a timer should be an object")
    children = _by_name(source, "children")
    total, is_parallel = _seconds(source, "total"), source.get("is_parallel", False)
    if not isinstance(is_parallel, bool):
        raise InputError("'is_parallel' should be true or false")
    self_time = _seconds(source, "self") if "self" in source else 0.0
    block.update(new_block(total, _count(source), is_parallel, self_time))
    if children:
        block["children"] = {name: {} for name in children}
    return children


def _by_name(source: dict[str, Any], key: str) -> dict[str, Any]:
    """Before 0.15, children and gauges were lists of objects with a name."""
    members = source.get(key)
    if members is None or isinstance(members, dict):
        return members or {}
    if not isinstance(members, list):
        raise InputError(f"{key!r} should be an object or a list")
    named = {}
    for number, member in enumerate(members, 1):
        name = member.get("name") if isinstance(member, dict) else None
        if not isinstance(name, str):
            raise InputError(f"entry {number} of {key!r} has no name")
        if name in named:
            raise InputError(f"{key!r} has {name!r} twice")
        named[name] = member
    return named


def _gauge(name: str, source: Any) -> dict[str, float]:
    try:
        if not isinstance(source, dict):
            raise InputError("should be an object")
        # Unity adds running averages.
        extra = sorted(key for key in source.keys() - {*GAUGE_KEYS, "name"})
        gauge = {key: _number(source, key) for key in (*GAUGE_KEYS, *extra)}
        return gauge | {"count": _count(source)}
    except InputError as error:
        raise InputError(f"gauge {name!r}: {error}") from None


def _number(source: dict[str, Any], key: str) -> float:
    if key not in source:
        raise InputError(f"{key!r} is missing")
    value: float = source[key]
    if type(value) is not float and not (type(value) is int and abs(value) < 2**1000):
        raise InputError(f"{key!r} should be a number")
    return value


def _seconds(source: dict[str, Any], key: str) -> float:
    value = _number(source, key)
    lowest = -1.0 if key == "self" else 0.0  # a writer's rounding can take `self` below 0
    if not lowest <= value < 1e15:
        raise InputError(f"{key!r} should be a time in seconds, not {value:g}")
    return float(value)


def _count(source: dict[str, Any]) -> int:
    value = _number(source, "count")
    if not (math.isfinite(value) and value == int(value) and 0 <= value < 2**63):
        raise InputError(f"'count' should be a whole number, 0 or more, not {value:g}")
    return int(value)
