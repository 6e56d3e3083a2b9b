"""Ways in which a program could tell that the timers were swapped."""

import pytest

from support.programs import posix_only
from support.spans import of_kind, root_of
from support.trees import counts


def under_run(programs, source):
    return programs.command("run", programs.write(source, prelude=""), OTEL_TIMERS_REPORT="false")


def test_a_test_can_patch_the_threads_stack(programs):
    source = """
        from unittest import mock
        from mlagents_envs import timers

        def work():
            for _ in range(10):
                with timers.hierarchical_timer("top"):
                    timers.timed(timers.set_gauge)("load", 1)

        work()
        own, given = timers._get_thread_timer(), timers.TimerStack()
        with mock.patch("mlagents_envs.timers._get_thread_timer", return_value=given):
            work()
            assert timers.get_timer_root() is given.root
        work()
        for stack in (own, given):
            top = stack.root.children["top"]
            print(top.children["set_gauge"].count, stack.gauges["load"].count)
    """
    assert under_run(programs, source).quiet().stdout == "20 20\n10 10\n"


def test_removing_a_threads_stack_starts_it_afresh(programs):
    source = """
        import threading
        from mlagents_envs.timers import _get_thread_timer, _thread_timer_stacks, timed

        timed(int)()
        assert dict(_thread_timer_stacks) == {threading.get_ident(): _get_thread_timer()}
        _thread_timer_stacks.clear()
        timed(str)()
        removed = _thread_timer_stacks.pop(threading.get_ident())
        timed(list)()
        print(*removed.root.children, *_get_thread_timer().root.children)
    """
    assert under_run(programs, source).quiet().stdout == "str list\n"


@posix_only
def test_a_warning_shown_once_is_not_shown_again_after_a_fork(programs):
    result = programs.run("""
        import warnings
        for _ in range(3):
            timed(warnings.warn)("only" + " once", stacklevel=2)
            os.wait() if os.fork() else os._exit(0)
    """)
    assert (result.stderr.count("only once"), "multi-threaded" in result.stderr) == (1, False)


NOTEBOOK = """
    from IPython import InteractiveShell
    InteractiveShell.instance().run_cell("misspelt")
"""
LIKE_PYTEST = """
    def test():
        try:
            raise KeyError
        except KeyError as error:
            sys.last_value = error
    test()
"""


@pytest.mark.parametrize("source", [NOTEBOOK, LIKE_PYTEST])
def test_an_error_that_the_program_survived_does_not_fail_the_run(programs, collector, source):
    variables = {"IPYTHONDIR": programs.folder, **collector.variables}
    assert programs.run(source + "    timed(int)()", **variables).status == 0
    assert counts(programs.tree()) == {"int": 1}
    assert not root_of(of_kind(collector.spans, "call")).failed


def test_variables_set_after_the_import_still_start_a_run(programs):
    source = """
        os.environ["OTEL_TIMERS_JSON"] = "timers.json"
        timed(int)()
    """
    programs.run(source, OTEL_TIMERS_JSON=None).quiet()
    assert counts(programs.tree()) == {"int": 1}


@posix_only
def test_a_signal_is_not_lost_to_one_of_our_threads_as_it_starts(programs):
    source = """
        from otel_timers.system import background

        for number in range(80):
            ready, tell = os.pipe()
            if not (pid := os.fork()):
                timed(int)()
                for _ in range(8):
                    background.start(lambda: background.sleep(100))
                os.write(tell, b"!")
                background.sleep(20)
                os._exit(0)
            os.read(ready, 1)
            time.sleep(number % 5 * 30e-6)
            started = time.monotonic()
            os.kill(pid, signal.SIGTERM)
            os.wait()
            assert time.monotonic() - started < 19
    """
    programs.run(source).quiet()
