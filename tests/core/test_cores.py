"""The C core and its Python twin."""

import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest

from otel_timers.core import IS_NATIVE
from support.programs import CACHE, PROJECT, posix_only

is_built = find_spec("otel_timers.core.native") is not None
needs_c = pytest.mark.skipif(not is_built, reason="the C core is not built")
SIGNALS = "['outer'] 1000 []"


def exercise(programs, core, *arguments, python=sys.executable, **variables):
    command = [python, PROJECT / "tests/support/core_program.py", *arguments]
    result = programs.finish(programs.launch(command, OTEL_TIMERS_CORE=core, **variables))
    assert result.status == 0, result.stderr
    name, *lines = result.stdout.splitlines()
    assert name == {"c": "native", "python": "twin"}[core]
    return lines


def test_the_suite_runs_on_the_core_that_was_asked_for():
    choice = os.environ.get("OTEL_TIMERS_CORE")
    assert {"c": True, "python": False}.get(choice, is_built) == IS_NATIVE


def test_an_unknown_core_is_one_warning(programs):
    result = programs.run("timed(int)()", OTEL_TIMERS_CORE="rust")
    assert result.warnings == [
        "otel-timers: ignoring OTEL_TIMERS_CORE='rust': expected auto, c or python"
    ]
    assert programs.calls("int") == 1


@needs_c
def test_both_give_the_same_trees_statistics_and_paths_for_random_programs(programs):
    native, twin = (exercise(programs, core, "results", 150) for core in ("c", "python"))
    assert len(native) == 150
    assert [seed for seed in range(150) if native[seed] != twin[seed]] == []


@needs_c
@posix_only
def test_the_c_core_leaks_no_reference(programs):
    (growth,) = exercise(programs, "c", "leaks")
    blocks, *others = json.loads(growth)
    opcode_caches = 400 if sys.version_info < (3, 11) else 0  # made at a function's 1,024th call
    assert max(blocks - opcode_caches, *map(abs, others)) < 250  # one in each program makes 300


@posix_only
@pytest.mark.parametrize("core", [pytest.param("c", marks=needs_c), "python"])
def test_signals_at_any_point_leave_no_timer_open(programs, core):
    assert exercise(programs, core, "signals") == [SIGNALS]


@pytest.mark.parametrize("core", [pytest.param("c", marks=needs_c), "python"])
def test_a_reader_on_another_thread_misses_no_call(programs, core):
    assert exercise(programs, core, "threads")[0].startswith("200000 200000")


@needs_c
def test_a_second_copy_of_the_package_leaves_the_first_alone(programs):
    source = """
        first = sys.modules["otel_timers"]
        for name in [name for name in sys.modules if name.startswith("otel_timers")]:
            del sys.modules[name]
        import otel_timers as second
        for _ in range(10):
            first.timed(int)(), second.timed(str)()
        print(*first.get_timer_root().children, *second.get_timer_root().children)
    """
    result = programs.run(source, OTEL_TIMERS_JSON=None, OTEL_TIMERS_CORE=None)
    assert result.quiet().stdout == "int str\n"


def build(python, folder, *flags):
    """A copy of the package, with its C core compiled for `python`."""
    package = shutil.copytree(
        PROJECT / "src/otel_timers", folder / "otel_timers", ignore=shutil.ignore_patterns("*.so")
    )
    ask = "import sysconfig; print(sysconfig.get_path('include'))"
    include = subprocess.check_output([python, "-c", ask], text=True).strip()
    source, library = package / "core/native.c", package / "core/native.so"
    options = ["-shared", "-fPIC", "-g", "-O1", "-Wall", "-Werror", f"-I{include}", *flags]
    subprocess.run(["gcc", *options, source, "-o", library], check=True)
    return {"PYTHONPATH": folder}


@pytest.mark.real
@pytest.mark.parametrize("arguments", [["results", 100], ["leaks"], ["signals"], ["threads"]])
def test_the_c_core_is_clean_under_the_sanitizers(programs, tmp_path, arguments):
    flags = "-fsanitize=address,undefined", "-fno-sanitize-recover=all"
    runtime = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    variables = {
        **build(sys.executable, tmp_path / "build", *flags),
        "LD_PRELOAD": runtime,
        "ASAN_OPTIONS": "detect_leaks=0",  # Python itself leaves memory behind at exit
        "PYTHONMALLOC": "malloc",
    }
    assert exercise(programs, "c", *arguments, **variables)


@pytest.mark.real
@pytest.mark.parametrize("core", ["c", "python"])
def test_free_threaded_python_keeps_its_gil_off(programs, tmp_path, core):
    python = CACHE / "free-threaded/bin/python"
    variables = {"python": python, **build(python, tmp_path / "build")}
    assert exercise(programs, core, "threads", **variables) == ["200000 200000 False"]
    assert exercise(programs, core, "signals", **variables) == [SIGNALS]
    results = exercise(programs, core, "results", 30, **variables)
    assert results == exercise(programs, "python", "results", 30)
