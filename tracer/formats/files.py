"""This module reads exchanges from a file in any format that Tracer knows."""

import re
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from itertools import accumulate
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tracer.errors import ConflictError, FormatError, LimitError, UnknownFormatError, at
from tracer.formats import age_files, conflicts, flows, har, state, vcr
from tracer.formats.atomic import drafts_of
from tracer.model import jsonio
from tracer.model.compression import GZIP_MAGIC, decompress
from tracer.model.exchange import Exchange
from tracer.model.jsonio import JsonObject
from tracer.protocols.steps.step import Step
from tracer.redaction.redactor import Redactor

type Progress = Callable[[list[Exchange]], Iterable[Exchange]]

_OF_CASSETTES = (".yaml", ".yml", ".yaml.gz", ".yml.gz")
SUFFIXES = (".json", ".json.age", ".har", ".mitm", ".flow", ".flows", *_OF_CASSETTES)
ENCRYPTED_DATABASE = b"Tracer\0\1"
"""An encrypted database starts with these bytes, as part of the salt that SQLCipher keeps there."""
_METHOD = re.compile(r"[A-Z][A-Z_-]*")
_LAST_SECOND = 253_402_214_400


def read_file(
    path: Path, *, own_times: bool = False, with_media: bool = True, side: int = 0
) -> list[Exchange]:
    """Return the file's exchanges in order, not yet redacted.

    A recording's order is that of its steps. Their times are made to agree with it, unless
    `own_times` keeps each as it stands, as a replay needs to tell the dates in its text.
    Without `with_media`, a media file's name stands in for its content. With `side`, 1 or 2, a
    file with a merge conflict is read as that side has it.
    """
    with at(path):
        try:
            parsed = _parse(path, side)
            exchanges = parsed if isinstance(parsed, list) else _recorded(parsed, path, with_media)
        except OSError as error:
            raise FormatError(error.strerror or error) from None
        for number, exchange in enumerate(exchanges, 1):
            _check(number, exchange)
    if isinstance(parsed, list):
        return sorted(map(state.from_headers, exchanges), key=lambda exchange: exchange.started_at)
    if own_times:
        return exchanges
    times = accumulate((exchange.started_at for exchange in exchanges), max)
    return [e.replace(started_at=time) for e, time in zip(exchanges, times, strict=True)]


def read_steps(
    path: Path, redactor: Redactor, progress: Progress = iter, **how: Any
) -> Generator[Step]:
    """Yield the file's exchanges as redacted steps. `how` is passed on to `read_file`."""
    for number, exchange in enumerate(progress(read_file(path, **how)), 1):
        step = redactor.redact_source(Step(exchange))
        brackets = sum(map(exchange.response_body.count, b"[{"))
        is_too_deep = (
            brackets > jsonio.MAX_DEPTH and not step.streamed and step.problem == jsonio.TOO_DEEP
        )
        if isinstance(step.call.problem, LimitError) or is_too_deep:
            raise LimitError(f"{path}: exchange {number}: {jsonio.TOO_DEEP}")
        yield step


def is_foreign(path: Path) -> bool:
    """Say whether a file is, or by its name would be read as, a kind that Tracer does not write."""
    if _is_yaml(path):
        return True
    with suppress(FormatError, OSError):
        return age_files.on_disk(path).is_file() and isinstance(_parse(path), list)
    return False


def _is_yaml(path: Path) -> bool:
    return bool({".yaml", ".yml"} & {suffix.lower() for suffix in path.suffixes[-2:]})


def _recorded(document: JsonObject, path: Path, with_media: bool) -> list[Exchange]:
    from tracer.formats.recording.read import read

    return read(document, path.parent if with_media else None)


def _parse(path: Path, side: int = 0) -> list[Exchange] | JsonObject:
    """Return a recording's JSON, or the exchanges of any other file."""
    content, path = age_files.read(path), age_files.plain_name(path)
    if content.startswith(GZIP_MAGIC):
        content = decompress(content, "gzip")
    if flows.is_flow_file(content):
        return flows.read(content)
    if content.startswith((b"SQLite format 3", ENCRYPTED_DATABASE)):
        raise FormatError("it is a database. Name it with --db, and a reference such as `last`")
    if path.suffix == ".jsonl":
        raise FormatError("JSON Lines exports hold no raw traffic. Export as `har` or `recording`")
    if not content.strip():
        raise FormatError("the file is empty")
    content = conflicts.side_of(content, side) if side else content
    if conflict := conflicts.MARKER.search(content):
        line = content.count(b"\n", 0, conflict.start()) + 1
        raise ConflictError(f"line {line} is a merge-conflict marker")
    # Left to itself, vcrpy names a cassette after its function, with no suffix.
    if _is_yaml(path) or content.startswith(b"interactions:"):
        from tracer.formats import safe_yaml

        document = safe_yaml.load(content)
    else:
        document = jsonio.loads(content, jsonio.MAX_FILE_DEPTH)
    if har.is_har(document):
        return har.read(document)
    if vcr.is_cassette(document):
        return vcr.read(document, age_files.on_disk(path).stat().st_mtime)
    from tracer.formats import scripts
    from tracer.formats.recording import read as recording

    if scripts.script_in(document) is not None:
        return []
    if recording.is_recording(document):
        return dict(document)
    raise UnknownFormatError(
        "it is not a recording, a HAR file, a VCR cassette or a mitmproxy flow file"
    )


def _check(number: int, exchange: Exchange) -> None:
    if max(len(exchange.request), len(exchange.response_body)) > jsonio.MAX_BODY_BYTES:
        raise LimitError(f"exchange {number}: {jsonio.TOO_LARGE}")
    if not 0 <= exchange.started_at < _LAST_SECOND:
        raise FormatError(f"exchange {number} has a date before 1970 or after 9999")
    if not _METHOD.fullmatch(exchange.method):
        raise FormatError(f"exchange {number}: {exchange.method[:40]!r} is not an HTTP method")
    try:
        _ = urlsplit(exchange.url).port
    except ValueError:
        raise FormatError(f"exchange {number} has a URL that cannot be read") from None


def folders_in(path: Path) -> Iterator[tuple[Path, list[str]]]:
    """Yield a folder and those below it with their entries, following links but each only once."""
    seen: set[Path] = set()
    for folder, below, names in path.walk(follow_symlinks=True):
        if (real := folder.resolve()) in seen:
            below.clear()
            continue
        seen.add(real)
        yield folder, [*names, *below]
        visible = (name for name in below if name[0] != "." and name != "node_modules")
        below[:] = sorted(visible, key=lambda name: ((folder / name).is_symlink(), name))


def files_in(path: Path) -> list[Path]:
    """Return the file itself, or the files in and below a folder whose names may be Tracer's."""
    if not path.is_dir():
        return [path]
    paths = (
        folder / name for folder, names in folders_in(path) for name in names if name[0] != "."
    )
    found = (age_files.on_disk(each) for each in paths if each.name.lower().endswith(SUFFIXES))
    return sorted({file for file in found if not file.is_dir()})


def unless_stray(file: Path, named: Path | None) -> AbstractContextManager[None]:
    """Ignore an unknown format unless the file was `named`, as a folder holds other files too."""
    return nullcontext() if file == named else suppress(UnknownFormatError)


def drafts_in(path: Path) -> list[Path]:
    """Return the drafts that killed writers left in and below a folder, or beside a file."""
    folders = [folder for folder, _ in folders_in(path)] if path.is_dir() else []
    linked = (file.resolve().parent for file in files_in(path))
    found = {draft for folder in {*folders, *linked} for draft in drafts_of(folder.resolve())}
    return sorted(found)
