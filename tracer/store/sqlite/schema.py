"""Migrations define the tables. A released migration never changes: later ones are appended.

`sessions`, `feedback` and the `wire_` tables are the truth, with each exchange's id and session.
`tracer reindex` rebuilds the rest. The inspector shows the comments in the SQL as descriptions.
"""

import re

from sqlite_utils import Database, Migrations

from tracer.store import search
from tracer.store.sqlite import database

APPLICATION_ID = 0x54524352
PLUMBING = (
    "_sqlite_migrations",
    "answers",
    "link_keys",
    "link_states",
    "models_used",
    "search",
    "search_words",
    "sqlite_sequence",
    "tool_call_rows",
    "wire_requests",
    "wire_responses",
)
"""These tables are of no use to a person, so no list shows them."""
migrations = Migrations("tracer")

_FIRST = """
create table sessions ( -- What one recording, imported file or forked replay captured
    id integer primary key autoincrement, -- s2 on the command line
    name text not null,
    kind text not null, -- record, import or replay
    started_at text not null,
    source text, -- The program that was recorded, the file imported, or the source replayed
    ended integer not null default 0, -- 0 while it is being recorded
    uid text not null unique
);
create index sessions_name on sessions (name);

create table threads ( -- Conversations: runs that continue one another, possibly branching
    id integer primary key autoincrement, -- t3 on the command line
    title text, -- How its first user message starts
    session_id integer not null references sessions (id),
    started_at text not null,
    started_by integer references tool_calls (id) -- For a sub-agent: the call that started it
);
create index threads_started_by on threads (started_by) where started_by is not null;
create index threads_session on threads (session_id);

create table runs ( -- One user input, through the tool loop, to the final answer
    id integer primary key autoincrement, -- r7 on the command line
    input text, -- How the user input starts
    status text, -- That of its last step
    model text,
    steps integer,
    input_tokens integer,
    output_tokens integer,
    cost real, -- In US dollars, of the steps whose price is known
    unpriced_steps integer,
    duration_ms real,
    started_at text not null,
    thread_id integer not null references threads (id),
    session_id integer not null references sessions (id),
    revision integer not null default 0 -- Grows with each change, for the live pages
);
create index runs_revision on runs (revision);
create index runs_model on runs (model);
create index runs_thread on runs (thread_id);
create index runs_session on runs (session_id);

create table exchanges ( -- One request and its response. Those in a run are its steps
    id integer primary key autoincrement, -- e12 on the command line
    session_id integer not null references sessions (id),
    thread_id integer references threads (id),
    run_id integer references runs (id),
    started_at text not null,
    status text, -- streaming, complete, failed, cancelled or interrupted
    provider text,
    protocol text, -- Null where it is not decoded
    model text,
    method text,
    url text,
    http_status integer,
    streamed integer,
    finish_reason text, -- stop, length, tool_calls, content_filter, error or other
    input_tokens integer, -- Cached tokens included. Null is unknown
    output_tokens integer, -- Reasoning included
    cache_read_tokens integer,
    cache_write_tokens integer,
    reasoning_tokens integer,
    cost real, -- In US dollars. Null is unknown
    first_token_ms real,
    tokens_per_second real,
    duration_ms real,
    error text,
    problem text, -- Why it is not decoded
    parent_id integer references exchanges (id), -- The exchange whose answer this one continues
    link_reason text, -- How the parent was found
    relation text, -- retry, regeneration, branch, or variant for one that was resent
    retry_of integer references exchanges (id), -- The failed attempt that this one repeats
    toolset_id integer references toolsets (id),
    revision integer,
    poll_of integer references exchanges (id), -- The background job that this only asks after
    socket_id integer references exchanges (id), -- The WebSocket that this is a turn of
    replayed text, -- How a replay served it, where no provider did. It then adds nothing to totals
    origin_id integer references exchanges (id), -- What it was replayed or resent from
    uid text not null unique
);
create index exchanges_toolset on exchanges (toolset_id) where toolset_id is not null;
create index exchanges_poll on exchanges (poll_of) where poll_of is not null;
create index exchanges_socket on exchanges (socket_id) where socket_id is not null;
create index exchanges_origin on exchanges (origin_id) where origin_id is not null;
create index exchanges_session on exchanges (session_id);
create index exchanges_thread on exchanges (thread_id);
create index exchanges_run on exchanges (run_id);
create index exchanges_parent on exchanges (parent_id) where parent_id is not null;
create index exchanges_retry on exchanges (retry_of) where retry_of is not null;
create index exchanges_open on exchanges (session_id) where status = 'streaming';

create table messages ( -- Each message once, at the step that brought it
    id integer primary key,
    role text not null, -- system, user, assistant or tool
    text text,
    reasoning text,
    is_answer integer not null, -- 1 where the model said it, 0 where a request held it
    is_change integer not null default 0, -- 1 where the text is a diff from the last system prompt
    status text not null,
    parts text, -- Its parts as JSON, less the texts that stand whole in the columns above
    parent_id integer references messages (id), -- The message before it. For a result, the call's
    exchange_id integer not null references exchanges (id),
    run_id integer not null references runs (id),
    thread_id integer not null references threads (id)
);
create index messages_exchange on messages (exchange_id);
create index messages_parent on messages (parent_id);
create index messages_run on messages (run_id);
create index messages_thread on messages (thread_id);

create table tool_calls ( -- Each call that a model made, with its result
    id integer primary key,
    name text not null,
    arguments text not null, -- As the model wrote them
    result text, -- Null until it is answered
    is_error integer,
    duration_ms real, -- From the end of the answer to the request that brought the result
    call_id text, -- The provider's id
    provider_run integer not null, -- 1 where the provider ran the tool itself
    exchange_id integer not null references exchanges (id),
    result_exchange_id integer references exchanges (id),
    run_id integer not null references runs (id)
);
create index tool_calls_exchange on tool_calls (exchange_id);
create index tool_calls_result on tool_calls (result_exchange_id);
create index tool_calls_run on tool_calls (run_id);

create table toolsets ( -- The tools that requests offered, each set once for a session
    id integer primary key,
    names text not null,
    definitions text not null,
    session_id integer not null references sessions (id),
    digest text not null,
    unique (session_id, digest)
);

create table findings ( -- Signs that something went wrong, each at its step
    id integer primary key,
    kind text not null,
    message text not null,
    exchange_id integer not null references exchanges (id),
    run_id integer not null references runs (id)
);
create index findings_exchange on findings (exchange_id);
create index findings_run on findings (run_id);

create table feedback ( -- People's verdicts on runs and steps
    id integer primary key,
    rating text not null, -- up or down
    note text,
    about text not null, -- run or step
    run_id integer references runs (id),
    exchange_id integer not null references exchanges (id), -- For a run, its first step
    created_at text not null
);
create index feedback_run on feedback (run_id);
create index feedback_exchange on feedback (exchange_id);

create virtual table search using fts5 (words, content = '');

create table wire_requests ( -- The raw requests' bodies, redacted and compressed with zstd
    exchange_id integer primary key references exchanges (id),
    base_id integer, -- The exchange whose request this one is compressed against
    depth integer not null,
    body blob not null
);

create table wire_responses ( -- The rest of each raw exchange, written again as a stream grows
    exchange_id integer primary key references exchanges (id),
    head blob not null, -- The URL, headers, timing and ending, as JSON
    body blob not null
);

create table link_states ( -- What linking needs to know of each step
    exchange_id integer primary key references exchanges (id),
    began real not null,
    answered real,
    ended real,
    request_history integer not null,
    history integer,
    attempt integer not null,
    expects_results integer not null,
    last_message_id integer
);

create table link_keys ( -- Digests by which a later request finds its parent
    session_id integer not null,
    key integer not null,
    exchange_id integer not null,
    primary key (session_id, key, exchange_id)
) without rowid;
"""


