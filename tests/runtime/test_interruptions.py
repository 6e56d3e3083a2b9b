"""What the program's signal handler raises in the middle of our work still reaches the program."""

import pytest

from otel_timers.core import IS_NATIVE
from support.programs import posix_only
from support.spans import assert_profile_equals
from support.trees import counts

each_handler = pytest.mark.parametrize(
    "handler", ["time_out", "lambda *arguments: time_out(*arguments)", "signal.default_int_handler"]
)

PROGRAM = """
    def time_out(number, frame):
        raise TimeoutError

    def interrupt_once(pending=[signal.SIGINT]):
        if pending:
            signal.raise_signal(pending.pop())

    def on_entering(name):
        get_timer_tree()  # starts the run
        sys.setprofile(lambda frame, *_: frame.f_code.co_name == name and interrupt_once())

    signal.signal(signal.SIGINT, {handler})
    {arrange}
    try:
        {work}
    except (TimeoutError, KeyboardInterrupt):
        print("caught")
    with hierarchical_timer("next"):
        pass
"""

# The first Python function that runs as a timer with a span closes.
AT_EXIT = f"on_entering({'_close' if IS_NATIVE else '__exit__'!r})"


def interrupted(programs, collector, handler, arrange, work="with hierarchical_timer('a'): pass"):
    source = PROGRAM.format(handler=handler, arrange=arrange, work=work)
    assert programs.run(source, **collector.variables).quiet().stdout == "caught\n"
    assert_profile_equals(collector.spans, programs.tree())
    return counts(programs.tree())


@each_handler
@pytest.mark.parametrize("function", ["on_start", "on_end", "to_record"])
def test_while_a_span_is_made(programs, collector, handler, function):
    arrange = f"on_entering({function!r})"
    assert interrupted(programs, collector, handler, arrange) == {"a": 1, "next": 1}


@each_handler
def test_while_the_run_starts(programs, collector, handler):
    arrange = "sys.addaudithook(lambda event, _: event == 'subprocess.Popen' and interrupt_once())"
    assert interrupted(programs, collector, handler, arrange) == {"next": 1}


@each_handler
def test_as_a_timed_function_returns(programs, collector, handler):
    found = interrupted(programs, collector, handler, AT_EXIT, "timed(int)()")
    assert found == {"int": 1, "next": 1}


@each_handler
def test_as_a_block_ends_inside_another(programs, collector, handler):
    work = "with hierarchical_timer('a'), hierarchical_timer('b'): pass"
    interrupted(programs, collector, handler, AT_EXIT, work)
    outer = programs.tree()["children"]["a"]
    assert outer["children"]["b"]["total"] <= outer["total"]


def test_during_the_exit_hook_it_is_one_warning(programs, collector):
    source = PROGRAM.format(handler="time_out", arrange="on_entering('_deliver')", work="pass")
    result = programs.run(source, **collector.variables)
    assert (result.status, counts(programs.tree())) == (0, {"next": 1})
    assert result.warnings == [
        "otel-timers: a signal handler cut the last export short: TimeoutError"
    ]


@posix_only
def test_at_any_point_of_a_timed_function_no_timer_stays_open(programs):
    source = """
        def time_out(number, frame):
            raise TimeoutError

        signal.signal(signal.SIGALRM, time_out)
        leaf = timed(int)
        for _ in range(10):
            leaf()
        for _ in range(300):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.0004)
                while True:
                    leaf()
            except TimeoutError:
                assert len(get_timer_stack_for_thread(threading.current_thread()).stack) == 1
    """
    programs.run(source, OTEL_TIMERS_JSON=None).quiet()
