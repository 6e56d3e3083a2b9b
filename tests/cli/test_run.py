import json
import re
import signal
import sys

import pytest

from support.programs import COMMAND, START_METHODS, posix_only
from support.trees import counts

LEGACY_USER = """
    import multiprocessing, sys
    import mlagents_envs.timers
    from mlagents_envs.timers import timed

    @timed
    def work():
        assert mlagents_envs.timers.__name__ == "otel_timers"

    def in_worker():
        work()

    if __name__ == "__main__":
        work()
        worker = multiprocessing.get_context(sys.argv[1]).Process(target=in_worker)
        worker.start(), worker.join()
        print(sys.argv[2:])
        sys.exit(3)
"""
COUNTS = {"work": 1, "processes": 1, "processes/work": 1}


@pytest.mark.parametrize("method", START_METHODS)
@pytest.mark.parametrize("how", [["train.py"], ["-m", "train"], [sys.executable, "train.py"]])
def test_an_unchanged_program_and_its_workers_get_our_timers(programs, collector, how, method):
    programs.write(LEGACY_USER, "train.py", prelude="")
    arguments = ["--run-id=x", "--", "-h", "two words"]
    result = programs.command("run", *how, method, *arguments, **collector.variables)
    assert (result.status, result.stdout) == (3, f"{arguments}\n")
    assert counts(json.loads((programs.folder / "x_timers.json").read_text())) == COUNTS
    assert {span.resource["service.name"] for span in collector.spans} == {"train"}
    *table, _, run, timers, history = result.warnings[:-2]
    assert re.fullmatch(r"run: x; [\d.]+m?s passed before its first timer", run)
    assert (timers, history) == ("timers: x_timers.json", "history: x_timers.history")
    ids = result.warnings[-2:]
    assert table == programs.command("show", "x_timers.json").stdout.splitlines()
    assert {line.split()[-1] for line in ids} == {span.trace for span in collector.spans}


def test_the_swap_as_a_function_works_after_the_import(programs):
    source = LEGACY_USER.replace(
        '"__main__":\n',
        '"__main__":\n        import otel_timers; otel_timers.patch_mlagents()\n',
    )
    command = [sys.executable, programs.write(source, prelude=""), "spawn"]
    result = programs.finish(programs.launch(command, OTEL_TIMERS_JSON=programs.json))
    assert (result.status, result.stderr, counts(programs.tree())) == (3, "", COUNTS)


def test_the_users_sitecustomize_still_runs(programs):
    programs.write("MINE = 'kept'", "sitecustomize.py", prelude="")
    name = programs.write("import sitecustomize; print(sitecustomize.MINE)", prelude="")
    assert programs.command("run", name, PYTHONPATH=programs.folder).stdout == "kept\n"
    assert len(list(programs.folder.glob("program-*_timers.json"))) == 1


@posix_only
@pytest.mark.parametrize("number", [signal.SIGTERM, getattr(signal, "SIGUSR1", None)])
def test_signals_reach_the_program(programs, number):
    name = programs.write("with hierarchical_timer('wait'): print('ready'); time.sleep(100)")
    process = programs.launch([*COMMAND, "run", name])
    assert process.stdout.readline() == "ready\n"
    process.send_signal(number)
    result = programs.finish(process)
    assert (result.status, "wait" in result.stderr) == (-number, number == signal.SIGTERM)


def test_a_missing_program(programs):
    result = programs.command("run", "missing.py")
    assert (result.status, result.stderr) == (
        127,
        "otel-timers: missing.py: no such script or command\n",
    )


@posix_only
def test_a_program_that_replaces_itself_is_still_the_run(programs):
    source = """
        if len(sys.argv) == 2:
            os.execv(sys.executable, [sys.executable, *sys.argv, "again"])
        with hierarchical_timer("step"):
            pass
    """
    assert programs.command("run", programs.write(source), "--run-id=x").status == 0
    assert counts(json.loads((programs.folder / "x_timers.json").read_text())) == {"step": 1}
    assert not list(programs.temporary.iterdir())


def test_a_helper_script_started_after_the_run_leaves_nothing(programs):
    source = "import subprocess; shutdown(); subprocess.run([sys.executable, '-c', 'pass'])"
    result = programs.command("run", programs.write(source))
    assert (result.stderr.count("root"), len(list(programs.folder.glob("*.json")))) == (1, 1)
