"""These queries read runs back, for the command line, the inspector and the exports alike."""

from collections import defaultdict

from tracer.matching.differences import describe, differences
from tracer.matching.keys import tool_item
from tracer.model.canonical import Placed, Rules
from tracer.model.json_text import with_digits_of
from tracer.model.messages import Message, Opaque, Tool, ToolCall, Usage
from tracer.model.runs import Feedback, Finding, Run, RunStep, ToolUse
from tracer.protocols.steps.step import Step
from tracer.store.derived.message_rows import from_row, tools_of
from tracer.store.read.refs import Ref, ref_text
from tracer.store.sqlite.database import Database, Row
from tracer.store.wire import Wire

RUNS = "select runs.*, (select name from sessions where id = session_id) as session from runs"
_EXCHANGE_REFS = ("parent_id", "retry_of", "origin_id", "poll_of", "socket_id")


def summary_of(db: Database, row: Row) -> Row:
    run_id = row["id"]
    caller = "select run_id from threads t join tool_calls c on c.id = started_by where t.id = ?"
    original = """select iif(relation = 'variant', 'e' || origin_id, null) from exchanges
        where run_id = ? order by id limit 1"""
    # Parallel calls wait for the same request, so their time counts once.
    waits = "select max(duration_ms) as wait from tool_calls where run_id = ? group by exchange_id"
    loops_first = "order by kind != 'repeated_call', exchange_id, id"
    findings = db.rows(f"select * from findings where run_id = ? {loops_first}", run_id)
    uncounted = "select count(*) from model_calls where run_id = ? and uncounted"
    return row | {
        "id": f"r{run_id}",
        "thread_id": f"t{row['thread_id']}",
        "session_id": f"s{row['session_id']}",
        "parent_run_id": ref_text("r", db.value(caller, row["thread_id"])),
        "variant_of": db.value(original, run_id),
        "step_count": row["steps"],
        "uncounted_steps": db.value(uncounted, run_id),
        "tool_chain": db.column("select name from tool_calls where run_id = ? order by id", run_id),
        "tool_ms": db.value(f"select sum(wait) from ({waits})", run_id),
        "findings": [Finding(**found, step=f"e{found['exchange_id']}") for found in findings],
        "feedback": _feedback(db, "run_id = ? and about = 'run'", run_id),
    }


def _feedback(db: Database, where: str, number: int) -> list[Feedback]:
    rows = db.rows(f"select * from feedback where {where} order by id", number)
    return [Feedback.model_validate(row) for row in rows]


def runs_of(db: Database, ref: Ref, limit: int = -1, offset: int = 0) -> list[Run]:
    """Return the runs that `ref` covers or belongs to, oldest first."""
    own = "id = (select run_id from exchanges where id = ?)"
    where = {"exchange": own, "run": "id = ?"}.get(ref.kind, f"{ref.column} = ?")
    rows = db.rows(f"{RUNS} where {where} order by id limit ? offset ?", ref.id, limit, offset)
    steps = {row["id"]: {"steps": _steps(db, row["id"])} for row in rows}
    return [Run.model_validate(summary_of(db, row) | steps[row["id"]]) for row in rows]


_CALLS = """select c.*, server, 'e' || t.exchange_id as exchange, error, (
        select group_concat(r.id) from threads t join runs r on r.thread_id = t.id
        where started_by = c.id) as started
    from tool_calls c left join tool_exchanges t on tool_call_id = c.id and t.name is not null
        left join exchanges e on e.id = t.exchange_id
    where c.run_id = ? order by c.id"""
_OUTSIDE = """select tool_call_id, 'e' || e.id as exchange, e.method, url, http_status, status,
        e.duration_ms
    from tool_calls c join tool_exchanges t on tool_call_id = c.id and t.name is null
        join exchanges e on e.id = t.exchange_id
    where c.run_id = ? order by e.id"""
