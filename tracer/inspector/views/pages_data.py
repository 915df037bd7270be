"""This module reads from the database what each page shows."""

from collections import defaultdict
from collections.abc import Iterator

from tracer.analysis.captions import compared_totals
from tracer.analysis.sources import compare_sources
from tracer.errors import StoreError
from tracer.inspector.outline import STEPS_PER_PAGE
from tracer.inspector.views.curl import curl_command
from tracer.matching.differences import Difference, differences, shown_change
from tracer.matching.keys import model_call_key
from tracer.matching.library import Source
from tracer.model import jsonio
from tracer.model.canonical import Placed
from tracer.model.events import Event, PartDelta, PartEnd, PartStart
from tracer.model.json_text import with_digits_of
from tracer.model.messages import Request, ToolCall
from tracer.protocols.headers import is_grpc
from tracer.protocols.steps.step import Step
from tracer.protocols.wire.sockets import SocketMessage
from tracer.settings import Settings
from tracer.store.read import queries
from tracer.store.read.origin import StoredOrigin
from tracer.store.read.refs import Ref, resolve
from tracer.store.sqlite.database import EACH, Database, Row
from tracer.store.store import wire_steps
from tracer.store.wire import Wire

RUNS_PER_CONVERSATION = 20
OTHERS_PER_PAGE = 200
EVENTS_PER_PAGE = 2000


def conversation(name: str, page: int, at: int, db: Database) -> Row:
    """Load a page of a run's steps, or of runs. With no `page`, load the one with the run `at`."""
    ref = resolve(db, name)
    if ref.kind == "run":
        page, runs = page or 1, queries.runs_of(db, ref)
        more = len(runs[0].steps) > page * STEPS_PER_PAGE
    else:
        before = f"select count(*) from runs where {ref.column} = ? and id < ?"
        page = page or db.value(before, ref.id, at) // RUNS_PER_CONVERSATION + 1
        skipped = (page - 1) * RUNS_PER_CONVERSATION
        runs = queries.runs_of(db, ref, RUNS_PER_CONVERSATION + 1, skipped)
        more = len(runs) > RUNS_PER_CONVERSATION
    window = OTHERS_PER_PAGE + 1, (page - 1) * OTHERS_PER_PAGE
    others = queries.other_exchanges(db, ref, *window) if ref.kind == "session" else []
    [row] = db.rows(f"select * from {ref.kind}s where id = ?", ref.id)
    return {
        "title": f"{ref.kind.capitalize()} {ref}",
        "ref": ref,
        "row": row,
        "runs": runs[:RUNS_PER_CONVERSATION],
        "in_force": {run.id: queries.in_force(db, run) for run in runs[:1]},
        "offshoots": queries.offshoots(db, runs),
        "page": page,
        "step_page": page if ref.kind == "run" else 1,
        "more": more or len(others) > OTHERS_PER_PAGE,
        "others": others[:OTHERS_PER_PAGE],
    }


def changes_in(ref: Ref, seen: int, db: Database) -> Row | None:
    """Return a run, its revision and its steps that changed after `seen`, or None if none did."""
    latest = db.value("select revision from runs where id = ?", ref.id) or 0
    if latest <= seen:
        return None
    query = "select 'e' || id from exchanges where run_id = ? and revision > ?"
    changed = set(db.column(query, ref.id, seen))
    [run] = queries.runs_of(db, ref)
    offshoots = queries.offshoots(db, [run])
    return {"revision": latest, "changed": changed, "run": run, "offshoots": offshoots}


def _items(step: Step, request: Request | None) -> list[Placed]:
    return model_call_key(step, step.codec, request).items if step.codec and request else []


def _changes_since(db: Database, previous: int, number: int, step: Step) -> list[Difference]:
    """Compare two whole requests, but list nothing as new that only the server has added."""
    before, origin = Step(Wire(db).read(previous)), StoredOrigin(db)
    if not (before.request and step.request):
        return [*differences(_items(before, before.request), _items(step, step.request))]
    was, now = (origin.asked(f"e{each}").request for each in (previous, number))
    sent = {placed.item.digest for placed in _items(step, step.request)}
    found = differences(_items(before, was), _items(step, now))
    return [(old, new) for old, new in found if old or (new and new.item.digest in sent)]


