"""This module stores tool calls, their results, the sub-agents they start and what went wrong.

They are written to `tool_call_rows`, and read through `tool_calls`, which adds the text of a result
that stands in a message.
"""

import zlib
from contextlib import closing
from functools import lru_cache
from itertools import starmap
from typing import NamedTuple

from tracer.analysis import counters, findings, subagents
from tracer.analysis.failures import looks_failed
from tracer.analysis.links import Link
from tracer.model.canonical import digest_of, respelled
from tracer.model.messages import Message, ToolCall, ToolResult
from tracer.model.runs import Finding
from tracer.store.derived import run_status
from tracer.store.sqlite.database import EACH, Database, Row

_MOST = 200
RECENT = f"select id from exchanges where session_id = ? and id < ? order by id desc limit {_MOST}"
_CALLS = """select c.*, ended, e.duration_ms is not null or replayed is not null as timed
    from tool_calls c join link_states using (exchange_id) join exchanges e on e.id = exchange_id"""


type _Stored = dict[int, int]
"""These are the ids of a request's stored messages, by their positions."""


class Place(NamedTuple):
    exchange_id: int
    run_id: int
    thread_id: int


def add_finding(db: Database, at: Row, finding: Finding) -> None:
    """Store a finding, unless its step already has it. `at` has the ids of the step and its run."""
    query = """insert into findings (kind, message, exchange_id, run_id) select ?1, ?2, ?3, ?4
        where not exists (select 1 from findings where exchange_id = ?3 and message = ?2)"""
    db.execute(query, finding.kind, finding.message, at["exchange_id"], at["run_id"])


def add_calls(db: Database, place: Place, message: Message) -> None:
    results = {result.call_id: result for result in message.tool_results}
    for call in (part for part in message.parts if isinstance(part, ToolCall)):
        result = results.get(call.id)
        db.insert(
            "tool_call_rows",
            name=call.name,
            arguments=call.arguments,
            call_id=call.id,
            provider_run=call.provider_run,
            result=result and result.text,
            is_error=result and result.is_error,
            exchange_id=place.exchange_id,
            run_id=place.run_id,
        )
        if result and result.is_error:
            add_finding(db, place._asdict(), findings.tool_error(call.name, call.arguments, result))


def _call_of(calls: list[Row], echoed: list[ToolCall], result: ToolResult) -> Row | None:
    """Find a result's call by id, else by echoed call or order, as clients rename or invent ids."""
    if result.call_id:
        if same_id := [call for call in calls if call["call_id"] == result.call_id]:
            return same_id[0]
        if echo := next((call for call in echoed if call.id == result.call_id), None):
            named = [call for call in calls if call["name"] == echo.name]
            same = [c for c in named if respelled(c["arguments"]) == respelled(echo.arguments)]
            return next(iter(same or named), None)
        calls = [call for call in calls if not call["call_id"]]
    return next((call for call in calls if result.name in (None, call["name"])), None)


def _is_for_another(result: ToolResult, call: ToolCall) -> bool:
    return bool(call.id and result.call_id) and call.id != result.call_id


def answer_calls(
    db: Database, place: Place, link: Link, messages: list[Message], ids: _Stored, began: float
) -> None:
    """Give the parent's calls the results that a request's messages bring."""
    parent_id = link.parent.id if link.parent else None
    calls = db.rows(f"{_CALLS} where exchange_id = ? and not provider_run order by c.id", parent_id)
    left_run = calls[0]["run_id"] if calls and calls[0]["run_id"] != place.run_id else None
    start = max(0, link.first_new - 1)
    while start and messages[start - 1].role == "assistant":
        start -= 1
    echoed: list[ToolCall] = []
    for position, message in enumerate(messages[start:], start):
        echoed += message.tool_calls
        is_new = message.role == "tool" and position >= link.first_new
        for result in message.tool_results if is_new else ():
            if call := _call_of(calls, echoed, result):
                calls.remove(call)
                is_its_text = len(message.tool_results) == 1 and result.text
                _give_result(db, call, result, ids[position] if is_its_text else None, place, began)
            elif not link.held_unseen and all(_is_for_another(result, each) for each in echoed):
                add_finding(db, place._asdict(), findings.result_without_call(result))
    for call in calls:
        if call["result"] is None:
            add_finding(db, call, findings.never_answered(call["name"], call["arguments"]))
    if left_run:
        run_status.settle(db, left_run)


def _give_result(
    db: Database, call: Row, result: ToolResult, message_id: int | None, place: Place, began: float
) -> None:
    if call["result"] is not None:
        return  # A branch answers it a second time.
    name, arguments, text = call["name"], call["arguments"], result.text
    waited = round((began - call["ended"]) * 1000, 1)
    # The tool's own exchange knows better how long it took, and whether it failed.
    own = "select 1 from tool_exchanges where tool_call_id = ? and name is not null"
    measured = db.value(own, call["id"])
    waited = waited if waited > 0 and call["timed"] else None
    said = result.is_error or bool(measured and call["is_error"])
    guessed = not said and looks_failed(text)
    db.update(
        "tool_call_rows",
        call["id"],
        result=None if message_id else text,
        result_message_id=message_id,
        result_checksum=_checksum(text),
        is_error=said or guessed,
        error_is_guess=guessed,
        result_exchange_id=place.exchange_id,
        duration_ms=call["duration_ms"] if measured else waited,
    )
    unanswered = findings.never_answered(name, arguments).message
    db.delete("findings", exchange_id=call["exchange_id"], message=unanswered)
    if said or guessed:
        add_finding(db, call, findings.tool_error(name, arguments, result, guessed))
    _note_repeats(db, call, text)
    _note_counting(db, call)
    _adopt_by_result(db, call, text, place)


