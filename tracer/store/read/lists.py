"""This module lists runs and the calls that are in no run, and totals a session."""

from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from tracer.matching.text_diff import shorten
from tracer.model import jsonio
from tracer.model.runs import Hit, ListedRun
from tracer.store import search
from tracer.store.read.queries import RUNS, TOOL, summary_of
from tracer.store.read.usage import total
from tracer.store.sqlite.database import EACH, Database, Row

_TROUBLES = ("failed", "cancelled", "interrupted")
# Spelled as in the index `exchanges_troubled`, or SQLite would not use it.
_TROUBLED = f"e.status in {_TROUBLES}"
_TROUBLE = """printf('%s %s%s: %s', e.provider, e.status,
    iif(e.http_status >= 300, ' with HTTP ' || e.http_status, ''), e.error)"""
_MOST_TERMS = 50
_HITS_IN_A_LIST = 30
_FEWEST_HITS_OF_A_RUN = 2


class Where(NamedTuple):
    """A `Where` holds a condition in SQL, with the values of its parameters."""

    sql: str = "1"
    values: tuple[object, ...] = ()

    def __and__(self, other: "Where") -> "Where":
        return Where(f"{self.sql} and {other.sql}", self.values + other.values)

    def __or__(self, other: "Where") -> "Where":
        return Where(f"({self.sql} or {other.sql})", self.values + other.values)

    def within(self, frame: str) -> "Where":
        return Where(frame.format(self.sql), self.values)


def _equal(table: str, **given: object) -> Where:
    tests = [f"{table}.{name} = ?" for name, value in given.items() if value]
    return Where(" and ".join(tests) or "1", tuple(filter(None, given.values())))


@dataclass
class Filters:
    """Filters narrow a list. Status, provider and model must hold for one and the same call."""

    text: str = ""
    status: str = ""
    model: str = ""
    session_id: int = 0
    with_findings: bool = False
    provider: str = ""

    def of_calls(self) -> Where:
        return _equal("e", provider=self.provider, model=self.model, session_id=self.session_id)

    def of_runs(self) -> Where:
        test, own = _equal("runs", session_id=self.session_id), _equal("runs", status=self.status)
        if self.provider or self.model:
            used = _equal("models_used", provider=self.provider, model=self.model)
            test &= used.within("+runs.session_id in (select session_id from models_used where {})")
            own &= self.of_calls().within(
                "exists (select 1 from exchanges e indexed by exchanges_run"
                " where run_id = runs.id and {})"
            )
        if self.status in _TROUBLES:
            step = Where(_TROUBLED) & _equal("e", status=self.status) & self.of_calls()
            own |= step.within("runs.id in (select run_id from exchanges e where {})")
        if self.with_findings:
            test &= Where("exists (select 1 from findings where run_id = runs.id)")
        return test & own

    def in_errors(self) -> Where:
        """Match the text in calls that went wrong, which are too few to need a full-text index."""
        words = list(search.terms(self.text))[:_MOST_TERMS]
        # SQLite's lower() knows only ASCII.
        tests = [f"instr(lower({_TROUBLE}), lower(?))"] * len(words)
        return Where(_TROUBLED) & Where(" and ".join(tests) or "e.id < 0", tuple(words))


def used(db: Database, column: str) -> list[str]:
    """Return each provider or each model that was called, as `column` chooses."""
    return db.column(f"select distinct {column} from models_used where {column} != '' order by 1")


def _models_named(db: Database, text: str) -> list[str]:
    name = text.strip().strip('"').lower()
    return [model for model in used(db, "model") if name in model.lower()] if len(name) > 2 else []


def _matching_messages(db: Database, filters: Filters, most: int) -> dict[int, list[int]]:
    """Map the newest `most` runs that have the words, and perhaps others, to those messages."""
    where, values = filters.of_runs()
    query = f"""select m.run_id, m.id from search cross join messages m on m.id = search.rowid
        cross join runs on runs.id = m.run_id where search match ? and {where}
        order by search.rowid desc"""
    # Runs overlap, so a newer run may yet match in any message since these runs began.
    since = "select min(+id) from messages indexed by messages_run where run_id >= ?"
    found, oldest = defaultdict(list), 0
    with closing(db.execute(query, search.expression(db, filters.text), *values)) as matches:
        for run_id, message_id in matches:
            if message_id < oldest:
                break
            found[run_id].append(message_id)
            if len(found) == most and not oldest:
                oldest = db.value(since, min(found))
    return found


def _matching_otherwise(db: Database, filters: Filters, most: int) -> list[int]:
    """Return the newest runs with an error that has the words, and those whose model does."""
    where, values = filters.of_runs()
    erred = filters.in_errors() & filters.of_runs()
    query = f"""select distinct run_id from exchanges e indexed by exchanges_troubled
        cross join runs on runs.id = run_id where {erred.sql} order by 1 desc limit ?"""
    found = db.column(query, *erred.values, most)
    for model in _models_named(db, filters.text):
        query = f"select id from runs where model = ? and {where} order by id desc limit ?"
        found += db.column(query, model, *values, most)
    return found


