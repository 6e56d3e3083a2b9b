"""The data: trees, gauges, windows and snapshots. No OpenTelemetry, files or settings."""
