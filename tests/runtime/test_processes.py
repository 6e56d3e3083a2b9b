import json
import os
import signal

import pytest

from support.programs import START_METHODS, posix_only
from support.spans import assert_profile_equals, timeline
from support.trees import counts, parallel

start_methods = pytest.mark.parametrize("method", START_METHODS)


def program(main):
    return f"""
        import multiprocessing, subprocess
        from concurrent.futures import ProcessPoolExecutor

        @timed
        def work(_=None):
            set_gauge("load", 1)

        def work_and_report(reset):
            work()
            root = get_timer_root()
            if reset:
                reset_timers()
            return root

        def crash(how):
            work()
            time.sleep(0.5)
            exec(how)

        def run(target, *arguments):
            process = context.Process(target=target, args=arguments)
            process.start(), process.join()
            return process.exitcode

        if __name__ == "__main__":
            context = multiprocessing.get_context(sys.argv[1])
            with hierarchical_timer("main") as node:
                {main}
    """


@start_methods
@pytest.mark.parametrize(
    "main",
    [
        "[run(work) for _ in range(4)]",
        "with context.Pool(2) as pool: pool.map(work, range(4), 1)",
        "with context.Pool(2, maxtasksperchild=1) as pool: pool.map(work, range(4), 1)",
        "pool = context.Pool(2); pool.map(work, range(4), 1)",
        "with ProcessPoolExecutor(2, context) as pool: list(pool.map(work, range(4)))",
    ],
)
def test_workers_join_the_tree_and_the_timeline(programs, collector, method, main):
    programs.run(program(main), method, **collector.variables).quiet()
    tree = programs.tree()
    assert set(counts(tree)) == {"main", "processes", "processes/work"}
    assert (counts(tree)["processes/work"], tree["gauges"]["load"]["count"]) == (4, 4)
    assert parallel(tree) == {"processes", "processes/work"}
    assert set(dict(timeline(collector.spans))) == {"", "main", "worker", "worker/work"}
    assert_profile_equals(collector.spans, tree)
    assert [path.name for path in programs.folder.glob("*.json")] == ["timers.json"]


@start_methods
@pytest.mark.parametrize("reset", [True, False])
def test_a_worker_merged_by_hand_is_not_counted_again(programs, method, reset):
    main = f"with context.Pool(1) as pool: node.merge(pool.apply(work_and_report, [{reset}]), 'w')"
    programs.run(program(main), method).quiet()
    assert counts(programs.tree()) == {"main": 1, "main/w": 1, "main/w/work": 1}


@start_methods
def test_a_root_that_was_sent_but_never_merged_still_counts(programs, method):
    main = "with context.Pool(1) as pool: pool.apply(work_and_report, [False])"
    programs.run(program(main), method).quiet()
    assert counts(programs.tree())["processes/work"] == 1


@start_methods
def test_workers_follow_configure(programs, method):
    main = "configure(json='timers.json'); run(work)"
    programs.run(program(main), method, OTEL_TIMERS_JSON=None).quiet()
    assert counts(programs.tree())["processes/work"] == 1


def test_a_path_with_the_pid_gives_workers_files_too(programs):
    programs.run(program("run(work)"), "spawn", OTEL_TIMERS_JSON="{pid}.json").quiet()
    trees = [counts(json.loads(path.read_text())) for path in programs.folder.glob("*.json")]
    assert sorted(trees, key=len) == [{"work": 1}, {"main": 1, "processes": 1, "processes/work": 1}]


@start_methods
def test_a_worker_that_raises_is_counted(programs, collector, method):
    result = programs.run(program("print(run(crash, '1 / 0'))"), method, **collector.variables)
    assert (result.status, result.stdout) == (0, "1\n")
    assert result.warnings[-1].startswith("ZeroDivisionError")
    assert "otel-timers: " not in result.stderr
    assert counts(programs.tree())["processes/work"] == 1


@start_methods
def test_a_killed_worker_counts_up_to_its_last_save(programs, collector, method):
    quick = {"OTEL_TIMERS_SAVE_INTERVAL": 20, "OTEL_BSP_SCHEDULE_DELAY": 20}
    source = program("print(run(crash, 'os._exit(9)'))")
    result = programs.run(source, method, **quick, **collector.variables)
    (warning,) = result.warnings
    assert (result.status, result.stdout, "last save" in warning) == (0, "9\n", True)
    assert counts(programs.tree())["processes/work"] == 1
    assert "worker/work" in dict(timeline(collector.spans))


