"""What each page shows, read from the database."""

from tracer.analysis.comparing import compare_sources
from tracer.analysis.reading import compared_totals
from tracer.errors import StoreError
from tracer.inspector.curl import curl_command
from tracer.matching.differences import differences, shown_change
from tracer.matching.keys import model_call_key
from tracer.matching.library import Source
from tracer.model import jsonio
from tracer.model.canonical import Placed
from tracer.model.events import Event, PartDelta
from tracer.model.runs import Run
from tracer.protocols.decoding.step import Step
from tracer.protocols.framing.sockets import SocketMessage
from tracer.settings import Settings
from tracer.store import queries
from tracer.store.database import Database, Row
from tracer.store.refs import Ref, resolve
from tracer.store.store import wire_steps
from tracer.store.wire import Wire

RUNS_PER_CONVERSATION = 20
MOST_ROWS = 2000


def revision(db: Database) -> int:
    return db.value("select max(revision) from runs") or 0


def conversation(name: str, page: int, db: Database) -> Row:
    ref = resolve(db, name)
    runs = queries.runs_of(db, ref, RUNS_PER_CONVERSATION + 1, (page - 1) * RUNS_PER_CONVERSATION)
    [row] = db.rows(f"select * from {ref.kind}s where id = ?", ref.id)
    return {
        "title": f"{ref.kind.capitalize()} {ref}",
        "ref": ref,
        "row": row,
        "runs": runs[:RUNS_PER_CONVERSATION],
        "page": page,
        "more": len(runs) > RUNS_PER_CONVERSATION,
        "others": queries.other_exchanges(db, ref, 200) if ref.kind == "session" else [],
    }


def changes_in(ref: Ref, seen: int, db: Database) -> tuple[int, list[str], list[Run]]:
    """A run's revision, its steps that changed after `seen`, and, if any did, the run."""
    latest = db.value("select revision from runs where id = ?", ref.id) or 0
    if latest <= seen:
        return seen, [], []
    changed = db.column(
        "select 'e' || id from exchanges where run_id = ? and revision > ?", ref.id, seen
    )
    return latest, changed, queries.runs_of(db, ref)


def _items(step: Step) -> list[Placed]:
    return (
        model_call_key(step, step.codec, step.request).items if step.codec and step.request else []
    )


def _event_row(event: Event) -> tuple[float | None, str, str]:
    fields = event.model_dump(exclude={"type", "at_ms", "extra"}, exclude_defaults=True)
    said = event.text if isinstance(event, PartDelta) and not event.fields else jsonio.dumps(fields)
    raw = (event.frame or b"").decode(errors="replace")
    return event.at_ms, event.type, raw if event.type == "unknown" else said


def exchange(name: str, db: Database) -> Row:
    ref, wire = resolve(db, name), Wire(db)
    [row], step = db.rows("select * from exchanges where id = ?", ref.id), Step(wire.read(ref.id))
    previous = row["retry_of"] or row["origin_id"] or row["parent_id"]
    changes = differences(_items(Step(wire.read(previous))), _items(step)) if previous else ()
    if step.is_socket:
        messages = map(SocketMessage.of, step.frames[:MOST_ROWS])
        events = [
            (m.at_ms, "client" if m.from_client else "server", m.data.decode(errors="replace"))
            for m in messages
        ]
    else:
        events = [*map(_event_row, step.events[:MOST_ROWS])]
    return {
        "row": row,
        "step": step,
        "previous": previous,
        "cause": queries.cause_of(db, ref.id),
        "changes": [shown_change(*change) for change in changes],
        "events": events,
        "event_count": len(step.frames if step.is_socket else step.events),
        "variants": db.column("select id from exchanges where origin_id = ? limit 20", ref.id),
        "curl": None if step.is_socket or row["socket_id"] else curl_command(step.exchange),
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
    return {
        "found": found,
        "problem": None,
        "refs": [*map(str, refs)],
        "totals": compared_totals(found),
    }
