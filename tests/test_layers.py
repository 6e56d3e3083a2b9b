"""The architecture that docs/architecture.md describes."""

import ast
import re
from graphlib import TopologicalSorter
from importlib.util import resolve_name

import pytest

from support.programs import PROJECT

SOURCE = PROJECT / "src"
LAYERS = [
    *["version", "text", "masking", "system", "tree", "core", "timers", "tracing", "settings"],
    *[
        "export",
        "history",
        "workers",
        "outputs",
        "runtime",
        "formats",
        "reports",
        "cli",
        "__main__",
    ],
]
FILES = {
    ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in SOURCE.rglob("*.py")
    if "bootstrap" not in path.parts  # a script that imports the package from outside
}
MODULES = sorted(set(FILES) - {"otel_timers"})


def imports_in(source, package):
    """Every module named, in any form of import and at any depth."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (
                f"{base}.{a.name}" if f"{base}.{a.name}" in FILES else base for a in node.names
            )
        elif isinstance(node, ast.Call) and (
            call := re.match(r"(?:[\w.]*import_module|__import__)\('([\w.]+)'", ast.unparse(node))
        ):
            yield resolve_name(call[1], package)


def imports_of(module):
    package = module if FILES[module].name == "__init__.py" else module.rpartition(".")[0]
    return set(imports_in(FILES[module].read_text("utf-8"), package))


def layer_of(module):
    """The package itself is above all."""
    return LAYERS.index(module.split(".")[1]) if "." in module else len(LAYERS)


@pytest.mark.parametrize(
    ("source", "found"),
    [
        ("import opentelemetry.trace", "opentelemetry.trace"),
        ("def f():\n    import opentelemetry as otel", "opentelemetry"),
        ("if TYPE_CHECKING:\n    from opentelemetry import trace", "opentelemetry"),
        ("from otel_timers import cli", "otel_timers.cli"),
        ("from otel_timers import timed", "otel_timers"),
        ("from ..cli.run import execute", "otel_timers.cli.run"),
        ("from . import nodes", "otel_timers.tree.nodes"),
        ("importlib.import_module('otel_timers.cli')", "otel_timers.cli"),
        ("__import__('opentelemetry')", "opentelemetry"),
    ],
)
def test_every_form_of_import_is_seen(source, found):
    assert list(imports_in(source, "otel_timers.tree")) == [found]


def test_imports_run_down_the_layers():
    upward = [
        (module, imported)
        for module in MODULES
        for imported in imports_of(module) & FILES.keys()
        if layer_of(imported) > layer_of(module)
    ]
    assert upward == []


def test_only_tracing_export_and_the_runtime_know_opentelemetry():
    users = {
        m.split(".")[1] for m in MODULES for i in imports_of(m) if i.startswith("opentelemetry")
    }
    assert users == {"tracing", "export", "runtime"}


def test_no_files_import_each_other_in_a_circle():
    graph = {module: imports_of(module) & FILES.keys() for module in FILES}
    assert set(TopologicalSorter(graph).static_order()) == set(FILES)  # or it raises CycleError


def test_one_file_owns_the_process_wide_hooks():
    hooks = (
        r"register_at_fork|atexit\.register|watch\.(observe|reset|before_next_call)\(|^\s*global "
    )
    owners = [m for m, path in FILES.items() if re.search(hooks, path.read_text("utf-8"), re.M)]
    assert owners == ["otel_timers.runtime.process"]
