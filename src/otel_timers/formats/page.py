"""Writes one offline HTML page. `page.html` draws it from the data that is put in here."""

from __future__ import annotations

import json
from importlib.resources import files

from otel_timers.masking import mask_metadata
from otel_timers.text import number, printable
from otel_timers.tree.document import GAUGE_KEYS, PARTIAL, Document
from otel_timers.tree.lanes import split


def to_html(document: Document, title: str) -> str:
    entries, lanes = split(document)
    index = {entry: place for place, entry in enumerate(entries)}
    lane_index = {lane: place for place, lane in enumerate(lanes)}
    metadata = mask_metadata(document.get("metadata", {}))
    data = {
        "title": printable(title),
        "note": metadata.pop(PARTIAL, ""),
        "timers": [
            {
                "name": printable(entry.name),
                "count": entry.block["count"],
                "total": entry.block["total"],
                "self": entry.self_time,
                "width": entry.width,
                "lane": lane_index[entry.lane],
                "children": [index[child] for child in entry.children],
            }
            for entry in entries
        ],
        "lanes": [
            {"title": lane.title, "seconds": lane.seconds, "tops": [index[t] for t in lane.tops]}
            for lane in lanes
        ],
        "gauges": [
            [printable(name), *(number(gauge[key]) for key in GAUGE_KEYS)]
            for name, gauge in document.get("gauges", {}).items()
        ],
        "metadata": [[printable(key), printable(value)] for key, value in metadata.items()],
    }
    template = files("otel_timers.formats").joinpath("page.html").read_text(encoding="utf-8")
    # Without "<", no name can end the script element.
    return template.replace("/*DATA*/", json.dumps(data).replace("<", "\\u003c"))
