"""An OTLP endpoint on loopback that records what it gets, and misbehaves on request."""

import gzip
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from support.spans import Span


def values(attributes):
    return {item.key: getattr(item.value, item.value.WhichOneof("value")) for item in attributes}


class Collector:
    """`behaviour` is "accept", "hang", or an HTTP status to answer with."""

    def __init__(self, protocol="http/protobuf", tls=None):
        self._tls = tls
        self.protocol, self.port, self.behaviour = protocol, 0, "accept"
        self.spans, self.metrics, self.requests, self.headers = [], [], [], []
        self.contacted = threading.Event()
        self._released = threading.Event()
        self.start()

    @property
    def url(self):
        return f"{'https' if self._tls else 'http'}://127.0.0.1:{self.port}"

    @property
    def variables(self):
        return {
            "OTEL_EXPORTER_OTLP_ENDPOINT": self.url,
            "OTEL_EXPORTER_OTLP_PROTOCOL": self.protocol,
            # A healthy collector gets all the time that a busy machine needs.
            "OTEL_TIMERS_SHUTDOWN_TIMEOUT": "60000" if self.behaviour == "accept" else None,
        }

    def start(self):
        self._released.clear()
        self._stop = self._start_grpc() if self.protocol == "grpc" else self._start_http()

    def stop(self):
        self._released.set()
        self._stop()
        self._stop = lambda: None

    def _receive(self, path, headers, body):
        self.contacted.set()
        if self.behaviour == "hang":
            self._released.wait(120)
            return 503
        if self.behaviour != "accept":
            return self.behaviour
        self.headers.append({name.lower(): value for name, value in headers})
        if "metrics" in path:
            self.metrics.append(ExportMetricsServiceRequest.FromString(body))
        else:
            self.requests.append(ExportTraceServiceRequest.FromString(body))
            self.spans += _spans(self.requests[-1])
        return 200

    def _start_http(self):
        receive = self._receive

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                if self.headers["Content-Encoding"] == "gzip":
                    body = gzip.decompress(body)
                self.send_response(receive(self.path, self.headers.items(), body))
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *args):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        if self._tls:
            server.socket = self._tls.wrap_socket(server.socket, server_side=True)
        server.handle_error = lambda *args: None  # a client that has given up
        self.port = server.server_port
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        return lambda: (server.shutdown(), server.server_close())

    def _start_grpc(self):
        receive = self._receive

        class Handler(grpc.GenericRpcHandler):
            def service(self, call):
                def export(body, context):
                    if receive(call.method, call.invocation_metadata, body) != 200:
                        context.abort(grpc.StatusCode.UNAVAILABLE, "unavailable")
                    return b""

                return grpc.unary_unary_rpc_method_handler(export)

        server = grpc.server(ThreadPoolExecutor(4), handlers=[Handler()])
        self.port = server.add_insecure_port(f"127.0.0.1:{self.port}")
        server.start()
        return lambda: server.stop(0).wait()


def _spans(request):
    return [
        Span(
            name=span.name,
            trace=span.trace_id.hex(),
            id=span.span_id.hex(),
            parent=span.parent_span_id.hex() or None,
            start=span.start_time_unix_nano / 1e9,
            seconds=(span.end_time_unix_nano - span.start_time_unix_nano) / 1e9,
            attributes=values(span.attributes),
            resource=values(resource.resource.attributes),
            events=[values(event.attributes) for event in span.events],
            links=[link.trace_id.hex() for link in span.links],
            failed=span.status.code == 2,
        )
        for resource in request.resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    ]
