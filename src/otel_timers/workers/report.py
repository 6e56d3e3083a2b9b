"""What a worker tells its parent at each tick."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from otel_timers.system.processes import ProcessId
from otel_timers.tracing.records import SpanRecord
from otel_timers.tree.document import Path
from otel_timers.tree.handmerge import Contribution, Receipt, Receipts, ledger
from otel_timers.tree.snapshot import OpenTimer
from otel_timers.tree.stats import Paths, Stats, from_columns, to_columns
from otel_timers.tree.totals import Gauge, Totals
from otel_timers.tree.windows import number_paths


@dataclass(frozen=True)
class Report:
    worker: str
    number: int
    process: ProcessId
    label: str  # for people: "pid 12" or "rank 3"
    first_timer: float | None
    is_final: bool

    # The whole state, which replaces that of the worker's earlier reports
    main: Contribution
    threads: Totals
    processes: Totals  # of the worker's own workers
    open_timers: Sequence[OpenTimer]
    open_spans: Sequence[SpanRecord]

    # What is new since the previous report
    paths: Paths
    process_paths: Paths
    receipts: Mapping[str, Receipts]
    spans: Sequence[SpanRecord]

    def encode(self) -> bytes:
        account, epoch, totals, sent = self.main
        receipts = [
            (owner, key, receipt.version, receipt.rows if key is None else None)
            for owner, by_key in self.receipts.items()
            for key, receipt in by_key.items()
        ]
        fields = vars(self) | {
            "main": (account.owner, epoch, totals, list(sent.items())),
            "receipts": receipts,
            "paths": _encode_paths(self.paths),
            "process_paths": _encode_paths(self.process_paths),
            "spans": [vars(span) for span in self.spans],
            "open_spans": [vars(span) for span in self.open_spans],
        }
        return json.dumps(fields, default=str, check_circular=False).encode()

    @staticmethod
    def decode(content: bytes) -> Report:
        fields = json.loads(content)
        owner, epoch, totals, sent = fields["main"]
        sent = {key: tuple(version) for key, version in sent}
        receipts: dict[str, dict[str | None, Receipt]] = {}
        for of, key, version, rows in fields["receipts"]:
            receipt = Receipt.of_tree(version[0], rows) if rows else Receipt(tuple(version))
            receipts.setdefault(of, {})[key] = receipt
        fields |= {
            "process": ProcessId(*fields["process"]),
            "main": Contribution(ledger.account(owner), epoch, _decode_totals(totals), sent),
            "receipts": receipts,
            "open_timers": [OpenTimer(p, t, tuple(n), s) for p, t, n, s in fields["open_timers"]],
        }
        for name in ("threads", "processes"):
            fields[name] = _decode_totals(fields[name])
        for name in ("paths", "process_paths"):
            fields[name] = _decode_paths(fields[name])
        for name in ("spans", "open_spans"):
            fields[name] = [SpanRecord(**span) for span in fields[name]]
        return Report(**fields)


def _decode_totals(fields: Any) -> Totals:
    rows, gauges = fields
    return Totals(rows, {name: Gauge(*gauge) for name, gauge in gauges.items()})


def _encode_paths(paths: Paths) -> object:
    columns = {path: to_columns(stats) for path, stats in paths.items()}
    rows = [(*entry, columns.get(path)) for path, entry in number_paths(paths).items()]
    return columns.get(()), rows


def _decode_paths(fields: Any) -> Paths:
    root, rows = fields
    paths: dict[Path, Stats] = {(): from_columns(*root)} if root else {}
    numbered: list[Path] = [()]
    for parent, name, stats in rows:
        numbered.append((*numbered[parent], name))
        if stats:
            paths[numbered[-1]] = from_columns(*stats)
    return paths
