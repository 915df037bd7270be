"""This module sends one recorded request again."""

import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from tracer.errors import TracerError
from tracer.model.events import Event
from tracer.model.exchange import Ending
from tracer.model.jsonio import JsonObject
from tracer.network import proxy_for, trusting
from tracer.protocols.steps.step import Step
from tracer.redaction.redactor import Redactor
from tracer.rerun.variant import Changes, variant_of
from tracer.settings import database_path, load_settings
from tracer.store.live.relay import Relay
from tracer.store.read.refs import resolve
from tracer.store.store import open_writer
from tracer.store.writer import SessionRow, Writer

log = logging.getLogger(__name__)


_TIMEOUT = httpx.Timeout(None, connect=30)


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
    settings = load_settings()
    with open_writer(database_path(db), settings) as writer:
        writer.db.check_writable()
        ref = resolve(writer.db, exchange)
        if ref.kind != "exchange" or not can_be_resent(Step(writer.wire.read(ref.id))):
            raise TracerError(
                f"{exchange} is not one model call over HTTP. Name a step, such as e12."
            )
        variant = variant_of(writer, ref.id, settings, Changes(model, upstream, protocol))
        for warning in variant.warnings:
            log.warning("%s", warning)
        variant = variant._replace(body=edit(variant.body) if edit else variant.body)
        get_ready()
        answered: list[Step] = []
        try:
            yield from send(Relay(variant.to_send(), Redactor(settings), answered.append))
        finally:
            for step in answered[-1:]:
                store_beside(writer, ref.id, step)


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


def send(capture: Relay) -> Iterator[Event]:
    sent = capture.step.exchange
    ending: Ending = "cancelled"
    note = None
    try:
        with httpx.stream(
            "POST",
            sent.url,
            headers=sent.request_headers,
            content=sent.request_body,
            timeout=_TIMEOUT,
            proxy=proxy_for(sent.url),
            verify=trusting(),
            trust_env=False,
        ) as live:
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
        capture.finish(ending, note)
    yield from capture.new_events(ended=True)
