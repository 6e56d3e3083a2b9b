"""Gauges, counts and totals as OpenTelemetry metrics. They are read at intervals, not per call."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from otel_timers.tracing.records import SCOPE, Attributes, valid_attributes
from otel_timers.tree.document import walk
from otel_timers.tree.snapshot import Snapshot
from otel_timers.version import __version__

if TYPE_CHECKING:
    from opentelemetry.sdk.metrics.export import MetricsData


@dataclass
class Reading:
    start_ns: int
    time_ns: int
    attributes: Attributes
    resource: Attributes
    paths: Sequence[tuple[str, int, float]]  # path, count, total
    gauges: Sequence[tuple[str, float]]


def read(
    snapshot: Snapshot, start_ns: int, time_ns: int, attributes: Attributes, resource: Attributes
) -> Reading:
    document = snapshot.document()
    # Only the tree has the branches that were merged by hand.
    sums = {path: (b["count"], b["total"]) for path, b in walk(document) if path}
    sums |= {path: (stats.calls, stats.total) for path, stats in snapshot.whole_run.paths.items()}
    paths = [("/".join(path), count, total) for path, (count, total) in sums.items()]
    gauges = [(name, float(gauge["value"])) for name, gauge in document.get("gauges", {}).items()]
    return Reading(start_ns, time_ns, attributes, resource, paths, gauges)


def to_metrics_data(reading: Reading) -> MetricsData:
    from opentelemetry.sdk.metrics import export as sdk  # only the helper process needs these
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.util.instrumentation import InstrumentationScope

    def point(key: str, name: str, value: float) -> sdk.NumberDataPoint:
        attributes = valid_attributes({**reading.attributes, key: name})
        return sdk.NumberDataPoint(attributes, reading.start_ns, reading.time_ns, value)

    def cumulative(points: list[sdk.NumberDataPoint]) -> sdk.Sum:
        return sdk.Sum(points, sdk.AggregationTemporality.CUMULATIVE, is_monotonic=True)

    counts = [point("timers.path", path, count) for path, count, _ in reading.paths]
    totals = [point("timers.path", path, float(total)) for path, _, total in reading.paths]
    gauges = [point("timers.gauge", name, value) for name, value in reading.gauges]
    metrics = [
        sdk.Metric("timers.count", "Calls of a timer path", "{call}", cumulative(counts)),
        sdk.Metric("timers.total", "Time in a timer path", "s", cumulative(totals)),
        sdk.Metric("timers.gauge", "Latest value of a gauge", "", sdk.Gauge(gauges)),
    ]
    filled = [metric for metric in metrics if metric.data.data_points]
    scope = sdk.ScopeMetrics(InstrumentationScope(SCOPE, __version__), filled, "")
    resource = Resource(valid_attributes(reading.resource))
    return sdk.MetricsData([sdk.ResourceMetrics(resource, [scope], "")])
