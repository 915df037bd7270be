"""This module reads what a run lacks of its steps: whole requests, and ids unique anywhere."""

from cachetools import LRUCache

from tracer.matching.history import History
from tracer.model.messages import Request
from tracer.protocols.parts.options import Asked, read_options
from tracer.protocols.steps.step import Step
from tracer.store.read.refs import resolve
from tracer.store.sqlite.database import Database
from tracer.store.wire import Wire

_HELD = "select parent_id from exchanges where id = ? and link_reason = 'server-held history'"


class StoredOrigin:
    def __init__(self, db: Database) -> None:
        self._db, self._wire = db, Wire(db)
        self._whole: LRUCache[int, Request] = LRUCache(8)

    def uid(self, ref: str) -> str:
        """Return the uid of the first exchange that `ref` covers."""
        found = resolve(self._db, ref)
        query = f"select uid from exchanges where {found.column} = ? order by id limit 1"
        return str(self._db.value(query, found.id))

    def asked(self, step: str) -> Asked:
        line = [resolve(self._db, step).id]
        while line[-1] not in self._whole and (parent := self._db.value(_HELD, line[-1])):
            line.append(parent)
        history, asked = History(), Asked(Request(), {})
        for number in reversed(line):
            read = Step(self._wire.read(number))
            if not (read.codec and read.request):
                asked = Asked(Request(), {})
                continue
            request = self._whole.get(number) or history.expand(read.codec, read.request)
            self._whole[number] = request
            history.add(request, read)
            for poll in self._db.column("select id from exchanges where poll_of = ?", number):
                history.add(None, Step(self._wire.read(poll)))
            asked = Asked(request, read_options(read.codec.spellings, request.parameters))
        return asked
