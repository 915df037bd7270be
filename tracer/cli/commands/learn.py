import sys
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from tracer.analysis.figures import count
from tracer.cli import options
from tracer.cli.output.terminal import say
from tracer.cli.runtime import process
from tracer.errors import TracerError
from tracer.formats import age_files
from tracer.formats.atomic import check_writable, locked
from tracer.formats.files import is_foreign
from tracer.formats.recording.write import to_bytes, write_recording
from tracer.matching.learner import Learner, Lesson, Sighting
from tracer.matching.library import Library
from tracer.matching.text_diff import first_few
from tracer.redaction.redactor import Redactor
from tracer.replay import trial
from tracer.replay.sources import file_source
from tracer.settings import Settings, load_settings


@click.command(cls=options.WrapperCommand)
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path), required=False)
def command(file: Path | None, command: tuple[str, ...]) -> None:
    """Run a command twice, offline, and let what differs between the runs vary.

    COMMAND is replayed from FILE. Without a FILE, it runs tests, which have their own recordings.
    The exit code is 1 if a difference remains.
    """
    if not command:
        raise click.UsageError("Name the command to run: tracer learn [FILE] -- COMMAND")
    settings = load_settings()
    if file:
        file_source(file := age_files.on_disk(file), Redactor(settings))
        if is_foreign(file):
            raise TracerError(f"{file} is no JSON recording, so it cannot hold what is learnt.")
        check_writable(file)
    by_file = defaultdict[str, tuple[list[Sighting], list[Sighting]]](lambda: ([], []))
    for run in (0, 1):
        say(f"Run {run + 1} of 2")
        for sighting in _trial(file, command):
            by_file[sighting.file if sighting.order >= 0 else ""][run].append(sighting)
    missed = [*dict.fromkeys(each.step for run in by_file.pop("", ()) for each in run)]
    if not by_file:
        raise TracerError("No recorded step was asked for." + ("" if file else " Name the FILE."))
    lessons = {Path(name): _learn(Path(name), *runs, settings) for name, runs in by_file.items()}
    for path, lesson in lessons.items():
        shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
        _list(f"Learnt in {shown}", [*lesson.places.values()])
        _list(f"Changed since {shown} was recorded, and the same in both runs", lesson.changed)
        _list(f"Not learnt in {shown}, since more than a value differs", lesson.refused)
    _list("No step was near enough", missed)
    learnt = sum(len(lesson.places) for lesson in lessons.values())
    left = len(missed) + sum(len(each.changed + each.refused) for each in lessons.values())
    say(
        f"Learnt {count(learnt, 'place')}. Still different from the recording: {left or 'nothing'}."
    )
    sys.exit(1 if left else 0)


def _trial(file: Path | None, command: tuple[str, ...]) -> list[Sighting]:
    """Run the command in a replay. Tests need one too, for the calls that they make unrecorded."""
    with TemporaryDirectory(prefix="tracer-learn-") as folder:
        (nothing := Path(folder, "nothing.json")).write_bytes(to_bytes([]))
        replay = [sys.executable, "-m", "tracer", "replay", str((file or nothing).absolute())]
        code = process.run([*replay, "--", *command], {trial.FOLDER: folder})
        if code in process.NO_VERDICT:
            sys.exit(code)
        return [*trial.sightings_in(Path(folder))]


def _learn(path: Path, first: list[Sighting], second: list[Sighting], settings: Settings) -> Lesson:
    if not any(each.values or each.more for each in first + second):
        return Lesson()
    with locked(path.parent):
        source = file_source(path := age_files.on_disk(path), Redactor(settings))
        lesson = Learner(Library([source], settings)).learn(first, second)
        if lesson.places and is_foreign(path):
            return Lesson(refused=["it is no recording, so it cannot hold what was learnt"])
        if lesson.places:
            varies = (*source.steps[0].exchange.varies, *lesson.places)
            write_recording(path, [step.replace(varies=varies) for step in source.steps], settings)
    return lesson


def _list(heading: str, lines: list[str]) -> None:
    if lines:
        say("\n  ".join([f"{heading}:", *first_few([*dict.fromkeys(lines)], 20)]))
