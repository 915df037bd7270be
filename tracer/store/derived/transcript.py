"""The transcript stores what each step adds to its conversation: messages, tools and findings."""

from cachetools import LRUCache

from tracer.analysis import findings
from tracer.analysis.links import Link
from tracer.matching.keys import tool_item
from tracer.model import jsonio
from tracer.model.canonical import Rules, digest_of
from tracer.model.messages import Message, Request
from tracer.protocols.parts.common import split_system
from tracer.protocols.steps.step import Step
from tracer.store import search
from tracer.store.derived import tool_calls
from tracer.store.derived.message_rows import (
    from_row,
    prompt_columns,
    system_prompt,
    to_columns,
    tools_of,
)
from tracer.store.derived.tool_calls import Place, add_finding
from tracer.store.sqlite.database import Database, Row
from tracer.store.wire import Wire

_REMEMBERED_REQUESTS = 32
_LARGEST_REMEMBERED = 4 * 1024 * 1024


class Transcript:
    def __init__(self, db: Database, wire: Wire, unindexed: set[int]) -> None:
        """Use `db`, and add the id of each new message to `unindexed`."""
        self._db = db
        self._wire = wire
        self._requests: LRUCache[int, Request] = LRUCache(_REMEMBERED_REQUESTS)
        self._unindexed = unindexed

    def add_request(self, place: Place, step: Step, request: Request, link: Link) -> int | None:
        """Store what is new in `request`, and give the id of its last message."""
        assert step.codec
        db = self._db
        before = self._request_of(link.parent.id) if link.parent else Request()
        if step.exchange.request.pieces or len(step.exchange.request) < _LARGEST_REMEMBERED:
            self._requests[place.exchange_id] = request
        if link.repeats and link.repeats.run_id == place.run_id:
            return self._last_message(link.repeats.id, answer=False)
        last = self._last_message(link.parent.id, answer=True) if link.parent else None
        if link.parent:
            said = db.row("select * from messages where id = ?", last) if link.rewritten else None
            echoed = from_row(said) if said else Message()
            for finding in findings.since_parent(step.codec, before, echoed, request, link):
                add_finding(db, place._asdict(), finding)
        prompt, earlier = system_prompt(request), system_prompt(before)
        if prompt and prompt != earlier:
            stored = self._insert(place, last, prompt_columns(earlier, prompt))
            last = last or stored
        answer, opening = last, len(request.messages) - len(split_system(request.messages)[1])
        ids, start = {}, max(opening, link.first_new)
        for position, message in enumerate(request.messages[start:], start):
            follows = answer if message.role == "tool" else last
            last = ids[position] = self._insert(place, follows, to_columns(message))
            answer = last if message.role == "assistant" else answer
        tool_calls.answer_calls(db, place, link, request.messages, ids, step.exchange.started_at)
        return last

    def toolset(self, session_id: int, step: Step, request: Request, link: Link) -> int | None:
        """Return the id of the set of tools on offer, which is stored once for a session."""
        assert step.codec
        tools = request.tools
        if link.parent and link.reason == "server-held history":
            query = "select toolset_id from exchanges where id = ?"
            held = tools_of(self._db, self._db.value(query, link.parent.id))
            # Tools that came as an item of the input are part of the history.
            inherited = step.codec.holds_tools and not tools
            tools = [t for t in held if inherited or "additional" in t.extra] + tools
        if not tools:
            return None
        rules = Rules("strict", step.codec.cache_markers)
        digest = digest_of(*(tool_item(tool, rules).digest.hex() for tool in tools)).hex()
        query = "select id from toolsets where session_id = ? and digest = ?"
        known: int | None = self._db.value(query, session_id, digest)
        return known or self._db.insert(
            "toolsets",
            names=", ".join(tool.name for tool in tools),
            definitions=jsonio.dumps([tool.model_dump(exclude_defaults=True) for tool in tools]),
            session_id=session_id,
            digest=digest,
        )

    def set_answer(self, row: Row, step: Step, request: Request, parent_id: int | None) -> None:
        """Store the answer, or what there is of it so far. Each choice is a message."""
        db = self._db
        response = step.response
        place = Place(row["id"], row["run_id"], row["thread_id"])
        if response is None:
            return
        query = "select * from messages where exchange_id = ? and is_answer order by id"
        stored = db.rows(query, row["id"])
        for choice in response.choices:
            columns = to_columns(choice.message) | {"is_answer": True, "status": response.status}
            if stored:
                old = stored.pop(0)
                db.update("messages", old["id"], **columns)
                if old["id"] not in self._unindexed:
                    search.unindex(db, old)
                    search.index(db, old | columns)
            else:
                self._insert(place, parent_id, columns)
        if response.status == "streaming":
            return
        if not db.value("select 1 from tool_calls where exchange_id = ?", row["id"]):
            tool_calls.add_calls(db, place, response.message)
        if row["toolset_id"] and (request.previous_response_id or not request.tools):
            request = request.replace(tools=tools_of(db, row["toolset_id"]))
        for finding in findings.in_answer(step, request):
            add_finding(db, place._asdict(), finding)

    def _insert(self, place: Place, parent_id: int | None, columns: Row) -> int:
        row = {"is_answer": False, "status": "complete", "reasoning": None, "parts": None} | columns
        number = self._db.insert("messages", **row, **place._asdict(), parent_id=parent_id)
        self._unindexed.add(number)
        return number

    def _last_message(self, exchange_id: int, answer: bool) -> int | None:
        query = """select coalesce(
            (select min(id) from messages where exchange_id = ?1 and is_answer and ?2),
            (select last_message_id from link_states where exchange_id = ?1))"""
        found: int | None = self._db.value(query, exchange_id, answer)
        return found

    def _request_of(self, exchange_id: int) -> Request:
        known = self._requests.pop(exchange_id, None)
        return known or Step(self._wire.read(exchange_id)).request or Request()
