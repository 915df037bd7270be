"""The store talks to the database only in the few ways that this module offers."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tracer.errors import StoreError

type Row = dict[str, Any]

EACH = "select value from json_each(?)"
"""This subquery yields the items of a list that is passed as one parameter, however long it is."""


def _storable(values: Sequence[Any]) -> list[Any]:
    """Replace lone surrogates, which SQLite refuses. The raw exchange still has them."""
    return [
        v.encode("utf-8", "replace").decode() if type(v) is str and not v.isascii() else v
        for v in values
    ]


class Database:
    """A database wraps a connection. Rows are plain dicts, and values travel only as parameters."""

    def __init__(
        self,
        connection: sqlite3.Connection,
        path: Path | None = None,
        key: str | None = None,
        refusal: str | None = None,
        query: str = "",
    ) -> None:
        self.connection, self.path, self.key, self.query = connection, path, key, query
        self.is_closed = False
        self.refusal = refusal
        """This says why the database may only be read, and is None if it may be written."""

    def check_writable(self) -> None:
        if self.refusal:
            raise StoreError(self.refusal)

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

    def delete(self, table: str, **row: Any) -> None:
        where = " and ".join(f"{name} = ?" for name in row)
        self.execute(f"delete from {table} where {where}", *row.values())

    def update(self, table: str, rowid: int, **row: Any) -> None:
        changes = ", ".join(f"{name} = ?" for name in row)
        self.execute(f"update {table} set {changes} where rowid = ?", *row.values(), rowid)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Take the write lock at once, as a read that is later upgraded fails without waiting."""
        self.check_writable()
        self.execute("begin immediate")
        try:
            yield
            self.connection.commit()
        except BaseException:
            self.connection.rollback()
            raise

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Let several reads see one state of the database, whatever is written meanwhile."""
        self.execute("begin")
        try:
            yield
        finally:
            self.connection.rollback()

    def wait_for_lock(self, seconds: float) -> None:
        self.execute(f"pragma busy_timeout = {int(seconds * 1000)}")

    def close(self) -> None:
        self.connection.close()
        self.is_closed = True
