import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import click

from tracer.cli import options
from tracer.cli.output.terminal import say
from tracer.errors import TracerError
from tracer.formats.age_files import existing, or_missing_file
from tracer.formats.atomic import discard, locked
from tracer.formats.files import drafts_in, files_in, unless_stray
from tracer.formats.secrets import redact_file
from tracer.matching.text_diff import first_few
from tracer.settings import Settings, load_settings
from tracer.store.read.refs import resolve
from tracer.store.store import open_writer
from tracer.store.upkeep import maintenance
from tracer.store.upkeep.secrets import redact_session

type Found = Iterator[tuple[str, Callable[[], list[str]]]]
"""Each item names a place, with a function that masks it and says where it found secrets."""


@click.command(cls=options.VerdictCommand)
@click.argument("sources", metavar="[SOURCE]...", nargs=-1)
@click.option("--check", is_flag=True, help="Change nothing, and exit 1 if there is a find.")
@options.database
def command(sources: tuple[str, ...], check: bool, db: Path) -> None:
    """Apply today's settings to what is already stored.

    A SOURCE is a recording, a folder of them, a database, or a reference, which stands for its
    whole session. The default is the database and the folder `recordings`.

    Ids and ratings stay, and the old bytes do not. A session that is still being recorded is
    skipped, and the exit code is then 2.
    """
    settings, finds, failures = load_settings(), 0, 0
    if not (names := sources or [str(p) for p in (db, Path("recordings")) if p.exists()]):
        raise TracerError(f"There is no database at {db}, and no folder `recordings`.")
    for where, work in (each for name in names for each in _redacted(name, db, settings, check)):
        try:
            places = work()
        except TracerError as error:
            # The others may hold secrets too, and must not wait for this one.
            say(f"Error: {error}")
            failures += 1
            continue
        if places:
            listed = ", ".join(first_few(places, 10))
            say(f"{where}: {'something to mask' if check else 'masked'} in {listed}")
            finds += 1
    if not (finds or failures):
        say("Nothing to mask.")
    sys.exit(options.VerdictCommand.error_code if failures else int(check and finds > 0))


def _redacted(name: str, db: Path, settings: Settings, check: bool) -> Found:
    if (path := existing(name)) is None:
        with or_missing_file(name):
            yield from _in_database(db, name, settings, check)
    elif path == db or path.suffix in (".db", ".sqlite"):
        yield from _in_database(path, None, settings, check)
    else:
        for file in files_in(path):
            yield str(file), partial(_in_file, file, path, settings, check)
        for draft in drafts_in(path):
            yield str(draft), partial(_in_draft, draft, check)


def _in_file(file: Path, named: Path, settings: Settings, check: bool) -> list[str]:
    with unless_stray(file, named):
        return redact_file(file, settings, check)
    return []


def _in_draft(draft: Path, check: bool) -> list[str]:
    """Report a draft and, unless `check` is set, delete it, since half a file cannot be masked."""
    with locked(draft.parent):
        if not draft.exists():
            return []
        if not check:
            discard(draft)
    return ["a draft that a killed Tracer left" + ("" if check else ", by deleting it")]


def _in_database(db: Path, ref: str | None, settings: Settings, check: bool) -> Found:
    with open_writer(db, settings) as writer:
        query, values = "select id from sessions order by id", []
        if ref:
            named = resolve(writer.db, ref)
            query = f"select distinct session_id from exchanges where {named.column} = ?"
            values = [named.id]
        try:
            for number in writer.db.column(query, *values):
                yield f"s{number}", partial(redact_session, writer, number, settings, check)
        finally:
            # Also with no find, since an earlier run may have been stopped before this.
            if not (check or writer.db.refusal or maintenance.scrub(writer.db)):
                say("Another program is reading the database, so its log still has the text.")
