"""This module finds the exchanges behind a SOURCE: a file, a folder of files, or a reference."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from shlex import quote

from tracer.errors import ConflictError, FormatError
from tracer.formats import scripts
from tracer.formats.age_files import existing, or_missing_file
from tracer.formats.files import files_in, read_steps, unless_stray
from tracer.matching.library import Source
from tracer.protocols.steps.step import Step
from tracer.redaction.redactor import Redactor
from tracer.settings import Settings


def file_source(path: Path, redactor: Redactor, name: str | None = None) -> Source:
    steps = list(read_steps(path, redactor, own_times=True))
    script = None if steps else scripts.read(path)
    return Source(name or str(path), steps, masks=redactor.masks, script=script)


@contextmanager
def mended_by(update: str) -> Iterator[None]:
    try:
        yield
    except ConflictError as error:
        raise ConflictError(
            f"{error}. To use both sides, and write a clean file: {update}"
        ) from None


def both_sides(path: Path, redactor: Redactor, name: str) -> Source:
    """Return the steps of either side of a file with a merge conflict, those they share once."""
    sides, errors = [], []
    for side in (1, 2):
        try:
            sides.append([*read_steps(path, redactor, own_times=True, side=side)])
        except FormatError as error:  # What merged cleanly may not fit one side.
            errors.append(error)
    if not sides:
        raise FormatError(f"{errors[0]}. Neither side of its merge conflict can be read")

    def said(step: Step) -> object:
        return (
            step.exchange.test,
            step.exchange.url,
            step.exchange.request,
            step.exchange.response_body,
        )

    known = {said(step) for step in sides[0]}
    steps = [*sides[0], *(step for side in sides[1:] for step in side if said(step) not in known)]
    varies = tuple(dict.fromkeys(place for step in steps for place in step.exchange.varies))
    return Source(name, [step.replace(varies=varies) for step in steps], masks=redactor.masks)


def _stored_source(name: str, database: Path, redactor: Redactor) -> Source:
    # Imported here, so that a replay from files starts without the database's libraries.
    from tracer.store.read.families import with_sub_agents
    from tracer.store.read.refs import resolve
    from tracer.store.store import open_writer, wire_steps

    with or_missing_file(name), open_writer(database, redactor.settings) as writer:
        ref = resolve(writer.db, name)
        steps = wire_steps(writer.db, with_sub_agents(writer.db, [ref]))
    # The live requests will be masked by today's rules, which may find more.
    return Source(name, [*map(redactor.redact_source, steps)], str(ref), redactor.masks)


def load_sources(names: Iterable[str], database: Path, settings: Settings) -> list[Source]:
    sources, redactor = [], Redactor(settings)
    for name in names:
        if (path := existing(name)) is None:
            sources.append(_stored_source(name, database, redactor))
        for file in files_in(path) if path else ():
            with (
                unless_stray(file, path),
                mended_by(f"tracer replay {quote(str(file))} --update -- COMMAND"),
            ):
                sources.append(file_source(file, redactor))
    return sources
