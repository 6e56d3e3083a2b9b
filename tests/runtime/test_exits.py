"""However the program ends, the hook has run and the exit status is the program's."""

import json
import os
import signal

import pytest

from support.programs import posix_only, wait_for
from support.spans import assert_profile_equals, timeline
from support.trees import counts

WAITING = """
    with hierarchical_timer("main"), hierarchical_timer("step"):
        print("ready")
        {}
    print("went on")
"""


def assert_finished(programs, collector):
    assert counts(programs.tree()) == {"main": 1, "main/step": 1}
    assert sorted(dict(timeline(collector.spans))) == ["", "main", "main/step"]
    assert_profile_equals(collector.spans, programs.tree())
    assert os.listdir(programs.temporary) == []


def signalled(programs, source, number=signal.SIGTERM, **variables):
    process = programs.start(source, **variables)
    assert process.stdout.readline() == "ready\n"
    process.send_signal(number)
    process.wait(120)
    return programs.finish(process)


@pytest.mark.parametrize(
    ("ending", "status", "failed"),
    [
        ("pass", 0, False),
        ("raise KeyError('x')", 1, True),
        ("sys.exit(7)", 7, False),
        ("shutdown(); shutdown()", 0, False),
    ],
)
def test_the_hook_runs_once_on_each_ending(programs, collector, ending, status, failed):
    source = WAITING.format(f"time.sleep(0.05); {ending}")
    result = programs.run(source, **collector.variables)
    assert (result.status, "otel_timers" in result.stderr) == (status, False)
    assert_finished(programs, collector)
    assert programs.tree()["children"]["main"]["total"] >= 0.05
    assert {span.failed for _, span in timeline(collector.spans)} == {failed}


def test_timers_never_closed_end_innermost_first(programs, collector):
    source = "hierarchical_timer('main').__enter__(); hierarchical_timer('step').__enter__()"
    programs.run(source, **collector.variables).quiet()
    assert_finished(programs, collector)
    spans = dict(timeline(collector.spans))
    assert spans["main/step"].attributes["timers.unfinished"] is True
    order = [span.name for _, span in timeline(collector.spans)]
    assert order.index("step") < order.index("main")


@posix_only
@pytest.mark.parametrize("report", ["false", "true"])
def test_ctrl_c(programs, collector, report):
    source = "signal.signal(signal.SIGINT, signal.default_int_handler)\nif True:"
    source += WAITING.format("time.sleep(100)")
    result = signalled(
        programs, source, signal.SIGINT, OTEL_TIMERS_REPORT=report, **collector.variables
    )
    assert result.status == -signal.SIGINT
    assert_finished(programs, collector)


@posix_only
@pytest.mark.parametrize(
    "waiting",
    [
        "time.sleep(1000)",
        "while True: pass",
        # Native code that never returns to the interpreter, as a hung collective does not.
        "import hashlib; hashlib.pbkdf2_hmac('sha256', b'a', b'b', 2**31 - 1)",
    ],
)
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_finishes_the_run_and_still_kills(programs, collector, waiting, name):
    number = getattr(signal, name)
    source = f"\n    signal.signal({number}, signal.SIG_DFL)" + WAITING.format(
        waiting
    )  # under nohup too
    result = signalled(programs, source, number, **collector.variables)
    assert (result.status, result.stdout, result.stderr) == (-number, "", "")
    assert_finished(programs, collector)


@posix_only
def test_sigterm_in_the_middle_of_making_spans(programs, collector):
    source = WAITING.format("while True: hierarchical_timer('busy')(int)()")
    result = signalled(programs, source, OTEL_TIMERS_SPANS="all", **collector.variables)
    assert result.status == -signal.SIGTERM
    assert_profile_equals(collector.spans, programs.tree())


@posix_only
def test_sigterm_during_the_hook(programs, collector):
    collector.behaviour = "hang"
    process = programs.start(WAITING.format("pass"), **collector.variables)
    collector.contacted.wait(60)
    process.terminate()
    assert programs.finish(process).status in (0, -signal.SIGTERM)
    assert counts(programs.tree()) == {"main": 1, "main/step": 1}


