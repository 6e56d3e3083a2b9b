"""A tree as a flat list of rows, which can be copied, sent, added up and subtracted."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Final

from otel_timers.system.diagnostics import warn_once

MAX_PATHS = 20_000
MAX_DEPTH = 600
OVERFLOW = "(overflow)"

Row = tuple[int, str, float, int, bool]
"""One node: its parent's row number, name, total, count and is_parallel."""

Rows = Sequence[Row]
"""The root first, and parents before their children."""

NO_ROWS: Rows = ((-1, "", 0.0, 0, False),)
_PARENT: Final = 0
_NAME: Final = 1
_TOTAL: Final = 2
_COUNT: Final = 3
_IS_PARALLEL: Final = 4


def name_text(name: object) -> str:
    """A name of any type, as it appears in the JSON."""
    if type(name) is str:
        return name
    import json

    return json.dumps(name) if name is None or isinstance(name, int | float) else str(name)


def warn_of_overflow(name: object) -> None:
    warn_once(
        OVERFLOW,
        f"timer {name!r} is past the limit of {MAX_PATHS} paths or depth {MAX_DEPTH}; "
        f"its time and that of others like it is kept in {OVERFLOW} nodes",
    )


def plain(rows: Rows) -> Rows:
    """The same tree in Python's own types, whatever the program used as names and times."""
    if all(
        type(r[_NAME]) is str and type(r[_TOTAL]) is float and type(r[_COUNT]) is int for r in rows
    ):
        return rows
    total = RowSum()  # the names 1 and "1" become one node
    total.add([(r[0], name_text(r[1]), float(r[2]), int(r[3]), bool(r[4])) for r in rows])
    return total.rows()


def calls_in(rows: Rows) -> int:
    return sum(row[_COUNT] for row in rows[1:])


def subtract(rows: Rows, part: Rows) -> Rows:
    rest = RowSum(limit=len(rows))
    rest.add(rows)
    rest.subtract(part)
    return rest.rows()


def with_branch(rows: Rows, name: str, branch: Rows) -> Rows:
    """Hang parallel work below the root. The new node's total is that of its children."""
    if len(branch) == 1:
        return rows
    taken = {row[_NAME] for row in rows if row[_PARENT] == 0}
    while name in taken:  # the program has a timer of this name
        name += "_"
    total = sum(row[_TOTAL] for row in branch if row[_PARENT] == 0)
    below = [(parent + len(rows), own, t, count, True) for parent, own, t, count, _ in branch[1:]]
    return [*rows, (0, name, total, branch[0][_COUNT], True), *below]


class RowSum:
    """Adds trees up, path by path. Past `limit` paths, time goes to overflow nodes."""

    def __init__(self, limit: int = 2 * MAX_PATHS) -> None:
        self._limit = limit
        self._rows: list[list[Any]] = [list(NO_ROWS[0])]
        self._numbers: dict[tuple[int, str], int] = {}  # by the parent's row number and the name
        self._reduced: set[int] = set()

    def add(self, rows: Rows) -> None:
        places: list[int] = []  # for each row, its number in the sum
        overflowed: set[int] = set()
        for parent, name, total, count, is_parallel in rows:
            if parent < 0:
                place = 0
            elif parent in overflowed:  # the overflowed call around this one has brought the time
                place, total = places[parent], 0.0
                overflowed.add(len(places))
            elif not (place := self._numbers.get((places[parent], name), 0)):
                if len(self._rows) >= self._limit:
                    warn_of_overflow(name)
                    name = OVERFLOW
                    overflowed.add(len(places))
                place = self._numbers.setdefault((places[parent], name), len(self._rows))
                if place == len(self._rows):
                    self._rows.append([places[parent], name, 0.0, 0, False])
            places.append(place)
            row = self._rows[place]
            row[_TOTAL] += total
            row[_COUNT] += count
            row[_IS_PARALLEL] |= is_parallel

    def subtract(self, rows: Rows) -> None:
        """Take `rows` out of all below the root."""
        places = [0]
        for parent, name, total, count, _ in rows[1:]:
            places.append(place := self._numbers.get((places[parent], name), -1))
            if place > 0:
                row = self._rows[place]
                row[_TOTAL] = max(0.0, row[_TOTAL] - total)
                row[_COUNT] = max(0, row[_COUNT] - count)
                self._reduced.add(place)

    def uncount_root(self) -> None:
        self._rows[0][_COUNT] -= 1

    def rows(self) -> Rows:
        """Without the nodes that a subtraction has emptied."""
        rows = self._rows
        if not self._reduced:
            return list(map(tuple, rows))
        kept = {0}
        for number in range(len(rows) - 1, 0, -1):
            parent, _, total, count, _ = rows[number]
            if count or total > 1e-9 or number in kept or number not in self._reduced:
                kept |= {number, parent}
        renumbered = {-1: -1} | {old: new for new, old in enumerate(sorted(kept))}
        return [
            (renumbered[p], n, t, c, is_p)
            for p, n, t, c, is_p in map(rows.__getitem__, sorted(kept))
        ]
