"""All accounting for what the program merges by hand, so that the run's JSON counts it once.

The JSON adds every thread and worker to the main thread's tree. A program may already have
merged some of them itself, as ML-Agents does. So:

- Each thread has an `Account`. Its trees and gauges carry a `Source` that names the account, in
  pickles too.
- Merging one into a thread's tree or gauges leaves a `Receipt` in that account. Merging into
  any other node only passes the receipt on, so that looking at a tree takes nothing away.
- `remainder` subtracts the receipts from what a thread or worker has timed.
"""

from __future__ import annotations

import marshal
import os
from collections import deque
from collections.abc import Mapping
from weakref import WeakValueDictionary

from otel_timers.system.tuples import NamedTuple
from otel_timers.tree.rows import NO_ROWS, Rows, calls_in, plain, subtract
from otel_timers.tree.totals import THREADS, Totals, TotalsSum

_FEW_ROWS = 16

Key = str | None
"""A gauge's name, or None for the tree."""

Version = tuple[int, float]
"""How often the thread had reset its timers; then the root's total, or the gauge's count."""


class Receipt(NamedTuple):
    """A tree or gauge as it was when it was merged."""

    version: Version
    content: Rows | bytes = NO_ROWS

    @staticmethod
    def of_tree(epoch: int, rows: Rows) -> Receipt:
        """Packed, as thousands of workers may each leave one, unless it is too small to matter."""
        content = marshal.dumps(list(plain(rows))) if len(rows) > _FEW_ROWS else rows
        return Receipt((epoch, float(rows[0][2])), content)

    @property
    def rows(self) -> Rows:
        content = self.content
        return marshal.loads(content) if isinstance(content, bytes) else plain(content)


Receipts = Mapping[Key, Receipt]


class Account:
    __slots__ = ("__weakref__", "ended", "is_known", "merged", "owner", "sent")

    def __init__(self, owner: str) -> None:
        self.owner = owner
        self.is_known = False  # the thread is in this process, or a worker that has reported
        self.merged: dict[Key, Receipt] = {}  # the latest of each
        self.sent: dict[Key, Version] = {}  # the latest that was pickled, and so may get merged
        self.ended: _Ended | None = None


class Ledger:
    """The accounts in this process. Each lasts only as long as something refers to it."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._accounts: WeakValueDictionary[str, Account] = WeakValueDictionary()
        self._changed: dict[Account, None] | None = None

    def open_account(self) -> Account:
        account = self.account(os.urandom(8).hex())
        account.is_known = True
        return account

    def account(self, owner: str) -> Account:
        return self._accounts.get(owner) or self._accounts.setdefault(owner, Account(owner))

    def record(self, account: Account, key: Key, receipt: Receipt) -> None:
        earlier = account.merged.get(key)
        if earlier is None or receipt.version >= earlier.version:
            account.merged[key] = receipt
            if account.ended is not None:
                account.ended.late.append(account)
            if (changed := self._changed) is not None:
                changed[account] = None

    def track_changes(self, is_on: bool) -> None:
        self._changed = {} if is_on else None

    def take_changed(self) -> list[Account]:
        """The accounts that have new receipts."""
        changed = self._changed or {}
        return [changed.popitem()[0] for _ in range(len(changed))]


ledger = Ledger()


class Source:
    """Where a tree or a gauge comes from. The defaults are those of one that no thread fills."""

    account: Account | None = None
    epoch = 0
    key: Key = None
    original: Rows | float | None = None  # of a copy: its rows or count when it was unpickled
    carried: dict[tuple[Account, Key], Receipt] | None = None

    @property
    def is_live(self) -> bool:
        """Whether this is a local thread's own, so that what is merged in reaches the JSON."""
        return self.account is not None and self.original is None

    def merged_into(self, target: Source, content: Rows | float) -> None:
        """`content` is the tree's rows, or the gauge's count."""
        if self.carried:
            for (account, key), receipt in list(self.carried.items()):
                target._receive(account, key, receipt)
        is_own = self.account is target.account and self.epoch == target.epoch and target.is_live
        if self.account is not None and not is_own:
            content = content if self.original is None else self.original
            if isinstance(content, (int, float)):
                receipt = Receipt((self.epoch, content))
            else:
                receipt = Receipt.of_tree(self.epoch, content)
            target._receive(self.account, self.key, receipt)

    def pickled(self, amount: float) -> str | None:
        """Returns the owner to put in the pickle. `amount` is the root's total, or the count."""
        if self.carried:  # receipts do not travel, so assume that the pickle will be merged
            for (account, key), receipt in list(self.carried.items()):
                ledger.record(account, key, receipt)
        if self.account is None:
            return None
        if self.original is None:
            self.account.sent[self.key] = self.epoch, amount
        return self.account.owner

    def unpickled(self, owner: str | None, epoch: int, content: Rows | float) -> None:
        if owner is not None:
            self.account, self.epoch, self.original = ledger.account(owner), epoch, content

    def _receive(self, account: Account, key: Key, receipt: Receipt) -> None:
        if self.is_live:
            ledger.record(account, key, receipt)
            return
        carried = self.carried = self.carried or {}
        if receipt.version >= carried.get((account, key), receipt).version:
            carried[account, key] = receipt


