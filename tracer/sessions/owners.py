"""This module finds which test a recording belongs to, and which recordings have lost theirs."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cache, cached_property
from pathlib import Path

from tracer.errors import TracerError
from tracer.formats import age_files
from tracer.formats.atomic import locked
from tracer.formats.files import files_in, folders_in
from tracer.formats.recording import media
from tracer.formats.recording.read import document_of, owner_of
from tracer.formats.recording.shape import Owner
from tracer.model.messages import Typed

FIXTURE = "fixture "
"""In an owner, this stands before the name of a fixture."""


def _test_files(root: Path) -> dict[str, list[Path]]:
    """Return a project's files by their names, leaving out those that were installed."""
    found = defaultdict(list)
    for folder, below, names in root.walk():
        if "pyvenv.cfg" in names or "conda-meta" in below:
            below.clear()
        below[:] = [name for name in below if name[0] != "." and name != "node_modules"]
        for name in names:
            found[name].append(folder / name)
    return found


def _mentions(file: Path, test: str) -> bool:
    """Say whether a test file, judged by its text, may have this test."""
    name = re.escape(test.partition("[")[0].rpartition("::")[2])
    with suppress(OSError):
        return bool(re.search(rf"(?<!\w){name}(?!\w)", file.read_text("utf-8", "replace")))
    return True


def _file_of(owner: Owner | None, recording: Path) -> Path | None:
    return Path(os.path.normpath(recording.parent / owner.file)) if owner and owner.file else None


def apart(usual: Path, file: Path) -> Path:
    """Return where a recording goes if another test file of the same name has the usual place."""
    recordings = usual.parent.parent
    below = Path(os.path.relpath(file, recordings.parent)).parts
    return recordings.joinpath(*(part for part in below if part != os.pardir), usual.name)


class _Folder:
    """This class holds the names of the recordings in a folder, as they were when it was made."""

    def __init__(self, folder: Path) -> None:
        self._names: set[str] = set()
        with suppress(OSError):
            self._names = {name.removesuffix(age_files.SUFFIX) for name in os.listdir(folder)}
        self._in_lower_case = set(map(str.lower, self._names))

    def place_of(self, path: Path) -> Path:
        """Return where a recording goes, which is elsewhere if its name is taken in another case.

        On Windows and macOS those two would be one file.
        """
        mark = hashlib.sha256(os.fsencode(path.name)).hexdigest()[:8]
        marked = path.with_stem(f"{path.stem}-{mark}")
        is_taken = path.name not in self._names and path.name.lower() in self._in_lower_case
        return marked if is_taken or marked.name in self._names else path


@dataclass
class Claim:
    """A claim ties a test to the recording that its runner names after it, or that it names."""

    runner: str
    file: Path
    test: str
    usual: Path
    is_its_own: bool
    served: Path

    def owner_at(self, path: Path) -> Owner:
        file = Path(os.path.relpath(self.file, path.parent)).as_posix()
        return Owner(runner=self.runner, file=file, test=self.test.partition("::")[2] or self.test)

    def place(self, to_write: bool = False) -> Path:
        if not self.is_its_own:
            return self.usual
        usual, own = (
            _Folder(p.parent).place_of(p) for p in (self.usual, apart(self.usual, self.file))
        )
        if age_files.on_disk(own).exists():
            return own
        owner = owner_of(usual)
        if other := _file_of(owner, usual):
            return own if other.is_file() and not other.samefile(self.file) else usual
        is_doubtful = to_write and owner is None and age_files.on_disk(usual).exists()
        return own if is_doubtful and self._has_a_namesake() else usual

    def _has_a_namesake(self) -> bool:
        """Say whether a test file of the same name may have this test, and so own its recording."""
        root = Path(os.path.commonpath([self.served, self.file]))
        namesakes = _test_files(root)[self.file.name]
        return any(_mentions(f, self.test) for f in namesakes if not f.samefile(self.file))


class KnownTest(Typed):
    file: str
    test: str = ""
    recording: str | None = None


