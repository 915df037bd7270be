"""This module finds each test's cassettes, by the names that vcrpy and its plugins give them."""

import hashlib
import inspect
import os
import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import pytest

from . import paths
from .server import Server, ServerError

_SUFFIX = re.compile(r"\.(ya?ml|json)(\.gz)?$")
_FORBIDDEN = re.compile(r"""[<>?%*:|"'/\\]""")
_NAMED_IN_SOURCE = re.compile(r"""use_cassette\(\s*(?:path\s*=\s*)?["']([^"']+)["']""")
_LONGEST_FILE_NAME = 255


def _bare(name: object) -> str:
    return _SUFFIX.sub("", os.path.basename(str(name)))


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
    with suppress(OSError, TypeError):
        names += _NAMED_IN_SOURCE.findall(inspect.getsource(getattr(item, "function", None)))  # type: ignore[arg-type]
    return [*map(_bare, names)]


class Cassettes:
    def __init__(self, folder: Path, items: list[pytest.Item]) -> None:
        files = (path for path in sorted(folder.rglob("*")) if path.is_file())
        named = (path for path in files if _SUFFIX.search(path.name) or not path.suffix)
        self.files = [p for p in named if all(n[0] != "." for n in p.relative_to(folder).parts)]
        self._modules = {item.path.stem for item in items}
        self._by_name = defaultdict(list)
        for path in self.files:
            self._by_name[_bare(path.name)].append(path)

    def _named(self, name: str, item: pytest.Item) -> Path | None:
        """Find a cassette in the module's own folder, or else the nearest that is no other's."""
        own, others = item.path.stem, self._modules - {item.path.stem}
        found = [path for path in self._by_name[name] if path.parent.name not in others]

        def nearness(path: Path) -> tuple[bool, int]:
            return path.parent.name == own, len(os.path.commonpath([path, item.path]))

        best = [path for path in found if nearness(path) == max(map(nearness, found))]
        if best[1:]:
            raise ServerError(f"its cassette could be {' or '.join(map(paths.shown, best[:2]))}")
        return best[0] if best else None

    def of(self, item: pytest.Item) -> list[Path]:
        own = next(filter(None, (self._named(name, item) for name in _usual_names(item))), None)
        further = (self._named(name, item) for name in _further_names(item))
        return list(dict.fromkeys(filter(None, [own, *further])))


def migrate(folder: Path, items: list[pytest.Item], server: Server) -> tuple[list[str], bool]:
    """Write recordings from cassettes, which stay. Return a report and whether all went well."""
    cassettes, lines, taken, written, failed = Cassettes(folder, items), [], set(), 0, False
    for item in items:
        recording = paths.recording_of(item)
        try:
            if not (sources := [path for path in cassettes.of(item) if path != recording]):
                continue
            taken.update(sources)
            if paths.exists(recording):
                lines.append(f"{item.nodeid}: {paths.shown(recording)} is there already, and stays")
                continue
            server.call("convert", {"sources": sources, "recording": recording})
            written += 1
            lines.append(f"{item.nodeid}: wrote {paths.shown(recording)}")
        except ServerError as error:
            lines.append(f"{item.nodeid}: NOT migrated: {error}")
            failed = True
    left = [path for path in cassettes.files if path not in taken and ".y" in path.suffix]
    lines += [f"No test was found for {paths.shown(path)}" for path in left]
    if written:
        lines.append("Now put @pytest.mark.tracer in the place of each vcr marker or use_cassette.")
    return lines or [f"No test has a cassette in {folder}."], bool(taken) and not failed
