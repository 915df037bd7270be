"""A reference names what is stored: `e12`, `r7`, `t3`, `s2`, a session's name, or `last`."""

import re
from typing import NamedTuple

from tracer.errors import NotStoredError
from tracer.store.sqlite.database import EACH, Database

_KINDS = {"e": "exchange", "r": "run", "t": "thread", "s": "session"}


class Ref(NamedTuple):
    kind: str
    id: int

    def __str__(self) -> str:
        return f"{self.kind[0]}{self.id}"

    @property
    def column(self) -> str:
        """Return the name of the column of `exchanges` that holds this id."""
        return "id" if self.kind == "exchange" else f"{self.kind}_id"


def ref_text(letter: str, number: int | None) -> str | None:
    return None if number is None else f"{letter}{number}"


def resolve(db: Database, text: str) -> Ref:
    if match := re.fullmatch(r"([erts])([0-9]{1,18})", text):
        ref = Ref(_KINDS[match[1]], int(match[2]))
        if db.value(f"select 1 from {ref.kind}s where id = ?", ref.id):
            return ref
    if text == "last":
        found = db.value("select max(id) from sessions")
    else:
        found = db.value("select max(id) from sessions where name = ?", text)
    if found is None:
        raise NotStoredError(
            f"{db.path or 'The database'} holds nothing called {text!r}. A reference is "
            "e12, r7, t3, s2, a session's name or `last`; `tracer list` shows what there is."
        )
    return Ref("session", found)


def exchange_ids(db: Database, refs: list[Ref]) -> list[int]:
    """Return the ids of the exchanges that `refs` cover, or of all if it is empty, oldest first."""
    where = " or ".join(f"{ref.column} = ?" for ref in refs) or "1"
    own = db.column(f"select id from exchanges where {where}", *(ref.id for ref in refs))
    # A step's tools go with it, but not with a reference to that one exchange.
    steps = str(own if any(ref.kind in ("run", "thread") for ref in refs) else [])
    called = f"""select t.exchange_id from tool_exchanges t join tool_calls c on c.id = tool_call_id
        where c.exchange_id in ({EACH})"""
    tools = db.column(called, steps)
    query = f"select id from exchanges where id in ({EACH}) order by started_at, id"
    return db.column(query, str(own + tools))


def wire_ids(db: Database, refs: list[Ref]) -> list[int]:
    """Return the ids of the exchanges that `refs` cover, with a socket in place of its turns."""
    whole = f"select coalesce(socket_id, id) from exchanges where id in ({EACH})"
    query = f"select id from exchanges where id in ({whole}) order by started_at, id"
    return db.column(query, str(exchange_ids(db, refs)))


def handshake_ids(db: Database, refs: list[Ref]) -> list[int]:
    """Return the ids of what a run's replay may need besides: handshakes, logins and such."""
    query = f"""select exchange_id from tool_exchanges where name is null and tool_call_id is null
        and session_id in (select session_id from exchanges where id in ({EACH}))"""
    parts = [ref for ref in refs if ref.kind in ("run", "thread")]
    return db.column(query, str(exchange_ids(db, parts))) if parts else []