def _hits(db: Database, filters: Filters, run_id: int, messages: list[int], most: int) -> Row:
    """Return a run's first hits, one for a step. A result belongs to the step of its call."""
    query = f"""select coalesce((
            select exchange_id from tool_call_rows indexed by tool_calls_result
            where result_exchange_id = m.exchange_id and run_id = m.run_id and role = 'tool'),
        exchange_id), id from messages m where id in ({EACH}) order by id desc"""
    said = dict(db.execute(query, str(messages)).fetchall())
    erred = filters.in_errors()
    query = f"select coalesce(poll_of, id), {_TROUBLE} from exchanges e where run_id = ? and "
    errors = dict(db.execute(query + erred.sql, run_id, *erred.values).fetchall())

    def hit(number: int, exchange_id: int) -> Hit:
        at = partial(Hit, step=number, exchange=f"e{exchange_id}")
        if exchange_id in errors:
            trouble = " ".join(errors[exchange_id].split()).removesuffix(":")
            return at(role="error", excerpt=shorten(trouble, 200))
        [message] = db.rows("select * from messages where id = ?", said[exchange_id])
        return at(role=message["role"], excerpt=search.excerpt(message, filters.text))

    query = "select id from exchanges where run_id = ? and poll_of is null order by id"
    steps = enumerate(db.column(query, run_id), 1)
    matching = [(number, step) for number, step in steps if step in said or step in errors]
    hits = [hit(*step) for step in matching[:most]]
    excerpt = hits[0].excerpt if hits else None
    return {"hits": hits, "more_hits": len(matching) - len(hits), "excerpt": excerpt}


def find_runs(db: Database, filters: Filters, limit: int, offset: int = 0) -> list[ListedRun]:
    """Return the runs that pass the filters, newest first. The fewer, the more hits each has."""
    if not filters.text.strip():
        where, values = filters.of_runs()
        query = f"{RUNS} where {where} order by id desc limit ? offset ?"
        rows = db.rows(query, *values, limit, offset)
        return [ListedRun.model_validate(summary_of(db, row)) for row in rows]
    messages = _matching_messages(db, filters, offset + limit)
    found = {*messages, *_matching_otherwise(db, filters, offset + limit)}
    listed, runs = sorted(found, reverse=True)[offset : offset + limit], []
    for run_id in listed:
        [row] = db.rows(f"{RUNS} where id = ?", run_id)
        most = max(_FEWEST_HITS_OF_A_RUN, _HITS_IN_A_LIST // len(listed))
        hits = _hits(db, filters, run_id, messages.get(run_id, []), most)
        runs.append(ListedRun.model_validate(summary_of(db, row) | hits))
    return runs


def about_steps(db: Database, run_id: int) -> Row:
    """Return a run's providers, and how many of its steps went wrong in each way."""
    query = "select provider, status, count(*) from exchanges where run_id = ? group by 1, 2"
    providers, troubles = set(), Counter[str]()
    for provider, status, steps in db.execute(query, run_id):
        providers.add(provider)
        if status in _TROUBLES:
            troubles[status] += steps
    return {"providers": sorted(filter(None, providers)), "troubles": troubles}


def find_calls(db: Database, filters: Filters, limit: int, offset: int = 0) -> list[Row]:
    """Return the exchanges in no run, newest first. A tool's is included only if it went wrong."""
    if filters.with_findings:
        return []
    test = filters.of_calls() & _equal("e", status=filters.status)
    if filters.text.strip():
        named = jsonio.dumps(_models_named(db, filters.text))
        test &= filters.in_errors() | Where(f"e.model in ({EACH})", (named,))
    query = f"""select e.*, s.name as session, {TOOL} as tool
        from exchanges e cross join sessions s on s.id = e.session_id
            left join tool_exchanges t on exchange_id = e.id
        where run_id is null and (({TOOL} is null and tool_call_id is null) or {_TROUBLED})
            and {test.sql}
        order by e.id desc limit ? offset ?"""
    return db.rows(query, *test.values, limit, offset)


def session_totals(db: Database, session_uid: str) -> Row | None:
    """Return a session's totals, or None if nothing was billed and no run was live."""
    number = db.value("select id from sessions where uid = ?", session_uid)
    usage = db.row("select * from usage_by_session where session_id = ?", number)
    live = "select 1 from exchanges where session_id = ? and run_id and replayed is null limit 1"
    if not (usage or db.value(live, number)):
        return None
    query = """select ?1 as session_id, (select count(*) from runs where session_id = ?1) as runs,
        (select count(*) from findings join runs on runs.id = run_id
            where session_id = ?1) as findings"""
    unknown = total([])
    return (usage or unknown) | db.rows(query, number)[0]
