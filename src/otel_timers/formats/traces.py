"""From spans to documents: a profile gives back its own, and other spans are folded by name."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from otel_timers.formats.errors import MAX_DEPTH, InputError, too_deep
from otel_timers.formats.timers import read_timers
from otel_timers.tracing.profile import from_profile
from otel_timers.tracing.records import SpanIds, SpanRecord
from otel_timers.tree.document import PARTIAL, Document, new_document, to_block
from otel_timers.tree.merging import merge_documents


def documents_of(records: list[SpanRecord]) -> list[Document]:
    """The best that the spans hold: each profile; else the windows' sum; else all of them."""
    # A retried export can deliver a span twice.
    spans = {(record.trace_id, record.span_id): record for record in records}
    if not spans:
        raise InputError("it holds no spans")
    if profiles := _profiles(spans, "profile"):
        return profiles
    if windows := _profiles(spans, "window"):
        document = merge_documents(windows)
        document["count"], document["gauges"] = 1, windows[-1].get("gauges", {})
        note = f"the sum of {len(windows)} window(s) of a run, so totals may be partial"
        return [
            read_timers(document | {"metadata": document.get("metadata", {}) | {PARTIAL: note}})
        ]
    return [_fold(spans)]


def _profiles(spans: dict[SpanIds, SpanRecord], kind: str) -> list[Document]:
    traces: defaultdict[int, list[SpanRecord]] = defaultdict(list)
    for span in sorted(spans.values(), key=lambda span: span.start_ns):
        if span.attributes.get("timers.kind") == kind:
            traces[span.trace_id].append(span)
    documents = []
    for trace_id, trace in traces.items():
        try:
            documents.append(read_timers(from_profile(trace)))
        except KeyError as error:
            raise InputError(f"trace {trace_id:032x}: a span lacks {error}") from None
        except (ArithmeticError, InputError, TypeError, ValueError) as error:
            raise InputError(f"trace {trace_id:032x}: {error}") from None
    return documents


def _fold(spans: dict[SpanIds, SpanRecord]) -> Document:
    below: defaultdict[SpanIds | None, list[SpanRecord]] = defaultdict(list)
    for span in sorted(spans.values(), key=lambda span: span.start_ns):
        if not 0 <= span.end_ns - span.start_ns < 2**64:
            raise InputError(f"span {span.span_id:016x}: its end does not follow its start")
        parent = (span.trace_id, span.parent_id or 0)
        below[parent if parent in spans else None].append(span)

    tops, placed = below[None], 0
    rows: list[Any] = [[-1, "", _covered_seconds(tops), 1, False]]
    if len(tops) == 1 and "timers.calls" in tops[0].attributes:  # a run's root span is the root
        tops, placed = below[tops[0].trace_id, tops[0].span_id], 1
    pending = [(0, 1, tops)]  # a row, the depth below it, and the spans there in order of start
    for row, depth, siblings in pending:
        if siblings and depth > MAX_DEPTH:
            raise too_deep()
        by_name: defaultdict[str, list[SpanRecord]] = defaultdict(list)
        for span in siblings:
            by_name[span.name].append(span)
        overlapping = _overlapping_names(siblings)
        for name, group in by_name.items():
            total = sum(span.end_ns - span.start_ns for span in group) / 1e9
            inside = [child for span in group for child in below[span.trace_id, span.span_id]]
            pending.append((len(rows), depth + 1, sorted(inside, key=lambda span: span.start_ns)))
            count = sum(not span.attributes.get("timers.resumed") for span in group)
            rows.append([row, name, total, count, name in overlapping])
        placed += len(siblings)
    if placed < len(spans):
        raise InputError(f"{len(spans) - placed} span(s) are their own ancestors")
    note = "a sampled timeline, so totals and counts are partial; the profile trace has them all"
    metadata = {PARTIAL: note} if _is_sampled(list(spans.values())) else {}
    return new_document(to_block(rows), {}, metadata)


def _is_sampled(spans: list[SpanRecord]) -> bool:
    """The root spans say so. Before a run has ended, only its calls' reasons can."""
    key = "timers.calls_without_span"
    if skipped := [span.attributes[key] for span in spans if key in span.attributes]:
        return any(skipped)
    return any(span.attributes.get("timers.reason", "all") != "all" for span in spans)


def _overlapping_names(spans: list[SpanRecord]) -> set[str]:
    names: set[str] = set()
    latest = None  # of the spans so far, the one that ends last
    for span in spans:
        # Jaeger rounds to microseconds, so neighbours can seem to overlap by that much.
        if latest is not None and span.start_ns + 2000 < latest.end_ns:
            names |= {span.name, latest.name}
        if latest is None or span.end_ns > latest.end_ns:
            latest = span
    return names


def _covered_seconds(spans: list[SpanRecord]) -> float:
    """The time during which at least one of the spans was open."""
    covered, reached = 0, spans[0].start_ns if spans else 0
    for span in spans:
        covered += max(0, span.end_ns - max(span.start_ns, reached))
        reached = max(reached, span.end_ns)
    return covered / 1e9
