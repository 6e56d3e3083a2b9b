"""Every setting, defined once: ours in `timers`, OpenTelemetry's in `otel`."""
