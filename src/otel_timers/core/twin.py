"""The per-call path in Python. `native.c` has the same names and the same behaviour.

A call stays on this short path unless something more than counting is needed. Then it goes to
`hooks.open` or `hooks.close`, the general path. Every line of `__enter__` and `__exit__` is paid
for on each call: see benchmarks/calls.py.
"""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from contextvars import ContextVar, Token
from functools import partial, wraps
from sys import modules
from time import perf_counter
from types import FunctionType
from typing import Any, TypeVar, cast

from otel_timers.tree.histogram import EMPTY, HIGHEST, LOWEST, PER_DOUBLING, Histogram, add
from otel_timers.tree.nodes import TimerNode

_FuncT = TypeVar("_FuncT", bound=Callable[..., Any])

# A task inherits its creator's cell. The cell is mutable, so that a call which closes in
# another task can still step out of the task that opened it.
Cell = list["Call"]


class Hooks:
    """What the rest of the package tells the core."""

    __slots__ = (
        "close",
        "decorate",
        "due",
        "in_task",
        "local",
        "node_type",
        "open",
        "slow_factor",
        "slow_seconds",
    )

    local: Any  # thread-local; its `calls` is the thread's Stack, if there is one yet
    node_type: type[TimerNode]
    in_task: Callable[[], bool]
    due: float  # a call that starts after this time takes the general path
    slow_seconds: float  # as does a call that is longer than this,
    slow_factor: float  # and at least this many times its path's mean
    open: Callable[[Call], TimerNode]
    close: Callable[[Call, float, BaseException | None], None]
    decorate: Callable[[Call, Any], Any]

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name in ("local", "due"):  # the short path reads a global faster
            globals()[f"_{name}"] = value


hooks = Hooks()
_local: Any = None
_due = -math.inf


def set_clock(clock: Callable[[], float]) -> None:
    """For tests."""
    globals()["perf_counter"] = clock


