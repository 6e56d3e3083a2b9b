"""What users stored with a release opens in every later one. Never regenerate these files."""

import pickle

from otel_timers.formats.sources import load_one, parse
from otel_timers.history.reader import read_log
from otel_timers.tree.stats import Stats
from otel_timers.tree.windows import add_up
from support.files import expected
from support.programs import PROJECT
from support.trees import counts

DATA = PROJECT / "tests" / "data"


def test_a_jaeger_download_of_a_profile_from_0_1_0():
    original = expected(DATA / "unity.json")
    masked = r"C:\Unity\Unity.exe -licensingIpc *** -accessToken *** -useHub"
    original["metadata"]["command_line_arguments"] = masked
    assert parse((DATA / "stored" / "profile-0.1.0.json").read_bytes()) == [original]


def test_a_pickled_stack_from_0_1_0():
    tree = pickle.loads((DATA / "stored" / "stack-0.1.0.pickle").read_bytes()).get_timing_tree()
    assert (counts(tree), tree["gauges"]["reward"]["value"]) == ({"a": 1, "a/b": 1}, 0.5)


def test_a_history_of_format_1():
    """A JSON from before there were histories, a killed attempt, and one with a worker."""
    file = DATA / "stored" / "history-1" / "walker_timers.json"
    first, killed, latest = (load_one(str(file), number) for number in (1, 2, 3))
    own = {"train": 1, "train/step": 2}
    assert counts(first.document) == counts(killed.document) == own
    assert counts(latest.document) == own | {"processes": 1, "processes/env": 3}
    assert load_one(str(file.with_suffix(".history"))).document == expected(file)
    assert [source.note for source in (first, killed, latest)] == [None] * 3

    state = killed.history.chosen[0].log.state
    assert (state.has_ended, [timer.path for timer in state.open_timers]) == (False, [("train",)])
    log = latest.history.chosen[0].log
    whole = add_up(log.windows)
    assert (log.header.run_id, log.has_ended, whole.gauges) == ("walker", True, {"reward": 0.5})
    assert whole.paths["train", "step"][:3] == (0.08058029500034536, 2, 0.040296672000295075)
    assert whole.workers["pid 6298"].by_path() == {("env",): Stats(0.030626839999513322, 3)}


def test_a_pickled_stack_whose_gauges_name_their_thread():
    stack = pickle.loads((DATA / "stored" / "stack-with-sources.pickle").read_bytes())
    tree = stack.get_timing_tree()
    assert (counts(tree), tree["gauges"]["reward"]["value"]) == ({"a": 1}, 0.5)


def test_a_history_of_format_1_with_histograms():
    log = read_log(str(DATA / "stored" / "history-1-histograms.jsonl"), with_windows=True)
    stats = add_up(log.windows).paths["step",]
    assert stats[1:] == (4, 0.050157669999862264, 0.098535, {-72: 3, -35: 1})
