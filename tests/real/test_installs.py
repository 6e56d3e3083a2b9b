"""The package as users get it: from a wheel, from git, and beside the real ML-Agents."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from support.histories import counts_by_worker, counts_in_windows
from support.programs import CACHE, PROJECT, wait_for
from support.spans import assert_profile_equals, timeline
from support.trees import counts

pytestmark = pytest.mark.real
MLAGENTS_PYTHON = CACHE / "mlagents" / "bin" / "python"


def check(*command):
    subprocess.run([str(word) for word in command], check=True)


def install(python, folder, requirement, *options):
    assert shutil.which(python), f"{python} is missing: run `make tools`"
    check(python, "-m", "venv", folder, *options)
    check(folder / "bin" / "pip", "install", "--quiet", requirement)
    check(folder / "bin" / "pip", "check")
    return folder / "bin"


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_runs_the_example(programs, collector, tmp_path, origin):
    requirement = f"git+file://{PROJECT}"
    if origin == "wheel":
        check(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", tmp_path, PROJECT)
        (requirement,) = tmp_path.glob("*.whl")
        assert "none-any" not in requirement.name
    command = install(sys.executable, tmp_path / "venv", requirement) / "otel-timers"
    example = shutil.copy(PROJECT / "examples" / "train.py", tmp_path)
    variables = {"OTEL_TIMERS_JSON": programs.json, "OTEL_TIMERS_CORE": "c", **collector.variables}
    result = programs.finish(programs.launch([command, "run", example], **variables))
    assert (result.status, "OTEL_TIMERS_CORE" in result.stderr) == (0, False)
    if sys.version_info >= (3, 11):
        assert_profile_equals(collector.spans, programs.tree())
    page = programs.launch([command, "convert", "demo_timers.json", "--to", "html"])
    assert "minibatch" in programs.finish(page).quiet().stdout


def test_with_no_compiler_the_install_succeeds_on_the_python_core(programs, tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    python = install(sys.executable, tmp_path / "venv", PROJECT) / "python"
    command = [python, programs.write("timed(int)(); print(*get_timer_root().children)")]
    result = programs.finish(programs.launch(command, OTEL_TIMERS_CORE=None))
    assert result.quiet().stdout == "int\n"
    result = programs.finish(programs.launch(command, OTEL_TIMERS_CORE="c"))
    (warning,) = result.warnings
    assert (result.stdout, "the Python core is in use" in warning) == ("int\n", True)


def test_a_bare_install_beside_mlagents_breaks_nothing(programs, collector, tmp_path):
    scripts = install(MLAGENTS_PYTHON, tmp_path / "venv", PROJECT, "--system-site-packages")
    command = [scripts / "python", programs.write("import mlagents_envs.environment")]
    (warning,) = programs.finish(programs.launch(command, **collector.variables)).warnings
    assert "otel-timers[mlagents]" in warning


@pytest.fixture(scope="module")
def mlagents(tmp_path_factory):
    """On top of ML-Agents' environment, which stays as it is."""
    folder = tmp_path_factory.mktemp("mlagents")
    return install(MLAGENTS_PYTHON, folder, f"{PROJECT}[mlagents]", "--system-site-packages")


def train(programs, launcher, *options, **variables):
    command = [*launcher, PROJECT / "examples" / "train_corridor.py", "--steps=3000", *options]
    result = programs.finish(programs.launch(command, **variables))
    assert result.status == 0, result.stderr
    assert "otel-timers:" not in result.stderr
    assert (programs.folder / "results/corridor/Corridor.onnx").exists()
    return counts(
        json.loads((programs.folder / "results/corridor/run_logs/timers.json").read_text())
    )


@pytest.mark.parametrize(
    ("method", "threaded", "protocol"),
    [
        ("fork", [], "grpc"),
        ("fork", ["--threaded"], "http/protobuf"),
        ("spawn", [], "http/protobuf"),
        ("spawn", ["--threaded"], "grpc"),
    ],
)
def test_unchanged_mlagents_trains(programs, jaeger, mlagents, method, threaded, protocol):
    run_id = f"{method}-{len(threaded)}"
    variables = {"OTEL_TIMERS_JSON": programs.json, "OTEL_TIMERS_RUN_ID": run_id}
    launcher, options = [mlagents / "otel-timers", "run"], [f"--start-method={method}", *threaded]
    ours = train(programs, launcher, *options, **variables, **jaeger.variables(protocol))
    # Spawned, because a forked legacy worker wrongly inherits an open timer.
    legacy = train(programs, [mlagents / "python"], "--start-method=spawn", *threaded)
    assert ours.keys() == legacy.keys()

    advance = "TrainerController.start_learning/TrainerController.advance"
    workers = f"{advance}/env_step/workers"
    assert ours[advance] == ours[f"{advance}/env_step"] == ours[workers]
    assert ours[f"{workers}/worker_root"] == ours[f"{workers}/worker_root/CorridorEnv.step"]
    assert counts(programs.tree()) == ours  # nothing that ML-Agents merged is counted again

    spans = jaeger.spans_of_run("train_corridor", run_id)
    assert_profile_equals(spans, programs.tree())
    steps = [span for path, span in timeline(spans) if path == "worker/CorridorEnv.step"]
    assert len({span.resource["process.pid"] for span in steps}) == 2


