"""When telemetry fails, the program's output and status do not change, and one line says so."""

import os
import re
import stat

import pytest

from support.programs import posix_only, wait_for
from support.spans import assert_profile_equals, of_kind, timeline
from support.trees import counts

PROGRAM = """
    with hierarchical_timer("step"):
        print("result")
    sys.exit(5)
"""
both_protocols = pytest.mark.parametrize("collector", ["http/protobuf", "grpc"], indirect=True)


def only_warning(result):
    assert (result.status, result.stdout) == (5, "result\n")
    (warning,) = result.warnings
    assert warning.startswith("otel-timers: ")
    return warning


@both_protocols
@pytest.mark.parametrize(
    ("behaviour", "cause"),
    [("refuse", "refused|unavailable"), ("hang", "no answer"), (503, "unavailable")],
)
def test_a_broken_collector(programs, collector, behaviour, cause):
    collector.behaviour = behaviour
    if behaviour == "refuse":
        collector.stop()
    # With no limit on an export, only our deadline can end this. benchmarks/exit.py times it.
    result = programs.run(PROGRAM, OTEL_EXPORTER_OTLP_TIMEOUT=0, **collector.variables)
    warning = only_warning(result)
    assert f"4 of 4 spans were not delivered to {collector.url}" in warning
    assert re.search(cause, warning.lower())
    assert counts(programs.tree()) == {"step": 1}


@both_protocols
def test_a_collector_that_restarts_loses_nothing(programs, collector):
    source = """
        for name in sys.stdin:
            with hierarchical_timer(name.strip()):
                time.sleep(0.5)
            print("done")
    """
    process = programs.start(source, OTEL_BSP_SCHEDULE_DELAY=20, **collector.variables)

    def step(name):
        print(name, file=process.stdin, flush=True)
        process.stdout.readline()

    step("before")
    wait_for(lambda: collector.spans)
    collector.stop()
    step("during")
    step("during")
    collector.start()
    programs.finish(process, "after\n").quiet()
    assert set(dict(timeline(collector.spans))) == {"", "before", "during", "after"}
    assert len(of_kind(collector.spans, "profile")) == 4


def test_an_unwritable_path(programs, collector):
    (programs.folder / "file").touch()
    path = programs.folder / "file" / "timers.json"
    result = programs.run(PROGRAM, OTEL_TIMERS_JSON=path, **collector.variables)
    assert str(path) in only_warning(result)
    assert len(timeline(collector.spans)) == 2


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_device_is_not_replaced(programs):
    programs.json.symlink_to("/dev/full")
    assert "No space left" in only_warning(programs.run(PROGRAM, OTEL_TIMERS_SAVE_INTERVAL=1))
    assert stat.S_ISCHR(os.stat("/dev/full").st_mode)


@posix_only
def test_a_disk_that_fills_up_keeps_the_previous_file(programs):
    programs.json.write_text("previous")
    limit = "\n    import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert "too large" in only_warning(programs.run(limit + PROGRAM))
    assert programs.json.read_text() == "previous"
    assert sorted(os.listdir(programs.folder)) == ["program.py", "timers.json"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OTEL_TIMERS_SPANS", "some"),
        ("OTEL_TIMERS_MAX_SPANS", "-1"),
        ("OTEL_TIMERS_SAVE_INTERVAL", "1m"),
        ("OTEL_TIMERS_PROFILE_INTERVAL", "nan"),
        ("OTEL_TIMERS_SHUTDOWN_TIMEOUT", "-3"),
        ("OTEL_TIMERS_REPORT", "maybe"),
        ("OTEL_TRACES_EXPORTER", "pigeon"),
        ("OTEL_METRICS_EXPORTER", "pigeon"),
        ("OTEL_METRIC_EXPORT_INTERVAL", "abc"),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "not a url"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/xml"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "s3cr3t"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "abc"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "zip"),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", "missing.pem"),
        ("OTEL_EXPORTER_OTLP_INSECURE", "abc"),
        ("OTEL_RESOURCE_ATTRIBUTES", "abc"),
        ("OTEL_TRACES_SAMPLER", "abc"),
        ("OTEL_TRACES_SAMPLER_ARG", "7"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "0"),
        ("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "abc"),
        ("OTEL_BSP_SCHEDULE_DELAY", "abc"),
        ("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "abc"),
        ("OTEL_SDK_DISABLED", "abc"),
        ("TRACEPARENT", "abc"),
    ],
)
def test_a_bad_value_gives_one_warning_and_the_default(programs, collector, name, value):
    sampler = {"OTEL_TRACES_SAMPLER": "traceidratio", "OTEL_TRACES_SAMPLER_ARG": "1"}
    warning = only_warning(programs.run(PROGRAM, **collector.variables | sampler | {name: value}))
    assert name in warning
    assert "s3cr3t" not in warning
    assert_profile_equals(collector.spans, programs.tree())


def test_a_bad_path_template_names_the_placeholders(programs):
    assert "{run_id}" in only_warning(programs.run(PROGRAM, OTEL_TIMERS_JSON="{run}.json"))


def test_a_missing_exporter_names_both_extras(programs, collector):
    hide = "import sys; sys.modules['opentelemetry.exporter.otlp'] = None\n"
    programs.write("", "sitecustomize.py", prelude=hide)
    warning = only_warning(programs.run(PROGRAM, PYTHONPATH=programs.folder, **collector.variables))
    assert "otel-timers[otlp]" in warning
    assert "otel-timers[mlagents]" in warning
    assert counts(programs.tree()) == {"step": 1}
