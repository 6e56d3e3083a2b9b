"""Decides where a run's JSON and history go, so that no other run is overwritten."""

from __future__ import annotations

import os
from typing import NamedTuple

from otel_timers.history.claim import claim
from otel_timers.history.folder import AttemptFiles, attempts_in, folder_for
from otel_timers.history.lines import Header
from otel_timers.settings.ranks import with_suffix
from otel_timers.system.diagnostics import warn_once
from otel_timers.system.files import is_stream
from otel_timers.workers.parent import Parent


class FilePaths(NamedTuple):
    """What the settings ask for."""

    path: str  # of the JSON; with no JSON, only used to name the history
    has_json: bool
    has_history: bool
    history_root: str | None

    @property
    def history(self) -> str:
        return folder_for(self.path, self.history_root)


class Claim(NamedTuple):
    path: str
    attempt: AttemptFiles
    header: Header


class RunFiles:
    """Shared by the two outputs. Only the history's thread claims."""

    def __init__(self, paths: FilePaths, header: Header, shared_with: Parent | None) -> None:
        """`shared_with` is the parent process, if the settings give it the same path."""
        self.paths, self.header, self._parent = paths, header, shared_with
        self.claimed: Claim | None = None
        self.saved_json: str | None = None  # where the JSON has been written
        self.is_withdrawn = False  # the run has moved to another path before saving a JSON here

    def keeps_history(self) -> bool:
        return self.paths.has_history and not is_stream(self.paths.path)

    def claim(self) -> Claim:
        """Start an attempt on the wanted path or, if another run has that, on one of our own."""
        if self.claimed is not None:
            return self.claimed
        wanted, own, header = self.paths.path, self.own_path(), self.header
        unique = with_suffix(own, header.token)  # pids repeat across machines
        # A parent that is alive may not have claimed its path yet.
        is_reserved = self._parent and not self._parent.is_gone(header.process)
        if self.paths.history_root is None:  # if this fails, the cause is the JSON's too
            os.makedirs(os.path.dirname(wanted) or ".", exist_ok=True)
        for path in [own, unique] if is_reserved else [wanted, own, unique]:
            earlier = path if self.paths.has_json and path != self.saved_json else None
            if attempt := claim(folder_for(path, self.paths.history_root), header, earlier):
                self.claimed = Claim(path, attempt, header)
                break
        else:
            raise OSError("other runs are using it")
        if path != wanted and self._parent is None:
            warn_once(wanted, f"another run is using {wanted}, so this one is saved as {path}")
        return self.claimed

    def own_path(self) -> str:
        return with_suffix(self.paths.path, str(os.getpid()))

    def unclaimed_path(self) -> str:
        """Where the JSON goes if there is no history to say who else has the path."""
        is_shared = self._parent is not None and not is_stream(self.paths.path)
        return self.own_path() if is_shared else self.paths.path

    def is_unused(self) -> bool:
        """Whether that path has neither a JSON nor a history."""
        path = self.unclaimed_path()
        history = folder_for(path, self.paths.history_root)
        has_attempts = self.paths.has_history and os.path.isdir(history) and attempts_in(history)
        return not (os.path.exists(path) or has_attempts)
