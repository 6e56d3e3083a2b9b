import csv
import io
import json
import re

import pytest

from support.files import HOSTILE_NAMES, hostile, timer

RUN = timer(
    100,
    load=timer(10, 1000),
    train=timer(
        80,
        4,
        step=timer(20, 8),
        workers=timer(0.5, 8, worker=timer(400, 8, True, sim=timer(100, 8, True))),
    ),
)


def rows(output):
    """The words of each line, without tree lines and bars."""
    return [re.sub("[│├└█▌▒]", " ", line).split() for line in output.splitlines()]


def names(output):
    return [row[0] for row in rows(output)[1:] if row and "%" in row[-1]]


def test_shares_are_of_the_run_or_of_the_parallel_branch(cli):
    table = rows(cli("show", RUN).quiet().stdout)
    assert ["train", "4", "80.0s", "59.5s", "20.0s", "80.0%"] in table
    assert ["sim", "8", "100s", "100s", "12.5s", "25.0%∥"] in table
    assert ["(untimed)", "10.0s", "10.0%"] in table


@pytest.mark.parametrize(
    ("options", "listed"),
    [
        (["--depth", 1], "root train load (untimed)"),
        (["--depth", 1, "--sort", "calls"], "root load train (untimed)"),
        (["--threshold", 30], "root train workers worker (untimed)"),
        (["--flat", "--top", 2], "train step worker sim"),
    ],
)
def test_options_choose_and_order_the_rows(cli, options, listed):
    assert names(cli("show", RUN, *options).quiet().stdout) == listed.split()


def test_a_straggler_stands_out(cli):
    ranks = [timer(10, step=timer(seconds, 5)) for seconds in (2, 8, 2)]
    table = rows(cli("show", *ranks).quiet().stdout)
    assert ["step", "3", "2.00s", "4.00s", "8.00s", "!", "#2"] in table
    assert ["root", "3", "10.0s", "10.0s", "10.0s", "#1"] in table


def test_diff_puts_the_largest_change_first(cli):
    before = timer(20, a=timer(4, 4), b=timer(5, 5), gone=timer(1))
    after = timer(20, a=timer(6, 4), b=timer(2, 4), new=timer(9))
    assert [(row[0], row[3], row[-1]) for row in rows(cli("diff", before, after).stdout)[4:]] == [
        ("new", "+9.00s", "added"),
        ("b", "-3.00s", "-50.0%"),
        ("a", "+2.00s", "+50.0%"),
        ("gone", "-1.00s", "removed"),
        ("root", "0", "+0.0%"),
    ]


@pytest.mark.parametrize(
    ("step", "tiny", "status"),
    [
        (timer(12, 10), timer(0.001), 1),
        (timer(10.9, 10), timer(0.001), 0),
        (timer(10, 10), timer(0.05), 0),  # fifty times slower, but too small to matter
        (timer(30, 30), timer(0.001), 0),  # a longer run, no slower per call
    ],
)
def test_the_gate_looks_at_time_per_call(cli, step, tiny, status):
    before = timer(11, train=timer(10, step=timer(10, 10)), tiny=timer(0.001))
    after = timer(step["total"] + 1, train=timer(step["total"], step=step), tiny=tiny)
    result = cli("diff", before, after, "--fail-over", 10)
    assert (result.status, "train/step" in result.stderr) == (status, bool(status))


@pytest.mark.parametrize(
    "command", [["show"], ["show", "--flat"], ["diff", hostile()], ["show", RUN]]
)
def test_names_stay_text_in_the_terminal(cli, command):
    output = cli(*command, hostile()).quiet().stdout
    assert "[bold red]markup[/]" in output
    assert r"\x1b[2Jescape\nline" in output
    assert "\x1b" not in output


def test_names_stay_text_in_a_spreadsheet(cli, tmp_path):
    cli("convert", hostile(), "--to", "csv", "-o", tmp_path / "out.csv").quiet()
    table = list(csv.DictReader(io.StringIO((tmp_path / "out.csv").read_text("utf-8-sig"))))
    assert not [cell for row in table for cell in row.values() if cell.startswith("=")]
    assert {f"'{HOSTILE_NAMES[1]}", HOSTILE_NAMES[-1]} <= {row["name"] for row in table}


@pytest.mark.parametrize("encoding", ["cp1252", "cp437", "ascii"])
def test_a_console_that_is_not_utf_8(programs, encoding):
    programs.json.write_text(json.dumps(hostile() | {"children": RUN["children"]}))
    output = programs.command("show", programs.json, PYTHONIOENCODING=encoding).quiet().stdout
    assert "25.0%&" in output
    assert r"\u65e5" in output


@pytest.mark.parametrize(("no_color", "is_coloured"), [("", True), ("1", False)])
def test_no_color(programs, no_color, is_coloured):
    programs.json.write_text(json.dumps(RUN))
    output = programs.command(
        "show", programs.json, FORCE_COLOR=1, TERM="xterm", NO_COLOR=no_color or None
    )
    assert ("\x1b[36m" in output.stdout) == is_coloured


def test_an_output_that_cannot_be_written(cli, tmp_path):
    result = cli("merge", RUN, "-o", tmp_path / "missing" / "out.json")
    assert (result.status, "out.json: No such file" in result.stderr) == (2, True)
