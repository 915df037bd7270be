"""A database is encrypted or decrypted so that a kill leaves the old or the new one whole."""

import os
import sys
from contextlib import closing
from pathlib import Path

from tracer import keys
from tracer.errors import StoreError
from tracer.settings import Settings
from tracer.store.live.log import catch_up, spool_of
from tracer.store.sqlite.cipher import PAGE_BYTES, connection_to, errors
from tracer.store.sqlite.schema import APPLICATION_ID
from tracer.store.store import open_writer


def convert(path: Path, key: str | None, settings: Settings) -> bool:
    """Rewrite the database under `key`, or in the clear for None, and say whether it changed."""
    driver, path = keys.library("sqlcipher3"), path.resolve()
    draft = path.with_name(f"{path.name}.converting")
    draft.unlink(missing_ok=True)
    with open_writer(path, settings) as writer:
        if (old := writer.db.key) == key:
            return False
        if not os.access(path.parent, os.W_OK):
            raise StoreError(f"{path} is read-only.")
        writer.db.refusal = None
        catch_up(writer, living=False)
    busy = StoreError(f"{path} is in use. Stop what records into it or shows it, and try again.")
    if any(spool_of(path).glob("*")):
        raise busy
    with closing(connection_to(path, old, driver=driver)) as connection:
        try:
            # Leaving WAL mode empties the log, and works only where nobody else has the file open.
            connection.execute("pragma busy_timeout = 1000")
            connection.execute("pragma journal_mode = delete")
            connection.execute("pragma locking_mode = exclusive")
            connection.executescript("begin exclusive; commit")
        except errors(name="OperationalError"):
            raise busy from None
        try:
            draft.touch(mode=0o600)
            connection.execute("attach ? as new key ?", (str(draft), key or ""))
            if key:
                connection.execute(f"pragma new.cipher_page_size = {PAGE_BYTES}")
            connection.execute("pragma new.journal_mode = off")
            connection.execute("select sqlcipher_export('new')").fetchall()
            connection.execute(f"pragma new.application_id = {APPLICATION_ID}")
            connection.execute("detach new")
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            if sys.platform == "win32":
                connection.close()  # Windows replaces no open file, so that keeps others out.
            draft.replace(path)
        except PermissionError:
            if draft.exists():
                raise busy from None
            raise
        finally:
            draft.unlink(missing_ok=True)
    open_writer(path, settings).db.close()
    return True