TOOL = "iif(e.method in ('MCP', 'CALL'), coalesce(t.name, t.method), null)"
"""This names the tool or MCP method of an exchange `e`, whose row in `tool_exchanges` is `t`."""
_STEPS = """select *,
        (select toolset_id from exchanges where id = coalesce(e.retry_of, e.parent_id)) old_tools,
        (select group_concat(id) from exchanges
            where origin_id = e.id and relation = 'variant') as resent
    from exchanges e where run_id = ? and poll_of is null order by id"""


def _by_exchange(db: Database, query: str, run_id: int) -> defaultdict[int, list[Row]]:
    grouped = defaultdict(list)
    for row in db.rows(query, run_id):
        grouped[row["exchange_id"]].append(row)
    return grouped


def _steps(db: Database, run_id: int) -> list[RunStep]:
    messages = _by_exchange(db, "select * from messages where run_id = ? order by id", run_id)
    rated = _by_exchange(db, "select * from feedback where run_id = ? and about = 'step'", run_id)
    calls, rows = _by_exchange(db, _CALLS, run_id), db.rows(_STEPS, run_id)
    outside = defaultdict(list)
    for made in db.rows(_OUTSIDE, run_id):
        outside[made["tool_call_id"]].append(made)
    for call in (call for own in calls.values() for call in own):
        call["outside_calls"] = outside[call["id"]]
    steps = []
    for row in rows:
        whole = row | _tools(db, row) | {"feedback": rated[row["id"]]}
        steps.append(_step(whole, messages[row["id"]], calls[row["id"]]))
    wire, by_id = Wire(db), {step.id: step for step in steps}
    for step, row in zip(steps, rows, strict=True):
        for n, call in enumerate(calls[row["id"]][: len(step.tool_calls)]):
            bringer = by_id.get(f"e{call['result_exchange_id']}")
            step.tool_calls[n] = _as_sent(wire, step.tool_calls[n], call, bringer)
    return steps


def _as_sent(wire: Wire, use: ToolUse, row: Row, bringer: RunStep | None) -> ToolUse:
    """Restore the digits that decoding changes in arguments and results sent as objects."""
    answer = row["exchange_id"]
    arguments = with_digits_of(lambda: wire.read(answer).response_body, use.call.arguments)
    result = use.result
    brought = (r for message in (bringer.added if bringer else ()) for r in message.tool_results)
    # A result that is plain text and has no name was never an object, so its request is not read.
    if result and any(r.name or any(isinstance(p, Opaque) for p in r.parts) for r in brought):
        result = with_digits_of(lambda: wire.request_body(row["result_exchange_id"]), result)
    if (arguments, result) == (use.call.arguments, use.result):
        return use
    call = use.call.replace(arguments=arguments)
    return use.replace(call=call, result=result)


def in_force(db: Database, run: Run) -> tuple[list[Message], list[Tool]]:
    """Return the system prompt and the tools that a run took over from the turns before it."""
    first = run.steps[0]
    if first.parent_id is None:
        return [], []
    number = int(first.id[1:])
    request = Step(Wire(db).read(number)).request
    told = {message.text for message in first.added if message.role == "system"}
    messages = request.messages if request else []
    toolset = db.value("select toolset_id from exchanges where id = ?", number)
    prompts = [m for m in messages if m.role == "system" and m.text not in told]
    return prompts, [] if first.tools else tools_of(db, toolset)


def offshoots(db: Database, runs: list[Run]) -> dict[str, list[tuple[str, str]]]:
    """Map each step to the runs that left from it as a branch, a variant or a fork."""
    query = """select own.id, other.relation, other.run_id from exchanges own
            join exchanges other on other.parent_id = own.id and other.relation = 'branch'
        where own.run_id = ?1 and other.run_id != ?1
        union select own.id, other.relation, other.run_id from exchanges own
            join exchanges other on other.origin_id = own.id and other.relation = 'variant'
        where own.run_id = ?1 and other.run_id != ?1
        union select own.id, 'fork', live.run_id from exchanges own
            join exchanges served on served.origin_id = own.id and served.replayed is not null
            join exchanges live on live.parent_id = served.id and live.replayed is null
        where own.run_id = ?1 and live.run_id is not null"""
    found = defaultdict(list)
    for run in runs:
        for step, kind, other in db.execute(query, int(run.id[1:])):
            found[f"e{step}"].append((kind, f"r{other}"))
    return found


