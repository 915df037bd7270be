"""This module finds the runs that an export or a replay is asked for, and their sub-agents."""

from tracer.model.runs import Run
from tracer.store.read.queries import runs_of
from tracer.store.read.refs import Ref
from tracer.store.sqlite.database import Database


def or_everything(db: Database, refs: list[Ref]) -> list[Ref]:
    return refs or [Ref("session", n) for n in db.column("select id from sessions order by id")]


def runs_of_all(db: Database, refs: list[Ref]) -> list[Run]:
    """Return the runs that `refs` cover, each once, in the place where it first comes."""
    return [*{run.id: run for ref in refs for run in runs_of(db, ref)}.values()]


def with_sub_agents(db: Database, refs: list[Ref]) -> list[Ref]:
    """Return `refs`, with each run or thread followed by the runs that it started, however deep."""
    family: dict[Ref, None] = {}
    waiting = refs[::-1]
    while waiting:
        if (ref := waiting.pop()) in family:
            continue
        family[ref] = None
        if ref.kind in ("run", "thread"):
            started = f"""select r.id from exchanges e join tool_calls c on c.exchange_id = e.id
                join threads t on t.started_by = c.id join runs r on r.thread_id = t.id
                where e.{ref.column} = ? order by c.id desc, r.id desc"""
            waiting += (Ref("run", number) for number in db.column(started, ref.id))
    return [*family]
