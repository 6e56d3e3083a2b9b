"""The data: a tree of totals, and gauges. Knows nothing of OpenTelemetry, files or settings."""