class Contribution(NamedTuple):
    """What one thread has timed since its last reset, merged by hand or not."""

    account: Account
    epoch: int
    totals: Totals
    sent: Mapping[Key, Version]


def remainder(contribution: Contribution, receipts: Receipts | None = None) -> Totals:
    """The part that nobody has merged."""
    account, epoch, totals, _ = contribution
    receipts = account.merged.copy() if receipts is None else receipts
    if not receipts:
        return totals
    rows, gauges = totals.rows, {}
    if (receipt := receipts.get(None)) and receipt.version[0] >= epoch:
        # A receipt from after a reset shows that this whole contribution is out of date.
        rows = subtract(rows, receipt.rows) if receipt.version[0] == epoch else rows[:1]
    for name, gauge in totals.gauges.items():
        merged_epoch, merged = receipts[name].version if name in receipts else (-1, 0)
        if merged_epoch < epoch:
            gauges[name] = gauge
        elif merged_epoch == epoch and merged < gauge.updates:
            gauges[name] = gauge._replace(updates=gauge.updates - int(merged))
    return Totals(rows, gauges)


class _Ended:
    """What an `EndedSum` holds of one account."""

    def __init__(self, late: deque[Account], epoch: int, sent: Mapping[Key, Version]) -> None:
        self.late, self.epoch, self.sent = late, epoch, sent
        self.applied: dict[Key, Receipt] = {}
        self.left: dict[Key, int] = {}  # calls in the tree, and updates of each gauge


class EndedSum:
    """The remainders of threads or workers that have ended, as one sum so that memory stays flat.

    The program may still merge what they left behind. That is then taken out of the sum.
    """

    def __init__(self) -> None:
        self._sum = TotalsSum()
        self._late: deque[Account] = deque()
        self._awaited: set[Account] = set()  # kept alive: a pickle of theirs may yet be merged

    def add(self, contribution: Contribution, threads: Totals, workers: Totals) -> None:
        """`threads` and `workers` are those of a worker, and have no receipts here."""
        account, epoch, _, sent = contribution
        # Set before reading the receipts, so that one which arrives meanwhile counts as late.
        account.ended = ended = _Ended(self._late, epoch, sent)
        ended.applied = account.merged.copy()
        rest = remainder(contribution, ended.applied)
        ended.left = {name: gauge.updates for name, gauge in rest.gauges.items()}
        ended.left[None] = calls_in(rest.rows)
        self._sum.add(rest.with_branch(THREADS, threads))
        self._sum.add(workers)
        self._await_or_forget(account, ended)
        self._apply_late_receipts()

    def totals(self) -> Totals:
        self._apply_late_receipts()
        return self._sum.totals()

    def _apply_late_receipts(self) -> None:
        while self._late:
            account = self._late.popleft()
            if (ended := account.ended) is not None:
                for key, receipt in account.merged.copy().items():
                    if receipt.version[0] == ended.epoch and ended.left.get(key, 0) > 0:
                        self._take_out(ended, key, receipt)
                self._await_or_forget(account, ended)

    def _take_out(self, ended: _Ended, key: Key, receipt: Receipt) -> None:
        earlier = ended.applied.get(key)
        if earlier is None or earlier.version[0] != ended.epoch:
            earlier = Receipt((ended.epoch, 0))
        ended.applied[key] = receipt
        if key is None:
            rows = subtract(receipt.rows, earlier.rows)
            self._sum.tree.subtract(rows)
            ended.left[key] -= calls_in(rows)
            if ended.left[key] <= 0:
                self._sum.tree.uncount_root()
        elif gauge := self._sum.gauges.pop(key, None):
            updates = int(receipt.version[1] - earlier.version[1])
            ended.left[key] -= updates
            if gauge.updates > updates:
                self._sum.gauges[key] = gauge._replace(updates=gauge.updates - updates)

    def _await_or_forget(self, account: Account, ended: _Ended) -> None:
        if any(
            version[0] == ended.epoch
            and ended.left.get(key, 0) > 0
            and (key not in ended.applied or ended.applied[key].version < version)
            for key, version in ended.sent.items()
        ):
            self._awaited.add(account)
        else:
            self._awaited.discard(account)
