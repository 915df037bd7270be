"""This module totals calls by day, model, session and tool. Replayed steps add nothing."""

from tracer.protocols.parts.common import add
from tracer.store.sqlite.database import Database, Row

_DAYS = 30
_IN_PERIOD = "substr(started_at, 1, 10) between ? and ?"
_FIGURES = """count(*) as calls, sum(status in ('failed', 'interrupted')) as errors,
    sum(input_tokens) as input_tokens, sum(output_tokens) as output_tokens,
    sum(cache_read_tokens) as cache_read_tokens, sum(cost) as cost,
    sum((cost is null or cost_is_floor) and status != 'failed') as unpriced_calls,
    round(avg(duration_ms), 1) as mean_duration_ms,
    round(avg(first_token_ms), 1) as mean_first_token_ms,
    round(avg(tokens_per_second), 1) as mean_tokens_per_second,
    sum(uncounted) as uncounted_calls"""
# A tool that a replayed step called has really run if its own exchange was live. If it has none,
# the request that brought its result decides.
_TOOL_RAN = """e.replayed is null or (select replayed is null from exchanges where id = coalesce(
    (select exchange_id from tool_exchanges where tool_call_id = c.id and name is not null),
    result_exchange_id))"""


def latest_days(db: Database, last: str = "9999") -> list[str]:
    """Return up to 30 days that had calls, newest first and none later than `last`."""
    query = f"""select distinct substr(started_at, 1, 10) from model_calls where {_IN_PERIOD}
        order by 1 desc limit ?"""
    return db.column(query, "", last, _DAYS)


def usage_between(db: Database, first: str = "", last: str = "9999") -> Row:
    """Return what the `usage_by_` views hold, for the days in UTC from `first` to `last`."""

    def grouped(columns: str, rest: str) -> list[Row]:
        query = f"select {columns}, {_FIGURES} from model_calls where {_IN_PERIOD} {rest}"
        return db.rows(query, first, last)

    model = "coalesce(model, 'unknown') as model"
    session = "session_id, (select name from sessions where id = session_id) as name"
    tools = f"""select name, count(*) as calls, count(*) filter (where is_error) as errors,
        round(avg(c.duration_ms), 1) as mean_duration_ms
        from tool_calls c join exchanges e on e.id = exchange_id
        where ({_TOOL_RAN}) and {_IN_PERIOD} group by 1 order by 2 desc, 1 limit 50"""
    return {
        "models": grouped(model, "group by 1 order by calls desc"),
        "days": grouped(f"date(started_at) as day, {model}", "group by 1, 2 order by 1, 2"),
        "tools": db.rows(tools, first, last),
        "sessions": grouped(session, "group by 1 order by 1 desc limit 20"),
    }


def statistics(db: Database) -> Row:
    query = "select kind, count(*) as count from findings group by 1 order by 2 desc"
    return usage_between(db) | {"findings": db.rows(query)}


def total(rows: list[Row]) -> Row:
    """Add up the rows. A figure that none of them knows stays unknown."""
    counts = ("calls", "errors", "input_tokens", "output_tokens", "cache_read_tokens")
    names = (*counts, "cost", "unpriced_calls", "uncounted_calls")
    return {name: add(*(row[name] for row in rows)) for name in names}


def reused_and_paid(db: Database, session_uid: str) -> list[tuple[int, float | None, int]]:
    """Return a session's reused calls and its live ones: how many, their cost, and the unpriced."""
    totals = """select count(*), sum(cost), count(*) filter (where cost is null or cost_is_floor)
        from model_calls where status != 'failed' and id in (select {} from exchanges
            where session_id = (select id from sessions where uid = ?))"""
    return [db.execute(totals.format(id), session_uid).fetchone() for id in ("origin_id", "id")]