def test_mlagents_is_trained_started_by_mistake_resumed_and_killed(programs, mlagents):
    def start(if_exists, steps):
        script = PROJECT / "examples" / "train_corridor.py"
        options = [f"--if-exists={if_exists}", f"--steps={steps}"]
        command = [mlagents / "otel-timers", "run", script, *options]
        # Inside the folder that ML-Agents refuses to start in if it exists.
        return programs.launch(command, OTEL_TIMERS_JSON=file)

    def own_json():
        return json.loads((programs.folder / "results/corridor/run_logs/timers.json").read_text())

    file, history = "results/corridor/t.json", programs.folder / "results/corridor/t.history"
    assert programs.finish(start("refuse", 2000)).status == 0
    trained, saved = own_json(), json.loads((programs.folder / file).read_text())
    mistake = programs.finish(start("refuse", 2000))
    assert (mistake.status, "This is attempt 2" in mistake.stderr) == (1, True)
    assert programs.finish(start("resume", 4000)).status == 0
    resumed = own_json()
    process = start("resume", 10**7)
    step = "processes/CorridorEnv.step"
    wait_for(lambda: counts_in_windows(history, 4).get(step, 0) > 500, seconds=200)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()

    attempts = [programs.attempt(number, file) for number in (1, 2, 3, 4)]
    assert attempts[0] == saved
    assert [counts(tree) for tree in attempts[:3]] == [
        counts(trained),
        {"run_training.setup": 1},
        counts(resumed),
    ]
    advance = "TrainerController.start_learning/TrainerController.advance"
    steps = [counts(tree).get(advance, 0) for tree in attempts]
    assert steps[3] == counts_in_windows(history, 4)[advance] > 400
    assert counts(programs.attempt("all", file))[advance] == sum(steps)
    # A worker may have stepped once more than its parent got to merge.
    merged = counts(resumed)[f"{advance}/env_step/workers/worker_root/CorridorEnv.step"]
    shares = [share["CorridorEnv.step"] for share in counts_by_worker(history, 3).values()]
    assert len(shares) == 2
    assert merged <= sum(shares) == counts_in_windows(history, 3)[step] <= merged + 2


@pytest.mark.parametrize("core", ["c", "python"])
@pytest.mark.parametrize("first", ["torch", "otel_timers"])
def test_timers_cost_compiled_code_nothing(programs, mlagents, core, first):
    command = [mlagents / "python", PROJECT / "tests/support/compiled_program.py", first]
    assert programs.finish(programs.launch(command, OTEL_TIMERS_CORE=core)).quiet().stdout == "ok\n"


DATA_LOADER = """
    from torch.utils.data import DataLoader

    class Samples:
        def __len__(self):
            return 40

        @timed
        def __getitem__(self, index):
            return index

    if __name__ == "__main__":
        {before}
        loader = DataLoader(
            Samples(), num_workers=2, persistent_workers=True, multiprocessing_context=sys.argv[1]
        )
        with hierarchical_timer("epoch"):
            print(int(sum(loader)))
            {after}
"""


def load_data(programs, mlagents, method, before="", after=""):
    program = programs.write(DATA_LOADER.format(before=before, after=after))
    return programs.launch([mlagents / "python", program, method], OTEL_TIMERS_JSON=programs.json)


def assert_all_samples_counted(programs):
    found = counts(programs.tree())
    assert found["epoch"] == 1
    assert sum(count for path, count in found.items() if path.endswith("__getitem__")) == 40


@pytest.mark.parametrize(
    ("method", "before"),
    [("fork", ""), ("spawn", ""), ("fork", "signal.signal(signal.SIGTERM, print)")],
)
def test_pytorch_terminates_its_data_workers_at_exit(programs, mlagents, method, before):
    process = load_data(programs, mlagents, method, before)
    assert programs.finish(process).quiet().stdout == "780\n"
    assert_all_samples_counted(programs)


def test_a_scheduler_terminates_a_program_and_its_data_workers(programs, mlagents):
    process = load_data(programs, mlagents, "fork", after="time.sleep(100)")
    assert process.stdout.readline() == "780\n"
    os.killpg(process.pid, signal.SIGTERM)
    result = programs.finish(process)
    assert (result.status, result.stderr) == (-signal.SIGTERM, "")
    assert_all_samples_counted(programs)