@posix_only
def test_pools_ended_at_once_neither_hang_nor_kill_their_parent(programs):
    main = "[context.Pool(3).terminate() for _ in range(30)]; print('alive')"
    assert programs.run(program(main), "fork").quiet().stdout == "alive\n"


@posix_only
@pytest.mark.parametrize("collector", ["http/protobuf", "grpc"], indirect=True)
def test_a_fork_during_an_export(programs, collector):
    source = """
        with hierarchical_timer("first"):
            pass
        with hierarchical_timer("main"):
            input()
            if child := os.fork():
                print(os.waitpid(child, 0)[1])
            else:
                with hierarchical_timer("child"):
                    pass
    """
    collector.behaviour = "hang"
    process = programs.start(source, OTEL_BSP_SCHEDULE_DELAY=10, **collector.variables)
    assert collector.contacted.wait(60)
    result = programs.finish(process, "\n")
    (warning,) = result.warnings
    assert (result.status, result.stdout, "not delivered" in warning) == (0, "0\n", True)
    assert counts(programs.tree()) == {"first": 1, "main": 1, "processes": 1, "processes/child": 1}


@posix_only
def test_a_child_that_outlives_its_parent_writes_a_file_of_its_own(programs, collector):
    source = """
        with hierarchical_timer("parent"):
            parent = os.getpid()
        if not os.fork():
            while os.getppid() == parent:
                time.sleep(0.01)
            with hierarchical_timer("daemon"):
                print(os.getpid())
    """
    pid = programs.run(source, **collector.variables).quiet().stdout.strip()
    assert counts(programs.tree()) == {"parent": 1}
    assert counts(json.loads((programs.folder / f"timers.{pid}.json").read_text())) == {"daemon": 1}
    assert "worker/daemon" in dict(timeline(collector.spans))


def test_a_subprocess_is_a_worker_unless_it_has_a_run_id_of_its_own(programs):
    child = programs.write("with hierarchical_timer('child'): pass", "child.py")
    main = f"[subprocess.run([sys.executable, '{child}', *a]) for a in ([], ['--run-id=other'])]"
    programs.run(program(main), "spawn", OTEL_TIMERS_RUN_ID=None).quiet()
    assert counts(programs.tree())["processes/child"] == 1
    (other,) = programs.folder.glob("timers.*.json")
    assert counts(json.loads(other.read_text())) == {"child": 1}


@posix_only
def test_sigterm_to_the_whole_job_keeps_the_workers_time(programs, collector):
    main = "run(crash, 'print(\"ready\"); time.sleep(100)')"
    process = programs.start(program(main), "fork", **collector.variables)
    assert process.stdout.readline() == "ready\n"
    os.killpg(process.pid, signal.SIGTERM)
    result = programs.finish(process)
    assert (result.status, result.stderr) == (-signal.SIGTERM, "")
    assert counts(programs.tree())["processes/work"] == 1
    assert "worker/work" in dict(timeline(collector.spans))


def test_ranks_under_a_launcher_share_its_trace_and_get_a_file_each(programs, collector):
    child = programs.write("with hierarchical_timer('step'): pass", "child.py")
    start = f"subprocess.run([sys.executable, '{child}'], env=os.environ | {{'RANK': rank}})"
    programs.run(program(f"for rank in '01': {start}"), "spawn", **collector.variables).quiet()
    assert {"rank 0/step", "rank 1/step"} <= set(dict(timeline(collector.spans)))
    assert len({span.attributes["timers.run_id"] for span in collector.spans}) == 1
    files = sorted(path.name for path in programs.folder.glob("*.json"))
    assert files == ["timers.json", "timers.rank0.json", "timers.rank1.json"]


@posix_only
@pytest.mark.parametrize("results", ["pool.imap_unordered", "pool.map"])
def test_short_workers_merged_by_hand_leave_nothing_behind(programs, results):
    source = f"""
        import gc, multiprocessing

        def work(_):
            with hierarchical_timer("work"):
                set_gauge("never merged", 1)
            return get_timer_root()

        with hierarchical_timer("workers") as node:
            pool = multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1)
            for root in {results}(work, range(60), 1):
                node.merge(root, "worker_root")
            pool.close(), pool.join()
        while sum(type(item).__name__ == "Account" for item in gc.get_objects()) > 5:
            gc.collect(), time.sleep(0.05)
    """
    programs.finish(programs.start(source, OTEL_TIMERS_HISTORY_INTERVAL=20), seconds=60).quiet()
    assert counts(programs.tree()) == {
        "workers": 1,
        "workers/worker_root": 60,
        "workers/worker_root/work": 60,
    }
    assert programs.tree()["gauges"]["never merged"]["count"] == 60
