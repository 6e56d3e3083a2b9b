import json
import os
import socket
import ssl
import sys

import trustme

from support.collector import Collector
from support.programs import posix_only
from support.spans import timeline
from support.trees import counts

STEP = "with hierarchical_timer('step'): pass"


def test_with_nothing_set_the_library_leaves_no_mark(programs):
    source = """
        import _thread, os, signal, sys
        events, environment = set(), dict(os.environ)
        sys.addaudithook(lambda event, _: events.add(event))
        import otel_timers
        with otel_timers.hierarchical_timer("step"):
            pass
        otel_timers.shutdown()
        assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
        assert (_thread._count(), dict(os.environ)) == (0, environment)
        assert not events & {"socket.connect", "subprocess.Popen", "tempfile.mkdtemp"}
        assert not {"rich", "opentelemetry"} & set(sys.modules)
    """
    name = programs.write(source, prelude="")
    empty = dict.fromkeys(["OTEL_TIMERS_JSON", "OTEL_TIMERS_SPANS", "OTEL_TRACES_EXPORTER"], "")
    programs.finish(programs.launch([sys.executable, name], **empty)).quiet()
    assert os.listdir(programs.folder) == ["program.py"]


@posix_only
def test_exporting_is_invisible_to_the_program(programs, collector):
    source = """
        import logging
        logging.basicConfig(level=logging.DEBUG)
        with hierarchical_timer("step"):
            time.sleep(0.2)
        assert threading.enumerate() == [threading.main_thread()]
        assert not {"grpc", "google.protobuf", "requests"} & set(sys.modules)
        try:
            os.wait()
        except ChildProcessError:
            print("no children")
    """
    result = programs.run(source, OTEL_BSP_SCHEDULE_DELAY=10, **collector.variables)
    assert result.quiet().stdout == "no children\n"
    assert len(timeline(collector.spans)) == 2


def test_the_path_takes_placeholders_and_is_fixed_at_the_start(programs):
    source = f"os.chdir(os.environ['TMPDIR']); print(os.getpid())\n{STEP}"
    template = "out/{run_id}/{host}-{rank}-{pid}.json"
    pid = programs.run(source, "--run-id=x", OTEL_TIMERS_JSON=template).quiet().stdout.strip()
    stem = f"{socket.gethostname()}-0-{pid}"
    assert sorted(os.listdir(programs.folder / "out" / "x")) == [f"{stem}.history", f"{stem}.json"]


def test_the_default_run_id_is_the_programs_name_and_start_time_made_unique(programs):
    source = f"{STEP}\nshutdown(); configure()\n{STEP}"  # two runs within a second
    programs.run(source, OTEL_TIMERS_JSON="{run_id}.json").quiet()
    assert len(list(programs.folder.glob("program-????????-??????-??????.json"))) == 2


def test_configure_wins_over_the_environment(programs, collector):
    source = f"configure(json='{{run_id}}.json', run_id='mine', spans='none')\n{STEP}"
    programs.run(source, OTEL_TIMERS_RUN_ID="theirs", **collector.variables).quiet()
    assert counts(json.loads((programs.folder / "mine.json").read_text())) == {"step": 1}
    assert not programs.json.exists()
    ((_, root),) = timeline(collector.spans)
    assert root.attributes["timers.run_id"] == "mine"


def test_configure_warns_of_a_bad_value_and_keeps_the_rest(programs):
    result = programs.run(
        f"configure(json='timers.json', max_spans='x')\n{STEP}", OTEL_TIMERS_JSON=""
    )
    assert result.warnings == [
        "otel-timers: ignoring max_spans='x': expected a whole number, 0 or more"
    ]
    assert counts(programs.tree()) == {"step": 1}


def test_variables_set_between_import_and_the_first_timer_count(programs):
    source = f"os.environ['OTEL_TIMERS_JSON'] = 'timers.json'\n{STEP}"
    programs.run(source, OTEL_TIMERS_JSON=None).quiet()
    assert counts(programs.tree()) == {"step": 1}


def test_configure_after_shutdown_starts_a_new_run(programs):
    programs.run(
        f"{STEP}\nshutdown(); reset_timers(); configure(json='second.json')\n{STEP}"
    ).quiet()
    second = json.loads((programs.folder / "second.json").read_text())
    assert counts(programs.tree()) == counts(second) == {"step": 1}


def test_tls_with_a_private_authority(programs):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(programs.folder / "ca.pem")
    collector = Collector(tls=context)
    try:
        programs.run(STEP, OTEL_EXPORTER_OTLP_CERTIFICATE="ca.pem", **collector.variables).quiet()
    finally:
        collector.stop()
    assert len(timeline(collector.spans)) == 2
