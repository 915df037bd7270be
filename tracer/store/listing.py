"""Lists of runs and totals. A page of runs costs the same however many there are."""

from contextlib import closing
from dataclasses import dataclass

from tracer.model.runs import RunSummary
from tracer.store import search
from tracer.store.database import Database, Row
from tracer.store.queries import RUNS, summary_of


@dataclass
class Filters:
    text: str = ""
    status: str = ""
    model: str = ""
    session_id: int = 0
    with_findings: bool = False

    def where(self) -> tuple[str, list[object]]:
        given = {"status": self.status, "model": self.model, "session_id": self.session_id}
        tests = [f"runs.{name} = ?" for name, value in given.items() if value]
        if self.with_findings:
            tests.append("exists (select 1 from findings where run_id = runs.id)")
        return " and ".join(tests) or "1", [value for value in given.values() if value]


def models(db: Database) -> list[str]:
    """Found by hopping along the index, so that not every run is read."""
    return db.column("""
        with recursive seen (model) as (
            select min(model) from runs
            union all select (select min(model) from runs where model > seen.model) from seen
            where model is not null)
        select model from seen where model is not null limit 200""")


def _matches(db: Database, filters: Filters, most: int) -> dict[int, Row | None]:
    """The newest runs that match, each with a message that does, or none if its model does."""
    where, values = filters.where()
    found: dict[int, Row | None] = {}
    query = f"""select m.run_id, m.id from search cross join messages m on m.id = search.rowid
        cross join runs on runs.id = m.run_id where search match ? and {where}
        order by search.rowid desc"""
    with closing(db.execute(query, search.expression(filters.text), *values)) as hits:
        for run_id, message_id in hits:
            if run_id not in found:
                found[run_id] = db.row("select * from messages where id = ?", message_id)
            if len(found) >= most:
                break
    for model in models(db):
        if filters.text.strip().strip('"').lower() in model.lower() and len(filters.text) > 2:
            query = f"select id from runs where model = ? and {where} order by id desc limit ?"
            found = dict.fromkeys(db.column(query, model, *values, most)) | found
    return found


def find_runs(db: Database, filters: Filters, limit: int, offset: int = 0) -> list[RunSummary]:
    """Newest first."""
    if not filters.text.strip():
        where, values = filters.where()
        rows = db.rows(
            f"{RUNS} where {where} order by id desc limit ? offset ?", *values, limit, offset
        )
        return [RunSummary.model_validate(summary_of(db, row)) for row in rows]
    found, runs = _matches(db, filters, offset + limit), []
    for run_id in sorted(found, reverse=True)[offset : offset + limit]:
        [row], message = db.rows(f"{RUNS} where id = ?", run_id), found[run_id]
        excerpt = search.excerpt(message, filters.text) if message else None
        runs.append(RunSummary.model_validate(summary_of(db, row) | {"excerpt": excerpt}))
    return runs


def statistics(db: Database) -> Row:
    return {
        "models": db.rows("select * from usage_by_model order by calls desc"),
        "days": db.rows("select * from usage_by_day order by day, model"),
        "tools": db.rows("select * from usage_by_tool order by calls desc limit 50"),
        "sessions": db.rows("select * from usage_by_session order by session_id desc limit 20"),
        "findings": db.rows(
            "select kind, count(*) as count from findings group by 1 order by 2 desc"
        ),
    }


def session_totals(db: Database, session_uid: str) -> Row | None:
    """None where nothing was billed and no run was live."""
    number = db.value("select id from sessions where uid = ?", session_uid)
    usage = db.row("select * from usage_by_session where session_id = ?", number)
    live = "select 1 from exchanges where session_id = ? and run_id and replayed is null limit 1"
    if not (usage or db.value(live, number)):
        return None
    query = """select ?1 as session_id, (select count(*) from runs where session_id = ?1) as runs,
        (select count(*) from findings join runs on runs.id = run_id
            where session_id = ?1) as findings"""
    unknown = dict.fromkeys(("input_tokens", "output_tokens", "cost", "unpriced_calls"))
    return (usage or unknown) | db.rows(query, number)[0]
