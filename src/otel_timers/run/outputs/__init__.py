"""What a run produces: the JSON file, traces, window profiles and metrics."""
