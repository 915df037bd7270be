"""Which file belongs to which test."""

import hashlib
import os
import re
import sys
from pathlib import Path

import pytest

_UNSAFE = re.compile(r"[^\w.,=+@\[\]-]")
_LONGEST_NAME = 80


def _folder(config: pytest.Config) -> Path:
    return config.rootpath / str(config.getini("tracer_recordings"))


def named(item: pytest.Item) -> str | None:
    markers = item.iter_markers("tracer")
    given = (marker.args[0] if marker.args else marker.kwargs.get("path") for marker in markers)
    return next(filter(None, given), None)


def recording_of(item: pytest.Item) -> Path:
    if given := named(item):
        return _folder(item.config) / given
    classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
    name = ".".join([*classes, item.name])
    safe = _UNSAFE.sub("_", name).encode()[:_LONGEST_NAME].decode(errors="ignore")
    if safe != name:
        safe += "-" + hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:8]
    return _folder(item.config) / item.path.stem / f"{safe}.json"


def shown(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def refuse_collisions(items: list[pytest.Item]) -> None:
    """Two tests that would overwrite each other's file. Sharing one on purpose is allowed."""
    owners: dict[str, str] = {}
    for item in (item for item in items if not named(item)):
        path = str(recording_of(item))
        folded = path.lower() if sys.platform in ("darwin", "win32") else path
        if owners.setdefault(folded, item.nodeid) != item.nodeid:
            raise pytest.UsageError(
                f"{owners[folded]} and {item.nodeid} would share {path}. Rename one, or give it "
                'a file of its own: @pytest.mark.tracer("folder/name.json").'
            )


def unused_recordings(config: pytest.Config, items: list[pytest.Item]) -> list[Path]:
    """Where only part of the suite was named, only the folders of its whole modules are judged."""
    folder = _folder(config)
    folders = {folder}
    named = [Path(argument).absolute() for argument in config.args]
    if config.args_source == config.ArgsSource.ARGS and config.rootpath not in named:
        folders = {folder / i.path.stem for i in items if any(map(i.path.is_relative_to, named))}
    used = {os.path.normpath(recording_of(item)) for item in items}
    return sorted(path for f in folders for path in f.rglob("*.json") if str(path) not in used)
