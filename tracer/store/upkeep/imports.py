"""An import stores a file as a session of the database."""

import hashlib
import os
from contextlib import closing
from itertools import chain
from pathlib import Path

from tracer.formats import age_files
from tracer.formats.files import Progress, read_steps
from tracer.redaction.redactor import Redactor
from tracer.store.store import add_session
from tracer.store.upkeep.secrets import mask_late_secrets
from tracer.store.writer import SessionRow, Writer


def import_file(
    writer: Writer, redactor: Redactor, path: Path, progress: Progress = iter
) -> tuple[int | None, bool]:
    """Import a file, and return its session's id (None if it is empty) and whether that is new."""
    secrets = redactor.masks.echoes
    steps = read_steps(path, redactor, progress)
    if (first := next(steps, None)) is None:
        return None, False
    name = Path(age_files.plain_name(path).name.removesuffix(".gz")).stem
    # Git and editors change line endings, and that makes it no other file.
    fingerprint = hashlib.sha256(os.fsencode(name) + age_files.read(path).replace(b"\r\n", b"\n"))
    uid = fingerprint.hexdigest()[:32]
    session = SessionRow(name=name, kind="import", source=path.name, uid=uid)
    with closing(steps):
        if known := writer.session_number(session.uid):
            return known, False
        number = add_session(writer, session, chain([first], steps))
    if redactor.masks.echoes is not secrets:
        mask_late_secrets(writer, number, redactor)
    return number, True
