# OpenTelemetry Collector: OTLP in, traces on to Jaeger, metrics for Prometheus to scrape.
# Every address comes from a variable, and is loopback by default.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:COLLECTOR_GRPC_ADDRESS:-127.0.0.1:4317}
        max_recv_msg_size_mib: 32
      http:
        endpoint: ${env:COLLECTOR_HTTP_ADDRESS:-127.0.0.1:4318}

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: ${env:COLLECTOR_MEMORY_MIB:-512}
  batch:
    send_batch_size: 512
    send_batch_max_size: 1024 # keeps a message under Jaeger's 4 MiB

exporters:
  otlp/jaeger:
    # Not 4317: on one machine, that is this Collector's own port.
    endpoint: ${env:JAEGER_OTLP_ADDRESS:-127.0.0.1:14317}
    tls:
      insecure: true
    retry_on_failure:
      initial_interval: 1s
      max_interval: 30s
      max_elapsed_time: 0 # never give up
    sending_queue:
      queue_size: 1000
  prometheus:
    endpoint: ${env:COLLECTOR_METRICS_ADDRESS:-127.0.0.1:8889}

service:
  telemetry:
    metrics:
      level: none
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter, batch]
      exporters: [otlp/jaeger]
    metrics:
      receivers: [otlp]
      processors: [memory_limiter, batch]
      exporters: [prometheus]
