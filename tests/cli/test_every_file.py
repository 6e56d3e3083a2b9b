"""Each dialect goes through each command and loses nothing."""

import csv
import io
import json

import pytest

from support.files import SAMPLES, expected
from support.trees import blocks, counts

pytestmark = pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.name)


def test_convert_to_timers(cli, path):
    assert json.loads(cli("convert", path, "--to", "timers").quiet().stdout) == expected(path)


def test_merge(cli, path):
    tree, merged = expected(path), json.loads(cli("merge", path, path).quiet().stdout)
    assert counts(merged) == {name: 2 * count for name, count in counts(tree).items()}
    assert merged["total"] == 2 * tree["total"]
    gauges = tree.get("gauges", {})
    assert merged.get("gauges", {}) == {n: g | {"count": 2 * g["count"]} for n, g in gauges.items()}


def test_csv(cli, path):
    tree = expected(path)
    rows = list(csv.DictReader(io.StringIO(cli("convert", path, "--to", "csv").quiet().stdout)))
    timers = {r["path"][5:]: (int(r["count"]), float(r["total"])) for r in rows if r["path"]}
    assert timers == {n: (b["count"], b["total"]) for n, b in {"": tree, **blocks(tree)}.items()}
    gauges = {row["name"]: float(row["max"]) for row in rows if row["kind"] == "gauge"}
    assert gauges == {name: gauge["max"] for name, gauge in tree.get("gauges", {}).items()}


def test_speedscope(cli, path):
    tree, file = expected(path), json.loads(cli("convert", path, "--to", "speedscope").stdout)
    kept = [count for profile in file["profiles"] for count in profile["counts"]]
    assert sorted(kept) == sorted([tree["count"], *counts(tree).values()])
    assert file["gauges"].keys() == tree.get("gauges", {}).keys()
    for profile in file["profiles"]:
        assert sum(profile["weights"]) == pytest.approx(profile["endValue"])


def test_show_fits_80_columns_with_every_name_and_count(cli, path):
    tree, output = expected(path), cli("show", path).quiet().stdout
    assert max(map(len, output.splitlines())) <= 80
    for name, block in blocks(tree).items():
        assert name.split("/")[-1] in output
        assert f" {block['count']:,} " in output
    assert all(name in output.replace("\n", "") for name in tree.get("gauges", {}))


def test_diff_lists_every_path(cli, path):
    output = cli("diff", path, path, "--fail-over", 0).quiet().stdout
    assert output.count("+0.0%") == sum(b["total"] > 0 for b in blocks(expected(path)).values()) + 1


@pytest.mark.parametrize(
    "command", [["show", "--metadata"], ["show", "--flat"], ["convert", "--to", "html"]]
)
def test_no_secret_is_shown(cli, path, command):
    assert "EXAMPLE" not in cli(*command, path).quiet().stdout
