"""Spans as a backend received them, and what must hold of every timeline and profile."""

from dataclasses import dataclass, field

import pytest

from support.trees import blocks


@dataclass
class Span:
    name: str
    trace: str
    id: str
    parent: str | None
    start: float
    seconds: float
    attributes: dict
    resource: dict
    events: list = field(default_factory=list)  # of attribute dictionaries
    links: list = field(default_factory=list)  # of trace ids
    failed: bool = False


def of_kind(spans, kind):
    return [span for span in spans if span.attributes.get("timers.kind") == kind]


def root_of(spans):
    (root,) = [span for span in spans if span.parent is None]
    return root


def paths(spans):
    """Each span with its path below the root. Fails on an orphan."""
    by_id = {span.id: span for span in spans}
    assert len(by_id) == len(spans)
    found = []
    for span in spans:
        names, step = [], span
        while step.parent is not None:
            names.append(step.name)
            assert step.parent in by_id, f"{step.name} is an orphan"
            step = by_id[step.parent]
        found.append(("/".join(reversed(names)), span))
    return found


def timeline(spans):
    """The paths of a timeline that is one trace with one root and no orphans."""
    calls = of_kind(spans, "call")
    assert {span.trace for span in calls} == {root_of(calls).trace}
    return paths(calls)


def assert_profile_equals(spans, tree):
    expected = {"": tree, **blocks(tree)}
    profile = paths(of_kind(spans, "profile"))
    assert sorted(path for path, _ in profile) == sorted(expected)
    for path, span in profile:
        block, values = expected[path], span.attributes
        assert values["timers.count"] == block["count"]
        assert values["timers.total"] == block["total"]
        assert values["timers.self"] == block["self"]
        assert values["timers.is_parallel"] == block.get("is_parallel", False)
        assert span.seconds == pytest.approx(block["total"], abs=2e-6)
