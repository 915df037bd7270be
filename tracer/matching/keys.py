"""A key lists the items that make up a request's meaning. Requests with equal keys match."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from email.message import EmailMessage
from functools import cached_property
from urllib.parse import parse_qsl, urlsplit

from tracer.model import jsonio
from tracer.model.canonical import Item, Placed, Placer, Rules, conversation, prune, without
from tracer.model.exchange import header
from tracer.model.hosts import is_local
from tracer.model.jsonio import Json
from tracer.model.messages import Message, Request, Text, Tool, derived
from tracer.model.secret_names import opens_access, secrecy
from tracer.model.tools import ToolExchange
from tracer.protocols.codec import Codec
from tracer.protocols.embeddings import Embeddings
from tracer.protocols.headers import BEHAVIOUR_HEADERS
from tracer.protocols.services import Service
from tracer.protocols.steps.step import Step
from tracer.redaction.masks import is_mask

_TRANSPORT_QUERY = frozenset({"$alt", "alt", "api-version", "beta"})
_PATH_PREFIX = re.compile(r"^.*?(?=/v\d+(?:alpha|beta)?\d*/)")


@dataclass(eq=False)
class Key:
    items: list[Placed]

    @cached_property
    def digest(self) -> bytes:
        return self.digest_with([placed.item.digest for placed in self.items])

    def digest_with(self, digests: Iterable[bytes]) -> bytes:
        """Return the digest that the key would have if its items had these."""
        joined, links = b"".join(digests), "\0".join([placed.link for placed in self.items])
        return hashlib.sha256(b"%d:%b%b" % (len(joined), joined, jsonio.to_bytes(links))).digest()


def model_call_key(step: Step, codec: Codec, request: Request, place: Placer = conversation) -> Key:
    """Return a model call's key. `request` is the step's, with server-held history filled in."""
    rules = Rules("strict", codec.cache_markers, codec.ignored_fields)
    parameters = without(request.parameters, codec.ignored_in(request) | codec.defaults)
    tools = sorted(request.tools, key=lambda tool: tool.name)
    items = [
        Item("protocol", text=codec.dialect),
        # What cannot be written anew can be served only in the form that it was recorded in.
        *([Item("parameter", "stream", "true")] if request.stream and not codec.encodes else ()),
        Item("model", text=request.model or ""),
        *behaviour_headers(step),
        *_query(step, _TRANSPORT_QUERY),
        *held_by_server(request),
        *(
            Item("parameter", name, jsonio.canonical(_unordered(value)))
            for name, value in sorted(prune(parameters, codec.cache_markers).items())
            if not _is_a_key(name, value)
        ),
        *(tool_item(tool, Rules("strict", codec.cache_markers)) for tool in tools),
    ]
    if isinstance(codec, Embeddings):
        inputs = (placed.item for placed in place(request.messages, rules))
        items += (Item("input", text=item.text) for item in inputs)
        return Key([*map(Placed, items)])
    said = [each for each in request.messages if each.role != "system" or not _is_empty(each)]
    return Key([*map(Placed, items), *place(said, rules)])


def _is_empty(message: Message) -> bool:
    return all(isinstance(part, Text) and not part.text for part in message.parts)


def _unordered(schema: Json) -> Json:
    """Return a schema with its `required` and its `enum` sorted, at any depth."""
    if isinstance(schema, list):
        return [*map(_unordered, schema)]
    if not isinstance(schema, dict):
        return schema
    sets = (key for key in ("required", "enum") if isinstance(schema.get(key), list))
    ordered = {key: sorted(schema[key], key=jsonio.canonical) for key in sets}
    return {key: _unordered(child) for key, child in schema.items()} | ordered


def _is_a_key(name: str, value: object) -> bool:
    """Say whether a parameter holds an API key, which the next run may send in a header."""
    return is_mask(value) and opens_access(name) and secrecy(name) not in ("password", "doubtful")


def held_by_server(request: Request) -> list[Item]:
    """Return an item for each id of server-held history that could not be filled in."""
    held = (
        ("previous response", request.previous_response_id),
        ("conversation", request.conversation_id),
    )
    return [Item(kind, text=value) for kind, value in held if value]


def operation_path(path: str) -> str:
    """Return a path without the prefix that a provider or gateway puts before its version."""
    return _PATH_PREFIX.sub("", path) or "/"


def tool_item(tool: Tool, rules: Rules) -> Item:
    def item(tool: Tool) -> Item:
        definition = {
            "description": tool.description or "",
            "parameters": _unordered(tool.parameters),
        }
        detail = {"type": tool.kind, **prune(tool.extra, rules.ignored)}
        return Item("tool", tool.name, jsonio.canonical(definition), jsonio.canonical(detail))

    return derived(tool, rules, item)


def behaviour_headers(step: Step) -> list[Item]:
    headers = step.exchange.request_headers
    names = {name.lower() for name, _ in headers if BEHAVIOUR_HEADERS.fullmatch(name)}
    items = []
    for name in sorted(names):
        values = (header(headers, name) or "").replace(",", " ").split()
        # An SDK adds this one for a login, and leaves it out for a key.
        if counting := {value for value in values if not value.startswith("oauth-")}:
            items.append(Item("header", name, ",".join(sorted(counting))))
    return items


def _query(step: Step, ignored: frozenset[str] = frozenset()) -> list[Item]:
    pairs = parse_qsl(urlsplit(step.exchange.url).query, keep_blank_values=True)
    counting = (pair for pair in pairs if pair[0] not in ignored and not _is_a_key(*pair))
    return [Item("query", *pair) for pair in sorted(counting, key=lambda pair: pair[0])]


def plain_key(step: Step, path: str | None = None) -> Key:
    """Return the key of traffic that is not decoded. The host is checked apart from it."""
    operation = f"{step.exchange.method} {operation_path(path or step.call.path)}"
    items = [
        Item("operation", text=operation),
        *behaviour_headers(step),
        *_query(step),
        _body(step),
    ]
    return Key([*map(Placed, items)])


def machine_login_key(step: Step, service: Service) -> Key:
    """Return a key that leaves out who logs in, since a replay may have only dummy credentials."""
    host = urlsplit(step.exchange.url).hostname or ""
    server = host if service.name == "OAuth" and not is_local(host) else service.name
    action = dict(parse_qsl(step.exchange.request_body.decode("latin-1"))) | step.call.query
    what = action.get("Action") or re.split("[/:]", step.call.path)[-1]
    items = Item("server", text=server), Item("operation", text=f"{step.exchange.method} {what}")
    return Key([*map(Placed, items)])


def tool_key(step: Step, tool: ToolExchange, ignored: list[str]) -> Key:
    params = without(tool.params, [path.removeprefix("params.") for path in ignored])
    server = (tool.server or "function").partition("?")[0]
    items = [Item("server", text=server), *_query(step), Item("operation", text=tool.method)]
    if tool.name is not None:
        items.append(Item("call", tool.name, jsonio.canonical(params.get("arguments") or {})))
        params = without(params, ["name", "arguments"])
    for name, value in sorted(params.items()):
        if value is not None:
            items.append(Item("parameter", name, jsonio.canonical(value)))
    return Key([*map(Placed, items)])


def _body(step: Step) -> Item:
    body = step.exchange.request_body
    if (value := step.call.body or jsonio.loads_or_none(body)) is not None:
        return Item("body", text=jsonio.canonical(value))
    label = EmailMessage()
    content_type = header(step.exchange.request_headers, "content-type") or ""
    label["content-type"] = " ".join(content_type.split())
    if label.get_content_type() == "application/x-www-form-urlencoded" and b"=" in body:
        text = body.decode("utf-8", "surrogateescape")
        pairs = parse_qsl(text, keep_blank_values=True, errors="surrogateescape")
        fields = (f"{name}={value!r}" for name, value in sorted(pairs, key=lambda pair: pair[0]))
        return Item("body", text="\n".join(fields))
    if boundary := label.get_boundary():
        body = body.replace(jsonio.to_bytes(boundary), b"boundary")
    return Item("body", text=body.decode("utf-8", "surrogateescape"))
