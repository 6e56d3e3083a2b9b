"""The helper process. Reads an endpoint and then batches, a line of JSON each.

It answers each batch with a line: null, or why the batch did not arrive.
"""

from __future__ import annotations

import json
import logging
import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import Any, BinaryIO

from otel_timers.export.metrics import Reading, to_metrics_data
from otel_timers.masking import mask
from otel_timers.settings.otel import Endpoint
from otel_timers.tracing.records import SpanRecord
from otel_timers.tracing.sdk import to_spans

_KNOWN_CAUSES = {
    r"CERTIFICATE_VERIFY_FAILED": "its certificate is not trusted",
    r"(?i)refused": "connection refused",
    r"(?i)timed out|due to timeout|DEADLINE_EXCEEDED": "no answer in time",
    r"(?i)resolve|DNS|not known": "unknown host",
}


class _Failed(BaseException):
    """Not an `Exception`, which the exporters would catch."""


class _StopAtFirstFailure(logging.Handler):
    """An exporter tells why it failed only to its log, and then sleeps. The outbox retries."""

    def emit(self, record: logging.LogRecord) -> None:
        if re.match("Transient error|Failed to", message := record.getMessage()):
            raise _Failed(message)


def serve() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a scheduler signals every process of a job
    logging.getLogger("opentelemetry.exporter").addHandler(_StopAtFirstFailure(logging.WARNING))
    if any(
        re.fullmatch(r"OTEL_EXPORTER_OTLP_(TRACES_|METRICS_)?CERTIFICATE", n) for n in os.environ
    ):
        for outranking in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):  # `requests` would prefer these
            os.environ.pop(outranking, None)
    requests = _take_stdin()
    sender = _Sender(Endpoint(**json.loads(requests.readline())))
    # Sending is on another thread, so that this one sees the program end.
    thread = ThreadPoolExecutor(1)
    thread.submit(sender.connect)
    for line in requests:
        thread.submit(sender.answer, line)
    os._exit(0)


def _take_stdin() -> BinaryIO:
    """On Windows, loading a DLL can hang while another thread reads the standard input."""
    taken = os.fdopen(os.dup(0), "rb")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    return taken


class _Sender:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._exporter: Any = None

    def connect(self) -> None:
        endpoint = self._endpoint
        module, kind = ("trace", "Span") if endpoint.signal == "traces" else ("metric", "Metric")
        package = f"opentelemetry.exporter.otlp.proto.{endpoint.protocol[:4]}.{module}_exporter"
        exporter = getattr(import_module(package), f"OTLP{kind}Exporter")
        self._exporter = exporter(endpoint=endpoint.url, timeout=endpoint.timeout)

    def answer(self, line: bytes) -> None:
        failure = None
        try:
            self._export(json.loads(line))
        except (Exception, _Failed) as error:
            failure = _in_plain_words(str(error) or type(error).__name__)
            self._exporter = None  # a new one reconnects at once, where gRPC would back off
        print(json.dumps(failure), flush=True)

    def _export(self, records: list[dict[str, Any]]) -> None:
        if self._exporter is None:
            self.connect()
        if self._endpoint.signal == "traces":
            batches: list[Any] = [list(to_spans([SpanRecord(**fields) for fields in records]))]
        else:
            batches = [to_metrics_data(Reading(**fields)) for fields in records]
        for batch in batches:
            if self._exporter.export(batch).name != "SUCCESS":
                raise _Failed("rejected")


def _in_plain_words(failure: str) -> str:
    for pattern, cause in _KNOWN_CAUSES.items():
        if re.search(pattern, failure):
            return cause
    failure = re.sub(r"^Transient error | encountered while .*", "", " ".join(failure.split()))
    return mask(failure)[:200]
