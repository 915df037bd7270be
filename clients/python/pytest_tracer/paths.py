"""This module works out which recording belongs to which test."""

import hashlib
import inspect
import re
import sys
from pathlib import Path
from typing import Any

import pytest

_UNSAFE = re.compile(r"[^\w.,=+@\[\]-]")
_LONGEST_NAME = 80
_IN_USE = re.compile(r"^\s*(@|pytestmark\b)[^#\n]*mark\.tracer\b|[(,]\s*tracer_recording\b", re.M)


def uses_tracer(item: pytest.Item) -> bool:
    marked = item.get_closest_marker("tracer") is not None
    return marked or "tracer_recording" in getattr(item, "fixturenames", ())


def source_of(module: Path) -> str:
    try:
        return module.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""


def mentions_tracer(source: str) -> bool:
    """Say whether a test file, judged by its text, has tests that use Tracer."""
    return "tracer" in source and bool(_IN_USE.search(source))


def folder_of(config: pytest.Config) -> Path:
    return config.rootpath / str(config.getini("tracer_recordings"))


def named(item: pytest.Item) -> str | None:
    markers = item.iter_markers("tracer")
    given = (marker.args[0] if marker.args else marker.kwargs.get("path") for marker in markers)
    return next(filter(None, given), None)


def recording_of(item: pytest.Item) -> Path:
    if given := named(item):
        return folder_of(item.config) / given
    return folder_of(item.config) / item.path.stem / _file_name(item, item.name)


def _file_name(node: Any, last: str) -> str:
    classes = [each.name for each in node.listchain() if isinstance(each, pytest.Class)]
    name = ".".join([*classes, last])
    safe = _UNSAFE.sub("_", name).encode()[:_LONGEST_NAME].decode(errors="ignore")
    if safe != name:
        safe += "-" + hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:8]
    return f"{safe}.json"


def of_fixture(fixturedef: Any, node: Any, labels: list[str]) -> tuple[Path | None, Path]:
    """Return the file that a shared fixture belongs to, if it is the project's, and its recording.

    One of a class or a module is set up anew in each. Any other belongs where it is written.
    """
    file: Path | None = node.path
    folder = node.path.stem
    if not isinstance(node, pytest.Module | pytest.Class):
        function = inspect.unwrap(fixturedef.func)
        file = Path(getattr(getattr(function, "__code__", None), "co_filename", "fixtures"))
        folder = file.stem
        if "site-packages" in file.parts or not file.is_relative_to(node.config.rootpath):
            file = None
    name = f"fixture.{fixturedef.argname}" + (f"[{'-'.join(labels)}]" if labels else "")
    return file, folder_of(node.config) / folder / _file_name(node, name)


def exists(recording: Path) -> bool:
    return recording.exists() or Path(f"{recording}.age").exists()


def shown(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def refuse_collisions(items: list[pytest.Item]) -> None:
    """Refuse two tests that would overwrite each other's file, unless they share it on purpose."""
    owners: dict[str, str] = {}
    for item in (item for item in items if not named(item)):
        path = str(recording_of(item))
        key = f"{path} {item.path}"  # The server keeps those of two test files apart.
        folded = key.lower() if sys.platform in ("darwin", "win32") else key
        if owners.setdefault(folded, item.nodeid) != item.nodeid:
            raise pytest.UsageError(
                f"{owners[folded]} and {item.nodeid} would share {path}. Rename one, or give it "
                'a file of its own: @pytest.mark.tracer("folder/name.json").'
            )
