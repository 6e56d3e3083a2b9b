# `docker compose up -d`, then send to http://localhost:4318 and open http://localhost:16686.
services:
  collector:
    image: otel/opentelemetry-collector:0.139.0
    command: ["--config=/etc/collector-config.yaml"]
    volumes:
      - ./collector-config.yaml:/etc/collector-config.yaml:ro
    environment:
      COLLECTOR_GRPC_ADDRESS: 0.0.0.0:4317
      COLLECTOR_HTTP_ADDRESS: 0.0.0.0:4318
      COLLECTOR_METRICS_ADDRESS: 0.0.0.0:8889
      JAEGER_OTLP_ADDRESS: jaeger:4317
    ports:
      - ${LISTEN_ON:-127.0.0.1}:4317:4317
      - ${LISTEN_ON:-127.0.0.1}:4318:4318
      - ${LISTEN_ON:-127.0.0.1}:8889:8889
    depends_on: [jaeger]
  jaeger:
    image: jaegertracing/jaeger:2.12.0
    environment:
      JAEGER_LISTEN_HOST: 0.0.0.0
    ports:
      - ${LISTEN_ON:-127.0.0.1}:16686:16686
