import sys

import pytest

from support.programs import posix_only
from support.spans import assert_profile_equals, timeline
from support.trees import counts, parallel

WORK = """
    def work(calls=5):
        for _ in range(calls):
            with hierarchical_timer("work"):
                set_gauge("load", 1)

    def run(target=work):
        thread = threading.Thread(target=target)
        thread.start()
        thread.join()
        return thread

    def merge(root):
        with hierarchical_timer("merged") as node:
            node.merge(root)
"""


def test_unmerged_threads_join_the_tree_and_the_timeline(programs, collector):
    source = WORK + "    kept = run(); run(); work(1)"
    programs.run(source, **collector.variables).quiet()
    tree = programs.tree()
    assert counts(tree) == {"work": 1, "threads": 2, "threads/work": 10}
    assert parallel(tree) == {"threads", "threads/work"}
    assert tree["gauges"]["load"]["count"] == 11
    assert any("thread.name" in span.attributes for _, span in timeline(collector.spans))
    assert_profile_equals(collector.spans, tree)


@pytest.mark.parametrize("own_gauge", [0, 1])
def test_a_thread_merged_by_hand_is_not_counted_again(programs, own_gauge):
    source = f"""
    work({own_gauge})
    stack = get_timer_stack_for_thread(thread := run())
    merge(stack.root), merge_gauges(stack.gauges)
    """
    programs.run(WORK + source).quiet()
    assert "threads" not in counts(programs.tree())
    assert counts(programs.tree())["merged/work"] == 5
    assert programs.tree()["gauges"]["load"]["count"] == 5 + own_gauge


def test_only_what_a_thread_did_after_it_was_merged_is_added(programs):
    source = """
    turn = threading.Barrier(2)
    thread = threading.Thread(target=lambda: (work(), turn.wait(), turn.wait(), work(2)))
    thread.start(), turn.wait()
    merge(get_timer_stack_for_thread(thread).root)
    turn.wait()
    """
    programs.run(WORK + source).quiet()
    assert counts(programs.tree()) == {
        "merged": 1,
        "merged/work": 5,
        "threads": 1,
        "threads/work": 2,
    }


def test_a_root_merged_after_its_thread_is_forgotten_is_not_counted_again(programs):
    source = """
    roots = []
    run(lambda: (work(), roots.append(get_timer_root())))
    run(lambda: work(1))
    merge(roots[0])
    """
    programs.run(WORK + source).quiet()
    found = counts(programs.tree())
    assert (found["merged/work"], found["threads/work"]) == (5, 1)


def test_thousands_of_short_threads_leave_only_their_sum(programs, collector):
    source = """
    import gc
    for _ in range(3000):
        run()
    gc.collect()
    print(sum(isinstance(item, TimerStack) for item in gc.get_objects()))
    """
    assert int(programs.run(WORK + source, **collector.variables).quiet().stdout) < 5
    assert counts(programs.tree()) == {"threads": 3000, "threads/work": 15_000}


@posix_only
@pytest.mark.parametrize("ending", ["pass", "os.kill(os.getpid(), 15); time.sleep(100)"])
def test_gevent_greenlets_count_as_threads(programs, collector, ending):
    source = f"""
        from gevent import monkey; monkey.patch_all()
        import gevent, os, time
        from otel_timers import hierarchical_timer

        @hierarchical_timer("work")
        def work():
            time.sleep(0.01)

        work()
        gevent.joinall([gevent.spawn(work) for _ in range(5)])
        {ending}
    """
    variables = {"OTEL_TIMERS_JSON": programs.json, **collector.variables}
    process = programs.launch([sys.executable, programs.write(source, prelude="")], **variables)
    result = programs.finish(process, seconds=60)
    assert (result.status, result.stderr) == (0 if ending == "pass" else -15, "")
    assert counts(programs.tree()) == {"work": 1, "threads": 5, "threads/work": 5}
    assert_profile_equals(collector.spans, programs.tree())


@pytest.mark.parametrize(
    "look",
    [
        "TimerNode().merge(stack.root), copy.deepcopy(stack.gauges)",
        "pickle.dumps(stack), copy.deepcopy(stack), GaugeNode(0).merge(stack.gauges['load'])",
        "own = TimerStack(); own.root.merge(stack.root); merge_gauges(stack.gauges, own)",
    ],
)
def test_looking_at_a_threads_timers_does_not_take_them_out_of_the_file(programs, look):
    source = f"""
    import copy, pickle
    stack = get_timer_stack_for_thread(thread := run())
    {look}
    """
    programs.run(WORK + source).quiet()
    assert counts(programs.tree()) == {"threads": 1, "threads/work": 5}
    assert programs.tree()["gauges"]["load"]["count"] == 5
