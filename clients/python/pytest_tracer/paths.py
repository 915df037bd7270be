"""This module works out which recording belongs to which test."""

import hashlib
import inspect
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

_UNSAFE = re.compile(r"[^\w.,=+@\[\]-]")
_DEVICE = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)\.")
_LONGEST_NAME = 80
CASSETTE_SUFFIX = re.compile(r"\.(ya?ml|json)(\.gz)?$")
_NAMED_IN_SOURCE = re.compile(r"""use_cassette\(\s*(?:path\s*=\s*)?["']([^"']+)["']""")
_SOURCE = pytest.StashKey[str]()
_IN_USE = re.compile(r"^\s*(@|pytestmark\b)[^#\n]*mark\.tracer\b|[(,]\s*tracer_recording\b", re.M)


def other_marker(config: pytest.Config) -> str:
    """Return the name of the marker that stands for `tracer` too, or an empty text."""
    migrates = getattr(config.option, "tracer_migrate", None)
    return str(config.getini("tracer_marker")) or ("vcr" if migrates else "")


def _source(item: pytest.Item) -> str:
    if _SOURCE not in item.stash:
        item.stash[_SOURCE] = ""
        with suppress(OSError, TypeError):
            item.stash[_SOURCE] = inspect.getsource(getattr(item, "function", None))  # type: ignore[arg-type]
    return item.stash[_SOURCE]


def cassettes_in_source(item: pytest.Item) -> list[str]:
    return [*dict.fromkeys(_NAMED_IN_SOURCE.findall(_source(item)))]


def is_from_vcrpy(item: pytest.Item) -> bool:
    if not (marker := other_marker(item.config)):
        return False
    is_marked = item.get_closest_marker(marker) is not None
    return is_marked or (marker == "vcr" and "use_cassette" in _source(item))


def uses_tracer(item: pytest.Item) -> bool:
    marked = item.get_closest_marker("tracer") is not None or is_from_vcrpy(item)
    return marked or "tracer_recording" in getattr(item, "fixturenames", ())


def source_of(module: Path) -> str:
    try:
        return module.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""


def mentions_tracer(source: str, config: pytest.Config) -> bool:
    """Say whether a test file, judged by its text, has tests that use Tracer."""
    if (marker := other_marker(config)) and (
        f"mark.{marker}" in source or "use_cassette" in source
    ):
        return True
    return "tracer" in source and bool(_IN_USE.search(source))


def folder_of(config: pytest.Config) -> Path:
    return config.rootpath / str(config.getini("tracer_recordings"))


def named(item: pytest.Item) -> str | None:
    """Return the file that a test's marker or its one cassette names, if either does."""
    markers = item.iter_markers("tracer")
    given = (marker.args[0] if marker.args else marker.kwargs.get("path") for marker in markers)
    if (path := next(filter(None, given), None)) or not is_from_vcrpy(item):
        return path
    default = item.get_closest_marker("default_cassette")
    names = [default.args[0]] if default else cassettes_in_source(item)
    return f"{CASSETTE_SUFFIX.sub('', Path(names[0]).name)}.json" if len(names) == 1 else None


def recording_of(item: pytest.Item) -> Path:
    if given := named(item):
        return folder_of(item.config) / given
    return _file_in(folder_of(item.config) / item.path.stem, item, item.name)


def _file_in(folder: Path, node: Any, last: str) -> Path:
    classes = [each.name for each in node.listchain() if isinstance(each, pytest.Class)]
    name = ".".join([*classes, last])
    safe = _UNSAFE.sub("_", name).encode()[:_LONGEST_NAME].decode(errors="ignore")
    if safe != name:
        safe += "-" + hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:8]
    file = f"{safe}.json"
    # Windows takes such a name for a device's. A file that already has it stays in use.
    is_illegal = _DEVICE.match(file) and (os.name == "nt" or not exists(folder / file))
    return folder / (f"_{file}" if is_illegal else file)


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
    return file, _file_in(folder_of(node.config) / folder, node, name)


def exists(recording: Path) -> bool:
    return recording.exists() or Path(f"{recording}.age").exists()


def shown(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def refuse_collisions(items: list[pytest.Item]) -> None:
    """Refuse two tests that would overwrite each other's file, unless they share it on purpose."""
    owners: dict[str, str] = {}
    for item in (item for item in items if not named(item)):
        path = str(recording_of(item))
        # The server keeps apart those of two test files, and those that differ only in case.
        key = f"{path} {item.path}"
        if owners.setdefault(key, item.nodeid) != item.nodeid:
            raise pytest.UsageError(
                f"{owners[key]} and {item.nodeid} would share {path}. Rename one, or give it "
                'a file of its own: @pytest.mark.tracer("folder/name.json").'
            )
