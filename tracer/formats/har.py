"""HTTP Archive files, as browsers and proxies save them."""

import base64
import binascii
from datetime import UTC, datetime
from typing import Annotated, Any
from urllib.parse import urlencode

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from tracer.errors import FormatError, explain
from tracer.model.exchange import Exchange, Headers, header
from tracer.model.jsonio import Json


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
            except (binascii.Error, ValueError):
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


class _Entry(_Shape):
    started_date_time: Annotated[datetime, BeforeValidator(lambda v: v or 0)] = (
        datetime.fromtimestamp(0, UTC)
    )
    time: float = 0
    request: _Request
    response: _Response = Field(default_factory=_Response)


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
        try:
            exchanges.append(_exchange(entry))
        except FormatError as error:
            raise type(error)(f"entries[{number}]: {error}") from None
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
    return Exchange(
        started_at=started.replace(tzinfo=started.tzinfo or UTC).timestamp(),
        method=request.method.upper(),
        url=request.url,
        request_headers=request_headers,
        request_body=request_body,
        http_status=response.status if response.status >= 100 else None,
        response_headers=_headers(response.headers, response.content),
        response_body=response.content.body(),
        duration_ms=entry.time if entry.time > 0 else None,
        ending="broken" if note or response.status < 100 else "closed",
        note=note,
    )
