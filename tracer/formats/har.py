"""This module reads HTTP Archive files, as browsers and proxies save them."""

import base64
import re
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import Annotated, Any
from urllib.parse import urlencode

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from tracer.errors import FormatError, at, explain
from tracer.model.exchange import Ending, Exchange, Headers, Surroundings, header
from tracer.model.jsonio import Json
from tracer.protocols.providers import PROVIDERS
from tracer.protocols.wire.sockets import SocketMessage, socket_body

_ASSETS = re.compile(r"text/(html|css|javascript)|application/(x-)?(javascript|font)|image/|font/")


class _Shape(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, defer_build=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )

    def __init__(self, /, **fields: Any) -> None:
        super().__init__(**{name: value for name, value in fields.items() if value is not None})


class _Pair(_Shape):
    name: str
    value: str = ""


class _Content(_Shape):
    mime_type: str = ""
    text: str | None = None
    size: int = 0
    encoding: str | None = None
    private_encoding: str | None = Field(default=None, alias="_encoding")
    params: list[_Pair] = []

    def body(self) -> bytes:
        if "base64" in (self.encoding, self.private_encoding):
            try:
                return base64.b64decode(self.text or "")
            except ValueError:
                raise FormatError("a body is marked as base64 but is not") from None
        text = self.text or urlencode([(pair.name, pair.value) for pair in self.params])
        return text.encode("utf-8", "backslashreplace")


class _Request(_Shape):
    method: str
    url: str
    headers: list[_Pair] = []
    post_data: _Content = Field(default_factory=_Content)


class _Response(_Shape):
    status: int = Field(default=0, ge=-1, le=999)
    headers: list[_Pair] = []
    content: _Content = Field(default_factory=_Content)
    error: str | None = Field(default=None, alias="_error")


class _SocketMessage(_Shape):
    type: str
    time: float = 0
    opcode: int = 1
    data: str = ""

    def read(self, began: float) -> SocketMessage:
        binary = self.opcode == 2
        data = _Content(text=self.data, encoding="base64" if binary else None).body()
        at_ms = min(max(0, (self.time - began) * 1000), 10**12)
        kind = {2: "b", 8: "c"}.get(self.opcode, "t")
        return SocketMessage(self.type == "send", kind, data, round(at_ms, 1))


class _Own(_Shape):
    """Tracer's own export adds these fields to an entry."""

    ending: Ending = "closed"
    note: str | None = None
    chunks: list[tuple[int, float]] = []
    surroundings: Surroundings | None = None


class _Entry(_Shape):
    started_date_time: Annotated[datetime, BeforeValidator(lambda v: v or 0)] = (
        datetime.fromtimestamp(0, UTC)
    )
    time: float = 0
    request: _Request
    response: _Response = Field(default_factory=_Response)
    messages: list[_SocketMessage] = Field(default=[], alias="_webSocketMessages")
    own: _Own | None = Field(default=None, alias="_tracer")
    resource_type: str | None = Field(default=None, alias="_resourceType")

    @property
    def is_part_of_a_page(self) -> bool:
        """Say whether a browser loaded this for a page or never sent it, so nobody replays it."""
        if self.own:
            return False
        if not self.request.url.lower().startswith(("http:", "https:", "ws:", "wss:", "/")):
            return True
        if self.resource_type not in (None, "fetch", "xhr", "websocket", "eventsource", "other"):
            return True
        asset = _ASSETS.match(self.response.content.mime_type) is not None
        hosts = (host for provider in PROVIDERS for host in provider.hosts)
        asset = asset and not any(fnmatchcase(self.request.url, f"*://{host}/*") for host in hosts)
        return self.request.method == "OPTIONS" or (self.request.method == "GET" and asset)


class _Log(_Shape):
    entries: list[_Entry]


def is_har(document: Json) -> bool:
    return isinstance(document, dict) and "log" in document


def read(document: Json) -> list[Exchange]:
    try:
        entries = _Log.model_validate(document["log"]).entries
    except ValidationError as error:
        raise FormatError(f"not a valid HAR file: {explain(error)}") from None
    exchanges = []
    for number, entry in enumerate(entries):
        with at(f"entries[{number}]"):
            if not entry.is_part_of_a_page:
                exchanges.append(_exchange(entry))
    return exchanges


def _headers(pairs: list[_Pair], content: _Content) -> Headers:
    headers = [(pair.name, pair.value) for pair in pairs if not pair.name.startswith(":")]
    if content.mime_type and not header(headers, "content-type"):
        headers.append(("content-type", content.mime_type))
    return headers


def _exchange(entry: _Entry) -> Exchange:
    request, response = entry.request, entry.response
    request_headers = _headers(request.headers, request.post_data)
    request_body = request.post_data.body()
    started = entry.started_date_time
    unsaved = response.content.text is None and response.content.size > 0
    note = response.error or ("the HAR file does not hold the response's body" if unsaved else None)
    began = started.replace(tzinfo=started.tzinfo or UTC).timestamp()
    said = [m.read(began) for m in entry.messages if m.type in ("send", "receive")]
    body, chunks = socket_body(said)
    exchange = Exchange(
        started_at=began,
        chunks=chunks,
        method=request.method.upper(),
        url=request.url,
        request_headers=request_headers,
        request_body=request_body,
        http_status=response.status if response.status >= 100 else None,
        response_headers=_headers(response.headers, response.content),
        response_body=body or response.content.body(),
        duration_ms=entry.time if 0 < entry.time < 10**12 else None,
        ending="broken" if note or response.status < 100 else "closed",
        note=note,
    )
    if entry.own is None:
        return exchange
    ending = "broken" if entry.own.ending == "open" else entry.own.ending
    return exchange.replace(**dict(entry.own) | {"ending": ending})
