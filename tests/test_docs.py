"""Runs the manual's `python`, `console` and `json` examples. In output, "..." is any lines."""

import dataclasses
import re
import shlex
import shutil
import sys

import pytest

import otel_timers
from otel_timers.formats.sources import parse
from otel_timers.settings.timers import Settings
from support.programs import PROJECT

PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").glob("*.md"))]


def examples(language):
    return [
        pytest.param(example, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, example in enumerate(
            re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
        )
    ]


@pytest.mark.parametrize("source", examples("python"))
def test_python_examples_run(programs, source):
    programs.finish(programs.launch([sys.executable, programs.write(source, prelude="")])).quiet()


@pytest.mark.parametrize("transcript", examples("console"))
def test_commands_print_what_the_manual_shows(programs, transcript):
    shutil.copytree(PROJECT / "examples", programs.folder / "examples")
    for step in transcript.split("$ otel-timers ")[1:]:
        command, _, shown = step.partition("\n")
        result = programs.command(*shlex.split(command), COLUMNS=80, PYTHONIOENCODING="utf-8")
        pattern = ".*".join(map(re.escape, shown.split("...\n")))
        assert result.status == 0, result.stderr
        assert re.fullmatch(pattern, result.stdout, re.S), result.stdout


@pytest.mark.parametrize("text", examples("json"))
def test_json_examples_are_timers_files(text):
    assert parse(text.encode())[0]["children"]


def test_every_public_name_and_setting_is_documented():
    api, settings = (
        (PROJECT / f"docs/{page}.md").read_text("utf-8") for page in ("api", "settings")
    )
    assert [name for name in otel_timers.__all__ if name not in api] == []
    variables = [f"OTEL_TIMERS_{field.name.upper()}" for field in dataclasses.fields(Settings)]
    assert [name for name in variables if name not in settings] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
