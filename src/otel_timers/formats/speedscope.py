"""Writes speedscope's file format: a profile for each lane, and a sample for each timer."""

from __future__ import annotations

import json
from typing import Any

from otel_timers.tracing.records import valid_attributes
from otel_timers.tree.document import Document
from otel_timers.tree.lanes import Lane, split
from otel_timers.version import __version__


def to_speedscope(document: Document, title: str) -> str:
    frames: dict[str, int] = {}
    profiles = [_profile(lane, frames) for lane in split(document)[1]]
    content = {
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "name": title,
        "exporter": f"otel-timers@{__version__}",
        "activeProfileIndex": 0,
        "shared": {"frames": [{"name": name} for name in frames]},
        "profiles": profiles,
        # speedscope shows neither these nor `counts`, but its schema lets a file keep them.
        "gauges": {name: valid_attributes(g) for name, g in document.get("gauges", {}).items()},
    }
    return json.dumps(content) + "\n"


def _profile(lane: Lane, frames: dict[str, int]) -> dict[str, Any]:
    samples, weights, counts = [], [], []
    pending = [(top, list[int]()) for top in reversed(lane.tops)]
    while pending:
        entry, outer = pending.pop()
        stack, inside = (
            [*outer, frames.setdefault(entry.name, len(frames))],
            entry.children_in_lane(),
        )
        samples.append(stack)
        weights.append(max(0.0, entry.width - sum(child.width for child in inside)))
        counts.append(entry.block["count"])
        pending += [(child, stack) for child in reversed(inside)]
    return {
        "type": "sampled",
        "name": lane.title,
        "unit": "seconds",
        "startValue": 0,
        "endValue": lane.seconds,
        "samples": samples,
        "weights": weights,
        "counts": counts,
    }
