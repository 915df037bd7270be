"""Reading runs back, for the command line, the inspector and the exports alike."""

from collections import defaultdict

from tracer.model.messages import ToolCall, Usage
from tracer.model.runs import Run, RunStep, RunSummary, ToolUse
from tracer.store.database import Database, Row
from tracer.store.message_rows import from_row
from tracer.store.refs import Ref, ref_text

_RUNS = """select runs.*, (select name from sessions where id = session_id) as session from runs"""


def _summary(db: Database, row: Row) -> Row:
    chain = db.column("select name from tool_calls where run_id = ? order by id", row["id"])
    return row | {
        "id": f"r{row['id']}",
        "thread_id": f"t{row['thread_id']}",
        "session_id": f"s{row['session_id']}",
        "step_count": row["steps"],
        "tool_chain": chain,
    }


def recent_runs(db: Database, limit: int) -> list[RunSummary]:
    rows = db.rows(f"{_RUNS} order by id desc limit ?", limit)
    return [RunSummary.model_validate(_summary(db, row)) for row in rows]


def runs_of(db: Database, ref: Ref) -> list[Run]:
    """The runs that `ref` covers or belongs to, oldest first."""
    chosen = f"select run_id from exchanges where {ref.column} = ?"
    rows = db.rows(f"{_RUNS} where id in ({chosen}) order by id", ref.id)
    return [
        Run.model_validate(_summary(db, row) | {"steps": _steps(db, row["id"])}) for row in rows
    ]


def _by_exchange(db: Database, table: str, run_id: int) -> defaultdict[int, list[Row]]:
    grouped = defaultdict(list)
    for row in db.rows(f"select * from {table} where run_id = ? order by id", run_id):
        grouped[row["exchange_id"]].append(row)
    return grouped


def _steps(db: Database, run_id: int) -> list[RunStep]:
    messages, calls = _by_exchange(db, "messages", run_id), _by_exchange(db, "tool_calls", run_id)
    rows = db.rows(
        "select * from exchanges where run_id = ? and poll_of is null order by id", run_id
    )
    return [_step(row, messages[row["id"]], calls[row["id"]]) for row in rows]


def _step(row: Row, messages: list[Row], calls: list[Row]) -> RunStep:
    answers = [from_row(item) for item in messages if item["is_answer"]]
    made = [part for answer in answers[:1] for part in answer.parts if isinstance(part, ToolCall)]
    known = row["input_tokens"] is not None and row["output_tokens"] is not None
    total = row["input_tokens"] + row["output_tokens"] if known else None
    outcomes = [{key: value for key, value in call.items() if value is not None} for call in calls]
    outcomes += [{}] * (len(made) - len(outcomes))
    return RunStep.model_validate(
        row
        | {name: ref_text("e", row[name]) for name in ("id", "parent_id", "retry_of")}
        | {
            "usage": Usage.model_validate(row | {"total_tokens": total}),
            "system_change": next((item["text"] for item in messages if item["is_change"]), None),
            "added": [from_row(m) for m in messages if not (m["is_answer"] or m["is_change"])],
            "answers": answers,
            "tool_calls": [
                ToolUse.model_validate(outcome | {"call": call})
                for call, outcome in zip(made, outcomes, strict=False)
            ],
        }
    )


def other_exchanges(db: Database, ref: Ref) -> list[Row]:
    """The exchanges under `ref` that are no step of a run."""
    query = f"select * from exchanges where {ref.column} = ? and run_id is null order by id"
    return db.rows(query, ref.id)


def place_of(db: Database, exchange_id: int) -> Row:
    """Where an exchange stands, in the keys of the JSON Lines export."""
    query = "select e.*, name from exchanges e join sessions s on s.id = session_id where e.id = ?"
    [row] = db.rows(query, exchange_id)
    return {
        "id": f"e{exchange_id}",
        "session": row["name"],
        **{
            f"{kind}_id": ref_text(kind[0], row[f"{kind}_id"])
            for kind in ("session", "thread", "run")
        },
        **{
            name: ref_text("e", row[name])
            for name in ("parent_id", "retry_of", "poll_of", "socket_id")
        },
        "relation": row["relation"],
        "link_reason": row["link_reason"],
        "cost": None,
    }
