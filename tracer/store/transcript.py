"""The `messages` and `tool_calls` tables: what each step adds to its conversation."""

from typing import NamedTuple

from tracer.analysis.links import Link
from tracer.analysis.text_diff import changed_lines
from tracer.model.messages import Message, Request, Response, Text, ToolCall, ToolResult
from tracer.protocols.common import split_system
from tracer.protocols.step import Step
from tracer.store.database import Database, Row
from tracer.store.message_rows import to_columns
from tracer.store.wire import Wire

_REMEMBERED_PROMPTS = 64


class Place(NamedTuple):
    exchange_id: int
    run_id: int
    thread_id: int


def system_prompt(request: Request) -> tuple[int, str]:
    """How many system messages open the request, and their text."""
    parts, rest = split_system(request.messages)
    text = "\n\n".join(part.text for part in parts if isinstance(part, Text))
    return len(request.messages) - len(rest), text


class Transcript:
    def __init__(self, db: Database, wire: Wire) -> None:
        self._db = db
        self._wire = wire
        self._prompts: dict[int, str] = {}

    def add_request(self, place: Place, request: Request, link: Link, began: float) -> int | None:
        """Store the messages that are new in `request`, and give the id of the last."""
        count, prompt = system_prompt(request)
        earlier = self._prompt_of(link.parent.id) if link.parent else ""
        self._remember(place.exchange_id, prompt or earlier)
        if link.repeats and link.repeats.run_id == place.run_id:
            return self._last_message(link.repeats.id, answer=False)
        last = self._last_message(link.parent.id, answer=True) if link.parent else None
        if prompt and prompt != earlier:
            text = "\n".join(changed_lines(earlier, prompt, 20, 2000)) if earlier else prompt
            row = {"role": "system", "text": text, "is_change": bool(earlier)}
            stored = self._insert(place, last, row)
            last = last or stored
        answer = last
        for message in request.messages[max(count, link.first_new) :]:
            parent = answer if message.role == "tool" else last
            last = self._insert(place, parent, to_columns(message))
            answer = last if message.role == "assistant" else answer
            for result in message.tool_results if link.parent and message.role == "tool" else ():
                self._answer_call(link, result, place, began)
        return last

    def set_answer(self, place: Place, response: Response, parent_id: int | None) -> None:
        """Store the answer, or what there is of it so far. Each choice is a message."""
        query = "select id from messages where exchange_id = ? and is_answer order by id"
        stored = self._db.column(query, place.exchange_id)
        for choice in response.choices:
            row = to_columns(choice.message) | {"is_answer": True, "status": response.status}
            if stored:
                self._db.update("messages", stored.pop(0), **row)
            else:
                self._insert(place, parent_id, row)
        query = "select 1 from tool_calls where exchange_id = ?"
        if response.status != "streaming" and not self._db.value(query, place.exchange_id):
            self._add_calls(place, response.message)

    def _insert(self, place: Place, parent_id: int | None, row: Row) -> int:
        row = {"is_answer": False, "status": "complete", **row}
        return self._db.insert("messages", **row, **place._asdict(), parent_id=parent_id)

    def _last_message(self, exchange_id: int, answer: bool) -> int | None:
        query = """select coalesce(
            (select min(id) from messages where exchange_id = ?1 and is_answer and ?2),
            (select last_message_id from link_states where exchange_id = ?1))"""
        found: int | None = self._db.value(query, exchange_id, answer)
        return found

    def _prompt_of(self, exchange_id: int) -> str:
        if exchange_id in self._prompts:
            return self._prompts[exchange_id]
        request = Step(self._wire.read(exchange_id)).request
        return system_prompt(request)[1] if request else ""

    def _remember(self, exchange_id: int, prompt: str) -> None:
        self._prompts[exchange_id] = prompt
        if len(self._prompts) > _REMEMBERED_PROMPTS:
            del self._prompts[next(iter(self._prompts))]

    def _add_calls(self, place: Place, message: Message) -> None:
        results = {result.call_id: result for result in message.tool_results}
        for call in (part for part in message.parts if isinstance(part, ToolCall)):
            result = results.get(call.id)
            self._db.insert(
                "tool_calls",
                name=call.name,
                arguments=call.arguments,
                call_id=call.id,
                provider_run=call.provider_run,
                result=result and result.text,
                is_error=result and result.is_error,
                exchange_id=place.exchange_id,
                run_id=place.run_id,
            )

    def _answer_call(self, link: Link, result: ToolResult, place: Place, began: float) -> None:
        """Give a result to its call: by id, or where the protocol has none by name and order."""
        calls = self._db.rows(
            """select c.id, call_id, name, ended
            from tool_calls c join link_states using (exchange_id)
            where exchange_id = ? and result is null and not provider_run order by c.id""",
            link.parent and link.parent.id,
        )
        same_id = [call for call in calls if result.call_id and call["call_id"] == result.call_id]
        # A client may invent ids for calls that had none, or rename them all.
        same_name = [call for call in calls if result.name in (None, call["name"])]
        renamed = link.reason != "tool call id" and link.reason != "server-held history"
        for call in (same_id or [c for c in same_name if renamed or not c["call_id"]])[:1]:
            waited = round((began - call["ended"]) * 1000, 1)
            self._db.update(
                "tool_calls",
                call["id"],
                result=result.text,
                is_error=result.is_error,
                result_exchange_id=place.exchange_id,
                duration_ms=waited if waited > 0 else None,
            )
