"""`tracer encrypt` and `tracer decrypt` share this code, which finds and converts the files."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import click

from tracer.analysis.figures import count
from tracer.errors import TracerError, at
from tracer.formats import age_files
from tracer.formats.atomic import discard, locked
from tracer.formats.files import drafts_in, files_in, folders_in
from tracer.formats.recording import media
from tracer.formats.recording.read import is_recording
from tracer.model import jsonio
from tracer.settings import load_settings
from tracer.store.upkeep import encryption

places = click.argument("places", metavar="[PATH]...", nargs=-1, type=Path)


def _read(file: Path) -> bytes:
    with at(file):
        return age_files.read(file)


def _recordings(places: list[Path]) -> Iterator[tuple[Path, set[str]]]:
    """Yield each recording with its media's names, even one that a merge conflict has broken."""
    for place in places:
        if not age_files.on_disk(place).exists():
            raise TracerError(f"{place}: No such file or directory")
        for file in map(age_files.on_disk, files_in(place)):
            if age_files.plain_name(file).suffix == ".json":
                document = jsonio.loads_or_none(content := _read(file))
                if is_recording(document) or (document is None and b'"steps"' in content):
                    yield file, media.names_in(content)


def _files(places: list[Path]) -> tuple[list[Path], list[Path]]:
    """Return the media and the recordings, after reading all, so that an error touches nothing."""
    recordings = dict(_recordings(places))
    named = (
        f.parent / n
        for file, names in recordings.items()
        for f in (file, file.resolve())
        for n in names
    )
    folders = (each for place in filter(Path.is_dir, places) for each in folders_in(place))
    inside = (
        folder / name for folder, names in folders if folder.name == "media" for name in names
    )
    loose = (file for file in inside if media.is_ours(file.name))
    found = {file for file in map(age_files.on_disk, (*named, *loose)) if file.is_file()}
    for file in found:
        _read(file)
    return _once(sorted(found)), _once(recordings)


def _once(files: Iterable[Path]) -> list[Path]:
    """Return one path for each file, though linked folders give several, with links first."""
    unique = {file.parent.resolve() / file.name: file for file in files}
    return sorted(unique.values(), key=lambda file: not file.is_symlink())


def convert_all(
    given: tuple[Path, ...], db: Path, key: str | None, rewrite: Callable[[Path, bytes], bool]
) -> str:
    """Convert the database, the recordings and their media, and say in words what was converted."""
    usual = filter(Path.is_dir, [Path("recordings")])
    pictures, recordings = _files(places := [*(given or usual)])
    if not (db.exists() or recordings):
        raise TracerError(f"There is no database at {db}, and no recording.")
    done = [str(db)] if db.exists() and encryption.convert(db, key, load_settings()) else []
    for noun, files in (("media file", pictures), ("recording", recordings)):
        # Converting one link takes away the target that another has too.
        linked = {file: _read(file) for file in files if file.is_symlink()}
        if changed := sum(rewrite(file, linked.get(file) or _read(file)) for file in files):
            done.append(count(changed, noun))
    for draft in (draft for place in places for draft in drafts_in(place)):
        with locked(draft.parent):
            discard(draft)
    return ", ".join(done) or "nothing"
