import json
import threading

import numpy as np

from otel_timers import (
    TimerStack,
    add_metadata,
    get_timer_root,
    get_timer_stack_for_thread,
    get_timer_tree,
    hierarchical_timer,
    reset_timers,
    set_gauge,
    timed,
    write_timing_tree,
)
from support.trees import counts, totals


def written(folder):
    write_timing_tree(folder, "run")
    return json.loads((folder / "run_timers.json").read_text())


def test_timed_keeps_the_name_and_docstring():
    @timed
    def documented():
        """Words."""

    assert (documented.__name__, documented.__doc__) == ("documented", "Words.")


def test_a_reset_inside_a_timer_leaves_the_old_root_intact_and_the_next_timer_working(clock):
    with hierarchical_timer("outer"):
        old = get_timer_root()
        reset_timers()
        with hierarchical_timer("inside"):
            clock.advance(1)
    with hierarchical_timer("after"):
        clock.advance(2)
    assert totals(get_timer_tree()) == {"inside": 1, "after": 2}
    assert (list(old.children), old.children["outer"].total) == (["outer"], 1)


def test_a_reused_thread_id_starts_from_nothing():
    threads = [threading.Thread(target=hierarchical_timer("work")(lambda: None)) for _ in range(20)]
    for thread in threads:
        thread.start()
        thread.join()
    assert {get_timer_stack_for_thread(t).root.children["work"].count for t in threads} == {1}
    assert get_timer_stack_for_thread(threading.Thread()) is None


def test_numpy_gauges_and_odd_metadata_are_written(tmp_path, clock):
    set_gauge("float", np.float32(0.5))
    set_gauge("int", np.int64(3))
    add_metadata("path", tmp_path)
    tree = written(tmp_path)
    assert [gauge["value"] for gauge in tree["gauges"].values()] == [0.5, 3]
    assert tree["metadata"]["path"] == str(tmp_path)


def test_a_file_counts_an_open_timer_once_and_the_tree_does_not(tmp_path, clock):
    for _ in range(5):
        with hierarchical_timer("main"):
            clock.advance(1)
    with hierarchical_timer("main"):
        clock.advance(2)
        assert (counts(written(tmp_path)), totals(written(tmp_path))) == ({"main": 6}, {"main": 7})
        assert counts(get_timer_tree()) == {"main": 5}
        clock.advance(1)
    assert (counts(written(tmp_path)), totals(written(tmp_path))) == ({"main": 6}, {"main": 8})


def test_a_missing_folder_is_a_warning_that_names_the_path(tmp_path, caplog):
    write_timing_tree(tmp_path / "missing", "run")
    (message,) = caplog.messages
    assert str(tmp_path / "missing" / "run_timers.json") in message


def test_a_timer_left_open_does_not_swallow_those_after_it(tmp_path, clock):
    with hierarchical_timer("outer"):
        hierarchical_timer("leaked").__enter__()
    with hierarchical_timer("after"):
        clock.advance(1)
    assert counts(written(tmp_path)) == {"outer": 1, "after": 1, "outer/leaked": 1}


def test_a_stored_timer_keeps_its_stack_and_serves_many_threads(clock):
    given = TimerStack()
    own, other = hierarchical_timer("own"), hierarchical_timer("other", given)
    inside, leave = threading.Barrier(3), threading.Event()

    def work():
        with own:
            inside.wait(), leave.wait()
        seen.append(counts(get_timer_tree()))

    seen, workers = [], [threading.Thread(target=work) for _ in range(2)]
    for _ in range(10):
        with own, other:
            clock.advance(1)
    with own:
        [worker.start() for worker in workers]
        inside.wait()
    leave.set()
    [worker.join() for worker in workers]
    assert (counts(get_timer_tree()), seen) == ({"own": 11}, [{"own": 1}] * 2)
    assert totals(get_timer_tree(given)) == {"other": 10}


def test_a_stored_timer_can_be_entered_again_while_it_is_open(clock):
    timer = hierarchical_timer("visit")
    for _ in range(5):
        with timer, timer:
            clock.advance(1)
            with hierarchical_timer("child"), timer:
                clock.advance(2)
    assert totals(get_timer_tree()) == {
        **{"visit": 15, "visit/visit": 15},
        **{"visit/visit/child": 10, "visit/visit/child/visit": 10},
    }
    assert set(counts(get_timer_tree()).values()) == {5}
