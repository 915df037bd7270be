"""This module builds what the page for trying a step shows, and the request its form asks for."""

import os
from collections.abc import Callable
from functools import partial

from pydantic import Field

from tracer.analysis import figures
from tracer.analysis.cost import Cost, estimate_of, price_of
from tracer.errors import TracerError
from tracer.matching.differences import differences, shown_change
from tracer.matching.keys import model_call_key
from tracer.model.canonical import Placed
from tracer.model.jsonio import JsonObject
from tracer.model.messages import Typed
from tracer.protocols.providers import PROVIDERS
from tracer.protocols.registry import BUILT_IN
from tracer.protocols.steps.step import Step
from tracer.redaction.redactor import Redaction, Redactor
from tracer.rerun.editables import Editable, as_object, as_text, editables, edited
from tracer.rerun.plan import shifts_between
from tracer.rerun.resend import can_be_resent
from tracer.rerun.variant import Changes, Variant, variant_of, whole_history
from tracer.settings import Settings
from tracer.store.read.refs import resolve
from tracer.store.sqlite.database import Database, Row
from tracer.store.wire import Wire
from tracer.store.writer import Writer

MOST_VARIANTS = 20
_WHOLE = "The request"

type _Show = Callable[[float | None], str]


class Form(Typed):
    model: str = ""
    upstream: str = ""
    protocol: str = ""
    texts: dict[str, str] = Field(default_factory=dict)
    """The form sends only the texts that were changed."""
    cleared: list[str] = Field(default_factory=list)
    """These results are no longer to be sent as errors."""
    shown: str = ""
    """This is the address that the page said the call would go to."""


def _upstreams(settings: Settings) -> dict[str, str]:
    """Name the upstreams on offer. A form gives no URL, or any local program could get a key."""
    names = [*filter(None, settings.upstreams), *(p.name for p in PROVIDERS if p.origin)]
    variables = (base.variable for provider in PROVIDERS for base in provider.base_urls[:1])
    given = {name: url for name in variables if "://" in (url := os.environ.get(name, ""))}
    plain = {"upstream": url} if (url := settings.upstreams.get("", "")) else {}
    return given | plain | {name: name for name in names}


def _obstacle(row: Row, step: Step) -> str | None:
    if row["socket_id"] or not can_be_resent(step):
        return f"e{row['id']} is not one model call over HTTP, so it cannot be sent by itself."
    return None


def _original(db: Database, name: str) -> tuple[Row, Step]:
    [row] = db.rows("select * from exchanges where id = ?", resolve(db, name).id)
    return row, Step(Wire(db).read(row["id"]))


def _is_conversation(step: Step) -> bool:
    return bool(step.codec and step.codec.encodes and step.codec.conversational)


def asked_for(writer: Writer, name: str, form: Form, settings: Settings) -> Variant:
    row, step = _original(writer.db, name)
    if obstacle := _obstacle(row, step):
        raise TracerError(obstacle)
    upstreams = _upstreams(settings)
    if form.upstream and form.upstream not in upstreams:
        raise TracerError("That upstream is not on offer. Name it in the setting upstreams.")
    texts = dict(form.texts)
    body = None if _is_conversation(step) else texts.pop("body", None)
    edit = partial(edited, texts=texts, cleared=form.cleared) if texts or form.cleared else None
    model, upstream = form.model.strip() or None, upstreams.get(form.upstream)
    changes = Changes(model, upstream, form.protocol or None, alone=True, edit=edit)
    variant = variant_of(writer, row["id"], settings, changes)
    if body is None:
        return variant
    chosen = {"model": model} if model and "model" in variant.body else {}
    return variant._replace(body=as_object(body, _WHOLE) | chosen)


def destination(variant: Variant, settings: Settings) -> JsonObject:
    """Say where a variant would go. An address may hold a key, so it is masked as when stored."""
    unsent = variant.to_send()
    estimate = estimate_of(unsent, variant.original, settings.prices)
    notes = ["Your key goes with it."] if variant.has_key else []
    if estimate:
        notes.append(f"If it is as long as before, it costs {figures.cost(estimate)}.")
    url = Redaction(Redactor(settings)).request(unsent).exchange.url
    return {"url": url, "notes": notes, "warnings": variant.warnings}


def _figure(label: str, old: float | None, new: float | None, show: _Show) -> tuple[str, str, str]:
    change = f"{new / old - 1:+.0%}" if old and new is not None and new != old else ""
    return label, show(new), change


def answer(step: Step, original: Step, settings: Settings) -> Row:
    """Return an answer's figures, each with how far it is from the original's."""
    old, new = original.usage, step.usage
    was, cost = (price_of(each, settings.prices) for each in (original, step))
    was = Cost() if was.is_unpriced or cost.is_unpriced else was
    ended = step.status != "streaming"
    shifts = shifts_between(original, step) if ended and step is not original else None
    rows = [
        _figure("Tokens in", old.input_tokens, new.input_tokens, figures.number),
        _figure("Tokens out", old.output_tokens, new.output_tokens, figures.number),
        _figure("Cost", was.dollars, cost.dollars, lambda usd: figures.cost(usd, cost.is_unpriced)),
        _figure("Time", original.exchange.duration_ms, step.exchange.duration_ms, figures.duration),
    ]
    shown = rows if ended else []
    return {"step": step, "shifts": shifts, "figures": shown, "id": None, "changes": []}


def _items(db: Database, number: int, step: Step) -> list[Placed]:
    return model_call_key(step, step.codec, whole_history(db, number)).items if step.codec else []


def stored(db: Database, name: str, numbers: list[int], settings: Settings) -> list[Row]:
    """Return the stored variants of a step, each with what was changed in its request."""
    row, original = _original(db, name)
    wire, listed = Wire(db), []
    before = _items(db, row["id"], original) if numbers else []
    for number in numbers:
        step = Step(wire.read(number))
        changes = [shown_change(*pair) for pair in differences(before, _items(db, number, step))]
        listed.append(answer(step, original, settings) | {"id": f"e{number}", "changes": changes})
    return listed


def page(name: str, refusal: str | None, settings: Settings, db: Database) -> Row:
    row, step = _original(db, name)
    query = "select id from exchanges where origin_id = ? and relation = 'variant' order by id desc"
    numbers = db.column(query, row["id"])
    converts = _is_conversation(step)
    if refusal := _obstacle(row, step) or refusal:
        texts = []
    elif converts:
        texts = editables(whole_history(db, row["id"]))
    else:
        texts = [Editable("body", _WHOLE, as_text(step.call.body))]
    others = (codec.name for codec in BUILT_IN if codec.encodes and codec.conversational)
    return {
        "row": row,
        "refusal": refusal,
        "model": step.request and step.request.model,
        "texts": texts,
        "upstreams": [*_upstreams(settings)],
        "protocols": [n for n in dict.fromkeys(others) if converts and n != row["protocol"]],
        "original": answer(step, step, settings) | {"id": f"e{row['id']}"},
        "variants": stored(db, name, numbers[:MOST_VARIANTS], settings),
        "older": [f"e{number}" for number in numbers[MOST_VARIANTS:]],
    }