_FIGURES = """count(*) as calls, sum(status in ('failed', 'interrupted')) as errors,
    sum(input_tokens) as input_tokens, sum(output_tokens) as output_tokens,
    sum(cache_read_tokens) as cache_read_tokens, sum(cost) as cost,
    sum(cost is null and status != 'failed') as unpriced_calls,
    round(avg(duration_ms), 1) as mean_duration_ms,
    round(avg(first_token_ms), 1) as mean_first_token_ms,
    round(avg(tokens_per_second), 1) as mean_tokens_per_second
    from model_calls"""
_FIRST += f"""
create view model_calls as -- The calls that a provider answered, which totals count
    select * from exchanges where protocol is not null and replayed is null and poll_of is null;

create view usage_by_model as -- Calls, errors, tokens, cost and speed for each model
    select coalesce(model, 'unknown') as model, {_FIGURES} group by 1;

create view usage_by_day as -- The same for each day, in UTC
    select date(started_at) as day, coalesce(model, 'unknown') as model, {_FIGURES} group by 1, 2;

create view usage_by_session as -- The same for each session
    select session_id, (select name from sessions where id = session_id) as name, {_FIGURES}
    group by 1;

create view usage_by_tool as -- Calls, errors and time for each tool
    select name, count(*) as calls, count(*) filter (where is_error) as errors,
    round(avg(duration_ms), 1) as mean_duration_ms from tool_calls group by 1;
"""


