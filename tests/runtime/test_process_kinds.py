"""However a process was started, and whoever it runs as, its timers end up in a file."""

import os
import signal
import socket
import sys
import urllib.request

import pytest

from support.histories import counts_in_windows
from support.programs import COMMAND, START_METHODS, posix_only, root_only, wait_for
from support.spans import timeline
from support.trees import counts

WORK = """
    def work(_=None):
        with hierarchical_timer("work"):
            pass
"""


@posix_only
@pytest.mark.parametrize("library", ["multiprocess", "billiard"])
@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.parametrize("ending", ["pool.close(); pool.join()", "pool.terminate()", "pass"])
def test_other_pool_libraries(programs, library, method, ending):
    programs.write(
        WORK, "tasks.py"
    )  # on Python 3.15, dill cannot pickle the script's own functions
    source = f"""
    import {library}
    from tasks import work
    if __name__ == "__main__":
        pool = {library}.get_context("{method}").Pool(2)
        [pool.apply(work) for _ in range(20)]
        {ending}
    """
    result = programs.run(source)
    assert (result.status, "otel-timers" in result.stderr) == (0, False)
    assert counts(programs.tree())["processes/work"] == programs.calls("work") == 20


@posix_only
def test_billiards_own_exit_callback_still_runs(programs):
    source = """
    import billiard.pool
    pool = billiard.pool.Pool(1, on_process_exit=lambda pid, status: print("called"))
    pool.apply(work), pool.close(), pool.join()
    """
    assert programs.run(WORK + source).quiet().stdout == "called\n"
    assert programs.calls("work") == 1


@pytest.mark.parametrize("method", START_METHODS)
@pytest.mark.parametrize("tasks_each", [None, 3])
def test_workers_whose_parent_never_imports_the_library(programs, method, tasks_each):
    source = f"""
        import multiprocessing

        def work(_):
            from otel_timers import hierarchical_timer
            with hierarchical_timer("work"):
                pass

        if __name__ == "__main__":
            pool = multiprocessing.get_context("{method}").Pool(2, maxtasksperchild={tasks_each})
            pool.map(work, range(12), 1), pool.close(), pool.join()
    """
    command = [sys.executable, programs.write(source, prelude="")]
    assert programs.finish(programs.launch(command, OTEL_TIMERS_JSON=programs.json)).status == 0
    assert programs.calls("work") == 12


@posix_only
@pytest.mark.parametrize("launcher", [[sys.executable], [*COMMAND, "run"]], ids=["plain", "run"])
def test_gunicorn_without_preload(programs, launcher):
    source = """
        @timed
        def application(environment, start_response):
            start_response("200 OK", [])
            return [b"ok"]
    """
    programs.write(source, "shop.py")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    options = ["--bind", address, "--workers=2", "--max-requests=8", "--no-control-socket"]
    command = [*launcher, "-m", "gunicorn", *options, "shop"]
    master = programs.launch(command, OTEL_TIMERS_JSON=programs.json)
    assert any("Listening at" in line for line in master.stderr)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in range(30):
        with opener.open(f"http://{address}", timeout=60) as response:
            assert response.read() == b"ok"
    master.terminate()
    assert programs.finish(master).status == 0
    assert programs.calls("application") == 30
    assert (len(programs.trees()) == 1) == ("run" in launcher)


@posix_only
@pytest.mark.parametrize("leave", ["os._exit(0)", "sys.exit(0)"])
@pytest.mark.parametrize("pause", [0, 0.5])
def test_a_daemon_is_saved_under_the_programs_own_path(programs, leave, pause):
    source = f"""
    parent = os.getpid()
    if os.fork():
        {leave}
    os.setsid()
    if os.fork():
        os._exit(0)
    os.closerange(3, 1024), os.chdir("/")
    time.sleep({pause})
    for _ in range(10):
        work(), time.sleep(0.1)
    """
    assert programs.run(WORK + source).status == 0
    assert programs.trees() == {"timers.json": {"work": 10}}
    assert os.listdir(programs.temporary) == []


@posix_only
def test_a_daemon_has_workers_and_a_profile_of_its_own(programs, collector):
    source = """
    import multiprocessing
    parent = os.getpid()
    if os.fork():
        os._exit(0)
    while os.getppid() == parent:
        time.sleep(0.01)
    with hierarchical_timer("main"), multiprocessing.get_context("fork").Pool(2) as pool:
        pool.map(work, range(4))
    """
    programs.run(WORK + source, **collector.variables).quiet()
    assert programs.calls("work") == counts(programs.tree())["processes/work"] == 4
    assert set(dict(timeline(collector.spans))) == {"", "main", "worker", "worker/work"}


