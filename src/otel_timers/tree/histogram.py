"""Durations in OpenTelemetry's exponential buckets at scale 3, stored sparsely.

Bucket `b` holds the durations above `2 ** (b / 8)` seconds, up to the next bucket's.
"""

from __future__ import annotations

from collections.abc import Mapping

Histogram = Mapping[int, int]
"""The number of calls in each bucket that has any."""

EMPTY: Histogram = {}
PER_DOUBLING = 8
# From a nanosecond to a year. The two outer buckets also take all that lies beyond them.
LOWEST, HIGHEST = -30 * PER_DOUBLING, 25 * PER_DOUBLING


def add(one: Histogram, other: Histogram) -> Histogram:
    if len(one) < len(other):
        one, other = other, one
    if not other:
        return one
    total = dict(one)
    for bucket, calls in other.items():
        total[bucket] = total.get(bucket, 0) + calls
    return total


def percentile(histogram: Histogram, percent: int) -> float:
    """The middle of the bucket that has the call of that rank, so within 4.5 % of that call."""
    left = percent * sum(histogram.values())
    for bucket in sorted(histogram):
        left -= 100 * histogram[bucket]
        if left <= 0:
            return float(2 ** ((bucket + 0.5) / PER_DOUBLING))
    raise ValueError("an empty histogram has no percentiles")
