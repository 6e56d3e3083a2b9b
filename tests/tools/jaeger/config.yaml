# Jaeger for the tests: OTLP in, memory storage, and the query API, on the ports given.
extensions:
  jaeger_storage:
    backends:
      store:
        memory:
          max_traces: 10000
  jaeger_query:
    storage:
      traces: store
    http:
      endpoint: ${env:QUERY_HTTP_ADDRESS}
    grpc:
      endpoint: ${env:QUERY_GRPC_ADDRESS}
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:JAEGER_OTLP_ADDRESS}
exporters:
  jaeger_storage_exporter:
    trace_storage: store
service:
  extensions: [jaeger_storage, jaeger_query]
  telemetry:
    metrics:
      level: none
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [jaeger_storage_exporter]
