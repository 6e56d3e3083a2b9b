"""A damaged history opens with all that is whole, and one line says what was skipped."""

import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from otel_timers.formats.errors import InputError
from otel_timers.formats.sources import load_one
from otel_timers.history.reader import parse_log
from support.programs import PROJECT
from support.trees import counts

STORED = PROJECT / "tests" / "data" / "stored" / "history-1" / "walker_timers.history"
LOG = (STORED / "attempt-3.jsonl").read_bytes()


@pytest.fixture
def history(tmp_path):
    shutil.copytree(STORED.parent, tmp_path, dirs_exist_ok=True)
    return tmp_path / STORED.name


def test_a_log_cut_at_any_byte(history):
    lines = LOG.splitlines(keepends=True)
    for size in range(len(LOG) + 1):
        whole = [
            json.loads(line)
            for n, line in enumerate(lines)
            if len(b"".join(lines[: n + 1])) - 1 <= size
        ]
        (history / "attempt-3.jsonl").write_bytes(LOG[:size])
        source = load_one(str(history))
        latest = source.history.attempts[-1]
        assert len(latest.log.windows) == sum(entry["type"] == "window" for entry in whole)
        if states := [entry for entry in whole if entry["type"] == "state"]:
            assert source.document["total"] == states[-1]["timers"][0][2]
        elif len(whole) < 2:
            assert source.history.chosen[0].number == 2
        is_between_lines = size and b"\n" in LOG[size - 1 : size + 1]
        assert (source.note is None) if is_between_lines else ("attempt-3.jsonl" in source.note)


@pytest.mark.parametrize(
    "content", [b"", b"\0" * 500, b"\xff\xfe junk\n", b"[1]\n", b'{"type":"state"}\n']
)
@pytest.mark.parametrize("name", ["attempt-1.timers", "attempt-2.jsonl", "attempt-3.jsonl"])
def test_one_damaged_file(programs, history, name, content):
    (history / name).write_bytes(content)
    result = programs.command("merge", history, "--attempt", "all")
    (line,) = result.warnings
    assert (result.status, "skipped" in line, name in line) == (0, True, True)
    assert json.loads(result.stdout)["count"] == 2


def test_a_damaged_line_costs_only_itself(programs, history):
    lines = LOG.splitlines(keepends=True)
    lines[3] = b"\0" * len(lines[3]) + b"\n"
    (history / "attempt-3.jsonl").write_bytes(b"".join(lines))
    result = programs.command("convert", history, "--to", "timers")
    assert result.warnings == [
        f"otel-timers: {history}: skipped line 4 of attempt-3.jsonl (damaged)"
    ]
    assert json.loads(result.stdout) == load_one(str(STORED)).document


def test_the_json_stands_in_for_a_log_that_is_lost(programs, history):
    (history / "attempt-3.jsonl").write_bytes(b"\0" * 100)
    whole = load_one(str(STORED), "all").document
    assert counts(load_one(str(history.with_suffix(".json")), "all").document) == counts(whole)


def test_a_damaged_json_points_to_its_history(history):
    history.with_suffix(".json").write_text("{")
    with pytest.raises(InputError, match=r"ends too soon; its history is .*walker_timers\.history"):
        load_one(str(history.with_suffix(".json")))


@pytest.mark.parametrize("attempt", [[], ["--attempt", "all"]])
def test_a_newer_format_is_refused(programs, history, attempt):
    (history / "attempt-3.jsonl").write_bytes(LOG.replace(b'"version":1', b'"version":2'))
    result = programs.command("show", history, *attempt)
    (line,) = result.warnings
    assert (result.status, result.stdout) == (2, "")
    assert "history format 2 is newer" in line
    assert "upgrade" in line


def test_a_run_goes_on_beside_damaged_and_newer_attempts_and_leaves_them_alone(programs, history):
    (history / "attempt-2.jsonl").write_bytes(b"junk")
    (history / "attempt-3.jsonl").write_bytes(LOG.replace(b'"version":1', b'"version":2'))
    before = {path: path.read_bytes() for path in history.iterdir()}
    programs.run(
        "with hierarchical_timer('new'): pass", OTEL_TIMERS_JSON="walker_timers.json"
    ).quiet()
    assert {path: path.read_bytes() for path in before} == before
    assert counts(load_one(str(history)).document) == {"new": 1}


def test_later_kinds_of_line_and_more_columns_are_passed_over():
    def widened(line):
        entry = json.loads(line)
        entry["paths"] = [
            [*row, *[0.0, [], []][len(row) - 5 :], {"new": 1}] for row in entry.get("paths", [])
        ]
        return json.dumps(entry, separators=(",", ":")).encode() + b"\n"

    later = b"".join(map(widened, LOG.splitlines())) + b'{"type":"finding"}\n'
    assert parse_log(later, with_windows=True) == parse_log(LOG, with_windows=True)


@given(
    st.integers(0, len(LOG)),
    st.integers(0, 8),
    st.sampled_from([b"", b"null", b"-1", b'"', b"1e999", b"[]", b"\n", b"9" * 30]),
)
def test_no_small_change_makes_the_reader_raise(place, removed, inserted):
    content = LOG[:place] + inserted + LOG[place + removed :]
    if b'"version":1,' in content:
        assert parse_log(content, with_windows=True).document()["count"] is not None