@migrations(name="001_first")
def _first(db: Database) -> None:
    db.execute(f"pragma application_id = {APPLICATION_ID}")
    for statement in _FIRST.split(";\n"):
        db.execute(statement)


_TOOLS = """
create table tool_exchanges ( -- The exchanges with MCP servers and wrapped functions
    exchange_id integer primary key references exchanges (id), -- It has the time and the error
    server text, -- Null for a function
    method text not null, -- tools/call, or another of MCP's
    name text, -- The tool that is called
    tool_call_id integer references tool_calls (id), -- The model's call that caused it
    session_id integer not null references sessions (id)
);
create index tool_exchanges_call on tool_exchanges (tool_call_id);
create index tool_exchanges_session on tool_exchanges (session_id)"""


@migrations(name="002_tools")
def _tools(db: Database) -> None:
    for statement in _TOOLS.split(";\n"):
        db.execute(statement)


_BILLING_COLUMNS = {
    "billed": "1 for a call of a kind that providers charge for, whether decoded or not",
    "cost_is_floor": "1 where a part has no price, so that it cost at least `cost`",
}


@migrations(name="003_billing")
def _billing(db: Database) -> None:
    for column in _BILLING_COLUMNS:
        db.execute(f"alter table exchanges add column {column} integer not null default 0")
    db.execute("update exchanges set billed = 1 where protocol is not null")
    for view in ("model_calls", "usage_by_model", "usage_by_day", "usage_by_session"):
        [statement] = [each for each in _FIRST.split(";\n") if f"create view {view} " in each]
        db.execute(f"drop view if exists {view}")
        db.execute(
            statement.replace("protocol is not null", "billed").replace(
                "cost is null", "(cost is null or cost_is_floor)"
            )
        )


@migrations(name="004_guesses")
def _guesses(db: Database) -> None:
    db.execute("alter table tool_calls add column error_is_guess integer not null default 0")


_LISTS = """
create table models_used ( -- The providers and models that each session called
    provider text not null,
    model text not null, -- Empty where it is unknown
    session_id integer not null references sessions (id),
    primary key (provider, model, session_id)
) without rowid;
insert into models_used select distinct provider, coalesce(model, ''), session_id from exchanges
    where provider is not null and id not in (select exchange_id from tool_exchanges);

create index exchanges_troubled on exchanges (id)
    where status in ('failed', 'cancelled', 'interrupted');

create virtual table search_words using fts5vocab (search, instance);

drop view usage_by_tool;
create view usage_by_tool as -- Calls, errors and time for each tool, less those of replayed steps
    select name, count(*) as calls, count(*) filter (where is_error) as errors,
    round(avg(c.duration_ms), 1) as mean_duration_ms
    from tool_calls c join exchanges e on e.id = exchange_id where replayed is null group by 1;

update runs
    set status = iif((select ended from sessions where id = session_id), 'interrupted', 'waiting')
    where status = 'complete' and exists (
        select 1 from tool_calls join link_states using (exchange_id)
        where result is null and not provider_run and expects_results and exchange_id = (
            select max(id) from exchanges where run_id = runs.id and poll_of is null))"""


@migrations(name="005_lists")
def _lists(db: Database) -> None:
    for statement in _LISTS.split(";\n"):
        db.execute(statement)
    search.add_provider_results(database.Database(db.conn))


_RESULTS = """
alter table tool_calls rename to tool_call_rows;
alter table tool_call_rows add column result_message_id integer;
alter table tool_call_rows add column result_checksum integer;
create view tool_calls as select id, name, arguments,
    coalesce(result, (select text from messages where id = result_message_id)) as result,
    is_error, duration_ms, call_id, provider_run, exchange_id, result_exchange_id, run_id,
    error_is_guess from tool_call_rows"""


@migrations(name="006_compact")
def _compact(db: Database) -> None:
    """A result is stored once, in its message. From here on `wire` also packs bodies tighter."""
    for statement in _RESULTS.split(";\n"):
        db.execute(statement)


