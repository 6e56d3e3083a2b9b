"""Writes CSV: a row for each timer, then for each gauge."""

from __future__ import annotations

import csv
import io

from otel_timers.text import printable
from otel_timers.tree.document import GAUGE_KEYS, Document, walk

_COLUMNS = "kind path name depth count total self mean is_parallel value min max"


def to_csv(document: Document) -> str:
    output = io.StringIO()
    writer = csv.DictWriter(output, _COLUMNS.split(), extrasaction="ignore")
    writer.writeheader()
    for path, block in walk(document):
        names = ("root", *path)
        writer.writerow(
            block
            | {"kind": "timer", "path": _text("/".join(names)), "name": _text(names[-1])}
            | {"depth": len(path), "is_parallel": str(block.get("is_parallel", False)).lower()}
            | {"mean": block["total"] / block["count"] if block["count"] else ""}
        )
    for name, gauge in document.get("gauges", {}).items():
        numbers = {key: gauge[key] for key in GAUGE_KEYS}
        writer.writerow({"kind": "gauge", "name": _text(name), **numbers})
    return output.getvalue()


def _text(name: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the name as a formula."""
    name = printable(name)
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name