_TOPS = [
    math.ldexp(2 ** (edge % PER_DOUBLING / PER_DOUBLING), edge // PER_DOUBLING)
    for edge in range(LOWEST + 1, HIGHEST + 1)
] + [math.inf]


class _Batch(list[float]):
    """Durations not yet added up. With the earlier sums in one object, a reader needs no lock."""

    __slots__ = ("calls", "histogram", "total")

    def __init__(self, total: float = 0.0, calls: int = 0, earlier: Histogram = EMPTY) -> None:
        self.total, self.calls, self.histogram = total, calls, earlier

    def added_up(self) -> _Batch:
        """Sorting first is cheaper than finding each duration's bucket."""
        durations, found, start = sorted(self), {}, 0
        while start < len(durations):
            index = bisect_left(_TOPS, durations[start])
            end = bisect_right(durations, _TOPS[index], start)
            found[LOWEST + index], start = end - start, end
        return _Batch(self.total + sum(durations), self.calls + start, add(self.histogram, found))


class Counts:
    """All calls of one path on one thread."""

    __slots__ = (
        *("_bar", "_count", "_longest", "_longest_start", "_recorded", "_short", "_taken"),
        *("_taken_size", "_total", "children", "to_show"),
    )

    def __init__(self) -> None:
        self.children: dict[str, Any] = {}
        self.to_show = 0  # while this is not 0, the path's calls open on the general path
        self._longest = self._longest_start = 0.0
        # A call up to this long is neither the longest nor slow, and is only appended to `_short`.
        self._bar, self._short = 0.0, _Batch()
        self._total, self._count, self._recorded = 0.0, 0, _Batch()  # all other calls
        self._taken, self._taken_size = EMPTY, 0

    @property
    def total(self) -> float:
        short = self._short
        return self._total + short.total + sum(short)

    @property
    def count(self) -> int:
        short = self._short
        return self._count + short.calls + len(short)

    def record(self, start: float, seconds: float) -> None:
        """Add a whole call to the histogram, and keep it if it is the longest."""
        bar = min(seconds, hooks.slow_seconds)
        if seconds > self._longest:
            self._longest, self._longest_start, self._bar = seconds, start, bar
        self._recorded.append(seconds)
        if len(self._recorded) >= 32:
            self._recorded = self._recorded.added_up()

    def take(self) -> tuple[float, float, Histogram]:
        """Since the last time: the longest call, its start, and the histogram. From any thread."""
        longest, start = self._longest, self._longest_start
        self._longest = self._longest_start = self._bar = 0.0
        short, recorded, before = self._short, self._recorded, self._taken
        size = short.calls + len(short) + recorded.calls + len(recorded)
        if size == self._taken_size:
            return longest, start, EMPTY
        self._taken = now = add(short.added_up().histogram, recorded.added_up().histogram)
        self._taken_size = size
        new = {b: now[b] - before.get(b, 0) for b in sorted(now) if now[b] > before.get(b, 0)}
        return longest, start, new


class Stack:
    """The calls that are open on one tree."""

    __slots__ = ("bottom", "context", "entered", "open_under", "top")

    bottom: Call  # its own parent; its node is the root
    top: Call  # the innermost call outside tasks
    context: ContextVar[Cell | None]  # the innermost call of a task
    entered: dict[Call, tuple[Cell, Token[Cell | None]]]  # the calls open in tasks
    open_under: dict[TimerNode, set[Call]]  # calls not below `top`, by their parent's node

    def current(self) -> Call:
        """The innermost open call. In a task with none, the one in which the task was made."""
        cell = self.context.get(None)
        return self.top if cell is None else cell[0]

    def step_in(self, call: Call) -> None:
        """Make `call` the innermost of the running task."""
        cell = [call]
        self.entered[call] = cell, self.context.set(cell)
        self.add_sibling(call)

    def step_out(self, call: Call) -> bool:
        """Take a call out of the task that entered it. Returns whether that task is running."""
        cell, token = self.entered.pop(call)
        current = token.var.get(None)
        inner = current[0] if current else self.bottom
        while inner is not call and inner.parent is not inner:
            inner = inner.parent
        if inner is call:
            try:
                token.var.reset(token)
                return True
            except ValueError:  # the token of another task
                pass
        cell[0] = call.parent
        return False

    def add_sibling(self, call: Call) -> None:
        """Calls that are open side by side are parallel."""
        siblings = self.open_under.setdefault(call.parent.node, set())
        siblings.add(call)
        if len(siblings) > 1:  # among more than two, the others are marked already
            for sibling in siblings.copy() if len(siblings) == 2 else (call,):
                sibling.node.is_parallel = True

    def remove_sibling(self, call: Call) -> None:
        if siblings := self.open_under.get(call.parent.node):
            siblings.discard(call)


# A cheaper first question than `hooks.in_task`. `_in_task` swaps in asyncio's, once that is loaded.
_loop_may_run: Callable[[], object] = partial(modules.get, "asyncio.events")


def _in_task() -> bool:
    if type(_loop_may_run) is partial:
        events = modules.get("asyncio.events")
        globals()["_loop_may_run"] = getattr(events, "_get_running_loop", _loop_may_run)
    return hooks.in_task()


class Call:
    """A timer, and its call once it is entered. An `__init__` would cost a fifth of a call."""

    __slots__ = ("end", "name", "node", "notes", "parent", "stack", "start", "stats")

    name: str
    stack: Any  # until entered, the TimerStack that was asked for, or None; then a Stack
    parent: Call
    node: TimerNode
    stats: Any  # Counts
    start: float
    end: float | None  # None while open
    notes: Any  # the general path's. Only a call with none closes on the short path.

    def __enter__(self) -> TimerNode:
        if self.stack is not None:
            return hooks.open(self)
        try:
            stack = _local.calls
            parent, name = stack.top, self.name
            stats = parent.stats.children[name]
            node: TimerNode = parent.node.children[name]
            if not (stats.to_show or _loop_may_run() or "trio" in modules):
                self.start = start = perf_counter()
                if start <= _due:
                    self.stack = stack
                    self.parent = parent
                    self.node = node
                    self.stats = stats
                    self.end = self.notes = None
                    stack.top = self
                    return node
        except (AttributeError, KeyError):
            pass
        return self._open()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        end = perf_counter()
        elapsed = end - self.start
        stack, stats = self.stack, self.stats
        if stack.top is self and error is self.notes and elapsed <= stats._bar:  # both are None
            node = self.node
            node.total += elapsed  # as in `book`, with no branch
            node.count = count = node.count + 1
            self.end = end
            stack.top = self.parent
            stats._short.append(elapsed)
            if not count % 251:  # cheaper than a length; prime, so that no steady merging skips it
                stats._short = stats._short.added_up()
        else:
            self._close(end, error)

    def __call__(self, func: _FuncT) -> _FuncT:
        decorated: _FuncT = hooks.decorate(self, func)
        return decorated

    def book(self, seconds: float, calls: int, end: float) -> None:
        """Add to the call's node and statistics, and mark the call as closed."""
        node, stats = self.node, self.stats
        # No branch from here on: Python 3.10 can switch threads at one, and a reader would
        # then see the call both counted and open.
        node.total += seconds
        node.count += calls
        stats._total += seconds
        stats._count += calls
        self.end = end

    def _open(self) -> TimerNode:
        """The rest of the short path: a call in a task, or the first since a reset."""
        if (stack := getattr(_local, "calls", None)) is None:
            return hooks.open(self)
        in_task = (_loop_may_run() or "trio" in modules) and _in_task()
        parent = stack.current() if in_task else stack.top
        stats = parent.stats.children.get(self.name)
        if stats is None or stats.to_show:
            return hooks.open(self)
        if len(stats._short) >= 256:  # a node that is reset never counts that far
            stats._short = stats._short.added_up()
        node: TimerNode = parent.node.get_child(self.name)
        self.start = perf_counter()
        if self.start > hooks.due:
            return hooks.open(self)
        self.stack, self.parent, self.node, self.stats = stack, parent, node, stats
        self.end = self.notes = None
        if in_task:
            stack.step_in(self)
        else:
            stack.top = self
        return node

    def _close(self, end: float, error: BaseException | None) -> None:
        """The rest of the short path: a call in a task, or a long one that is not unusual."""
        stack, stats, elapsed = self.stack, self.stats, end - self.start
        in_task = self in stack.entered and self.parent.end is None
        is_slow = (
            elapsed > hooks.slow_seconds
            and elapsed * stats.count >= hooks.slow_factor * stats.total
        )
        if error is not None or self.notes or is_slow or not (in_task or stack.top is self):
            hooks.close(self, end, error)
            return
        self.book(elapsed, 1, end)
        if in_task:
            stack.step_out(self)
            stack.remove_sibling(self)
        else:
            stack.top = self.parent
        stats.record(self.start, elapsed)


def new_call(name: str, timer_stack: Any = None) -> Call:
    call = Call()
    call.name = name
    call.stack = timer_stack
    return call


def as_factory(function: _FuncT) -> _FuncT:
    """Given a function that only calls `new_call`, returns one like it that saves that call."""
    copy = FunctionType(new_call.__code__, globals(), argdefs=new_call.__defaults__)
    return cast(_FuncT, wraps(function)(copy))
