import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from otel_timers.formats.errors import MAX_BYTES, MAX_DEPTH, InputError
from otel_timers.formats.sources import parse
from otel_timers.tree.serializing import to_json
from support.files import OWN, expected, timer

CLEAN = {"name": "root", **timer(3.0, **{"étape": timer(1.0, 5)})}
TEXT = json.dumps(CLEAN, indent=4, ensure_ascii=False)

seconds = st.floats(0, 1e9)
trees = st.recursive(
    st.builds(timer, seconds, st.integers(0, 2**40), st.booleans()),
    lambda below: st.builds(
        lambda total, children: timer(total) | {"children": children},
        seconds,
        st.dictionaries(st.text() | st.just("INF"), below, min_size=1, max_size=3),
    ),
    max_leaves=10,
)


def nested(depth):
    step = '{"total":1,"count":1,"self":0,"children":{"a":'
    return (step * depth + '{"total":1,"count":1,"self":1}' + "}}" * depth).encode()


@given(trees, st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"]))
def test_any_tree_comes_back_as_written(tree, encoding):
    document = {"name": "root", **tree}
    assert to_json(document) == json.dumps(document, indent=4)
    assert parse(to_json(document).encode(encoding)) == [document]


@given(st.sampled_from(OWN), st.data())
def test_a_damaged_file_is_read_or_refused_but_never_crashes(path, data):
    content = path.read_bytes()
    start = data.draw(st.integers(0, len(content)))
    junk = st.binary(max_size=3) | st.sampled_from([b"null", b"[]", b'"x"', b"-", b"1e999", b"{}"])
    try:
        documents = parse(
            content[:start] + data.draw(junk) + content[start + data.draw(st.integers(0, 9)) :]
        )
    except InputError as error:
        documents, message = [], str(error)
        assert message
    for document in documents:
        assert to_json(parse(to_json(document).encode())[0]) == to_json(document)


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows_gives_the_clean_result(encoding, newline):
    assert parse((TEXT + "\n\n").replace("\n", newline).encode(encoding)) == [CLEAN]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        (TEXT[:60], "the file ends too soon"),
        (f"{TEXT}\n{TEXT}", "line 14: a second document"),
        (TEXT.replace('    "count": 1', "<<<<<<< HEAD"), "line 4, column 1: a merge-conflict"),
        ('{"max":INF,oops}', "line 1, column 12: not valid JSON"),
        ("step,reward\n1,2", "line 1, column 1: not valid JSON"),
        ('{"name": "package"}', "neither timers nor"),
        (TEXT.replace(": 5", ': "5"'), "at root/étape: 'count' should be a number"),
        (TEXT.replace(": 5", ": -5"), "at root/étape: 'count' should be a whole number"),
        (TEXT.replace("3.0", "NaN"), "at root: 'total' should be a time"),
        ('{"total":1,"count":1,"self":0,"children":{"a":{},"a":{}}}', "'a' appears twice"),
        ('{"data": []}', "holds no spans"),
        ('{"data": [{"spans": [{"spanID": "1"}]}]}', "span 1: 'operationName' is missing"),
        ('{"resourceSpans": [7]}', "span 1: malformed"),
    ],
)
def test_a_bad_file_gets_one_line_with_the_file_the_place_and_the_cause(cli, content, message):
    result = cli("show", content.encode())
    (line,) = result.warnings
    assert (result.status, result.stdout) == (2, "")
    assert "1.json: " in line
    assert message in line


def test_depth_has_a_limit(cli):
    assert cli("convert", nested(MAX_DEPTH), "--to", "timers").quiet().stdout.count('"a"') == 1000
    assert max(map(len, cli("show", nested(MAX_DEPTH)).quiet().stdout.splitlines())) <= 80
    for content in (nested(MAX_DEPTH + 1), nested(200_000), b"[" * 10**6):
        assert f"limit of {MAX_DEPTH}" in cli("show", content).stderr


def test_size_has_a_limit(cli, tmp_path):
    (tmp_path / "huge").touch()
    os.truncate(tmp_path / "huge", MAX_BYTES + 1)
    assert "limit of 256 MiB" in cli("show", tmp_path / "huge").stderr


def test_a_results_folder(cli, tmp_path):
    for run in ("first", "second"):
        (logs := tmp_path / "results" / run / "run_logs").mkdir(parents=True)
        (logs / "timers.json").write_text(TEXT, "utf-8")
        (logs / "training_status.json").write_text("{}")
    assert json.loads(cli("merge", tmp_path / "results" / "first").stdout) == CLEAN
    assert "#2 " in cli("show", tmp_path / "results").quiet().stdout
    assert "holds 2 runs" in cli("convert", tmp_path / "results", "--to", "csv").stderr
    assert "No such file" in cli("show", tmp_path / "missing").stderr


def test_standard_input_and_a_command_that_starts_no_run(programs):
    variables = {"OTEL_TIMERS_JSON": programs.json, "OTEL_TIMERS_REPORT": "true"}
    result = programs.command("merge", "-", stdin=OWN[0].read_text("utf-8"), **variables)
    assert json.loads(result.quiet().stdout) == expected(OWN[0])
    assert not programs.json.exists()


def test_a_missing_self_is_worked_out():
    bare = {"total": 3, "count": 1, "children": {"étape": {"total": 1, "count": 5}}}
    assert parse(json.dumps(bare).encode()) == [CLEAN]
