"""Program, then a Collector with our configuration, then Jaeger, read back through its API."""

import json
import re
import sys

import pytest

from support.files import SAMPLES, expected
from support.programs import PROJECT, wait_for
from support.spans import assert_profile_equals, of_kind, timeline

pytestmark = pytest.mark.real


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_the_example_arrives_whole(programs, jaeger, protocol):
    variables = {"OTEL_TIMERS_JSON": programs.json, "OTEL_TIMERS_RUN_ID": protocol}
    command = [sys.executable, PROJECT / "examples" / "train.py"]
    programs.finish(programs.launch(command, **variables, **jaeger.variables(protocol))).quiet()
    spans = jaeger.spans_of_run("train", protocol)
    assert_profile_equals(spans, programs.tree())
    stalls = [p for p, span in timeline(spans) if span.name == "physics" and span.seconds >= 0.08]
    assert "train/advance/step_environment/physics" in stalls
    for trace in {span.trace for span in spans}:
        assert not any(
            s["warnings"] for s in json.loads(jaeger.download(trace))["data"][0]["spans"]
        )


def test_ranks_with_one_traceparent_land_in_one_trace(programs, jaeger):
    job = {
        "TRACEPARENT": f"00-{'5e' * 16}-{'7a' * 8}-01",
        "OTEL_TIMERS_RUN_ID": "job",
        "OTEL_TIMERS_JSON": "job.json",
        "WORLD_SIZE": 3,
        **jaeger.variables(),
    }
    command = [sys.executable, programs.write("with hierarchical_timer('step'): pass")]
    ranks = [{"RANK": 0}, {"RANK": 1}, {"SLURM_PROCID": 2}]
    for process in [programs.launch(command, **job, **rank) for rank in ranks]:
        programs.finish(process).quiet()
    steps = [
        s for s in of_kind(jaeger.spans_of_run("program", "job", 4), "call") if s.name == "step"
    ]
    assert sorted((s.trace, s.resource["timers.rank"]) for s in steps) == [
        ("5e" * 16, n) for n in range(3)
    ]
    assert all(span.resource["host.name"] for span in steps)
    assert len(list(programs.folder.glob("job.rank?.json"))) == 3


def test_metrics_come_out_of_the_collector(programs, jaeger):
    source = "for _ in range(7):\n    with hierarchical_timer('metered'): pass"
    programs.run(source, OTEL_METRICS_EXPORTER="otlp", **jaeger.variables()).quiet()
    line = r'timers_count_total\{.*timers_path="metered".*\} (\d+)'
    found = wait_for(lambda: re.search(line, jaeger.get("/metrics", "COLLECTOR_METRICS_ADDRESS")))
    assert found[1] == "7"


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.name)
def test_a_sent_file_is_found_and_comes_back_the_same(programs, jaeger, path):
    trace_id = programs.command("send", path, **jaeger.variables()).quiet().stdout.split()[0]
    download = jaeger.download(trace_id)
    assert trace_id.lstrip("0") in [found.lstrip("0") for found in jaeger.search("otel-timers")]
    assert "EXAMPLE" not in download
    original = expected(path)
    if "EXAMPLE" in (arguments := original.get("metadata", {}).get("command_line_arguments", "")):
        secret = r"(-accessToken|-hubSessionId|-licensingIpc) .*?(?= -|$)"
        original["metadata"]["command_line_arguments"] = re.sub(secret, r"\1 ***", arguments)
    for content in (download, jaeger.get(f"/api/v3/traces/{trace_id}")):
        result = programs.command("convert", "-", "--to", "timers", stdin=content)
        assert json.loads(result.quiet().stdout) == original
