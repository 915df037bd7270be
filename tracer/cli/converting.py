"""What `tracer encrypt` and `tracer decrypt` share."""

from collections.abc import Callable, Iterator
from pathlib import Path

import click

from tracer.analysis.figures import count
from tracer.errors import FormatError, TracerError
from tracer.formats import sealing
from tracer.formats.files import files_in
from tracer.formats.recording import media
from tracer.formats.recording.read import is_recording
from tracer.model import jsonio
from tracer.store import converting

places = click.argument("places", metavar="[PATH]...", nargs=-1, type=Path)


def _read(file: Path) -> bytes:
    try:
        return sealing.read(file)
    except FormatError as error:
        raise FormatError(f"{file}: {error}") from None


def _recordings(places: list[Path]) -> Iterator[tuple[Path, set[str]]]:
    """Each with the names of its media. One that has a merge conflict still holds conversations."""
    for place in places:
        if not sealing.on_disk(place).exists():
            raise TracerError(f"{place}: No such file or directory")
        for file in map(sealing.on_disk, files_in(place)):
            if sealing.plain_name(file).suffix == ".json":
                document = jsonio.loads_or_none(content := _read(file))
                if is_recording(document) or (document is None and b'"steps"' in content):
                    yield file, media.names_in(content)


def _files(places: list[Path]) -> tuple[list[Path], list[Path]]:
    """The media and the recordings. All are read first, so that an error touches nothing."""
    recordings = dict(_recordings(places))
    named = (file.parent / name for file, names in recordings.items() for name in names)
    loose = (f for place in places for f in place.glob("**/media/*") if media.is_ours(f.name))
    found = {file for file in map(sealing.on_disk, (*named, *loose)) if file.is_file()}
    for file in found:
        _read(file)
    return sorted(found), [*recordings]


def convert_all(
    given: tuple[Path, ...], db: Path, key: str | None, rewrite: Callable[[Path, bytes], bool]
) -> str:
    """Says what was converted."""
    usual = filter(Path.is_dir, [Path("recordings")])
    pictures, recordings = _files([*(given or usual)])
    if not (db.exists() or recordings):
        raise TracerError(f"There is no database at {db}, and no recording.")
    done = [str(db)] if db.exists() and converting.convert(db, key) else []
    for noun, files in (("media file", pictures), ("recording", recordings)):
        if changed := sum(rewrite(file, _read(file)) for file in files):
            done.append(count(changed, noun))
    return ", ".join(done) or "nothing"
