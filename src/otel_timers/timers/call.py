"""What the general path adds to a call of the core."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from otel_timers.core import Call, Counts, new_call

if TYPE_CHECKING:
    from otel_timers.tree.nodes import TimerNode

    Booked = dict[TimerNode, tuple[float, int]]


class Notes:
    """Most calls have none."""

    span: Any = None  # the observer's, or other instrumentation's
    reentries: list[Call] | None = None  # the open calls of a timer that is entered again
    is_marker = False  # from `TimerStack.push`: the program adds its time

    # In a generator, a call is booked in slices
    count = 1  # 0 for each slice but the first
    is_pausing = False
    earlier: tuple[Counts, float, float] | None = None  # its first path and start; its time so far

    span_name: str | None = None  # set if the call follows its span's name
    # For each span around the call that may yet be renamed, what has been booked inside that span
    booked_inside: tuple[Booked, ...] = ()


NO_NOTES = Notes()


def blank_call(name: str) -> Call:
    """For a call that is no timer, and so is opened without `__enter__`."""
    call = new_call(name)
    call.notes = None
    return call


def notes_of(call: Call) -> Notes:
    """For writing. Having notes makes a call close on the general path."""
    notes: Notes = call.notes or Notes()
    call.notes = notes
    return notes


def span_of(call: Call) -> Any:
    return (call.notes or NO_NOTES).span


def ancestry(call: Call) -> Iterator[Call]:
    """This call and those around it, innermost first."""
    while call.parent is not call:
        yield call
        call = call.parent


def book(call: Call, seconds: float) -> None:
    """Add the call to its node and its statistics. Only the first booking counts."""
    if call.end is not None:
        return
    notes, end = call.notes or NO_NOTES, call.start + seconds
    if notes.is_marker:
        call.end = end
        return
    call.book(seconds, notes.count, end)
    stats, start, earlier = notes.earlier or (call.stats, call.start, 0.0)
    if notes.is_pausing:
        notes.earlier = stats, start, earlier + seconds
    else:
        stats.record(start, earlier + seconds)
    for booked in notes.booked_inside:
        total, count = booked.get(call.node, (0.0, 0))
        booked[call.node] = total + seconds, count + notes.count
