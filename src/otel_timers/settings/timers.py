"""The `OTEL_TIMERS_*` variables, and the arguments of `configure` that override them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from otel_timers.settings.launch import UNDER_RUN
from otel_timers.settings.reading import Parser, Reader, boolean, choice, milliseconds, whole_number


@dataclass(frozen=True)
class Settings:
    """Times are in seconds here, and in milliseconds outside."""

    json: str | None = None
    history: str | None = None  # a folder, or "none"
    history_interval: float = 2.0
    run_id: str | None = None
    spans: str = "auto"
    max_spans: int = 5000
    save_interval: float = 60.0
    profile_interval: float = 600.0
    shutdown_timeout: float = 3.0
    report: bool = False

    @property
    def has_history(self) -> bool:
        return not _is_none(self.history) if self.history else self.json is not None


def _is_none(history: str) -> bool:
    return history.lower() == "none"


def _path_template(value: Any) -> str:
    try:
        template = os.fsdecode(value)
        if "\0" not in template.format(run_id="run", pid="1", host="host", rank="0"):
            return template
    except (AttributeError, LookupError, TypeError, ValueError):
        pass
    raise ValueError("a path whose only placeholders are {run_id}, {pid}, {host} and {rank}")


_PARSERS: dict[str, Parser[Any]] = {
    "json": _path_template,
    "history": _path_template,
    "history_interval": milliseconds,
    "run_id": str,
    "spans": choice("auto", "all", "none"),
    "max_spans": whole_number(0),
    "save_interval": milliseconds,
    "profile_interval": milliseconds,
    "shutdown_timeout": milliseconds,
    "report": boolean,
}


def read_settings(reader: Reader, overrides: Mapping[str, Any]) -> Settings:
    values: dict[str, Any] = {}
    if os.environ.get(UNDER_RUN):
        values = {"json": "{run_id}_timers.json", "report": True}
    for name, parser in _PARSERS.items():
        if (value := reader.variable(f"OTEL_TIMERS_{name.upper()}", parser)) is not None:
            values[name] = value
    return Settings(**values | dict(overrides))


def parse_overrides(reader: Reader, arguments: Mapping[str, Any], folder: str) -> dict[str, Any]:
    """Relative paths are fixed to `folder`."""
    given = {name: value for name, value in arguments.items() if value not in (None, "")}
    parsed = {name: reader.parse(name, value, _PARSERS[name]) for name, value in given.items()}
    overrides = {name: value for name, value in parsed.items() if value is not None}
    for name in overrides.keys() & {"json", "history"}:
        if name == "json" or not _is_none(overrides[name]):
            literal = folder.replace("{", "{{").replace("}", "}}")
            overrides[name] = os.path.join(literal, os.path.expanduser(overrides[name]))
    return overrides
