"""This module finds each test's cassettes, by the names that vcrpy and its plugins give them.

A test never gets a cassette from another module's folder.
"""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatch
from importlib import import_module
from pathlib import Path

import pytest

from . import paths
from .server import ServerError

_FORBIDDEN = re.compile(r"""[<>?%*:|"'/\\]""")
_LONGEST_FILE_NAME = 255


def _bare(name: object) -> str:
    return paths.CASSETTE_SUFFIX.sub("", os.path.basename(str(name)))


def _usual_names(item: pytest.Item) -> list[str]:
    """Return the names that the test's own cassette may have, the most specific first."""
    if marker := item.get_closest_marker("default_cassette"):
        return [_bare(marker.args[0])]
    owner = getattr(item, "cls", None)
    name = f"{owner.__name__}.{item.name}" if owner else item.name
    safe, digest = _FORBIDDEN.sub("-", name), ""
    if len(safe) + len(".yaml") > _LONGEST_FILE_NAME:
        digest = hashlib.md5(safe.encode(), usedforsecurity=False).hexdigest()
        safe = f"{safe[: _LONGEST_FILE_NAME - len('.yaml') - len(digest) - 3]}...{digest}"
    return [safe, name, getattr(item, "originalname", item.name)]


def _further_names(item: pytest.Item) -> list[str]:
    names = [name for marker in item.iter_markers("vcr") for name in marker.args]
    names += paths.cassettes_in_source(item)
    if named := paths.named(item):
        names.append(named)
    return [*map(_bare, names)]


class Cassettes:
    def __init__(self, folder: Path, config: pytest.Config) -> None:
        files = (path for path in sorted(folder.rglob("*")) if path.is_file())
        named = (
            path for path in files if paths.CASSETTE_SUFFIX.search(path.name) or not path.suffix
        )
        self._files = [p for p in named if all(n[0] != "." for n in p.relative_to(folder).parts)]
        self._patterns: list[str] = config.getini("python_files")
        self._by_name = defaultdict(list)
        for path in self._files:
            self._by_name[_bare(path.name)].append(path)

    def _module_of(self, cassette: Path) -> str | None:
        """Return the test module after which a cassette's folder is named, if it is."""
        is_named_so = any(fnmatch(f"{cassette.parent.name}.py", each) for each in self._patterns)
        return cassette.parent.name if is_named_so else None

    def _named(self, name: str, item: pytest.Item) -> Path | None:
        """Find a cassette in the module's own folder, or else the nearest that is no other's."""
        own = item.path.stem
        found = [path for path in self._by_name[name] if self._module_of(path) in (None, own)]
        # A module of the same name in another folder has its cassettes below that folder.
        found = [
            path for path in found if _home_of(path, item.path.name) in (None, item.path.parent)
        ]

        def nearness(path: Path) -> tuple[bool, int]:
            return path.parent.name == own, len(os.path.commonpath([path, item.path]))

        best = [path for path in found if nearness(path) == max(map(nearness, found))]
        if best[1:]:
            raise ServerError(f"Its cassette could be {' or '.join(map(paths.shown, best[:2]))}.")
        return best[0] if best else None

    def of(self, item: pytest.Item) -> list[Path]:
        own = next(filter(None, (self._named(name, item) for name in _usual_names(item))), None)
        further = (self._named(name, item) for name in _further_names(item))
        opens_its_own = paths.cassettes_in_source(item) and not item.get_closest_marker("vcr")
        found = dict.fromkeys(filter(None, [None if opens_its_own else own, *further]))
        return [path for path in found if path != paths.recording_of(item)]

    def left_over(self, items: list[pytest.Item], is_whole: bool) -> list[Path]:
        """Return the cassettes of no test. One of an uncollected module may have a test."""
        taken, modules = set(), {item.path.stem for item in items}
        for item in items:
            with suppress(ServerError):
                taken.update(self.of(item))
        left = (path for path in self._files if path not in taken and ".y" in path.suffix)
        return [p for p in left if (m in modules if (m := self._module_of(p)) else is_whole)]


def _home_of(cassette: Path, module: str) -> Path | None:
    """Return the nearest folder above a cassette that holds a test module of this name."""
    return next((folder for folder in cassette.parents if (folder / module).is_file()), None)


def still_vcrpy(patch: pytest.MonkeyPatch) -> None:
    """Keep vcrpy from taking the calls or writing anything. A test can still read its cassette."""

    def without_patches(decorator: object, cassette: object) -> Iterator[object]:
        yield cassette

    with suppress(ImportError):
        module = import_module("vcr.cassette")
        patch.setattr(module.CassetteContextDecorator, "_patch_generator", without_patches)