@posix_only
def test_a_worker_whose_parent_is_killed_saves_itself(programs):
    source = """
    with hierarchical_timer("main"):
        parent = os.getpid()
        if os.fork():
            time.sleep(100)
    work(), print("ready")
    while os.getppid() == parent:
        time.sleep(0.01)
    work()
    """
    process = programs.start(WORK + source)
    assert process.stdout.readline() == "ready\n"
    process.kill()
    assert programs.finish(process).stderr == ""
    assert list(programs.trees("timers.*.json").values()) == [{"work": 2}]


@pytest.mark.parametrize("timed_before", ["pass", "work()"])
def test_exec_as_windows_does_it_with_a_new_pid(programs, timed_before):
    source = f"""
    import subprocess
    if sys.argv[-1] != "again":
        {timed_before}
        subprocess.Popen([sys.executable, *sys.argv, "again"])
        os._exit(0)
    with hierarchical_timer("after"):
        pass
    """
    result = programs.command("run", programs.write(WORK + source), "--run-id=x")
    assert programs.trees() == {"x_timers.json": {"after": 1}}
    assert "timers: x_timers.json" in result.stderr
    assert os.listdir(programs.temporary) == []


@posix_only
@root_only
@pytest.mark.parametrize("method", START_METHODS)
@pytest.mark.parametrize("temporary_mode", [0o711, 0o700])
def test_workers_that_drop_root(programs, collector, method, temporary_mode):
    source = """
    import multiprocessing

    context = multiprocessing.get_context(sys.argv[1])

    def as_nobody(before):
        [work() for _ in range(before)]
        os.umask(0o077), os.setgid(65534), os.setuid(65534)
        work()

    if __name__ == "__main__":
        for before in (0, 1):
            worker = context.Process(target=as_nobody, args=[before])
            worker.start(), worker.join()
    """
    programs.temporary.chmod(temporary_mode)
    # Other workers import the SDK at their first timer, and only root may be able to read it.
    variables = collector.variables if method == "fork" else {}
    programs.run(WORK + source, method, **variables).quiet()
    assert method != "fork" or "worker/work" in dict(timeline(collector.spans))
    assert programs.trees() == {"timers.json": {"processes": 2, "processes/work": 3}}
    assert counts_in_windows(programs.history)["processes/work"] == 3


@posix_only
def test_a_killed_worker_is_summed_up_while_the_run_goes_on(programs):
    source = """
    import gc
    for _ in range(20):
        if not (child := os.fork()):
            work(), time.sleep(0.1), os.kill(os.getpid(), signal.SIGKILL)
        os.waitpid(child, 0)
    while any(type(item).__name__ == "Report" for item in gc.get_objects()):
        time.sleep(0.05)
    """
    result = programs.run(WORK + source, OTEL_TIMERS_HISTORY_INTERVAL=10)
    (warning,) = result.warnings
    assert "20 worker process(es) were killed" in warning


@posix_only
def test_sighup_that_is_ignored_stays_ignored(programs):
    name = programs.write(
        "with hierarchical_timer('a'): signal.raise_signal(signal.SIGHUP)\nprint('on')"
    )
    process = programs.launch(["nohup", sys.executable, name], OTEL_TIMERS_JSON=programs.json)
    assert programs.finish(process).quiet().stdout == "on\n"


@posix_only
def test_a_terminal_that_closes(programs):
    import pty

    name = programs.write("with hierarchical_timer('train'): open('ready', 'w'); time.sleep(100)")
    leader, follower = pty.openpty()
    attach = (
        "import os, sys; tty = os.open(sys.argv[1], os.O_RDWR); os.dup2(tty, 1); os.dup2(tty, 2)"
    )
    command = [sys.executable, "-c", f"{attach}; os.execv(sys.argv[2], sys.argv[2:])"]
    process = programs.launch([*command, os.ttyname(follower), *COMMAND, "run", name, "--run-id=x"])
    wait_for((programs.folder / "ready").exists)
    os.close(follower), os.close(leader)
    assert process.wait(60) == -signal.SIGHUP
    assert programs.trees() == {"x_timers.json": {"train": 1}}
