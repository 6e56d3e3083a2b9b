import json

import pytest
from google.protobuf.json_format import MessageToDict
from hypothesis import given
from hypothesis import strategies as st

from otel_timers.formats.sources import parse
from otel_timers.formats.traces import documents_of
from otel_timers.tracing.records import SpanRecord
from support.files import OWN, expected
from support.spans import of_kind, root_of
from support.trees import counts, parallel, totals

PROGRAM = """
    set_gauge("loss", float("inf"))
    with hierarchical_timer("train"):
        for _ in range(300):
            with hierarchical_timer("step"):
                pass
"""


def as_lines(collector, kind=None):
    requests = [MessageToDict(request) for request in collector.requests]
    for scope in (s for r in requests for each in r["resourceSpans"] for s in each["scopeSpans"]):
        wanted = {"key": "timers.kind", "value": {"stringValue": kind}}
        scope["spans"] = [s for s in scope["spans"] if kind is None or wanted in s["attributes"]]
    return "\n".join(map(json.dumps, requests)).encode()


def otlp(*spans):
    """Each span is (id, parent id, name, start second, end second)."""
    encoded = [
        {"traceId": "ab" * 16, "spanId": f"{own:016x}", "parentSpanId": f"{parent:016x}"}
        | {"name": name, "startTimeUnixNano": str(start * 10**9), "endTimeUnixNano": end * 10**9}
        for own, parent, name, start, end in spans
    ]
    return {"resourceSpans": [{"scopeSpans": [{"spans": encoded}]}]}


def test_a_profile_gives_back_its_json_to_the_byte(cli, programs, collector):
    programs.run(PROGRAM, **collector.variables).quiet()
    assert cli("merge", as_lines(collector)).quiet().stdout == programs.json.read_text()


def test_a_profile_with_a_span_missing_is_refused(cli, programs, collector):
    programs.run(PROGRAM, **collector.variables).quiet()
    lines = as_lines(collector, "profile").decode().replace('"profile"}}', '"lost"}}', 1)
    assert "of the profile is missing" in cli("show", lines.encode()).stderr


@pytest.mark.parametrize(("mode", "is_partial"), [("auto", True), ("all", False)])
def test_a_timeline_says_whether_it_is_partial(cli, programs, collector, mode, is_partial):
    programs.run(PROGRAM, OTEL_TIMERS_SPANS=mode, **collector.variables).quiet()
    merged = cli("merge", as_lines(collector, "call"))
    assert (counts(json.loads(merged.stdout)) != counts(programs.tree())) == is_partial
    assert ("partial" in merged.stderr) == is_partial
    assert ("partial" in cli("show", merged.stdout.encode()).stdout) == is_partial


def test_any_other_trace_is_folded_by_name(cli):
    trace = otlp(
        *[(1, 0, "request", 0, 10), (2, 1, "query", 1, 4), (3, 1, "query", 2, 6)],
        *[(4, 1, "render", 6, 8), (5, 0, "request", 20, 25), (6, 99, "orphan", 30, 31)],
        (4, 1, "render", 6, 8),  # delivered twice
    )
    tree = json.loads(cli("merge", trace).quiet().stdout)
    assert totals(tree) == {"request": 15, "orphan": 1, "request/query": 7, "request/render": 2}
    assert (tree["total"], parallel(tree)) == (16, {"request/query"})


def test_the_resumptions_of_a_generator_are_folded_into_one_call():
    spans = [
        SpanRecord("items", 1, n, None, n, n + 1, {"timers.resumed": n > 1}) for n in (1, 2, 3)
    ]
    assert counts(documents_of(spans)[0]) == {"items": 1}


def test_spans_in_a_circle_are_refused(cli):
    assert "own ancestors" in cli("show", otlp((1, 2, "a", 0, 1), (2, 1, "b", 0, 1))).stderr


@given(
    st.lists(st.tuples(st.integers(0, 50), st.sampled_from("abc"), st.integers(0, 9)), min_size=1)
)
def test_folding_keeps_every_span_and_second(spans):
    trace = otlp(*[(n, up % n, name, n, n + s) for n, (up, name, s) in enumerate(spans, 1)])
    (tree,) = parse(json.dumps(trace).encode())
    assert sum(counts(tree).values()) == len(spans)
    assert sum(totals(tree).values()) == sum(seconds for _, _, seconds in spans)


@pytest.mark.parametrize("collector", ["http/protobuf", "grpc"], indirect=True)
def test_send_prints_a_trace_id_for_each_file(cli, programs, collector):
    lines = programs.command("send", *OWN, **collector.variables).quiet().stdout.splitlines()
    assert [line.split()[0] for line in lines] == list(
        dict.fromkeys(s.trace for s in collector.spans)
    )
    assert b"EXAMPLE" not in as_lines(collector)
    last = root_of([s for s in of_kind(collector.spans, "profile") if s.trace in lines[-1]])
    assert last.attributes["timers.start_time"] == "2020-09-13T12:26:40+00:00"
    assert [counts(tree) for tree in parse(as_lines(collector))] == [
        counts(expected(f)) for f in OWN
    ]


@pytest.mark.parametrize("status", [404, 503])
def test_send_fails_if_delivery_does(programs, collector, status):
    collector.behaviour = status
    result = programs.command("send", OWN[0], "--endpoint", collector.url)
    (line,) = result.warnings
    assert (result.status, result.stdout, f"not delivered to {collector.url}" in line) == (
        1,
        "",
        True,
    )


def test_send_refuses_a_bad_endpoint(programs):
    result = programs.command("send", OWN[0], "--endpoint", "nowhere")
    assert (result.status, "bad endpoint 'nowhere'" in result.stderr) == (2, True)
