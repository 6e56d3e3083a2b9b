"""Timers files for the command's tests: our own, and public ones where they are at hand."""

import json
import re

from support.programs import PROJECT

# Public files may not be committed. A clone without them tests the same dialects on our own.
PUBLIC = sorted((PROJECT.parent / "shared" / "timers-files").glob("*.json"))
OWN = sorted((PROJECT / "tests" / "data").glob("*.json"))
SAMPLES = OWN + PUBLIC
HOSTILE_NAMES = [
    "</script><img src=x onerror='window.hacked=1'>",
    "=cmd|' /C calc'!A0",
    "[bold red]markup[/]",
    "\x1b[2Jescape\nline",
    "日本語 é",
]


def timer(total, count=1, parallel=False, **children):
    block = {"total": total, "count": count, **({"is_parallel": True} if parallel else {})}
    block["self"] = max(0.0, total - sum(child["total"] for child in children.values()))
    return block | ({"children": children} if children else {})


def hostile():
    gauge = {"value": 1, "min": 1, "max": 1, "count": 1}
    return timer(10, **{name: timer(1) for name in HOSTILE_NAMES}) | {
        "gauges": dict.fromkeys(HOSTILE_NAMES, gauge),
        "metadata": {"command_line_arguments": "Unity.exe -accessToken s3cr3t"},
    }


def expected(path):
    """What a file holds, in today's layout, read without the code under test."""

    def by_name(members):
        if isinstance(members, list):
            return {member.pop("name"): member for member in members}
        return members or {}

    def block(source):
        kept = {
            key: source[key] for key in ("total", "count", "is_parallel", "self") if key in source
        }
        children = {name: block(child) for name, child in by_name(source.get("children")).items()}
        return kept | ({"children": children} if children else {})

    source = json.loads(re.sub(r":(-?)INF\b", r":\1Infinity", path.read_text("utf-8")))
    extras = {"gauges": by_name(source.get("gauges")), "metadata": source.get("metadata")}
    return {
        "name": "root",
        **{key: value for key, value in extras.items() if value},
        **block(source),
    }