class Survey(Typed):
    """A survey says what a runner knows of its tests, and what to do with the other recordings.

    Only the files of `runner` within `folder` are looked at. Each of `tests` is a `file`, with its
    `test` or its `recording`. `known` are the test files whose tests are all listed, and another
    file's recordings stay while it exists. Only if the `whole` suite is listed can a file go that a
    test named itself. `fixtures` names the shared fixtures in use, whose owners' `test` is `fixture
    NAME`. A file that names no owner is the runner's if its folder is named after a test file that
    fits a pattern in `unowned`. With `by_text`, a recording is also an orphan if its test file is
    not `known` and no longer mentions the test. With `delete`, the orphans go, with their media.
    """

    runner: str
    folder: str = "."
    tests: list[KnownTest] = []
    known: list[str] = []
    whole: bool = False
    unowned: list[str] = []
    fixtures: list[str] = []
    by_text: bool = False
    delete: bool = False


class Orphans:
    """Orphans are the recordings that no test uses. In doubt, a file counts as used."""

    def __init__(self, survey: Survey, served: Path) -> None:
        self._survey, self._served = survey, served
        self._folder = Path(os.path.abspath(served / survey.folder))
        self._known = {Path(os.path.realpath(file)) for file in survey.known}
        self._tests = {(Path(each.file), each.test) for each in survey.tests}
        self._used: set[Path] = set()
        folder = cache(_Folder)
        for each in survey.tests:
            if each.recording:
                usual = Path(os.path.abspath(served / each.recording))
                places = usual, apart(usual, Path(each.file))
                usual, own = (folder(place.parent).place_of(place) for place in places)
                self._used.add(own if age_files.on_disk(own).exists() else usual)

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        return _test_files(Path(os.path.commonpath([os.path.realpath(self._served), *self._known])))

    def _owner(self, path: Path) -> Owner | None:
        """Return a file's owner. If it names none, only its name can show it is this runner's."""
        if (document := document_of(path)) is None or "owner" in document:
            return owner_of(path)
        module, test = f"{path.parent.name}.py", age_files.plain_name(path).stem
        is_named_so = any(fnmatch(module, pattern) for pattern in self._survey.unowned)
        function = re.sub(r"^.*\.|-\w{8}$", "", test.partition("[")[0])
        if is_named_so and path.parent.parent == self._folder and function.startswith("test"):
            return Owner(runner=self._survey.runner, file=module, test=function)
        return None

    def _is_an_orphan(self, path: Path) -> bool:
        owner, survey = self._owner(path), self._survey
        if not (owner and owner.runner == survey.runner and (file := _file_of(owner, path))):
            return False
        if (name := (owner.test or "").rpartition("::")[2]).startswith(FIXTURE):
            is_used = name.removeprefix(FIXTURE) in survey.fixtures
            is_there = file.is_file() or self._by_name[file.name]
            return survey.whole and not (survey.by_text or (is_used and is_there))
        # Any test file may name a recording that is not named after one.
        is_named_after_it = path.parent.name in (file.stem, file.name)
        if (file, owner.test) in self._tests or not (survey.whole or is_named_after_it):
            return False
        files = [file] if file.is_file() else self._by_name[file.name]
        unknown = [each for each in files if each.resolve() not in self._known]
        return not any(not survey.by_text or _mentions(each, owner.test or "") for each in unknown)

    def __iter__(self) -> Iterator[Path]:
        for path in files_in(self._folder) if self._folder.is_dir() else ():
            plain = age_files.plain_name(path)
            # What a link leads to may serve another project too.
            is_here = path.parent.resolve().is_relative_to(self._folder.resolve())
            is_unused = is_here and plain.suffix == ".json" and plain not in self._used
            if is_unused and self._is_an_orphan(path):
                yield path

    def delete(self, files: list[Path]) -> None:
        """Delete the files, the media that nothing refers to, and the folders then left empty."""
        try:
            for file in files:
                file.unlink(missing_ok=True)
            with_media = (f for f, names in folders_in(self._folder) if "media" in names)
            for folder in [*with_media]:
                with locked(folder):
                    media.drop_unused(folder)
        except OSError as error:
            raise TracerError(f"{error.filename} could not be deleted: {error.strerror}.") from None
        for file in files:
            remove_if_empty(file.parent)


def remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
