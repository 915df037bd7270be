"""A variant is a recorded request, changed to be sent to another model, upstream or protocol."""

import os
import re
import time
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from tracer.errors import TracerError
from tracer.matching.keys import operation_path
from tracer.model import jsonio
from tracer.model.exchange import Exchange
from tracer.model.jsonio import JsonObject
from tracer.model.messages import Message, Request, Text
from tracer.protocols.codec import Call, Codec
from tracer.protocols.edits.blanks import without_emptied
from tracer.protocols.edits.conversion import portable_request
from tracer.protocols.edits.rewrite import Edit, apply, rewrite_payloads
from tracer.protocols.headers import BEHAVIOUR_HEADERS, chooses
from tracer.protocols.providers import KEY_HEADERS
from tracer.protocols.registry import codec_named
from tracer.protocols.steps.step import Step
from tracer.redaction.masks import PLACEHOLDER, is_mask
from tracer.redaction.shapes import is_opaque
from tracer.rerun.destination import key_headers, key_variable, usual_upstream
from tracer.settings import Settings
from tracer.store.read.origin import StoredOrigin
from tracer.store.sqlite.database import Database
from tracer.store.writer import Writer
from tracer.upstreams import Upstreams

_NOT_TEXT = re.compile(r"(?i)|model|role|type|status|name|.*(?:_|\b)id")


class Changes(NamedTuple):
    model: str | None = None
    upstream: str | None = None
    protocol: str | None = None
    system: str | None = None
    replace: Sequence[tuple[str, str]] = ()
    alone: bool = False
    """With this set, all history is sent, so the call neither needs nor adds to a server's."""
    edit: Callable[[Request], Request] | None = None
    """This function is given the request with all its history, and returns the one to send."""


class Variant(NamedTuple):
    url: str
    body: JsonObject
    headers: dict[str, str]
    original: Step
    warnings: list[str]
    replaced: set[str]
    """These are the texts to be replaced that the request really held."""

    @property
    def has_key(self) -> bool:
        return any(name in self.headers for name in KEY_HEADERS)

    def to_send(self) -> Step:
        exchange = Exchange(
            started_at=time.time(),
            url=self.url,
            request_headers=list(self.headers.items()),
            request_body=jsonio.dump_bytes(self.body),
            origin=self.original.exchange.uid,
        )
        return Step(exchange)


def _with_system(request: Request, text: str | None) -> Request:
    """Put `text` in place of the opening system messages. Later ones belong to the conversation."""
    if text is None:
        return request
    opening = [*takewhile(lambda message: message.role == "system", request.messages)]
    old = opening[0] if opening else Message(role="system")
    new = [old.replace(parts=[Text(text=text)])] if text else []
    return request.replace(messages=new + request.messages[len(opening) :])


def _replacing(
    codec: Codec, url: str, body: JsonObject, pairs: Sequence[tuple[str, str]]
) -> tuple[JsonObject, set[str]]:
    new, emptied = dict(pairs), False
    found: set[str] = set()
    pattern = re.compile("|".join(map(re.escape, new)))

    def edits(key: str, text: str) -> list[Edit]:
        nonlocal emptied
        is_text = not (_NOT_TEXT.fullmatch(key) or is_opaque(key, text))
        matches = [*pattern.finditer(text)] if is_text else []
        found.update(match[0] for match in matches)
        made = [(*match.span(), new[match[0]]) for match in matches]
        emptied = emptied or bool(text and not apply(text, made))
        return made

    [changed] = rewrite_payloads([raw := jsonio.dump_bytes(body)], edits)
    if not (emptied and codec.encodes and codec.conversational):
        return jsonio.loads(changed), found
    before, after = (codec.decode_request(Call.of("POST", url, each)) for each in (raw, changed))
    return codec.encode_request(codec.standalone(without_emptied(after, before)))[1], found


def variant_of(writer: Writer, exchange_id: int, settings: Settings, changes: Changes) -> Variant:
    model, upstream, protocol = changes.model, changes.upstream, changes.protocol
    warnings = []
    original = Step(writer.wire.read(exchange_id))
    codec, request, body = original.codec, original.request, jsonio.loads(original.call.raw)
    assert codec and request
    target = codec_named(protocol) if protocol and protocol != codec.name else codec
    if over_http := target.over_http:
        target, upstream = codec_named(over_http[0]), upstream or over_http[1]
    recorded = urlsplit(original.exchange.url)
    path = operation_path(recorded.path) if upstream else recorded.path
    pairs = recorded.query.split("&")
    if query := "&".join(pair for pair in pairs if not is_mask(pair.partition("=")[2])):
        path += f"?{query}"
    headers = {
        n.lower(): v
        for n, v in original.exchange.request_headers
        if BEHAVIOUR_HEADERS.fullmatch(n) or (chooses(n) and not is_mask(v))
    }
    if target is not codec:
        whole = _changed(writer, exchange_id, changes)
        plain, dropped = portable_request(codec, whole, target)
        if dropped:
            warnings.append(f"Left out for {target.name}: {', '.join(sorted(dropped))}.")
        path, body = target.encode_request(plain.replace(model=model or request.model))
        upstream, headers = upstream or usual_upstream(target.name, os.environ), {}
    else:
        unheld = upstream or changes.alone or original.exchange.replayed is not None
        held = request.previous_response_id or (changes.alone and request.conversation_id)
        if (unheld and held) or changes.system is not None or changes.edit:
            whole = _changed(writer, exchange_id, changes)
            body = codec.encode_request(codec.standalone(whole))[1]
        if model and request.model:
            body = body | {"model": model} if "model" in body else body
            for old in (request.model, quote(request.model, safe="")):
                path = re.sub(f"/{re.escape(old)}(?=[/:])", f"/{quote(model, safe='')}", path)
    if not (upstream or recorded.netloc):
        upstream = usual_upstream(target.name, os.environ)  # A step that was written by hand.
    as_recorded = f"{recorded.scheme}://{recorded.netloc}{path}"
    url = as_recorded if upstream is None else _at(upstream, path, settings)
    if not (keys := key_headers(url, target.name, upstream is not None, os.environ)):
        host = urlsplit(url).hostname
        named = "" if upstream else ", for the provider or an upstream that you name"
        variable = key_variable(url, target.name)
        warnings.append(f"No key is sent to {host}. It is read from {variable}{named}.")
    replaced: set[str] = set()
    if changes.replace:
        body, replaced = _replacing(target, url, body, changes.replace)
    if PLACEHOLDER.search(jsonio.dumps(body)):
        warnings.append("The request holds masked values, which are sent as their placeholders.")
    usual = {"content-type": "application/json", **target.required_headers}
    return Variant(url, body, usual | headers | keys, original, warnings, replaced)


def whole_history(db: Database, exchange_id: int) -> Request:
    """Return the request with what a server held for it, which no other server has."""
    return StoredOrigin(db).asked(f"e{exchange_id}").request


def _changed(writer: Writer, exchange_id: int, changes: Changes) -> Request:
    whole = whole_history(writer.db, exchange_id)
    edited = without_emptied(changes.edit(whole), whole) if changes.edit else whole
    return _with_system(edited, changes.system)


def _at(upstream: str, path: str, settings: Settings) -> str:
    named = {name: url for name, url in settings.upstreams.items() if name}
    if "://" in upstream:
        named, upstream = {"given": upstream}, "given"
    if url := Upstreams(named).url_for(f"/{upstream}{path}"):
        return url
    raise TracerError(f"{upstream!r} is neither a URL nor a known provider. Give --upstream URL.")