def _tools(db: Database, row: Row) -> Row:
    """Return a step's tools where they are first offered, and after that only what changes."""
    old, new = row["old_tools"], row["toolset_id"]
    if old is None or old == new:
        return {"tools": tools_of(db, new) if old != new else []}

    def items(tools: list[Tool]) -> list[Placed]:
        return [Placed(tool_item(tool, Rules("strict"))) for tool in tools]

    changes = differences(items(tools_of(db, old)), items(tools_of(db, new)))
    return {"tools_change": "\n".join(line for change in changes for line in describe(*change))}


def _use(call: ToolCall, row: Row) -> ToolUse:
    started = [f"r{number}" for number in (row.get("started") or "").split(",") if number]
    known = {key: value for key, value in row.items() if value is not None}
    return ToolUse.model_validate(known | {"call": call, "sub_runs": started})


def _step(row: Row, messages: list[Row], calls: list[Row]) -> RunStep:
    answers = [from_row(item) for item in messages if item["is_answer"]]
    made = [part for answer in answers[:1] for part in answer.parts if isinstance(part, ToolCall)]
    known = row["input_tokens"] is not None and row["output_tokens"] is not None
    total = row["input_tokens"] + row["output_tokens"] if known else None
    refs = {name: ref_text("e", row[name]) for name in ("id", *_EXCHANGE_REFS)}
    uses = [_use(call, calls[n] if n < len(calls) else {}) for n, call in enumerate(made)]
    parts = {
        "usage": Usage.model_validate(row | {"total_tokens": total}),
        "system_change": next((item["text"] for item in messages if item["is_change"]), None),
        "added": [from_row(m) for m in messages if not (m["is_answer"] or m["is_change"])],
        "code": (row["code"] or "").splitlines(),
        "variants": [f"e{number}" for number in (row["resent"] or "").split(",") if number],
    }
    return RunStep.model_validate(row | refs | parts | {"answers": answers, "tool_calls": uses})


def other_exchanges(db: Database, ref: Ref, limit: int = -1, offset: int = 0) -> list[Row]:
    """Return the exchanges under `ref` that neither are a step of a run nor hang under one."""
    query = f"""select e.*, {TOOL} as tool, server
        from exchanges e left join tool_exchanges t on exchange_id = e.id
        where e.{ref.column} = ? and +run_id is null and (tool_call_id is null or ? = 'exchange')
        order by id limit ? offset ?"""
    return db.rows(query, ref.id, ref.kind, limit, offset)


def cause_of(db: Database, exchange_id: int) -> int | None:
    """Return the id of the step whose answer called for a tool's exchange."""
    query = """select c.exchange_id from tool_exchanges t join tool_calls c on c.id = tool_call_id
        where t.exchange_id = ?"""
    cause: int | None = db.value(query, exchange_id)
    return cause


def place_of(db: Database, exchange_id: int) -> Row:
    """Return what only the store knows of an exchange, in the keys of the JSON Lines export."""
    query = "select e.*, name from exchanges e join sessions s on s.id = session_id where e.id = ?"
    [row] = db.rows(query, exchange_id)
    kinds, found = ("session", "thread", "run"), "select kind, message from findings"
    plain = ("relation", "link_reason", "replayed", "cost", "tokens_per_second")
    return {
        "id": f"e{exchange_id}",
        "session": row["name"],
        **{f"{kind}_id": ref_text(kind[0], row[f"{kind}_id"]) for kind in kinds},
        **{name: ref_text("e", row[name]) for name in _EXCHANGE_REFS},
        **{name: row[name] for name in plain},
        "cost_is_floor": bool(row["cost_is_floor"]),
        "caused_by": ref_text("e", cause_of(db, exchange_id)),
        "findings": db.rows(f"{found} where exchange_id = ?", exchange_id),
        "feedback": [dict(given) for given in _feedback(db, "exchange_id = ?", exchange_id)],
    }
