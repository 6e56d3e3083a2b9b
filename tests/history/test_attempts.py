"""No start of a program costs an earlier or a concurrent run its record."""

import json
import os
import shlex
import shutil
import signal
import stat
import time

import pytest

from support.histories import counts_in_windows, entries
from support.programs import COMMAND, PROJECT, posix_only, wait_for
from support.spans import of_kind
from support.trees import counts

TIME = "with hierarchical_timer(sys.argv[1]): set_gauge('loss', 0.5); add_metadata('odd', {1: [2]})"
WAIT = "with hierarchical_timer('long'): print('ready'); input()"


def waiting(programs, source=WAIT, **variables):
    process = programs.start(source, **variables)
    assert process.stdout.readline() == "ready\n"
    return process


def test_each_attempt_comes_back_to_the_byte(programs):
    texts = []
    for name in ("first", "second", "first"):
        programs.run(TIME, name).quiet()
        texts.append(programs.json.read_text())
    for file in ("timers.json", "timers.history"):
        for number, text in enumerate(texts, 1):
            result = programs.command("convert", file, "--attempt", number, "--to", "timers")
            assert result.quiet().stdout == text
    assert counts(programs.attempt("all")) == {"first": 2, "second": 1}
    assert not list(programs.history.rglob("*.json"))


@pytest.mark.parametrize("source", ["pass", "add_metadata('a', 'b'); get_timer_tree()"])
def test_a_start_that_times_nothing_changes_nothing(programs, source):
    programs.run(TIME, "first").quiet()
    before = programs.json.read_bytes(), os.listdir(programs.history)
    result = programs.run(
        f"{source}; time.sleep(0.1)", OTEL_TIMERS_REPORT="true", OTEL_TIMERS_SAVE_INTERVAL=10
    )
    assert (programs.json.read_bytes(), os.listdir(programs.history)) == before
    assert "nothing was timed" in result.stderr
    assert "timers: timers.json is left as it was" in result.stderr


def test_an_earlier_json_with_no_history_becomes_attempt_1(programs):
    shutil.copy(PROJECT / "examples" / "runs" / "corridor.json", programs.json)
    earlier = programs.tree()
    programs.run(TIME, "new").quiet()
    programs.run(TIME, "newer").quiet()
    assert programs.attempt(1) == earlier
    assert [counts(programs.attempt(n)) for n in (2, 3)] == [{"new": 1}, {"newer": 1}]


def test_a_json_that_something_else_has_written_since_is_kept_too(programs):
    programs.run(TIME, "a").quiet()
    programs.run(TIME, "a", OTEL_TIMERS_HISTORY="none").quiet()
    foreign = programs.tree()
    assert "attempt" not in programs.command("show", "timers.json").quiet().stdout
    assert "other runs" in programs.command("show", "timers.json", "--attempt", 1).stderr
    programs.run(TIME, "b").quiet()
    assert programs.attempt(2) == foreign
    assert counts(programs.attempt("all")) == {"a": 2, "b": 1}


@pytest.mark.parametrize("edit", [lambda text: text.replace("odd", "my note"), lambda _: "notes"])
def test_what_a_user_made_of_the_json_is_kept(programs, edit):
    programs.run(TIME, "a").quiet()
    programs.json.write_text(edited := edit(programs.json.read_text()))
    programs.run(TIME, "b").quiet()
    assert [path.read_text() for path in programs.history.glob("*.timers")] == [edited]


@posix_only
def test_the_history_is_as_private_as_the_json(programs):
    programs.json.write_text("{}")
    programs.json.chmod(0o600)
    programs.run(TIME, "a").quiet()
    assert {stat.S_IMODE(path.stat().st_mode) for path in programs.history.iterdir()} == {0o600}


def test_a_run_that_finds_a_live_one_takes_another_file_and_says_so(programs):
    first = waiting(programs)
    wait_for(lambda: entries(programs.history, "state"))
    result = programs.run("with hierarchical_timer('short'): print(os.getpid())")
    own = f"timers.{result.stdout.strip()}.json"
    (warning,) = result.warnings
    assert "another run is using" in warning
    assert warning.endswith(own)
    programs.finish(first, "\n").quiet()
    assert programs.trees() == {"timers.json": {"long": 1}, own: {"short": 1}}


def test_a_run_that_ended_while_this_one_was_loading_keeps_its_file(programs):
    slow = waiting(programs, "print('ready'); input()\nwith hierarchical_timer('slow'): pass")
    programs.run(TIME, "quick").quiet()
    assert "another run" in programs.finish(slow, "\n").stderr
    assert sorted(map(list, programs.trees().values())) == [["quick"], ["slow"]]