@posix_only
@pytest.mark.parametrize(
    ("handler", "status", "output"),
    [("sys.exit(3)", 3, ""), ("stop.set()", 0, "went on\n"), ("os._exit(4)", 4, "")],
)
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_the_programs_own_handler_decides(programs, handler, status, output, name):
    source = f"""
    stop = threading.Event()
    signal.signal(signal.{name}, lambda *_: {handler})
    """ + WAITING.format("while not stop.is_set(): time.sleep(0.01)")
    result = signalled(programs, source, getattr(signal, name))
    assert (result.status, result.stdout, result.stderr) == (status, output, "")
    assert counts(programs.tree()) == {"main": 1, "main/step": 1}


@posix_only
def test_a_later_handler_that_calls_ours_is_not_killed_by_it(programs):
    source = """
        def handle(*arguments):
            if callable(previous):
                previous(*arguments)
            print("handled")

        with hierarchical_timer("main"):
            previous = signal.signal(signal.SIGTERM, handle)
            signal.raise_signal(signal.SIGTERM)
    """
    assert programs.run(source).quiet().stdout == "handled\n"


NATIVE_HANDLER = """
    import ctypes

    libc = ctypes.CDLL(None)
    libc.signal(signal.SIGTERM, libc._exit)  # so the status is 15, where the default gives -15
"""


@posix_only
@pytest.mark.parametrize("beneath", ["signal.SIG_DFL", "print"])
def test_a_handler_installed_by_native_code_stays(programs, beneath):
    source = f"\n    signal.signal(signal.SIGTERM, {beneath})" + NATIVE_HANDLER
    result = signalled(programs, source + WAITING.format("time.sleep(30)"))
    assert (result.status, result.stdout, result.stderr) == (signal.SIGTERM, "", "")


@posix_only
def test_a_forked_child_inherits_a_native_handler(programs):
    source = """
    if os.fork() == 0:
        signal.raise_signal(signal.SIGTERM)
    print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert programs.run(NATIVE_HANDLER + source).quiet().stdout == "15\n"


@posix_only
def test_another_handlers_exception_does_not_cut_the_hook_short(programs, collector):
    collector.behaviour = "hang"
    source = "\n    signal.signal(signal.SIGWINCH, lambda *_: 1 / 0)"
    source += WAITING.format("time.sleep(100)")
    variables = collector.variables | {"OTEL_TIMERS_SHUTDOWN_TIMEOUT": 2000}
    process = programs.start(source, **variables)
    assert process.stdout.readline() == "ready\n"
    process.terminate()
    wait_for(programs.json.exists)
    process.send_signal(signal.SIGWINCH)
    result = programs.finish(process)
    (warning,) = result.warnings
    assert "not delivered" in warning
    assert result.status == -signal.SIGTERM


@posix_only
def test_after_sigkill_the_last_save_holds_the_open_timers(programs):
    process = programs.start(WAITING.format("time.sleep(100)"), OTEL_TIMERS_SAVE_INTERVAL=1)

    def saved_seconds():  # fails on any read of half a file
        tree = json.loads(programs.json.read_text()) if programs.json.exists() else {}
        return tree.get("children", {}).get("main", {}).get("total", 0)

    wait_for(lambda: saved_seconds() > 0.3)
    process.kill()
    process.wait()
    assert counts(programs.tree()) == {"main": 1, "main/step": 1}
    assert saved_seconds() > 0.3


def test_a_save_racing_with_timers_never_miscounts(programs):
    source = """
        from otel_timers.timers.reading import read_tree

        stack, done = TimerStack(), threading.Event()

        def work():
            while not done.is_set():
                started[0] += 1
                with hierarchical_timer("step", stack):
                    entered[0] += 1

        started, entered = [0], [0]
        sys.setswitchinterval(1e-6)
        threading.Thread(target=work).start()
        try:
            for _ in range(5000):
                least = entered[0]
                count = sum(row[3] for row in read_tree(stack, time.perf_counter())[1:])
                assert least <= count <= started[0]
        finally:
            done.set()
    """
    programs.run(source).quiet()