def _checksum(result: str) -> int:
    """Return a checksum, which finds calls that may share a result without reading messages."""
    return zlib.crc32(result.encode("utf-8", "replace"))


def _note_repeats(db: Database, call: Row, result: str) -> None:
    name, arguments, run_id = call["name"], call["arguments"], call["run_id"]
    query = """select exchange_id, arguments, result from tool_calls
        where id in (
            select id from tool_call_rows where run_id = ?1 and name = ?2
                and (arguments = ?3 or result = ?4 or result_checksum = ?5))
            and result is not null and (arguments = ?3 or result = ?4)
        order by id"""
    alike = db.execute(query, run_id, name, arguments, result, _checksum(result)).fetchall()
    if len(alike) < 2:
        return
    same = [(step, text) for step, said, text in alike if _spelling(said) == _spelling(arguments)]
    if loop := findings.loop_in(same, result):
        _note_loop(db, call, arguments, *loop)


def _note_counting(db: Database, call: Row) -> None:
    query = """select exchange_id, arguments, result from tool_calls
        where run_id = ? and name = ? and id <= ? and result is not null order by id desc"""
    with closing(db.execute(query, call["run_id"], call["name"], call["id"])) as rows:
        loop = counters.counted_loop(starmap(counters.Answered, rows))
    if loop:
        _note_loop(db, call, loop[0].arguments, [each.step for each in loop], counters.LIKENESS)


def _note_loop(db: Database, call: Row, arguments: str, steps: list[int], likeness: str) -> None:
    """Keep one finding for a loop, at its first repeat, and rewrite it as the loop goes on."""
    name, run_id = call["name"], call["run_id"]
    place = "select count(*) from exchanges where run_id = ? and poll_of is null and id <= ?"
    first, last = (db.value(place, run_id, step) for step in (steps[0], steps[-1]))
    db.execute(
        f"""delete from findings where run_id = ? and kind = 'repeated_call'
        and instr(message, ?) = 1 and +exchange_id in ({EACH})""",
        *(run_id, findings.called(name, arguments), str(steps[1:])),
    )
    found = findings.repeated(name, arguments, len(steps), first, last, likeness)
    add_finding(db, {"exchange_id": steps[1], "run_id": run_id}, found)
    db.update("exchanges", steps[1], revision=db.value("select max(revision) + 1 from runs"))


@lru_cache(maxsize=512)
def _spelling(arguments: str) -> bytes:
    return digest_of(respelled(arguments))


def adopt_by_input(db: Database, place: Place, session_id: int, first_input: str) -> None:
    """Hang a new thread under the waiting call whose arguments hold the thread's first input."""
    query = f"""select c.id, arguments, input,
            exists (select 1 from threads where started_by = c.id) as taken
        from tool_call_rows c join runs on runs.id = run_id
        where exchange_id in ({RECENT}) and result is null and result_message_id is null
            and not provider_run
        order by taken, exchange_id desc, c.id"""
    waiting = db.rows(query, session_id, place.exchange_id)
    for call in waiting:
        # Another agent that was asked the same question is no sub-agent of this one.
        is_a_rival = call["input"] == first_input.strip()
        if not is_a_rival and subagents.was_asked_by(first_input, call["arguments"]):
            db.update("threads", place.thread_id, started_by=call["id"])
            return


def _adopt_by_result(db: Database, call: Row, result: str, place: Place) -> None:
    """Hang under a call the thread that began while it ran and gave its result."""
    if place.exchange_id == call["exchange_id"] + 1:
        return
    query = """
        select m.thread_id, m.text from messages m join threads t on t.id = m.thread_id
        where m.exchange_id between ?1 and ?2 and is_answer and text is not null
            and started_by is null and t.id != ?3
            and t.session_id = (select session_id from threads where id = ?3)
            and (select min(id) from exchanges where thread_id = t.id) > ?1
        order by m.exchange_id desc limit ?4"""
    between = call["exchange_id"], place.exchange_id
    for thread_id, text in db.execute(query, *between, place.thread_id, _MOST).fetchall():
        if subagents.gave_the_result(text, result):
            db.update("threads", thread_id, started_by=call["id"])
            return


def note_unanswered(db: Database, session_id: int) -> None:
    """Mark the calls that still wait in an ended session as never answered, and settle its runs."""
    waiting = """
        select c.* from exchanges e join tool_calls c on c.exchange_id = e.id
            join link_states s on s.exchange_id = e.id
        where e.session_id = ? and result is null and not provider_run and expects_results
            and status = 'complete'"""
    for call in db.rows(waiting, session_id):
        add_finding(db, call, findings.never_answered(call["name"], call["arguments"]))
    unfinished = "select id from runs where session_id = ? and status = 'waiting'"
    for run_id in db.column(unfinished, session_id):
        run_status.settle(db, run_id)
