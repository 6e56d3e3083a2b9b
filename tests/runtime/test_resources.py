"""A machine in trouble never hangs the program or changes its exit status."""

import json
import os
import shlex
import subprocess
import sys

import pytest

from otel_timers.tree.totals import MAX_GAUGES
from support.histories import counts_in_windows
from support.programs import COMMAND, START_METHODS, posix_only, root_only
from support.spans import assert_profile_equals, of_kind
from support.trees import counts

WORKERS = """
    import multiprocessing, shutil

    def work(name="work"):
        with hierarchical_timer(name):
            pass

    def run(*arguments):
        worker = multiprocessing.get_context(sys.argv[1]).Process(target=work, args=arguments)
        worker.start(), worker.join()
        assert worker.exitcode == 0

    def clean():
        for name in os.listdir(os.environ["TMPDIR"]):
            if name.startswith("otel-timers"):
                shutil.rmtree(os.path.join(os.environ["TMPDIR"], name))

    if __name__ == "__main__":
        work("main")
"""


@pytest.mark.parametrize("method", START_METHODS)
def test_a_cleaned_temporary_folder_loses_nothing(programs, method):
    programs.run(WORKERS + "        run(), clean(), run(), clean()", method).quiet()
    assert programs.trees() == {"timers.json": {"main": 1, "processes": 2, "processes/work": 2}}


@posix_only
def test_with_no_history_later_workers_get_a_new_temporary_folder(programs):
    programs.run(
        WORKERS + "        clean(), run(), run()", "fork", OTEL_TIMERS_HISTORY="none"
    ).quiet()
    assert counts(programs.tree())["processes/work"] == 2


@posix_only
@pytest.mark.parametrize("name", ["('env', 1)", "1", "None", "b'raw'", "'\\udcff'"])
def test_a_workers_odd_name_costs_nothing(programs, name):
    programs.run(WORKERS + f"        run({name}), run('1')", "fork").quiet()
    for found in (counts(programs.tree()), counts_in_windows(programs.history)):
        assert sum(count for path, count in found.items() if path.startswith("processes/")) == 2


@posix_only
def test_a_damaged_report_is_one_warning(programs):
    source = """        import glob
        (spool,) = glob.glob("timers.history/workers-*")
        open(spool + "/0.report", "w").write("{"), run()
    """
    (warning,) = programs.run(WORKERS + source, "fork").warnings
    assert "could not read a worker's report" in warning
    assert counts(programs.tree())["processes/work"] == 1


@pytest.mark.real
@root_only
@pytest.mark.parametrize("full", ["tmp", "out", "tmp out"])
def test_a_full_disk(programs, collector, full):
    """Each folder is a small file system that a mount namespace keeps to this program."""
    source = """        for folder in sys.argv[2:]:
            os.system(f"cat /dev/zero > {folder}/filler 2>/dev/null")
        run(), sys.exit(5)
    """
    (programs.folder / "out" / "used").mkdir(parents=True)  # an empty folder is left alone at first
    folders = [{"tmp": str(programs.temporary), "out": "out"}[name] for name in full.split()]
    script = "".join(f"mount -t tmpfs -o size=64k none {f}; touch {f}/used; " for f in folders)
    script += shlex.join(
        ["exec", sys.executable, programs.write(WORKERS + source), "fork", *folders]
    )
    variables = {"OTEL_TIMERS_JSON": "out/t.json", **collector.variables}
    # With this timeout, a worker that waited for room would outlast the test.
    variables["OTEL_TIMERS_SHUTDOWN_TIMEOUT"] = 1_000_000
    result = programs.finish(
        programs.launch(["unshare", "--mount", "sh", "-ec", script], **variables), seconds=60
    )
    assert result.status == 5
    assert all(line.startswith("otel-timers: ") for line in result.warnings)
    assert ("No space left" in result.stderr) == ("out" in full)
    assert ("work" in {span.name for span in of_kind(collector.spans, "profile")}) == (
        full != "tmp out"
    )


LEAK = """
    import resource
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
    leaked = []
    with hierarchical_timer("work"):
        try:
            while True:
                leaked.append(os.open(os.devnull, os.O_RDONLY))
        except OSError:
            time.sleep(0.2)
    {}
"""


@posix_only
@pytest.mark.parametrize(
    ("ending", "status"), [("sys.exit(5)", 5), ("os.kill(os.getpid(), 15); time.sleep(60)", -15)]
)
def test_no_free_descriptors(programs, collector, ending, status):
    quick = {"OTEL_TIMERS_HISTORY_INTERVAL": 10, "OTEL_TIMERS_REPORT": "true"}
    result = programs.run(LEAK.format(ending), **quick, **collector.variables)
    assert (result.status, "Traceback" in result.stderr) == (status, False)
    assert "Too many open files" in result.stderr
    assert "timers: timers.json" in result.stderr
    assert counts(programs.tree()) == counts_in_windows(programs.history) == {"work": 1}
    assert_profile_equals(collector.spans, programs.tree())


@posix_only
def test_no_free_descriptors_before_the_first_timer(programs):
    source = LEAK.format("sys.exit(5)").replace('with hierarchical_timer("work"):', "if True:")
    result = programs.run(source.replace("time.sleep(0.2)", "timed(int)()"))
    assert (result.status, counts(programs.tree())) == (5, {"int": 1})


MANY = (
    "for number in range(2000):\n    with hierarchical_timer(f'timer {number}'): pass\nsys.exit(5)"
)


