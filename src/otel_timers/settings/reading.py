"""Reads values as the OpenTelemetry specification asks: empty is unset, and bad is a warning."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from typing import Any, TypeVar

from otel_timers.masking import mask

T = TypeVar("T")
Parser = Callable[[Any], T]
"""Raises ValueError with what the value should have been."""


class Reader:
    def __init__(self) -> None:
        self.problems: list[str] = []
        self.ignored: set[str] = set()  # the SDK must not see these variables either

    def parse(self, name: str, value: Any, parser: Parser[T]) -> T | None:
        try:
            return parser(value)
        except ValueError as expected:
            shown = "" if name.endswith("HEADERS") else f"={mask(repr(value))}"
            self.problems.append(f"ignoring {name}{shown}: expected {expected}")
            return None

    def variable(self, name: str, parser: Parser[T]) -> T | None:
        text = os.environ.get(name, "").strip()
        value = self.parse(name, text, parser) if text else None
        if value is None and name in os.environ:
            self.ignored.add(name)
        return value

    def get(self, name: str, parser: Parser[T], default: T) -> T:
        value = self.variable(name, parser)
        return default if value is None else value


def whole_number(minimum: int) -> Parser[int]:
    def parse(value: Any) -> int:
        try:
            if minimum <= int(str(value)) < 2**63:
                return int(value)
        except ValueError:
            pass
        raise ValueError(f"a whole number, {minimum} or more")

    return parse


def number(low: float, high: float, meaning: str) -> Parser[float]:
    def parse(value: Any) -> float:
        try:
            if low <= float(value) <= high and math.isfinite(float(value)):
                return float(value)
        except (TypeError, ValueError):
            pass
        raise ValueError(meaning)

    return parse


def milliseconds(value: Any) -> float:
    """Returns seconds, at most as many as a lock can wait on every system."""
    return min(number(0, math.inf, "milliseconds, 0 or more")(value) / 1000, 4e6)


def choice(*options: str) -> Parser[str]:
    def parse(value: Any) -> str:
        if str(value).lower() not in options:
            raise ValueError(f"{', '.join(options[:-1])} or {options[-1]}")
        return str(value).lower()

    return parse


def boolean(value: Any) -> bool:
    return choice("true", "false")(value) == "true"