def test_runs_that_start_in_the_same_instant_all_keep_their_timers(programs):
    name = programs.write("print('ready'); input()\nwith hierarchical_timer('trial'): pass")
    runs = [programs.launch([*COMMAND, "run", name, "--run-id=x"]) for _ in range(6)]
    assert [run.stdout.readline() for run in runs] == ["ready\n"] * 6
    for run in runs:
        print(file=run.stdin, flush=True)
    assert [programs.finish(run).status for run in runs] == [0] * 6
    assert list(programs.trees().values()) == [{"trial": 1}] * 6


@pytest.mark.parametrize(("silence", "is_live"), [(1, True), (60, False)])
def test_a_run_on_another_machine_is_live_while_it_writes(programs, silence, is_live):
    programs.run(TIME, "remote").quiet()
    (header,), state = (
        entries(programs.history, "otel-timers history"),
        entries(programs.history, "state")[-1],
    )
    header["process"][0] = "another-host"
    state |= {"has_ended": False, "written": time.time() - silence, "interval": 10}
    lines = [json.dumps(entry, separators=(",", ":")) + "\n" for entry in (header, state)]
    (programs.history / "attempt-1.jsonl").write_text("".join(lines))
    assert ("another run" in programs.run(TIME, "local").stderr) == is_live


@posix_only
def test_sigkill_loses_at_most_two_intervals(programs):
    source = """
        import multiprocessing

        def work(name):
            with open(name, "w", buffering=1) as ends:
                while True:
                    with hierarchical_timer(name):
                        time.sleep(0.01)
                    print(time.time(), file=ends)

        with hierarchical_timer("main"):
            multiprocessing.get_context("fork").Process(target=work, args=["env"]).start()
            print("ready")
            work("step")
    """
    interval = 1.5
    process = waiting(programs, source, OTEL_TIMERS_HISTORY_INTERVAL=1000 * interval)
    wait_for(lambda: len(entries(programs.history, "state")) > 3)
    time.sleep(0.9 * interval)  # the worst moment is just before an entry
    killed = time.time()
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    tree = programs.attempt(1)
    for name, path in [("step", "main/step"), ("env", "processes/env")]:
        ends = [float(end) for end in (programs.folder / name).read_text().split()]
        assert (
            0 < sum(end < killed - 2 * interval for end in ends) <= counts(tree)[path] <= len(ends)
        )
    assert not programs.json.exists()
    assert counts(tree) == counts_in_windows(programs.history)
    shown = programs.command("show", "timers.json").quiet().stdout
    assert "did not end" in shown
    assert str(process.pid) in shown

    programs.run(TIME, "resumed").quiet()
    assert (programs.attempt(1), counts(programs.tree())) == (tree, {"resumed": 1})
    assert sorted(os.listdir(programs.history)) == ["attempt-1.jsonl", "attempt-2.jsonl"]


@pytest.mark.parametrize("history_interval", [10, 0])
def test_the_last_json_of_a_killed_attempt_is_that_attempt_and_counts_once(
    programs, history_interval
):
    process = waiting(
        programs, OTEL_TIMERS_SAVE_INTERVAL=50, OTEL_TIMERS_HISTORY_INTERVAL=history_interval
    )
    wait_for(lambda: programs.json.exists() and programs.tree()["total"] > 0.3)
    process.kill(), process.wait()
    saved = programs.tree()
    programs.run(TIME, "next").quiet()
    assert programs.attempt(1)["total"] >= saved["total"]
    assert counts(programs.attempt("all")) == {"long": 1, "next": 1}


def test_show_reads_a_killed_attempt_whose_json_is_still_the_earlier_one(programs):
    programs.run(TIME, "first").quiet()
    process = waiting(programs, OTEL_TIMERS_HISTORY_INTERVAL=10)
    wait_for(lambda: counts_in_windows(programs.history, 2))
    assert "still running" in programs.command("show", "timers.json").stdout
    process.kill(), process.wait()
    result = programs.command("show", "timers.json")
    assert "long" in result.stdout
    assert "still holds attempt 1; reading attempt 2" in result.stderr


def test_the_exit_report_and_show_give_a_command_that_restores_an_attempt(programs):
    programs.run(TIME, "first").quiet()
    first = programs.tree()
    variables = {"OTEL_TIMERS_REPORT": "true", "OTEL_TIMERS_RUN_ID": "x", "RANK": "0"}
    report = programs.run(f"time.sleep(0.5)\n{TIME}", "second", **variables).stderr
    assert "This is attempt 2" in report
    (line,) = [line for line in report.splitlines() if line.startswith("run: x, rank 0; ")]
    waited = line.split()[4]
    assert float(waited.rstrip("ms")) / (1000 if waited.endswith("ms") else 1) >= 0.5
    for text in (report, programs.command("show", "timers.json").stdout):
        _, *arguments = shlex.split(text.splitlines()[-1])
        programs.command(*arguments).quiet()
        assert json.loads((programs.folder / "attempt1.json").read_text()) == first
        (programs.folder / "attempt1.json").unlink()


