"""Real Jaeger behind a real Collector. One binary serves as both; `make tools` builds it."""

import json
import os
import socket
import subprocess
import time
from contextlib import ExitStack
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

from support.programs import CACHE, PROJECT, wait_for
from support.spans import Span

_ADDRESSES = (
    "COLLECTOR_GRPC_ADDRESS",
    "COLLECTOR_HTTP_ADDRESS",
    "COLLECTOR_METRICS_ADDRESS",
    "JAEGER_OTLP_ADDRESS",
    "QUERY_GRPC_ADDRESS",
    "QUERY_HTTP_ADDRESS",
)


def free_ports(count):
    with ExitStack() as held:
        probes = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


class Jaeger:
    def __init__(self, folder):
        binary = CACHE / "jaeger"
        assert binary.exists(), f"{binary} is missing: run `make tools`"
        ports = zip(_ADDRESSES, free_ports(len(_ADDRESSES)), strict=True)
        self.addresses = {name: f"127.0.0.1:{port}" for name, port in ports}
        environment = {**os.environ, **self.addresses, "OTEL_TRACES_SAMPLER": "always_off"}
        self._servers = []
        for config in ("tests/tools/jaeger/config.yaml", "collector-config.yaml"):
            with open(folder / "servers.log", "a") as log:
                command = [binary, "--config", PROJECT / config]
                self._servers.append(subprocess.Popen(command, env=environment, stderr=log))
        for address in self.addresses.values():
            wait_for(lambda address=address: self._listens(address))

    def stop(self):
        for server in self._servers:
            server.kill()
            server.wait()

    def variables(self, protocol="http/protobuf"):
        address = self.addresses[f"COLLECTOR_{protocol[:4].upper()}_ADDRESS"]
        return {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{address}",
            "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
            "OTEL_TIMERS_SHUTDOWN_TIMEOUT": "60000",  # all that a busy machine needs
        }

    def get(self, path, server="QUERY_HTTP_ADDRESS"):
        try:
            with build_opener(ProxyHandler({})).open(f"http://{self.addresses[server]}{path}") as r:
                return r.read().decode()
        except HTTPError as error:
            if error.code != 404:
                raise
            return None

    def download(self, trace_id):
        """The trace as the UI's download gives it, once it has stopped growing."""
        previous, text = None, wait_for(lambda: self.get(f"/api/traces/{trace_id}"))
        while previous is None or len(text) != len(previous):
            time.sleep(0.5)  # the Collector holds a batch for 0.2 s
            previous, text = text, self.get(f"/api/traces/{trace_id}")
        return text

    def search(self, service, **tags):
        """Trace ids, as the UI's default search finds them: one hour back."""
        now = int(time.time() * 1e6)
        query = {"service": service, "start": now - 3600 * 10**6, "end": now, "limit": 1000}
        found = self.get("/api/traces?" + urlencode(query | {"tags": json.dumps(tags)}))
        return [trace["traceID"] for trace in json.loads(found)["data"] or []]

    def spans_of_run(self, service, run_id, traces=2):
        def found():
            ids = self.search(service, **{"timers.run_id": run_id})
            return len(ids) >= traces and ids

        return [span for trace_id in wait_for(found) for span in _spans(self.download(trace_id))]

    def _listens(self, address):
        assert all(server.poll() is None for server in self._servers), "see servers.log"
        host, port = address.split(":")
        with socket.socket() as probe:
            return probe.connect_ex((host, int(port))) == 0


def _spans(download):
    def values(tags):
        return {tag["key"]: tag["value"] for tag in tags}

    (trace,) = json.loads(download)["data"]
    for span in trace["spans"]:
        own = [ref for ref in span["references"] if ref["traceID"] == span["traceID"]]
        yield Span(
            name=span["operationName"],
            trace=span["traceID"],
            id=span["spanID"],
            parent=own[0]["spanID"] if own else None,
            start=span["startTime"] / 1e6,
            seconds=span["duration"] / 1e6,
            attributes=values(span["tags"]),
            resource=values(trace["processes"][span["processID"]]["tags"]),
            events=[values(log["fields"]) for log in span["logs"]],
            links=[ref["traceID"] for ref in span["references"] if ref not in own],
            failed=values(span["tags"]).get("error", False),
        )
