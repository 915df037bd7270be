"""This module opens the database, which it makes, checks and brings up to date as needed."""

import atexit
import os
import shutil
import sqlite3
import tempfile
import threading
import time
from contextlib import closing, suppress
from pathlib import Path
from weakref import WeakKeyDictionary

import sqlite_utils

from tracer.errors import LockedError, NotStoredError, StoreError
from tracer.settings import DEFAULT_DATABASE, Settings
from tracer.store.sqlite.cipher import connection_to, errors, key_of
from tracer.store.sqlite.database import Database
from tracer.store.sqlite.schema import APPLICATION_ID, migrations

_LARGEST_CHECKED = 32 * 1024 * 1024
_PAGE_BYTES = 512
"""Pages are small, because a commit writes some fifty whole and rows seldom fill theirs."""
_LOG_BYTES = 4 * 1024 * 1024
_open: WeakKeyDictionary[Database, os.stat_result] = WeakKeyDictionary()
_opening = threading.RLock()


def connect(path: Path | None, settings: Settings, *, create: bool = False) -> Database:
    """Open Tracer's database, or with no path one in memory. Any other file is left untouched."""
    if path is None:
        connection = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        return _migrated(Database(connection))
    with _opening:
        db = _opened(path, create, settings.encrypt)
        _open[db] = path.stat()
    if create and db.refusal:
        db.close()
        db.check_writable()
    return db


def _key_of(path: Path, encrypt: bool) -> str | None:
    """Take the key from an open connection, as closing the file drops this process's locks."""
    with _opening:
        for db, file in list(_open.items()) if path.exists() else ():
            if not db.is_closed and os.path.samestat(file, path.stat()):
                return db.key
        return key_of(path, encrypt)


def reader(path: Path) -> Database:
    """Open a database that a recorder of this process has already checked and migrated."""
    key = _key_of(path, encrypt=False)
    return Database(connection_to(path, key, "mode=rw"), path, key)


def reserve(path: Path, settings: Settings) -> bool:
    """Make the file if it is missing, with no SQLite, and say whether its logs are encrypted."""
    with _opening:
        key = _key_of(path, settings.encrypt)
        if not path.exists():
            _create(path)
    return bool(key or settings.encrypt)


def _opened(path: Path, create: bool, encrypt: bool) -> Database:
    try:
        if not (create or path.exists()):
            raise NotStoredError(
                f"There is no database at {path}. "
                "Record something first (tracer record -- COMMAND), or name one with --db."
            )
        if path.is_dir():
            example = path / "tracer.db"
            raise StoreError(f"{path} is a folder. --db takes a file, such as {example}.")
        key = _key_of(path, encrypt)
        if not path.exists():
            _create(path)
        if all(os.access(each, os.W_OK) for each in (path, path.resolve().parent)):
            _check(path, key, "mode=ro")
            db = _migrated(Database(connection_to(path, key), path, key))
            db.refusal = _in_the_clear(path) if encrypt and not key else None
        else:
            db = _for_reading(path, key)
    except errors(OSError) as error:
        raise cannot_use(path, error) from None
    return db


def _in_the_clear(path: Path) -> str:
    return f"The setting `encrypt` is on, but {path} is not encrypted. Run: tracer encrypt"


def check_encrypted(path: Path) -> None:
    """Raise now if the database is not encrypted, rather than after a call has been paid for."""
    if _key_of(path, encrypt=True) is None:
        raise LockedError(_in_the_clear(path))


def _for_reading(path: Path, key: str | None) -> Database:
    """Open a read-only database, beside which SQLite cannot make the two files that WAL needs."""
    refusal = f"Cannot use the database {path}: it is read-only."
    log = Path(f"{path.resolve()}-wal")
    with suppress(*errors(name="OperationalError")):
        if _check(path, key, query := "mode=ro" if log.exists() else "immutable=1"):
            return Database(connection_to(path, key, query), path, key, refusal, query)
    # It is older, or a crash left its log. Either takes writing, so a private copy is used.
    atexit.register(shutil.rmtree, folder := tempfile.mkdtemp(prefix="tracer-"), True)
    copy = shutil.copyfile(path, Path(folder, path.name))
    if log.exists():
        shutil.copyfile(log, f"{copy}-wal")
    _check(copy, key, "")
    db = _migrated(Database(connection_to(copy, key), copy, key))
    db.refusal = refusal
    return db


def cannot_use(path: Path | None, error: Exception) -> StoreError:
    name = getattr(error, "sqlite_errorname", "")
    if name.startswith(("SQLITE_NOTADB", "SQLITE_CORRUPT")):
        said = f"{path} is damaged or is not a database ({error})"
        return StoreError(f"{said}. Name another with --db.")
    cause = getattr(error, "strerror", None) or error
    return StoreError(f"Cannot use the database {path}: {cause}.")


def _create(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(mode=0o600)
    # This folder's recordings are meant to be committed, and all that was ever sent is not.
    if path == DEFAULT_DATABASE and not (ignored := path.with_name(".gitignore")).exists():
        ignored.touch(mode=0o600)
        ignored.write_text(f"/{path.name}*\n/.gitignore\n", encoding="utf-8")


def _check(path: Path, key: str | None, query: str) -> bool:
    """Raise if the database is foreign, damaged or too new, and say whether it is up to date."""
    with closing(connection_to(path, key, query)) as reader:
        owner, tables = reader.execute(
            "select application_id, (select count(*) from sqlite_master) from pragma_application_id"
        ).fetchone()
        if owner != APPLICATION_ID and (owner or tables):
            raise StoreError(f"{path} is some other program's database. Name another with --db.")
        # Checking a large file at each start would take seconds. Its damage shows when it is met.
        small = path.stat().st_size <= _LARGEST_CHECKED
        if small and (found := reader.execute("pragma quick_check(1)").fetchone()[0]) != "ok":
            said = " ".join(found.split())[:120]
            raise StoreError(f"{path} is damaged ({said}). Name another with --db.")
        if not tables:
            return False
        applied = migrations.applied(sqlite_utils.Database(reader, execute_plugins=False))
    known = migrations.pending(sqlite_utils.Database(memory=True, execute_plugins=False))
    if {done.name for done in applied} - {migration.name for migration in known}:
        raise StoreError(f"{path} was written by a newer version of Tracer. Upgrade to open it.")
    return len(applied) == len(known)


def _migrated(db: Database) -> Database:
    utils = sqlite_utils.Database(db.connection, execute_plugins=False)
    if migrations.pending(utils):
        if not db.key:
            db.execute(f"pragma page_size = {_PAGE_BYTES}")  # Only an empty file takes it.
        with db.transaction():
            migrations.apply(utils)
    if utils.journal_mode not in ("wal", "memory"):
        _enable_wal(db)
    # With WAL, `normal` survives any crash of the process, and a commit does not wait for the disk.
    for pragma in ("synchronous = normal", "foreign_keys = on", "temp_store = memory"):
        db.execute(f"pragma {pragma}")
    db.execute(f"pragma wal_autocheckpoint = {_LOG_BYTES // int(db.value('pragma page_size'))}")
    return db


def _enable_wal(db: Database) -> None:
    """Switch to WAL mode, and retry when openers meet, as SQLite does not wait for this lock."""
    for tries_left in reversed(range(200)):
        try:
            db.execute("pragma journal_mode = wal")
            return
        except errors(name="OperationalError") as error:
            if getattr(error, "sqlite_errorname", "") != "SQLITE_BUSY" or not tries_left:
                raise
            time.sleep(0.02)
