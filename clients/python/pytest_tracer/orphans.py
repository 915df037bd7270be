"""This module tells the server about this run's tests, so it can find recordings that none uses."""

import os
import re
from collections import defaultdict
from fnmatch import fnmatch
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import pytest

from . import paths
from .server import Server

RUNNER = "pytest"
_MOST_OFFERED = 200


def _traits(recording: Path) -> list[str]:
    """Return what a recording may keep through a renaming: its name, a word of it, its folder."""
    words = re.findall(r"[^\W_]+", recording.stem)
    return [recording.name, *words, str(recording.parent), ""]


class Orphans:
    def __init__(self, config: pytest.Config, server: Server) -> None:
        self._config, self._server = config, server
        self.tests: list[pytest.Item] = []
        self._collected: set[Path] = set()

    def note_collected(self, report: pytest.CollectReport) -> None:
        config = self._config
        if report.passed and report.nodeid.endswith(".py") and not config.getoption("lf", False):
            self._collected.add(config.rootpath / report.nodeid)

    def _matches(self, name: str, setting: str) -> bool:
        return any(fnmatch(name, pattern) for pattern in self._config.getini(setting))

    @cached_property
    def _uncollected(self) -> list[Path]:
        """Return the project's test files that may have tests which this run does not know."""
        config, found = self._config, []
        for folder, below, names in os.walk(config.rootpath):
            below[:] = [name for name in below if not self._matches(name, "norecursedirs")]
            if "pyvenv.cfg" in names or "conda-meta" in below:
                below.clear()
            found += [Path(folder, name) for name in names if self._matches(name, "python_files")]
        start = config.invocation_params.dir
        in_part = {os.path.normpath(start / a.split("::")[0]) for a in config.args if "::" in a}
        return [path for path in found if path not in self._collected or str(path) in in_part]

    @cached_property
    def missed(self) -> Path | None:
        """Return a file that uses Tracer and has tests that this run may not know, if any."""
        folder = paths.folder_of(self._config)
        for path in self._uncollected:
            if (folder / path.stem).is_dir() or paths.mentions_tracer(
                paths.source_of(path), self._config
            ):
                return path
        return None

    def survey(self) -> dict[str, Any]:
        return {
            "runner": RUNNER,
            "folder": str(paths.folder_of(self._config)),
            "tests": [
                {"file": str(item.path), "recording": str(paths.recording_of(item))}
                for item in self.tests
            ],
            "known": sorted(map(str, self._collected.difference(self._uncollected))),
            "fixtures": sorted(
                {n for item in self.tests for n in getattr(item, "fixturenames", ())}
            ),
            "whole": not self.missed,
            "unowned": self._config.getini("python_files"),
        }

    def ask(self, survey: dict[str, Any], **how: bool) -> list[Path]:
        if not paths.folder_of(self._config).is_dir():
            return []
        return [*map(Path, self._server.call("orphans", {**survey, **how}).orphans)]

    @cached_property
    def _left_behind(self) -> dict[str, dict[str, None]]:
        """Return the orphans that have each trait."""
        found: dict[str, dict[str, None]] = defaultdict(dict)
        for path in self.ask(self.survey(), by_text=True):
            for trait in _traits(path.with_suffix("") if path.suffix == ".age" else path):
                found[trait][str(path)] = None
        return found

    def likely_for(self, missing: Path) -> list[str]:
        """Return where a renamed or moved test may have left its recording, likeliest first.

        Those of its own name come first, and then those that share its rarest trait.
        """
        namesakes, *others = (self._left_behind[trait] for trait in _traits(missing))
        groups = [namesakes, *sorted(others, key=len)]
        is_there: dict[str, bool] = {}
        offered: list[str] = []
        for path in (path for path in chain(*groups) if path not in is_there):
            is_there[path] = os.path.exists(path)
            if is_there[path]:
                offered.append(path)
            if len(offered) == _MOST_OFFERED:
                break
        for path in is_there.keys() - offered:  # Another test has taken it.
            for group in groups:
                group.pop(path, None)
        return offered
