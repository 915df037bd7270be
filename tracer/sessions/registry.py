"""This module keeps track of the sessions that are open on one server."""

import os
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pydantic import Field

from tracer.errors import NoSessionError, TracerError
from tracer.formats.age_files import on_disk, plain_name, sealed_name
from tracer.formats.atomic import locked
from tracer.formats.files import files_in, is_foreign
from tracer.formats.recording.write import write_recording
from tracer.model.hosts import is_local
from tracer.options import Options
from tracer.policy import Mode, Policy
from tracer.redaction.redactor import Redactor
from tracer.replay import trial
from tracer.replay.sources import file_source, mended_by
from tracer.sessions.budget import Limits
from tracer.sessions.commons import Commons
from tracer.sessions.owners import Claim, Orphans, Survey, apart
from tracer.sessions.program import Program
from tracer.sessions.recording_file import RecordingFile
from tracer.sessions.session import Session, Storage
from tracer.sessions.verdict import Wording
from tracer.settings import Settings

IDLE_SECONDS = 3600


class SessionRequest(Options):
    """A client sends this to open a session.

    `TZ`, `HOME` and `TMPDIR` in `env` let a replay allow for the client's clock and folders. With
    `shared` false and a `recording` in a folder named after `test_file`, tests of the same name are
    kept apart. Where tests share a file, each step names its test in the header `x-tracer-test`. A
    session without `test` and `shared` keeps the steps that others added while it ran, and with
    `allow_unused` every step that it did not use.
    """

    recording: str | None = None
    mode: Mode = "replay"
    env: dict[str, str] = {}
    secrets: dict[str, str] = {}
    folder: str | None = Field(default=None, max_length=4096, pattern=r"^[^\x00]*$")
    test: str = ""
    runner: str | None = None
    test_file: str | None = Field(default=None, max_length=4096, pattern=r"^[^\x00]*$")
    shared: bool | None = None
    orphans: list[str] = []
    fixture: bool = False
    lenders: list[str] = []
    cassettes: list[str] | None = None
    offline: bool = False
    quiet: bool = False
    run_max_cost: float | None = Field(default=None, ge=0)
    run_max_steps: int | None = Field(default=None, ge=0)
    channel: str | None = Field(default=None, pattern=r"^[A-Za-z0-9_-]{16,64}$")
    wording: Wording = Field(default_factory=Wording)


def inside(folder: Path, name: str) -> Path:
    """Return the path of a recording, which neither `..` nor a link may lead out of `folder`."""
    if "\0" in name:
        raise TracerError("A recording's name cannot hold a NUL.")
    try:
        path = Path(os.path.abspath(folder / name))
        # Media files are written into a folder beside the recording.
        ends = [os.path.realpath(end) for end in (path, sealed_name(path), path.parent / "media")]
        is_folder = path.is_dir()
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or type(error).__name__
        raise TracerError(f"{name[:200]!r} cannot be a recording's path: {cause}.") from None
    if is_folder:
        raise TracerError(f"{name[:200]!r} is a folder. Name a file.")
    within = os.path.join(os.path.realpath(folder), "")
    if not all(end.startswith(within) for end in ends):
        raise TracerError(f"{name[:200]!r} leads outside the served folder, {folder}.")
    return path


def _namesakes_first(orphans: list[str], path: Path) -> tuple[list[str], list[str]]:
    """Set apart the orphans of a file's own name, as a renamed module leaves them."""
    names = path.name, sealed_name(path).name
    namesakes = [each for each in orphans if os.path.basename(each) in names]
    return namesakes, [each for each in orphans if each not in namesakes]


def _place(host: str, port: int) -> tuple[str, int]:
    return "localhost" if is_local(host) else host, port