_ANSWERS = """
create table answers ( -- Digests by which `record --reuse` finds the answers to a request
    likeness integer not null,
    age integer not null, -- Lower for a later session
    exchange_id integer not null,
    primary key (likeness, age, exchange_id)
) without rowid;
create index answers_exchange on answers (exchange_id);
insert into answers select 0, 0, id from exchanges where billed and status = 'complete'"""


@migrations(name="007_answers")
def _answers(db: Database) -> None:
    for statement in _ANSWERS.split(";\n"):
        db.execute(statement)


_SUMS = """count(*) as calls, sum(status in ('failed', 'interrupted')) as errors,
    sum(input_tokens) as input_tokens, sum(output_tokens) as output_tokens,
    sum(cache_read_tokens) as cache_read_tokens, sum(cost) as cost,
    sum((cost is null or cost_is_floor) and status != 'failed') as unpriced_calls,
    round(avg(duration_ms), 1) as mean_duration_ms,
    round(avg(first_token_ms), 1) as mean_first_token_ms,
    round(avg(tokens_per_second), 1) as mean_tokens_per_second,
    sum(uncounted) as uncounted_calls
    from model_calls"""
_USAGE = f"""
drop view model_calls;
create view model_calls as -- The calls that a provider answered, which totals count
    select *, status != 'failed' and (
        (input_tokens is null and cost is null)
        or (run_id is not null and (input_tokens is null or output_tokens is null))
        or (streamed is 1 and status != 'complete' and coalesce(finish_reason, 'error') = 'error')
    ) as uncounted
    from exchanges where billed and replayed is null and poll_of is null;

drop view usage_by_model;
create view usage_by_model as -- Calls, errors, tokens, cost and speed for each model
    select coalesce(model, 'unknown') as model, {_SUMS} group by 1;

drop view usage_by_day;
create view usage_by_day as -- The same for each day, in UTC
    select date(started_at) as day, coalesce(model, 'unknown') as model, {_SUMS} group by 1, 2;

drop view usage_by_session;
create view usage_by_session as -- The same for each session
    select session_id, (select name from sessions where id = session_id) as name, {_SUMS}
    group by 1;

drop view usage_by_tool;
create view usage_by_tool as -- Calls, errors and time for each tool, less those of mere replays
    select name, count(*) as calls, count(*) filter (where is_error) as errors,
    round(avg(c.duration_ms), 1) as mean_duration_ms
    from tool_calls c join exchanges e on e.id = exchange_id
    where e.replayed is null or (select replayed is null from exchanges where id = coalesce(
        (select exchange_id from tool_exchanges where tool_call_id = c.id and name is not null),
        result_exchange_id))
    group by 1
"""


@migrations(name="008_texts")
def _texts(db: Database) -> None:
    """Blocks of text stand apart, the index reads escapes, and totals say what they lack."""
    # This imports every codec, which a Datasette that only loads the plugin has no use for.
    from tracer.store.upkeep import old_texts

    for statement in _USAGE.split(";\n"):
        db.execute(statement)
    own = database.Database(db.conn)
    old_texts.separate_blocks(own)
    old_texts.complete_prompt_changes(own)
    search.rebuild(own)


@migrations(name="009_code")
def _code(db: Database) -> None:
    db.execute("alter table exchanges add column code text")


def descriptions() -> dict[str, tuple[str, dict[str, str]]]:
    """Return, for each table, what it holds and what its less obvious columns mean."""
    tables = re.findall(
        r"create (?:table|view) (\w+) (?:\(|as) -- (.*)\n((?:    .*\n)+)",
        _FIRST + _TOOLS + _LISTS + _ANSWERS + _USAGE,
    )
    described = {
        name: (description, dict(re.findall(r"    (\w+) .* -- (.*)", columns)))
        for name, description, columns in tables
    }
    described["exchanges"][1].update(_BILLING_COLUMNS)
    described["model_calls"][1]["uncounted"] = "1 where some of its tokens were not reported"
    described["exchanges"][1]["code"] = "The program's own lines that made the call, nearest first"
    described["tool_calls"][1]["error_is_guess"] = "1 where only the result's text says it failed"
    described["tool_exchanges"] = (
        "The exchanges with MCP servers, wrapped functions and outside hosts",
        described["tool_exchanges"][1] | {"method": "tools/call, another of MCP's, or HTTP's"},
    )
    described["runs"][1]["status"] = "That of its last step, unless a tool's result is missing"
    return described
