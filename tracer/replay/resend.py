"""Sending one recorded request again."""

import logging
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from urllib.parse import quote, urlsplit

import httpx

from tracer.analysis.keys import operation_path
from tracer.errors import TracerError
from tracer.model import jsonio
from tracer.model.events import Event
from tracer.model.exchange import Ending, Exchange
from tracer.model.jsonio import JsonObject
from tracer.model.messages import Request
from tracer.protocols.conversion import portable_request
from tracer.protocols.providers import BEHAVIOUR_HEADERS
from tracer.protocols.registry import codec_named
from tracer.protocols.sniffing import SNIFF_BYTES
from tracer.protocols.step import Step
from tracer.redaction.credentials import REDACTED
from tracer.redaction.redactor import PLACEHOLDER, Redactor
from tracer.replay.destination import home_of, key_headers
from tracer.replay.history import History
from tracer.replay.routes import Routes
from tracer.settings import Settings, database_path, load_settings
from tracer.store.refs import resolve
from tracer.store.store import open_writer
from tracer.store.writer import Session, Writer

log = logging.getLogger(__name__)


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
    settings, writer = load_settings(), open_writer(database_path(db))
    with closing(writer.db):
        ref = resolve(writer.db, exchange)
        original = Step(writer.wire.read(ref.id)) if ref.kind == "exchange" else None
        if not (original and original.request and original.exchange.method == "POST"):
            raise TracerError(
                f"{exchange} is not one model call over HTTP. Name a step, such as e12."
            )
        url, body, headers = _prepare(writer, ref.id, original, settings, model, upstream, protocol)
        raw = jsonio.dump_bytes(edit(body) if edit else body)
        if PLACEHOLDER.search(raw.decode()):
            log.warning("The request holds masked values, which are sent as their placeholders.")
        sent = Exchange(
            started_at=time.time(),
            url=url,
            request_headers=list(headers.items()),
            request_body=raw,
            origin=original.exchange.uid,
        )
        query = "select s.* from sessions s join exchanges e on e.session_id = s.id where e.id = ?"
        session = Session.model_validate(writer.db.row(query, ref.id))

        def store(step: Step) -> None:
            with writer.transaction():
                writer.save(session, Redactor(settings).redact(step))

        yield from _send(Step(sent), store)


def _whole_history(writer: Writer, exchange_id: int) -> Request:
    """The request with what a server held for it, which no other server has."""
    line = [exchange_id]
    held = "select parent_id from exchanges where id = ? and link_reason = 'server-held history'"
    while parent := writer.db.value(held, line[-1]):
        line.append(parent)
    history, request = History(), Request()
    for step in (Step(writer.wire.read(number)) for number in reversed(line)):
        assert step.codec and step.request
        history.add(request := history.expand(step.codec, step.request), step)
    return request


def _prepare(
    writer: Writer,
    exchange_id: int,
    original: Step,
    settings: Settings,
    model: str | None,
    upstream: str | None,
    protocol: str | None,
) -> tuple[str, JsonObject, dict[str, str]]:
    codec, request, body = original.codec, original.request, original.call.body
    assert codec and request
    target = codec_named(protocol) if protocol not in (None, codec.name) and protocol else codec
    recorded = urlsplit(original.exchange.url)
    query = "&".join(
        pair for pair in recorded.query.split("&") if not pair.endswith(f"={REDACTED}")
    )
    path = (operation_path(recorded.path) if upstream else recorded.path) + f"?{query}" * bool(
        query
    )
    headers = {
        n.lower(): v for n, v in original.exchange.request_headers if BEHAVIOUR_HEADERS.fullmatch(n)
    }
    if target is not codec:
        plain, dropped = portable_request(codec, _whole_history(writer, exchange_id), target)
        if dropped:
            log.warning("Left out for %s: %s.", target.name, ", ".join(sorted(dropped)))
        path, body = target.encode_request(
            plain.model_copy(update={"model": model or request.model})
        )
        upstream, headers = upstream or home_of(target.name, os.environ), {}
    else:
        replayed = original.exchange.replayed is not None
        if (upstream or replayed) and request.previous_response_id:
            body = codec.encode_request(codec.standalone(_whole_history(writer, exchange_id)))[1]
        if model and request.model:
            body = body | {"model": model} if "model" in body else body
            for old in (request.model, quote(request.model, safe="")):
                path = re.sub(f"/{re.escape(old)}(?=[/:])", f"/{quote(model, safe='')}", path)
    url = (
        f"{recorded.scheme}://{recorded.netloc}{path}"
        if upstream is None
        else _at(upstream, path, settings)
    )
    keys = key_headers(url, target.name, upstream is not None, os.environ)
    if not keys:
        log.warning(
            "No key is sent to %s. Set its variable, or name it with --upstream.",
            urlsplit(url).hostname,
        )
    return (
        url,
        body,
        {"content-type": "application/json", **target.required_headers, **headers, **keys},
    )


def _at(upstream: str, path: str, settings: Settings) -> str:
    if "://" in upstream:
        url = Routes({"given": upstream}).upstream(f"/given{path}")
    else:
        url = Routes({name: url for name, url in settings.upstreams.items() if name}).upstream(
            f"/{upstream}{path}"
        )
    if url is None:
        raise TracerError(
            f"{upstream!r} is neither a URL nor a known provider. Give --upstream URL."
        )
    return url


def _send(asked: Step, store: Callable[[Step], None]) -> Iterator[Event]:
    sent, began, body = asked.exchange, time.monotonic(), bytearray()
    chunks: list[tuple[int, float]] = []
    ending: Ending = "cancelled"
    decoder = note = None
    try:
        timeout = httpx.Timeout(None, connect=30)
        with httpx.stream(
            "POST",
            sent.url,
            headers=sent.request_headers,
            content=sent.request_body,
            timeout=timeout,
        ) as live:
            asked = asked.replace(
                http_status=live.status_code, response_headers=live.headers.multi_items()
            )
            for piece in live.iter_bytes():
                body += piece
                chunks.append((len(body), round((time.monotonic() - began) * 1000, 1)))
                if (
                    decoder is None
                    and asked.codec
                    and len(body) >= SNIFF_BYTES > len(body) - len(piece)
                ):
                    piece = bytes(body)
                    framer = asked.replace(response_body=piece).framer()
                    decoder = asked.codec.stream_decoder() if framer else None
                for frame in framer.feed(piece) if decoder and framer else ():
                    frame.at_ms = chunks[-1][1]
                    yield from decoder.feed(frame) if decoder else ()
        ending = "closed"
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        ending, note = "broken", f"{type(error).__name__}: {error}"
        raise TracerError(
            f"The request to {urlsplit(sent.url).hostname} failed with {note}"
        ) from None
    finally:
        took = round((time.monotonic() - began) * 1000, 1)
        store(
            step := asked.replace(
                response_body=bytes(body), chunks=chunks, duration_ms=took, ending=ending, note=note
            )
        )
    if decoder and framer:
        yield from [
            event for frame in framer.close() for event in decoder.feed(frame)
        ] + decoder.close()
    else:
        yield from step.events
