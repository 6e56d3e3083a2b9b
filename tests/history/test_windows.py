"""Windows hold every call once, whatever the program does to its trees."""

import json
import os
import random
import shutil
import sys
from collections import Counter

import pytest

from otel_timers.history.lines import Header, State, encode_header
from otel_timers.history.reader import read_log
from otel_timers.history.writer import LogWriter
from otel_timers.system.processes import ProcessId
from otel_timers.tree.stats import Stats
from otel_timers.tree.totals import NO_TOTALS
from otel_timers.tree.windows import Share, Window, add_up
from support.histories import counts_by_worker, counts_in_windows, entries, paths_of
from support.programs import PROJECT, START_METHODS, posix_only, wait_for
from support.spans import of_kind
from support.trees import counts


def by_name(counts_by_path):
    found = Counter()
    for path, count in counts_by_path.items():
        if (name := path.split("/")[-1]).startswith("call"):
            found[name] += count
    return found


@pytest.mark.parametrize("seed", range(12))
def test_random_programs(programs, collector, seed):
    """With resets, only the windows have all calls. Without, the JSON has each once too."""
    has_resets, method = seed % 2, "spawn" if seed < 2 else START_METHODS[0]
    script = shutil.copy(PROJECT / "tests" / "support" / "random_program.py", programs.folder)
    quick = {"OTEL_TIMERS_HISTORY_INTERVAL": 10, "OTEL_TIMERS_PROFILE_INTERVAL": 50}
    variables = {"OTEL_TIMERS_JSON": programs.json, **quick, **collector.variables}
    process = programs.launch([sys.executable, script, seed, has_resets, method], **variables)
    made = Counter(json.loads(programs.finish(process).quiet().stdout))
    assert made.total() > 100
    assert by_name(counts_in_windows(programs.history)) == made
    in_traces = Counter()
    for span in of_kind(collector.spans, "window"):
        in_traces[span.name] += span.attributes["timers.count"]
    assert by_name(in_traces) == made
    if not has_resets:
        assert by_name(counts(programs.tree())) == made
        assert programs.tree()["gauges"]["load"]["count"] == made.total()


def test_an_open_timer_is_listed_and_its_time_is_spread_over_its_windows(programs):
    source = """
        def wait():
            with hierarchical_timer("queue"):
                input()

        with hierarchical_timer("train"):
            set_gauge("loss", 0.25)
            reset_timers()
            set_gauge("loss", 0.5)
            with hierarchical_timer("join"):
                thread = threading.Thread(target=wait, name="loader")
                thread.start(), thread.join()
    """
    process = programs.start(source, OTEL_TIMERS_HISTORY_INTERVAL=20)
    state = wait_for(
        lambda: [s for s in entries(programs.history, "state") if len(s["open_timers"]) == 3][5:]
    )[0]
    assert [timer[:3] for timer in state["open_timers"]] == [
        [process.pid, "MainThread", ["train"]],
        [process.pid, "MainThread", ["join"]],
        [process.pid, "loader", ["queue"]],
    ]
    programs.finish(process, "\n").quiet()
    assert counts_in_windows(programs.history) == {
        "train": 1,
        "join": 1,
        "threads": 1,
        "threads/queue": 1,
    }
    windows = entries(programs.history, "window")
    joins = [row for window in windows for row in paths_of(window).values() if row[0] == "join"]
    total = programs.tree()["children"]["join"]["total"]
    assert len(joins) > 5
    assert sum(row[1] for row in joins) == pytest.approx(total, abs=0.05)
    assert [row[3] for row in joins] == [0] * (len(joins) - 1) + [total]
    assert [w["gauges"] for w in windows if w["gauges"]][-1] == {"loss": 0.5}
    assert windows[-1]["gauges"] == {}
    assert [w["start"] for w in windows] == [0] + [w["end"] for w in windows[:-1]]
    last = entries(programs.history, "state")[-1]
    assert (last["has_ended"], last["open_timers"]) == (True, [])


