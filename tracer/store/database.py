"""Opening the database, and the few ways in which the store talks to it."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import sqlite_utils

from tracer.errors import NotStoredError, StoreError
from tracer.settings import DEFAULT_DATABASE
from tracer.store.schema import APPLICATION_ID, migrations

type Row = dict[str, Any]

EACH = "select value from json_each(?)"
"""The numbers of a list that is passed as one parameter, however long it is."""

PATIENCE_SECONDS = 60
_LARGEST_CHECKED = 32 * 1024 * 1024


def _storable(values: Sequence[Any]) -> list[Any]:
    """SQLite takes no lone surrogate. The raw exchange still has it."""
    return [
        v.encode("utf-8", "replace").decode() if type(v) is str and not v.isascii() else v
        for v in values
    ]


class Database:
    """A connection. Rows are plain dicts, and values only ever travel as parameters."""

    def __init__(self, connection: sqlite3.Connection, path: Path | None = None) -> None:
        self.connection = connection
        self.path = path

    def execute(self, sql: str, *values: Any) -> sqlite3.Cursor:
        if "?1" in sql:
            # Early releases of Python 3.12 take numbered parameters for named ones.
            named = {str(number): value for number, value in enumerate(_storable(values), 1)}
            return self.connection.execute(sql, named)
        return self.connection.execute(sql, _storable(values))

    def rows(self, sql: str, *values: Any) -> list[Row]:
        cursor = self.execute(sql, *values)
        names = [column[0] for column in cursor.description]
        return [dict(zip(names, row, strict=True)) for row in cursor]

    def row(self, sql: str, *values: Any) -> Row | None:
        return next(iter(self.rows(sql, *values)), None)

    def column(self, sql: str, *values: Any) -> list[Any]:
        return [row[0] for row in self.execute(sql, *values)]

    def value(self, sql: str, *values: Any) -> Any:
        return next(iter(self.column(sql, *values)), None)

    # sqlite-utils' own insert and update read the table's schema at every call, which would cost
    # a recorder more than the write does.
    def insert(self, table: str, **row: Any) -> int:
        sql = f"insert into {table} ({', '.join(row)}) values ({', '.join('?' * len(row))})"
        return self.execute(sql, *row.values()).lastrowid or 0

    def update(self, table: str, rowid: int, **row: Any) -> None:
        changes = ", ".join(f"{name} = ?" for name in row)
        self.execute(f"update {table} set {changes} where rowid = ?", *row.values(), rowid)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Takes the write lock at once: a read that is later upgraded fails without waiting."""
        self.execute("begin immediate")
        try:
            yield
            self.connection.commit()
        except BaseException:
            self.connection.rollback()
            raise

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Several reads that see one state of the database, whatever is written meanwhile."""
        self.execute("begin")
        try:
            yield
        finally:
            self.connection.rollback()

    def wait_for_lock(self, seconds: float) -> None:
        self.execute(f"pragma busy_timeout = {int(seconds * 1000)}")

    def close(self) -> None:
        self.connection.close()


def connect(path: Path | None, *, create: bool = False) -> Database:
    """Open Tracer's database, or with no path one in memory. Any other file is left untouched."""
    try:
        if path is not None:
            _prepare(path, create)
        connection = sqlite3.connect(
            path or ":memory:", PATIENCE_SECONDS, isolation_level=None, check_same_thread=False
        )
        db = Database(connection, path)
        _migrate(db)
    except (OSError, sqlite3.Error) as error:
        raise cannot_use(path, error) from None
    return db


def cannot_use(path: Path | None, error: Exception) -> StoreError:
    name = getattr(error, "sqlite_errorname", "")
    if name.startswith(("SQLITE_NOTADB", "SQLITE_CORRUPT")):
        return StoreError(
            f"{path} is damaged or is not a database ({error}). Name another with --db."
        )
    return StoreError(
        f"Cannot use the database {path}: {getattr(error, 'strerror', None) or error}."
    )


def _prepare(path: Path, create: bool) -> None:
    if not path.exists():
        if not create:
            raise NotStoredError(
                f"There is no database at {path}. "
                "Record something first (tracer record -- COMMAND), or name one with --db."
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600)
        # This folder's recordings are meant to be committed, and all that was ever sent is not.
        if path == DEFAULT_DATABASE and not (ignored := path.with_name(".gitignore")).exists():
            ignored.touch(mode=0o600)
            ignored.write_text(f"/{path.name}*\n/.gitignore\n", encoding="utf-8")
        return
    if path.is_dir():
        raise StoreError(f"{path} is a folder. --db takes a file, such as {path / 'tracer.db'}.")
    uri = f"{path.absolute().as_uri()}?mode=ro"
    with closing(sqlite3.connect(uri, PATIENCE_SECONDS, uri=True)) as reader:
        query = (
            "select application_id, (select count(*) from sqlite_master) from pragma_application_id"
        )
        owner, tables = reader.execute(query).fetchone()
        if owner != APPLICATION_ID and (owner or tables):
            raise StoreError(f"{path} is some other program's database. Name another with --db.")
        # Checking a large file at each start would take seconds. Its damage shows when it is met.
        small = path.stat().st_size <= _LARGEST_CHECKED
        if small and (found := reader.execute("pragma quick_check(1)").fetchone()[0]) != "ok":
            said = " ".join(found.split())[:120]
            raise StoreError(f"{path} is damaged ({said}). Name another with --db.")
        if tables:
            _refuse_newer(path, sqlite_utils.Database(reader, execute_plugins=False))


def _refuse_newer(path: Path, db: sqlite_utils.Database) -> None:
    known = migrations.pending(sqlite_utils.Database(memory=True, execute_plugins=False))
    if {done.name for done in migrations.applied(db)} - {migration.name for migration in known}:
        raise StoreError(f"{path} was written by a newer version of Tracer. Upgrade to open it.")


def _migrate(db: Database) -> None:
    utils = sqlite_utils.Database(db.connection, execute_plugins=False)
    if migrations.pending(utils):
        with db.transaction():
            migrations.apply(utils)
    if utils.journal_mode not in ("wal", "memory"):
        _enable_wal(db)
    # With WAL, `normal` survives any crash of the process, and a commit does not wait for the disk.
    for pragma in ("synchronous = normal", "foreign_keys = on", "temp_store = memory"):
        db.execute(f"pragma {pragma}")


def _enable_wal(db: Database) -> None:
    """SQLite does not wait for a lock here, so when several openers meet, each tries again."""
    for tries_left in reversed(range(200)):
        try:
            db.execute("pragma journal_mode = wal")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname != "SQLITE_BUSY" or not tries_left:
                raise
            time.sleep(0.02)