def test_every_command_takes_an_attempt(programs, collector):
    for name in ("first", "second"):
        programs.run(TIME, name, OTEL_TIMERS_RUN_ID=name).quiet()
    shown = programs.command("show", "timers.history", "--attempt", 1).quiet().stdout
    assert ("first" in shown, "second" in shown) == (True, False)
    merged = programs.command("merge", "timers.json", "timers.history", "--attempt", 1)
    assert counts(json.loads(merged.quiet().stdout)) == {"first": 2}
    twice = ["timers.json", "timers.json", "--attempt", 1, "--attempt", 2]
    rows = [line.split() for line in programs.command("diff", *twice).quiet().stdout.splitlines()]
    assert {"first": "removed", "second": "added"}.items() <= {
        r[0]: r[-1] for r in rows if r
    }.items()
    programs.command("send", "timers.json", "--attempt", 1, **collector.variables).quiet()
    assert {
        (s.name, s.attributes["timers.run_id"]) for s in of_kind(collector.spans, "profile")
    } == {
        ("root", "first"),
        ("first", "first"),
    }
    for wrong, cause in [(3, "attempts 1 to 2"), (0, "a number from 1"), ("x", "a number from 1")]:
        result = programs.command("show", "timers.json", "--attempt", wrong)
        assert (result.status, cause in result.stderr) == (2, True)


def test_a_folder_gives_each_run_once_with_or_without_its_json(programs):
    for name in "ab":
        programs.run(TIME, name, OTEL_TIMERS_JSON=f"runs/{name}_timers.json").quiet()
    (programs.folder / "runs" / "b_timers.json").unlink()
    assert counts(json.loads(programs.command("merge", "runs").quiet().stdout)) == {"a": 1, "b": 1}


def test_the_history_can_be_elsewhere_or_off_or_alone(programs):
    for folder in "aba":
        programs.run(
            TIME, folder, OTEL_TIMERS_JSON=f"{folder}/t.json", OTEL_TIMERS_HISTORY="kept"
        ).quiet()
    assert os.listdir(programs.folder / "a") == ["t.json"]
    result = programs.command("merge", "a/t.json", "--attempt", "all", OTEL_TIMERS_HISTORY="kept")
    assert counts(json.loads(result.stdout)) == {"a": 2}
    assert counts(json.loads(programs.command("merge", "kept").stdout)) == {"a": 1, "b": 1}

    programs.run(f"configure(history='none')\n{TIME}", "off").quiet()
    assert not programs.history.exists()
    programs.run(TIME, "alone", OTEL_TIMERS_JSON=None, OTEL_TIMERS_HISTORY="only").quiet()
    assert counts(programs.attempt(1, "only")) == {"alone": 1}


def test_without_a_usable_history_the_earlier_json_stays(programs):
    programs.json.write_text("earlier")
    programs.history.write_text("a file in the folder's place")
    result = programs.run(TIME, "new")
    assert (result.status, programs.json.read_text()) == (0, "earlier")
    assert list(programs.trees("timers.*.json").values()) == [{"new": 1}]
    assert ["saved as" in line for line in result.warnings] == [True, False]


def test_a_run_that_moves_to_another_path_leaves_nothing_behind(programs):
    programs.run(f"{TIME}\nconfigure(json='moved.json')\n{TIME}", "step").quiet()
    assert sorted(os.listdir(programs.folder)) == ["moved.history", "moved.json", "program.py"]
    assert counts_in_windows(programs.folder / "moved.history") == {"step": 2}


@pytest.mark.parametrize(
    "check", ["os.mkdir('out')", "os.makedirs('out', exist_ok=True); assert not os.listdir('out')"]
)
def test_the_program_finds_its_output_folder_as_it_left_it(programs, check):
    if "exist_ok" in check:
        (programs.folder / "out").mkdir()
    source = f"with hierarchical_timer('setup'): time.sleep(0.2); {check}"
    programs.run(source, OTEL_TIMERS_JSON="out/t.json", OTEL_TIMERS_HISTORY_INTERVAL=60_000).quiet()
    assert counts_in_windows(programs.folder / "out" / "t.history") == {"setup": 1}


def test_a_history_that_is_removed_meanwhile_starts_again_with_all_so_far(programs):
    process = waiting(programs, OTEL_TIMERS_HISTORY_INTERVAL=20)
    wait_for(lambda: counts_in_windows(programs.history))
    programs.history.rename(programs.folder / "removed")
    programs.finish(process, "\n").quiet()
    assert counts_in_windows(programs.history) == {"long": 1}


def test_only_the_latest_20_attempts_keep_their_windows(programs):
    source = f"for _ in range(23):\n    configure()\n    {TIME}\n    shutdown()"
    programs.run(source, "step").quiet()
    with_windows = [n for n in range(1, 24) if entries(programs.history, "window", n)]
    assert with_windows == list(range(4, 24))
    assert counts(programs.attempt("all")) == {"step": 23}