@posix_only
@pytest.mark.parametrize("has_reader", [True, False])
def test_a_json_path_that_is_a_pipe_which_nobody_reads(programs, collector, has_reader):
    os.mkfifo(programs.json)
    reader = os.open(programs.json, os.O_RDONLY | os.O_NONBLOCK)
    has_reader or os.close(reader)
    result = programs.finish(programs.start(MANY, **collector.variables), seconds=60)
    has_reader and os.close(reader)
    (warning,) = result.warnings
    assert (result.status, str(programs.json) in warning) == (5, True)
    assert len(of_kind(collector.spans, "profile")) == 2001
    assert not programs.history.exists()


@posix_only
@pytest.mark.parametrize("stream", ["full", "closed", "full device"])
@pytest.mark.parametrize("logging", ["pass", "import logging; logging.basicConfig()"])
def test_output_that_nobody_reads(programs, stream, logging):
    reading, writing = os.pipe()
    if stream == "full":
        os.set_blocking(writing, False)
        os.write(writing, bytes(2**20))
        os.set_blocking(writing, True)
    elif stream == "closed":
        os.close(reading)
    elif logging == "pass" and os.path.exists("/dev/full"):
        writing = os.open("/dev/full", os.O_WRONLY)
    noisy = {
        "OTEL_TRACES_EXPORTER": "console",
        "OTEL_TIMERS_MAX_SPANS": "bad",
        "TMPDIR": str(programs.temporary),
    }
    name = programs.write(
        f"{logging}\nconfigure(spans='bad')\nwith hierarchical_timer('step'): sys.exit(5)"
    )
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONUNBUFFERED"} | noisy
    streams = {"stdout": writing, "stderr": writing}
    command = [*COMMAND, "run", name, "--run-id=x"]
    assert (
        subprocess.run(
            command, cwd=programs.folder, env=environment, timeout=60, **streams
        ).returncode
        == 5
    )
    assert programs.trees() == {"x_timers.json": {"step": 1}}


@pytest.mark.real
@pytest.mark.parametrize(
    ("stuck", "warning"),
    [
        ("timers.history", "could not write the history"),
        ("timers.json", "could not write the timers"),
    ],
)
def test_a_file_system_that_never_answers_holds_up_no_other_output(
    programs, collector, stuck, warning
):
    events = ["os.rename", *(["open", "os.listdir", "os.mkdir"] if "history" in stuck else [])]
    source = f"""
        def hang(event, arguments):
            if event in {events} and "{stuck}" in str(arguments):
                time.sleep(1000)

        sys.addaudithook(hang)
        with hierarchical_timer("step"):
            time.sleep(0.2)
        sys.exit(5)
    """
    quick = {"OTEL_TIMERS_SAVE_INTERVAL": 20, "OTEL_TIMERS_HISTORY_INTERVAL": 20}
    variables = collector.variables | quick | {"OTEL_TIMERS_SHUTDOWN_TIMEOUT": 8000}
    result = programs.finish(programs.start(source, **variables), seconds=60)
    assert (result.status, warning in result.stderr) == (5, True)
    assert {span.name for span in of_kind(collector.spans, "profile")} == {"root", "step"}
    saved = counts(programs.tree()) if "history" in stuck else counts_in_windows(programs.history)
    assert saved == {"step": 1}


WAIT_FOR_ALL = """
    with hierarchical_timer("main"):
        if not os.fork():
            os._exit(0)
        try:
            while True:
                os.wait()
        except ChildProcessError:
            print("no children")
"""


@pytest.mark.real
@root_only
def test_as_pid_1_a_loop_on_wait_ends(programs, collector):
    name = programs.write("\n    assert os.getpid() == 1" + WAIT_FOR_ALL)
    command = ["unshare", "--pid", "--fork", "--mount-proc", *COMMAND, "run", name, "--run-id=x"]
    variables = {"OTEL_METRICS_EXPORTER": "otlp", **collector.variables}
    result = programs.finish(programs.launch(command, **variables), seconds=60)
    assert (result.status, result.stdout) == (0, "no children\n")
    assert_profile_equals(
        collector.spans, json.loads((programs.folder / "x_timers.json").read_text())
    )
    assert collector.metrics


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has subreapers")
def test_as_a_subreaper_a_loop_on_wait_ends_also_after_an_export(programs, collector):
    source = """
    import ctypes
    ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)
    configure(spans="all")
    timed(int)(), input()
    """
    variables = {"OTEL_BSP_MAX_EXPORT_BATCH_SIZE": 1, **collector.variables}
    process = programs.start(source + WAIT_FOR_ALL, **variables)
    assert collector.contacted.wait(60)
    assert programs.finish(process, "\n", seconds=60).quiet().stdout == "no children\n"
    assert_profile_equals(collector.spans, programs.tree())


@pytest.mark.parametrize("in_threads", [False, True])
def test_gauge_names_without_end_go_to_an_overflow_gauge(programs, in_threads):
    source = f"""
        def fill(part):
            for number in range({MAX_GAUGES} // 2):
                set_gauge(f"episode {{part}}.{{number}}", part)

        for part in range(4):
            thread = threading.Thread(target=fill, args=[part])
            (thread.start(), thread.join()) if {in_threads} else fill(part)
    """
    result = programs.run(source)
    gauges = programs.tree()["gauges"]
    assert len(gauges) == MAX_GAUGES + 1
    assert gauges["(overflow)"] == {"value": 3, "min": 2, "max": 3, "count": MAX_GAUGES}
    (warning,) = result.warnings
    assert f"limit of {MAX_GAUGES} gauges" in warning
