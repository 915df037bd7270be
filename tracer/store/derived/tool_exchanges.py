"""This module hangs a tool's exchange under the model's call that caused it."""

import re

from tracer.analysis.causes import caller_of
from tracer.matching.routes import host_of
from tracer.model import jsonio
from tracer.model.canonical import respelled
from tracer.model.tools import ToolExchange
from tracer.protocols.steps.step import Step
from tracer.store.derived.tool_calls import RECENT
from tracer.store.sqlite.database import Database, Row


def _cause(db: Database, row: Row, tool: ToolExchange, name: str) -> Row | None:
    """Find the waiting call that fits best, as frameworks may prefix names and alter arguments."""
    query = f"""select * from tool_calls c where exchange_id in ({RECENT})
            and result_exchange_id is null and not provider_run
            and not exists (select 1 from tool_exchanges
                where tool_call_id = c.id and name is not null)
        order by exchange_id desc, id"""
    waiting = db.rows(query, row["session_id"], row["id"])
    own, arguments = _letters(name), jsonio.canonical(tool.arguments)

    def fit(call: Row) -> tuple[bool, bool, bool]:
        called, same = _letters(call["name"]), respelled(call["arguments"]) == arguments
        return called.endswith(own), same and arguments != "{}", called == own

    best = max(waiting, key=fit, default=None)
    return best if best and any(fit(best)) else None


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def _caller(db: Database, row: Row, step: Step) -> int | None:
    query = f"""select c.id, c.name, arguments,
            (select count(*) from tool_exchanges where tool_call_id = c.id and name is null) as made
        from tool_calls c join link_states using (exchange_id)
        where exchange_id in ({RECENT}) and expects_results
            and result_exchange_id is null and not provider_run
            and not exists (select 1 from exchanges where parent_id = c.exchange_id)
        order by exchange_id desc, c.id"""
    waiting = db.rows(query, row["session_id"], row["id"])
    calls = [(call["name"], call["arguments"], call["made"]) for call in waiting]
    return int(waiting[caller_of(step, calls)]["id"]) if waiting else None


def hang_outside(db: Database, row: Row, step: Step) -> None:
    """Hang a call to an outside host under the tool call that made it, if one is waiting."""
    if not db.value("select 1 from tool_exchanges where exchange_id = ?", row["id"]):
        call_id = None if step.is_login else _caller(db, row, step)
        values = row["id"], host_of(step), step.exchange.method, call_id, row["session_id"]
        db.execute("insert into tool_exchanges values (?, ?, ?, null, ?, ?)", *values)
    _show_anew(
        db, db.value("select tool_call_id from tool_exchanges where exchange_id = ?", row["id"])
    )


def hang(db: Database, row: Row, step: Step, tool: ToolExchange) -> None:
    call_id = db.value("select tool_call_id from tool_exchanges where exchange_id = ?", row["id"])
    if not call_id and tool.name and not step.exchange.inside_tool:
        call_id = (cause := _cause(db, row, tool, tool.name)) and cause["id"]
    values = row["id"], tool.server, tool.method, tool.name, call_id, row["session_id"]
    db.execute("replace into tool_exchanges values (?, ?, ?, ?, ?, ?)", *values)
    if not call_id or step.status == "streaming":
        return
    failed = step.status == "failed"
    known = {"is_error": failed, "error_is_guess": False}
    db.update("tool_call_rows", call_id, duration_ms=step.exchange.duration_ms, **known)
    _show_anew(db, call_id)


def _show_anew(db: Database, call_id: int | None) -> None:
    """Raise the revisions of a call's run and step, so that an open page shows what is new."""
    if call_id is None:
        return
    query = """update runs set revision = (select max(revision) + 1 from runs)
        where id = (select run_id from tool_calls where id = ?) returning revision"""
    revision = db.value(query, call_id)
    step_id = db.value("select exchange_id from tool_calls where id = ?", call_id)
    db.update("exchanges", step_id, revision=revision)
