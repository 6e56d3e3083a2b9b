"""Puts this package in the place of `mlagents_envs.timers`."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType

from otel_timers.runtime.private_names import NAMES, add_private_names

_PACKAGE = "mlagents_envs"
_LEGACY = f"{_PACKAGE}.timers"
_BOOTSTRAP = os.path.join(os.path.dirname(__file__), "bootstrap")


def patch_mlagents() -> None:
    """Make `mlagents_envs.timers` this package, here and in the Python processes started here.

    Call it before the first timer. It may come before or after importing ML-Agents.
    """
    ours = sys.modules["otel_timers"]
    add_private_names(ours)
    legacy = sys.modules.get(_LEGACY)
    sys.modules[_LEGACY] = ours
    if legacy is not None and legacy is not ours:
        _rebind(legacy, ours)
    if _PACKAGE in sys.modules:
        vars(sys.modules[_PACKAGE])["timers"] = ours
    elif legacy is not ours:
        sys.meta_path.insert(0, _PackageFinder())
    os.environ["PYTHONPATH"] = python_path_with_bootstrap()


def python_path_with_bootstrap() -> str:
    """A `PYTHONPATH` under which every Python process calls `patch_mlagents` as it starts."""
    current = os.environ.get("PYTHONPATH", "")
    if _BOOTSTRAP in current.split(os.pathsep):
        return current
    return os.pathsep.join(filter(None, [_BOOTSTRAP, current]))


def _rebind(legacy: ModuleType, ours: ModuleType) -> None:
    """Replace what modules have already imported. Legacy's own wrappers then call us too."""
    shared = [name for name in ours.__all__ if callable(getattr(legacy, name, None))]
    shared += [name for name in NAMES if hasattr(legacy, name)]
    swaps = [(getattr(legacy, name), getattr(ours, name)) for name in shared]
    replacements = {id(original): replacement for original, replacement in swaps}
    for module in [legacy, *sys.modules.copy().values()]:
        if type(module) is ModuleType:  # looking into a lazy module would load it
            for name, value in vars(module).copy().items():
                if id(value) in replacements:
                    setattr(module, name, replacements[id(value)])


class _PackageFinder:
    """Gives `mlagents_envs` its `timers` attribute when it is imported, if it ever is."""

    _is_looking = False

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != _PACKAGE or self._is_looking:
            return None
        self._is_looking = True
        try:
            spec = find_spec(name)
        finally:
            self._is_looking = False
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_with_timers(module: ModuleType) -> None:
                if module.__name__ == _PACKAGE:
                    vars(module)["timers"] = sys.modules[_LEGACY]
                execute(module)

            vars(spec.loader)["exec_module"] = execute_with_timers
        return spec
