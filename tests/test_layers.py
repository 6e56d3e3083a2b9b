import ast

import pytest

from support.programs import PROJECT

SOURCE = PROJECT / "src" / "otel_timers"
LAYERS = ["tree", "timers", "tracing", "settings", "export", "run", "formats", "reports", "cli"]


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_run_one_way(layer):
    forbidden = [f"otel_timers.{higher}" for higher in LAYERS[LAYERS.index(layer) + 1 :]]
    if layer in ("tree", "timers"):
        forbidden.append("opentelemetry")
    imported = [
        node.module
        for path in (SOURCE / layer).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.ImportFrom)
    ]
    assert imported
    assert [name for name in imported if name.startswith(tuple(forbidden))] == []