def _part_names(events: list[Event]) -> Iterator[str]:
    """Name the part that each event belongs to, as in `2: call of get_weather`."""
    kinds: dict[tuple[int, int], str] = {}
    numbers: defaultdict[int, dict[int, int]] = defaultdict(dict)
    has_choices = any(isinstance(event, PartStart | PartDelta) and event.choice for event in events)
    for event in events:
        if not isinstance(event, PartStart | PartDelta | PartEnd):
            yield ""
            continue
        place, known = (event.choice, event.index), numbers[event.choice]
        if not isinstance(event, PartDelta) and (part := event.part):
            kind = part.type.replace("_", " ")
            kinds[place] = f"call of {part.name}" if isinstance(part, ToolCall) else kind
        name = f"{known.setdefault(event.index, len(known) + 1)}: {kinds.get(place, 'text')}"
        yield f"choice {event.choice + 1}, {name}" if has_choices else name


def _event_row(event: Event, part: str) -> tuple[float | None, str, str, str]:
    fields = event.model_dump(exclude={"type", "at_ms", "extra"}, exclude_defaults=True)
    said = event.text if isinstance(event, PartDelta) and not event.fields else jsonio.dumps(fields)
    raw = (event.frame or b"").decode(errors="replace")
    return event.at_ms, part, event.type, raw if event.type == "unknown" else said


def _tool_input(step: Step) -> str | None:
    if step.tool is None:
        return None
    given = step.tool.arguments if step.tool.name else step.tool.params
    return with_digits_of(lambda: step.exchange.request_body, jsonio.dumps(given))


def exchange(name: str, page: int, db: Database) -> Row:
    ref = resolve(db, name)
    [row] = db.rows("select * from exchanges where id = ?", ref.id)
    step = Step(Wire(db).read(ref.id))
    previous = row["retry_of"] or row["origin_id"] or row["parent_id"]
    changes = _changes_since(db, previous, ref.id, step) if previous else []
    shown = slice((page - 1) * EVENTS_PER_PAGE, page * EVENTS_PER_PAGE)
    if step.is_socket:
        messages = map(SocketMessage.of, step.frames[shown])
        events = [
            (m.at_ms, "", "client" if m.from_client else "server", m.data.decode(errors="replace"))
            for m in messages
        ]
    else:
        events = [*map(_event_row, step.events[shown], [*_part_names(step.events)][shown])]
    return {
        "row": row,
        "step": step,
        "previous": previous,
        "cause": queries.cause_of(db, ref.id),
        "changes": [shown_change(*change) for change in changes],
        "tool_input": _tool_input(step),
        "events": events,
        "page": page,
        "skipped": shown.start,
        "event_count": len(step.frames if step.is_socket else step.events),
        "variants": db.column("select id from exchanges where origin_id = ? limit 20", ref.id),
        "curl": None
        if step.is_socket or row["socket_id"] or is_grpc(step.exchange.request_headers)
        else curl_command(step.exchange),
    }


def diff(names: list[str], settings: Settings, db: Database) -> Row:
    try:
        refs = [resolve(db, name.strip()) for name in names] if all(names) else []
    except StoreError as error:
        return {"found": None, "problem": str(error)}
    if not refs:
        return {"found": None, "problem": None}
    a, b = ([Source(str(ref), wire_steps(db, [ref]))] for ref in refs)
    found = compare_sources(a, b, settings)
    uids = [exchange.uid for pair in found.pairs for exchange in pair.exchanges if exchange]
    query = f"select uid, 'e' || id from exchanges where uid in ({EACH})"
    return {
        "found": found,
        "problem": None,
        "refs": [*map(str, refs)],
        "totals": compared_totals(found),
        "ref_of": dict(db.execute(query, jsonio.dumps(uids)).fetchall()),
    }
