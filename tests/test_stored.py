"""What users stored with a release opens in every later one. Never regenerate these files."""

import pickle

from otel_timers.formats.sources import parse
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
