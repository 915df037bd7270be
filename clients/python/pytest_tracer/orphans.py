"""The recordings that no test uses. Where a run cannot tell, a file counts as used."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from difflib import SequenceMatcher
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path

import pytest

from . import paths

_MOST_OFFERED = 200


def _identity(recording: Path) -> str:
    """The same whether or not it is encrypted."""
    return os.path.normpath(recording).removesuffix(".age")


def _is_a_recording(path: Path) -> bool:
    if path.suffix == ".age":
        return True
    with suppress(OSError, ValueError, RecursionError):
        document = json.loads(path.read_bytes())
        return isinstance(document, dict) and {"version", "steps"} <= document.keys()
    return False


class Orphans:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._used: set[str] = set()
        self._collected: set[Path] = set()
        """The files all of whose tests are known."""

    def note_used(self, recordings: Iterable[Path]) -> None:
        self._used = {*map(_identity, recordings)}

    def note_collected(self, report: pytest.CollectReport) -> None:
        config = self._config
        if report.passed and report.nodeid.endswith(".py") and not config.getoption("lf", False):
            self._collected.add(config.rootpath / report.nodeid)

    def _is_a_test_file(self, name: str) -> bool:
        return any(fnmatch(name, pattern) for pattern in self._config.getini("python_files"))

    @cached_property
    def _uncollected(self) -> list[Path]:
        """The project's test files that may have tests which this run does not know."""
        config, found = self._config, []
        for folder, below, names in os.walk(config.rootpath):
            skipped = config.getini("norecursedirs")
            below[:] = [name for name in below if not any(fnmatch(name, each) for each in skipped)]
            if "pyvenv.cfg" in names or "conda-meta" in below:
                below.clear()
            found += [Path(folder, name) for name in names if self._is_a_test_file(name)]
        start = config.invocation_params.dir
        in_part = {os.path.normpath(start / a.split("::")[0]) for a in config.args if "::" in a}
        return [path for path in found if path not in self._collected or str(path) in in_part]

    @cached_property
    def missed(self) -> Path | None:
        """A file that uses Tracer, and whose tests this run does not all know."""
        folder = paths.folder_of(self._config)
        ours = (
            path
            for path in self._uncollected
            if (folder / path.stem).is_dir() or paths.mentions_tracer(paths.source_of(path))
        )
        return next(ours, None)

    def _files(self) -> list[Path]:
        folder = paths.folder_of(self._config)
        found = sorted([*folder.rglob("*.json"), *folder.rglob("*.json.age")])
        return [path for path in found if _identity(path) not in self._used]

    def _is_surely_unused(self, path: Path) -> bool:
        module = path.parent.name
        judged = module in {file.stem for file in self._collected}
        return not self.missed or (judged and all(f.stem != module for f in self._uncollected))

    def unused(self) -> list[Path]:
        return [
            path for path in self._files() if self._is_surely_unused(path) and _is_a_recording(path)
        ]

    def _has_lost_its_test(self, path: Path) -> bool:
        """By the text of the files that were not collected, as when only a new test is run."""
        stem = Path(path.name.removesuffix(".age")).stem
        module, function = path.parent.name, re.sub(r"^.*\.|-\w{8}$", "", stem.split("[")[0])
        sources = (paths.source_of(file) for file in self._uncollected if file.stem == module)
        defined = re.compile(rf"\b{re.escape(function)}\b")
        return self._is_a_test_file(f"{module}.py") and not any(map(defined.search, sources))

    @cached_property
    def _left_behind(self) -> list[Path]:
        return [p for p in self._files() if self._is_surely_unused(p) or self._has_lost_its_test(p)]

    def likely_for(self, missing: Path) -> list[str]:
        """Where a renamed or moved test may have left its recording, the likeliest first."""

        def likeness(path: Path) -> tuple[float, bool]:
            ratio = SequenceMatcher(None, path.stem, missing.stem).ratio()
            return ratio, path.parent == missing.parent

        there = [path for path in self._left_behind if path.exists()]
        return [*map(str, sorted(there, key=likeness, reverse=True)[:_MOST_OFFERED])]


def delete(files: list[Path]) -> None:
    """With the media that only they refer to, and the folders that are then empty."""
    for file in files:
        file.unlink(missing_ok=True)
    for folder in {file.parent for file in files}:
        texts = "".join(map(paths.source_of, folder.glob("*.json")))
        # Only the server could tell which media an encrypted recording refers to.
        for media in () if any(folder.glob("*.json.age")) else folder.glob("media/*"):
            name = media.name.removesuffix(".age")
            if re.fullmatch(r"[0-9a-f]{32}\.\w+", name) and name not in texts:
                media.unlink()
        for empty in (folder / "media", folder):
            with suppress(OSError):
                empty.rmdir()
