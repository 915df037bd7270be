"""This module mends the texts that releases before migration 008 stored.

They ran the blocks of a message together, and kept only the start of a long change to a prompt.
"""

from contextlib import suppress

from tracer.errors import StoreError
from tracer.model.messages import Message, Request, Text, ToolResult
from tracer.protocols.steps.step import Step
from tracer.store.derived.message_rows import from_row, prompt_columns, system_prompt, to_columns
from tracer.store.derived.placement import title_of
from tracer.store.sqlite.database import Database, Row
from tracer.store.wire import Wire


def separate_blocks(db: Database) -> None:
    # An answer's own pieces stay joined, so only one that holds a result can change.
    several = """select id from messages
        where instr(parts, '},{') and (role != 'assistant' or instr(parts, '"parts":'))"""
    for number in db.column(several):
        [row] = db.rows("select * from messages where id = ?", number)
        message = from_row(row)
        if (columns := to_columns(message))["text"] != row["text"]:
            db.update("messages", number, **columns)
            _retitle(db, row, message)
        for result in message.tool_results:
            _separate_result(db, row["exchange_id"], result)


def _retitle(db: Database, row: Row, message: Message) -> None:
    old, new = (
        title_of([message.replace(parts=[Text(text=row["text"] or "")])]),
        title_of([message]),
    )
    db.execute("update runs set input = ? where id = ? and input = ?", new, row["run_id"], old)
    db.execute(
        "update threads set title = ? where id = ? and title = ?", new, row["thread_id"], old
    )


def _separate_result(db: Database, exchange_id: int, result: ToolResult) -> None:
    """Mend the copy that a call has of its result, unless it reads the result from the message."""
    glued = "".join(result.replace(parts=[part]).text for part in result.parts)
    query = """update tool_call_rows set result = ?1 where id = (
        select id from tool_call_rows
        where (result_exchange_id = ?2 or (exchange_id = ?2 and provider_run)) and result = ?3
        order by call_id is not ?4, id limit 1)"""
    if glued != result.text:
        db.execute(query, result.text, exchange_id, glued, result.call_id)


def complete_prompt_changes(db: Database) -> None:
    query = """select m.id, e.parent_id, e.id from messages m join exchanges e on e.id = exchange_id
        where is_change and (length(text) >= 2000 or text like '%… and % more')"""
    wire = Wire(db)
    for number, *exchanges in db.execute(query).fetchall():
        # One damaged body must not keep the whole database from opening.
        with suppress(StoreError):
            prompts = (system_prompt(Step(wire.read(n)).request or Request()) for n in exchanges)
            db.update("messages", number, parts=prompt_columns(*prompts).get("parts"))
