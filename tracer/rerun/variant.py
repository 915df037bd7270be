"""The request that a resend sends: a recorded one, for another model, upstream or protocol."""

import logging
import os
import re
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from tracer.errors import TracerError
from tracer.matching.history import History
from tracer.matching.keys import operation_path
from tracer.model.jsonio import JsonObject
from tracer.model.messages import Request
from tracer.protocols.decoding.step import Step
from tracer.protocols.headers import BEHAVIOUR_HEADERS, chooses
from tracer.protocols.registry import codec_named
from tracer.protocols.writing.conversion import portable_request
from tracer.redaction.credentials import REDACTED
from tracer.rerun.destination import key_headers, key_variable, usual_upstream
from tracer.settings import Settings
from tracer.store.writer import Writer
from tracer.upstreams import Upstreams

log = logging.getLogger(__name__)


class Variant(NamedTuple):
    url: str
    body: JsonObject
    headers: dict[str, str]


def variant_of(
    writer: Writer,
    exchange_id: int,
    settings: Settings,
    model: str | None,
    upstream: str | None,
    protocol: str | None,
) -> Variant:
    original = Step(writer.wire.read(exchange_id))
    codec, request, body = original.codec, original.request, original.call.body
    assert codec and request
    target = codec_named(protocol) if protocol and protocol != codec.name else codec
    recorded = urlsplit(original.exchange.url)
    path = operation_path(recorded.path) if upstream else recorded.path
    if query := "&".join(
        pair for pair in recorded.query.split("&") if not pair.endswith(f"={REDACTED}")
    ):
        path += f"?{query}"
    headers = {
        n.lower(): v
        for n, v in original.exchange.request_headers
        if BEHAVIOUR_HEADERS.fullmatch(n) or (chooses(n) and v != REDACTED)
    }
    if target is not codec:
        plain, dropped = portable_request(codec, _whole_history(writer, exchange_id), target)
        if dropped:
            log.warning("Left out for %s: %s.", target.name, ", ".join(sorted(dropped)))
        path, body = target.encode_request(
            plain.model_copy(update={"model": model or request.model})
        )
        upstream, headers = upstream or usual_upstream(target.name, os.environ), {}
    else:
        replayed = original.exchange.replayed is not None
        if (upstream or replayed) and request.previous_response_id:
            body = codec.encode_request(codec.standalone(_whole_history(writer, exchange_id)))[1]
        if model and request.model:
            body = body | {"model": model} if "model" in body else body
            for old in (request.model, quote(request.model, safe="")):
                path = re.sub(f"/{re.escape(old)}(?=[/:])", f"/{quote(model, safe='')}", path)
    as_recorded = f"{recorded.scheme}://{recorded.netloc}{path}"
    url = as_recorded if upstream is None else _at(upstream, path, settings)
    if not (keys := key_headers(url, target.name, upstream is not None, os.environ)):
        host = urlsplit(url).hostname
        named = "" if upstream else ", and a host that is not the provider's needs --upstream"
        log.warning(
            "No key is sent to %s. It is read from %s%s.",
            host,
            key_variable(url, target.name),
            named,
        )
    usual = {"content-type": "application/json", **target.required_headers}
    return Variant(url, body, usual | headers | keys)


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


def _at(upstream: str, path: str, settings: Settings) -> str:
    named = {name: url for name, url in settings.upstreams.items() if name}
    if "://" in upstream:
        named, upstream = {"given": upstream}, "given"
    if url := Upstreams(named).url_for(f"/{upstream}{path}"):
        return url
    raise TracerError(f"{upstream!r} is neither a URL nor a known provider. Give --upstream URL.")
