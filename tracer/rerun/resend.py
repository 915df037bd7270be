"""This module sends one recorded request again."""

import logging
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from tracer.errors import TracerError
from tracer.matching.text_diff import shorten
from tracer.model.events import Event
from tracer.model.exchange import Ending
from tracer.model.jsonio import JsonObject
from tracer.network import proxy_for, trusting
from tracer.protocols.steps.step import Step
from tracer.redaction.redactor import Redactor
from tracer.rerun.line import Line
from tracer.rerun.variant import Changes, variant_of
from tracer.settings import database_path, load_settings
from tracer.store.live.relay import Relay
from tracer.store.read.refs import resolve
from tracer.store.sqlite.database import Row
from tracer.store.store import open_writer
from tracer.store.writer import SessionRow, Writer

log = logging.getLogger(__name__)


_TIMEOUT = httpx.Timeout(None, connect=30)
_LONGEST_QUOTED = 200


def resend(
    exchange: str,
    *,
    db: str | Path | None = None,
    model: str | None = None,
    upstream: str | None = None,
    protocol: str | None = None,
    edit: Callable[[JsonObject], JsonObject] | None = None,
) -> Iterator[Event]:
    """Send a recorded request, such as `"e12"`, again, and yield its answer's events as they come.

    `upstream` is a URL or a provider's name. `edit` is given the body that is about to be sent, and
    returns the one to send. The answer is stored as a variant beside the original.
    """
    changes = Changes(model, upstream, protocol)
    return resent(exchange, database_path(db), changes, edit, lambda row: None)


def resent(
    exchange: str,
    db: Path,
    changes: Changes,
    edit: Callable[[JsonObject], JsonObject] | None,
    on_stored: Callable[[Row], None],
) -> Iterator[Event]:
    """Resend a request, and give the row of the stored variant to `on_stored`."""
    settings = load_settings()
    with open_writer(db, settings) as writer:
        writer.db.check_writable()
        ref = resolve(writer.db, exchange)
        if ref.kind != "exchange" or not can_be_resent(Step(writer.wire.read(ref.id))):
            raise TracerError(
                f"{exchange} is not one model call over HTTP. Name a step, such as e12."
            )
        variant = variant_of(writer, ref.id, settings, changes)
        for warning in variant.warnings:
            log.warning("%s", warning)
        variant = variant._replace(body=edit(variant.body) if edit else variant.body)
        get_ready()
        capture = Relay(variant.to_send(), Redactor(settings), lambda step: None)
        try:
            yield from send(capture)
        finally:
            if capture.saved:
                stored = store_beside(writer, ref.id, capture.saved)
                on_stored(*writer.db.rows("select * from exchanges where id = ?", stored))


def can_be_resent(step: Step) -> bool:
    return bool(step.request) and step.exchange.method == "POST"


def store_beside(writer: Writer, original_id: int, variant: Step) -> int:
    """Store a variant in its original's session, and return the id of the new exchange."""
    query = "select s.* from sessions s join exchanges e on e.session_id = s.id where e.id = ?"
    with writer.transaction():
        writer.save(SessionRow.model_validate(writer.db.row(query, original_id)), variant)
        return int(writer.db.value("select id from exchanges where uid = ?", variant.exchange.uid))


def get_ready() -> None:
    """Load the HTTP client before a capture's clock starts, or the provider is blamed for it."""
    httpx.HTTPTransport(verify=trusting(), trust_env=False).close()


def _why_no_answer(step: Step) -> str | None:
    """Say what came in place of an answer, such as a gateway's page, though no error was named."""
    exchange, response = step.exchange, step.response
    if step.status != "complete" or not step.codec:
        return None
    says_something = response and (response.message.parts or response.finish_reason)
    is_readable = not step.problem and (says_something or not step.codec.conversational)
    if is_readable and (exchange.http_status or 0) < 300:
        return None
    said = shorten(exchange.response_body[:2000].decode(errors="replace"), _LONGEST_QUOTED)
    return (
        f"{urlsplit(exchange.url).hostname} sent HTTP {exchange.http_status}, but no answer in "
        f"the {step.protocol} protocol. Check the upstream's URL. It sent: {said or 'nothing'}"
    )


def send(capture: Relay, line: Line | None = None) -> Iterator[Event]:
    """Make a call. If it breaks or brings no answer, `capture.saved` says so, and this raises."""
    sent, line = capture.step.exchange, line or Line()
    ending: Ending = "cancelled"
    note = None
    try:
        with (
            closing(line),
            httpx.Client(
                timeout=_TIMEOUT, proxy=proxy_for(sent.url), verify=trusting(), trust_env=False
            ) as client,
            client.stream(
                "POST",
                sent.url,
                headers=sent.request_headers,
                content=sent.request_body,
                extensions={"trace": line.trace},
            ) as live,
        ):
            capture.begin(live.status_code, live.headers.multi_items())
            for piece in live.iter_raw():
                list(capture.relay(piece))
                yield from capture.new_events()
        ending = "closed"
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        ending, note = "broken", f"{type(error).__name__}: {error}"
        host = urlsplit(sent.url).hostname
        raise TracerError(f"The request to {host} failed with {note}") from None
    finally:
        capture.finish(*line.cut_as or (ending, note))
    if capture.saved and (problem := _why_no_answer(capture.saved)):
        capture.saved = capture.saved.replace(ending="broken", note=problem)
        raise TracerError(problem)
    yield from capture.new_events(ended=True)
