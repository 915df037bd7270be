"""A watch acts on a module once the application imports it.

Tracer loads this file at the start of each Python that it wraps. So it imports next to nothing,
and keeps to Python 3.8.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from types import ModuleType
    from typing import Any

LIBRARIES = ("http.client", "httpcore", "httpcore2", "urllib3", "aiohttp")
"""These are the libraries that detour.py deals with."""


class Watch:
    """A watch calls `act` with each library: at once if it is loaded, or else as soon as it is."""

    def __init__(self, act: Callable[[ModuleType], None], names: Sequence[str]) -> None:
        self._act, self._names = act, names
        for name in names:
            if sys.modules.get(name):
                act(sys.modules[name])
        sys.meta_path.insert(0, self)

    def stop(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name not in self._names or self not in sys.meta_path:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec: Any = hasattr(finder, "find_spec") and finder.find_spec(name, path, target)
            if spec:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec.loader, self._act)
                return spec
        return None


class _Loader:
    def __init__(self, loader: Any, act: Callable[[ModuleType], None]) -> None:
        self._loader, self._act = loader, act

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._act(module)
