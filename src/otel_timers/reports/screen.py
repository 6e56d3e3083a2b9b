"""Draws tables that fit the terminal and never cut a name or a number.

rich supplies the width, colour and encoding. Its `Table` would wrap names mid-word at 80
columns, and is slow at 100,000 rows.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TextIO

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style

from otel_timers.text import printable

_TO_ASCII = str.maketrans("│├└█▌▒∥…", "|+`#:=&~")


@dataclass
class Row:
    name: str
    cells: Sequence[str]
    guide: str = ""  # the tree's lines before the name
    share: float | None = None  # drawn as a bar
    is_parallel: bool = False
    style: str = "none"


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """rich would redirect standard output and exit, which is not ours to do in a program."""
        raise BrokenPipeError


class Screen:
    def __init__(self, stream: TextIO) -> None:
        self._console = _Console(file=stream, force_jupyter=False)
        self._is_ascii = self._console.options.ascii_only
        self.width = max(self._console.width, 40)

    def all_at_once(self) -> AbstractContextManager[object]:
        """Holds back what is drawn until the block ends."""
        return self._console

    def glyphs(self, drawing: str) -> str:
        return drawing.translate(_TO_ASCII) if self._is_ascii else drawing

    def say(self, text: str = "", style: str = "none") -> None:
        """A line of any length: the terminal wraps it, and it can be copied whole."""
        self._print([(self._safe(text), style)])

    def table(self, heading: Sequence[str], rows: Sequence[Row]) -> None:
        """A name too long for its column gets a line to itself, above its numbers."""
        rows = [Row(heading[0], heading[1:], style="bold"), *rows]
        widths = [max(map(len, column)) for column in zip(*(r.cells for r in rows), strict=True)]
        names = [self._safe(row.name) for row in rows]
        wanted = max(len(r.guide) + cell_len(name) for r, name in zip(rows, names, strict=True))
        has_bars = any(row.share is not None for row in rows)
        room = self.width - sum(widths) - len(widths) - (6 if has_bars else 0)
        gap = 2 if room - len(widths) >= wanted else 1
        room -= (gap - 1) * len(widths)
        name_width, bar_width = max(0, min(wanted, room)), 5 + max(0, min(room - wanted, 15))
        lines = []
        for row, name in zip(rows, names, strict=True):
            label = self.glyphs(row.guide) + name
            if cell_len(label) > name_width:
                lines += [(piece, row.style) for piece in self._wrapped(row.guide, name)]
                label = self.glyphs(_continued(row.guide))[:name_width]
            numbers = "".join(c.rjust(w + gap) for c, w in zip(row.cells, widths, strict=True))
            line = label + " " * (name_width - cell_len(label)) + self.glyphs(numbers)
            lines.append((f"{line} {self._bar(row, bar_width)}".rstrip(), row.style))
        self._print(lines)

    def _wrapped(self, guide: str, name: str) -> list[str]:
        first, *rest = chop_cells(name, self.width - len(guide)) or [""]
        return [self.glyphs(guide) + first, *(self.glyphs(_continued(guide)) + r for r in rest)]

    def _bar(self, row: Row, width: int) -> str:
        halves = round(2 * width * min(row.share or 0.0, 1.0))
        if row.is_parallel:
            return self.glyphs("▒" * ((halves + 1) // 2))
        return self.glyphs("█" * (halves // 2) + "▌" * (halves % 2))

    def _safe(self, text: str) -> str:
        encoding = self._console.encoding
        return printable(text).encode(encoding, "backslashreplace").decode(encoding)

    def _print(self, lines: Sequence[tuple[str, str]]) -> None:
        pieces = [(Segment(text, Style.parse(style)), Segment.line()) for text, style in lines]
        self._console.print(Segments(p for pair in pieces for p in pair), crop=False, end="")


def _continued(guide: str) -> str:
    return guide.replace("├", "│").replace("└", " ")