class Sessions:
    """A session is found by its id from `open` until `take`, and never after.

    A channel is a second name, which a client gives to one session after another. So a process
    that outlives a test, and cannot be given new variables, reaches the test that is running. A
    session that finishes hands its channel back to an earlier one that is still open.
    `follow` is told a session's uid whenever that stores a step.
    """

    def __init__(
        self,
        folder: Path,
        settings: Settings,
        db: Path,
        environment: Mapping[str, str],
        idle_seconds: float = IDLE_SECONDS,
        follow: Callable[[str], None] = lambda uid: None,
    ) -> None:
        self.folder, self.environment, self.idle_seconds = folder, environment, idle_seconds
        self._settings, self._db, self._follow = settings, db, follow
        self._open: dict[str, Session] = {}
        self._channels: dict[str, list[str]] = {}
        self._commons = Commons()
        self._conflicted: set[Path] = set()
        self._apps: set[tuple[str, int]] = set()

    def open(self, asked: SessionRequest, own_port: int) -> tuple[str, Session]:
        if trial.FOLDER in self.environment and not asked.quiet:
            mode = "pass" if asked.mode == "pass" else "replay"
            asked = asked.replace(mode=mode, offline=True, live_tools=False, cassettes=None)
        policy = Policy.of_a_test(asked.mode, asked, asked.recording is not None, asked.offline)
        policy = replace(policy, quiet=asked.quiet)
        policy = policy if asked.script is None else policy.scripted(by_its_file=False)
        if asked.cassettes is not None and asked.mode != "accept":
            raise TracerError("cassettes go with the mode accept.")
        if policy.rules.plays and policy.rules.writes and not policy.has_file:
            raise TracerError(f"recording is missing, and {asked.mode} mode needs one.")
        file, storage = None, None
        if policy.has_file:
            path = inside(self.folder, asked.recording or "")
            with mended_by(asked.wording.update):
                file = RecordingFile(
                    path,
                    asked.added_to(self._settings),
                    test=asked.test,
                    shared=asked.shared,
                    anew=policy.starts_anew,
                    orphans=map(self._those_inside, _namesakes_first(asked.orphans, path)),
                    claim=self._claim(asked, path),
                    lenders=self._recordings_in(asked.lenders) if asked.lenders else (),
                    writes=policy.writes,
                )
            # The first test to write a shared file leaves both sides of the others' steps in it.
            if file.is_conflicted or (policy.writes and path in self._conflicted):
                self._conflicted.add(path)
                file.is_conflicted = True
            if asked.cassettes is not None:
                file.take_cassettes([inside(self.folder, name) for name in asked.cassettes])
                migrates = file.has_cassettes
                policy = replace(policy, mode="accept" if migrates else "replay", migrates=migrates)
        if policy.stores:
            if self._settings.encrypt:
                # A replay that stores nothing starts without the database's libraries.
                from tracer.store.sqlite.connection import check_encrypted

                check_encrypted(self._db)
            name = Redactor(self._settings).text(asked.test) or (file and file.path.stem) or "serve"
            source = file.name if file else None
            storage = Storage(self._db, name, source, lambda uid, _: self._follow(uid))
        environment = {**self.environment, **asked.env}
        told = asked.folder, asked.secrets, asked.test, own_port, asked.wording
        limits = Limits(asked.run_max_cost, asked.run_max_steps)
        program = Program(environment, *told, True, self._commons, asked.fixture, limits)
        session = Session(policy, self._settings, program, file or (), storage)
        self._open[id := secrets.token_hex(16)] = session
        if asked.channel:
            self._channels.setdefault(asked.channel, []).append(id)
        return id, session

    def _claim(self, asked: SessionRequest, path: Path) -> Claim | None:
        if not (asked.runner and asked.test_file and os.path.isfile(asked.test_file)):
            return None
        file, served = Path(os.path.abspath(asked.test_file)), Path(os.path.abspath(self.folder))
        is_its_own = asked.shared is False and path.parent.name == file.stem
        if is_its_own:
            inside(self.folder, str(apart(path, file)))
        test = Redactor(self._settings).text(asked.test)
        return Claim(asked.runner, file, test, path, is_its_own, served)

    def orphans(self, survey: Survey) -> list[str]:
        """Return the recordings of a runner's tests that are gone, and delete them if it asks."""
        inside(self.folder, os.path.join(survey.folder, "any.json"))
        orphans = Orphans(survey, self.folder)
        found = [*orphans]
        if survey.delete:
            orphans.delete(found)
        return [*map(str, found)]

    def _those_inside(self, names: list[str]) -> Iterator[Path]:
        for name in names:
            with suppress(TracerError):
                yield inside(self.folder, name)

    def _recordings_in(self, names: list[str]) -> Iterator[Path]:
        for place in (self.folder / name for name in names):
            files = map(plain_name, files_in(place)) if place.is_dir() else [place]
            yield from self._those_inside([str(file) for file in files if file.suffix == ".json"])

    def convert(self, sources: list[str], recording: str) -> int:
        """Write the exchanges of other files as a new recording, and give their number."""
        target, redactor = inside(self.folder, recording), Redactor(self._settings)
        if on_disk(target).exists() or is_foreign(target):
            raise TracerError(f"{recording} should be the name of a new .json file.")
        paths = (inside(self.folder, name) for name in sources)
        steps = [step for path in paths for step in file_source(path, redactor).steps]
        try:
            with locked(target.parent):
                write_recording(target, steps, self._settings)
        except OSError as error:
            raise TracerError(f"{recording} could not be written: {error.strerror}.") from None
        return len(steps)

    def size_of(self, asked: SessionRequest) -> int:
        """Return how many bytes of its recording the opening of a session would read."""
        with suppress(OSError, ValueError):
            return on_disk(self.folder / (asked.recording or "")).stat().st_size
        return 0

    def _id_of(self, name: str) -> str:
        """Return the id of the latest session on the channel `name`, or else `name` itself."""
        return self._channels.get(name, [name])[-1]

    def find(self, name: str | None) -> Session:
        if name is None:
            raise NoSessionError(
                "This request names no session. Open one with POST /_tracer/sessions, "
                "and use the `url` or the `env` of the answer."
            )
        if (session := self._open.get(self._id_of(name))) is None:
            raise NoSessionError(
                f"There is no open session {name[:64]!r}. It has finished, was idle for more than "
                f"{self.idle_seconds:g} seconds, or was never opened on this server."
            )
        session.touch()
        return session

    def note_app(self, target: tuple[str, int], is_tested: bool = False) -> None:
        """Note a server of the application, to which a session's requests carry its id."""
        if is_tested:
            self._commons.tested.add(target[1])
        self._apps.add(_place(*target))

    def is_an_app(self, target: tuple[str, int]) -> bool:
        return _place(*target) in self._apps

    def carried(self, name: str | None, target: tuple[str, int]) -> str | None:
        id = self._id_of(name or "")
        return id if id in self._open and self.is_an_app(target) else None

    def take(self, name: str) -> Session:
        """Remove a session, which is then the caller's to finish or close."""
        session = self.find(name)
        self._remove(self._id_of(name))
        return session

    def take_idle(self, seconds: float) -> list[Session]:
        idle = [id for id, each in list(self._open.items()) if each.idle_seconds >= seconds]
        return [self._remove(id) for id in idle]

    def _remove(self, id: str) -> Session:
        for name, ids in list(self._channels.items()):
            if ids == [id]:
                del self._channels[name]
            elif id in ids:
                self._channels[name] = [each for each in ids if each != id]
        return self._open.pop(id)
