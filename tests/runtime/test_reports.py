"""Workers' reports that come late, out of order, or to a parent that is not reading."""

import os
import signal
import time
from dataclasses import replace

from otel_timers.system.processes import ProcessId
from otel_timers.tree.handmerge import Contribution, ledger
from otel_timers.tree.stats import Stats
from otel_timers.tree.totals import NO_TOTALS, Totals
from otel_timers.workers.aggregator import Aggregator
from otel_timers.workers.report import Report
from otel_timers.workers.spool import SpoolWriter
from support.histories import counts_in_windows
from support.programs import posix_only, wait_for
from support.trees import counts


@posix_only
def test_a_parent_that_is_stopped_comes_back_to_few_files_and_every_call(programs):
    source = """
        with hierarchical_timer("main"):
            if os.fork():
                sys.exit(os.wait()[1])
        print("ready")
        for _ in range(100):
            with hierarchical_timer("work"):
                time.sleep(0.01)
        print("done"), sys.stdin.readline()
    """
    process = programs.start(source, OTEL_TIMERS_HISTORY_INTERVAL=10)
    assert process.stdout.readline() == "ready\n"
    process.send_signal(signal.SIGSTOP)
    assert process.stdout.readline() == "done\n"
    assert 0 < len(list(programs.history.glob("workers-*/*.report"))) <= 4
    process.send_signal(signal.SIGCONT)
    wait_for(lambda: counts_in_windows(programs.history).get("processes/work") == 100)
    programs.finish(process, "\n").quiet()


@posix_only
def test_a_tree_that_is_merged_before_its_workers_first_report_counts_once(programs):
    source = """
        import gc, multiprocessing

        def work(results):
            sys.addaudithook(lambda event, _: event == "os.rename" and time.sleep(1.5))
            timed(int)()
            results.send(get_timer_root())

        with hierarchical_timer("workers") as node:
            ours, theirs = multiprocessing.Pipe()
            worker = multiprocessing.get_context("fork").Process(target=work, args=[theirs])
            worker.start()
            node.merge(ours.recv())
            time.sleep(0.3), gc.collect(), worker.join()
    """
    programs.run(source, OTEL_TIMERS_HISTORY_INTERVAL=10).quiet()
    assert counts(programs.tree()) == {"workers": 2, "workers/int": 1}


@posix_only
def test_the_exit_report_counts_a_workers_timer_as_the_first(programs):
    source = "os.wait() if os.fork() else timed(int)()"
    assert "passed before its first timer" in programs.run(source, OTEL_TIMERS_REPORT="true").stderr


def test_a_report_that_is_read_after_the_final_one_adds_only_its_window():
    def report(number):
        totals = Totals([(-1, "", 9.0, 1, False), (0, "work", 1.0 * number, number, False)], {})
        main = Contribution(ledger.account("worker"), 1, totals, {})
        state = main, NO_TOTALS, NO_TOTALS, [], []
        news = {("work",): Stats(1.0, 1)}, {}, {}, []
        return Report("worker", number, ProcessId.of(os.getpid()), "pid 1", 0, False, *state, *news)

    aggregator, calls = Aggregator("token"), 0
    spool = SpoolWriter(aggregator.spool.folders)
    try:
        for late in (replace(report(2), is_final=True), report(1)):
            spool.write(str(late.number), late.encode())
            while not (reading := aggregator.read([])).paths:
                time.sleep(0.01)
            calls += reading.paths["processes", "work"].calls
        aggregator.close(patience=0)
    finally:
        aggregator.remove_files()
    assert (calls, reading.totals.rows[1][3], aggregator.lost.count) == (2, 2, 0)