@pytest.mark.parametrize("method", START_METHODS)
def test_each_workers_share_is_kept_though_it_resets_and_is_merged_by_hand(programs, method):
    source = """
        import multiprocessing

        def work(steps, roots):
            for _ in range(steps):
                with hierarchical_timer("step"):
                    pass
                roots.put(get_timer_root())
                reset_timers()

        if __name__ == "__main__":
            context = multiprocessing.get_context(sys.argv[1])
            roots = context.Queue()
            workers = [context.Process(target=work, args=(steps, roots)) for steps in (30, 70)]
            [worker.start() for worker in workers]
            for _ in range(100):
                with hierarchical_timer("workers") as node:
                    node.merge(roots.get(), "worker_root")
            print(*[worker.join() or worker.pid for worker in workers])
    """
    first, second = programs.run(source, method).quiet().stdout.split()
    assert counts_by_worker(programs.history) == {
        f"pid {first}": {"step": 30},
        f"pid {second}": {"step": 70},
    }
    assert counts(programs.tree()) == {
        "workers": 100,
        "workers/worker_root": 100,
        "workers/worker_root/step": 100,
    }


def test_windows_count_past_the_limit_of_paths(programs):
    source = """
        for number in range(21_000):
            with hierarchical_timer(f"request {number}"), hierarchical_timer("inside"):
                pass
            reset_timers()
    """
    programs.run(source).quiet()
    found = counts_in_windows(programs.history)
    assert (len(found), found["(overflow)"], sum(found.values())) == (20_001, 22_000, 42_000)


def test_old_windows_are_merged_and_their_sum_stays_exact(tmp_path):
    header = encode_header(Header("run", None, 0.0, ProcessId.of(os.getpid()), "a", "a"))
    (log := tmp_path / "attempt-1.jsonl").write_bytes(header)
    writer, generator, written = LogWriter(str(log), header), random.Random(1), []
    for tick in range(3000):
        seconds, calls = generator.randrange(1, 64) / 64, generator.randrange(1, 1000)
        paths = {("train", f"part {tick % 7}"): Stats(seconds, calls, seconds / 2)}
        shares = {name: Share.of(paths) for name in ("steady", f"short {tick}")}
        written.append(Window(2.0 * tick, 2.0 * tick + 2, paths, {"step": tick}, shares))
        writer.append(written[-1], State(2.0 * tick + 2, 0.0, 2.0, False, [], NO_TOTALS, {}))
    found = read_log(str(log), with_windows=True)
    assert (found.damaged_lines, found.state.time) == ([], 6000)
    assert 100 < len(found.windows) < 500
    assert max(window.end - window.start for window in found.windows) <= 6000 / 100
    assert [window.paths for window in found.windows[-30:]] == [w.paths for w in written[-30:]]
    ours, exact = add_up(found.windows), add_up(written)
    assert (ours.paths, ours.gauges) == (exact.paths, {"step": 2999})
    assert ours.workers["steady"].by_path() == exact.workers["steady"].by_path()
    assert len(ours.workers) == 64


@posix_only
def test_a_disk_that_fills_up_for_a_while_leaves_no_torn_line_and_loses_no_call(programs):
    source = """
        import resource

        def work():
            for _ in range(30):
                with hierarchical_timer("step"):
                    time.sleep(0.01)

        work()
        size = os.path.getsize("timers.history/attempt-1.jsonl")
        resource.setrlimit(resource.RLIMIT_FSIZE, (size + 3000, resource.RLIM_INFINITY))
        work(), work(), print("full"), input()
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        work()
    """
    process = programs.start(source, OTEL_TIMERS_HISTORY_INTERVAL=20)
    assert "could not write the history" in process.stderr.readline()
    assert process.stdout.readline() == "full\n"
    wait_for(lambda: (programs.history / "attempt-1.jsonl").read_bytes().endswith(b"\n"), seconds=5)
    programs.finish(process, "\n").quiet()
    assert counts_in_windows(programs.history) == {"step": 120}


@pytest.mark.parametrize(("paths", "interval"), [(900, 2), (10_000, 50)])
def test_the_interval_stretches_for_a_huge_tree(programs, paths, interval):
    programs.run(f"for n in range({paths}):\n    with hierarchical_timer(str(n)): pass").quiet()
    assert entries(programs.history, "state")[-1]["interval"] == pytest.approx(interval, rel=0.01)
