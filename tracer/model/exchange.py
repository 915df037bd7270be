"""An exchange holds one request and its response, as they were on the wire."""

import json
import re
import time
import uuid
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Self
from urllib.parse import quote

from pydantic import ConfigDict, Field, GetPydanticSchema
from pydantic_core import core_schema

from tracer.model.body import Body
from tracer.model.messages import Model
from tracer.model.places import Place

type Headers = list[tuple[str, str]]
type Ending = Literal["open", "closed", "cancelled", "broken"]


NOT_KEPT = "The response is not kept"
LARGEST_OUTSIDE = 10 * 1024 * 1024
"""No larger body of a call to an outside host is recorded."""
TOO_LARGE = "it is larger than 10 MB"
DOWNLOAD = f"This is a download, which a replay makes again: {TOO_LARGE}."
STOPPED = "Tracer was stopped while this was open."


def header(headers: Iterable[tuple[str, str]], name: str) -> str | None:
    """Return the value of the header `name`, given in lower case. Repeats are joined by commas."""
    return ", ".join(value for key, value in headers if key.lower() == name) or None


def decoded_headers(pairs: Iterable[tuple[bytes, bytes]]) -> Headers:
    return [(name.decode("latin-1"), value.decode("latin-1")) for name, value in pairs]


def milliseconds_since(began: float) -> float:
    """Return the milliseconds since `began`, which is a reading of `time.monotonic`."""
    return round((time.monotonic() - began) * 10_000) / 10


def timestamp(seconds: float) -> str:
    """Return the time as ISO 8601 in UTC, which sorts as text and which SQLite reads as a date."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


def is_of_windows(path: str) -> bool:
    """Say whether a path starts with a drive, as it may in a URL too, or with a server's name."""
    return bool(re.match(r"/?[A-Za-z](?::|%3[Aa])[/\\]|\\\\", path))


def _spellings(folder: str) -> set[str]:
    """Return what a folder's spellings hold: as it is, in a URL, and in JSON at several depths."""
    forms = {re.sub(r"^/private(?=/(tmp|var)/)", "", folder)}
    if is_of_windows(folder):  # The drive's letter may be in either case.
        forms = {folder[1:].replace(*slashes) for slashes in ("/\\", "\\/")}
    forms |= {quote(each, safe, errors="replace") for each in forms for safe in ("/", "/:")}
    once = {json.dumps(each, ensure_ascii=only)[1:-1] for each in forms for only in (True, False)}
    deeper = {each.replace("\\", "\\" * times) for each in once for times in (2, 4)}
    return {*forms, folder.replace("/", "\\/"), *once, *deeper}


class Surroundings(Model):
    """These say where the application ran, so a replay elsewhere can tell drift from change."""

    zone: str | None = None
    folders: dict[str, str] = Field(default_factory=dict)
    """The folders are keyed by their roles: `working`, `project`, `home` and `temporary`."""


class Moment(NamedTuple):
    at: float
    zone: str | None = None


def _body_schema(source: object, handler: object) -> core_schema.CoreSchema:
    return core_schema.no_info_wrap_validator_function(
        lambda given, as_bytes: given if isinstance(given, Body) else Body.of(as_bytes(given)),
        as_bytes := core_schema.bytes_schema(),
        serialization=core_schema.plain_serializer_function_ser_schema(
            bytes, return_schema=as_bytes
        ),
    )


type _HeldBody = Annotated[Body, GetPydanticSchema(_body_schema)]


class Exchange(Model):
    """An exchange holds its bodies decompressed. All else that Tracer knows is derived from it."""

    model_config = ConfigDict(
        ser_json_bytes="base64",
        val_json_bytes="base64",
        serialize_by_alias=True,
        validate_by_name=True,
    )

    uid: str = Field(default_factory=lambda: uuid.uuid4().hex)
    started_at: float = 0
    """The request began this many seconds after the epoch."""
    method: str = "POST"
    url: str
    request_headers: Headers = Field(default_factory=list)
    request: _HeldBody = Field(default_factory=Body, alias="request_body", repr=False)
    http_status: int | None = None
    response_headers: Headers = Field(default_factory=list)
    response_body: bytes = Field(default=b"", repr=False)
    chunks: list[tuple[int, float]] = Field(default_factory=list, repr=False)
    """Each chunk of the response has the offset of its end, and its time in milliseconds."""
    duration_ms: float | None = None
    ending: Ending = "closed"
    """It was `closed` in good order, `cancelled` by the client, `broken` upstream, or is `open`."""
    note: str | None = None
    """The note says why the connection broke, or why a body was not kept."""
    replayed: str | None = None
    """Where no provider answered, this says how a replay served the exchange."""
    origin: str | None = None
    """This exchange was replayed or resent from the one with this `uid`."""
    surroundings: Surroundings | None = None
    code: tuple[str, ...] = ()
    """The program made the call at these lines, nearest first. No recording file holds them."""
    test: str = ""
    """In a file that tests share, this test owns the exchange."""
    in_teardown: bool = False
    accepted: bool = False
    """The exchange's request was reworded after the model gave this answer."""
    inside_tool: bool = False
    """A tool made this call, so a replay that does not run the tool does not ask for it."""

    lacks: Literal["", "selectors", "headers"] = ""
    """Its file may have left out the request's `headers`, or only those that select something."""
    varies: tuple[Place, ...] = Field(default=(), exclude=True, repr=False)
    """These are the learnt places of the recording that it was read from."""

    if TYPE_CHECKING:

        def __init__(
            self, *, url: str, request_body: bytes | Body = b"", **fields: Any
        ) -> None: ...

    @property
    def request_body(self) -> bytes:
        return bytes(self.request)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Return a copy. `update` may name the request's bytes, as the constructor does."""
        if update and "request_body" in update:
            update = dict(update)
            update["request"] = Body.of(update.pop("request_body"))
        return super().model_copy(update=update, deep=deep)

    @property
    def ended_at(self) -> float:
        return self.started_at + (self.duration_ms or 0) / 1000

    def starts_before_end_of(self, other: "Exchange") -> bool:
        """Say so only if that is sure, since times are stored to the millisecond."""
        return self.started_at + 0.002 < other.ended_at

    @property
    def moment(self) -> Moment:
        return Moment(self.started_at, self.surroundings.zone if self.surroundings else None)

    def shareable_surroundings(self) -> Surroundings | None:
        """Return the surroundings less folders that the traffic lacks, so a file tells no more."""
        if self.surroundings is None:
            return None
        said = self.url.encode(errors="replace"), self.request, self.response_body
        folders = dict(self.surroundings.folders)
        for role, folder in self.surroundings.folders.items():
            spelt = [each.encode(errors="replace") for each in _spellings(folder)]
            if not any(each in text for each in spelt for text in said):
                del folders[role]
        return self.surroundings.replace(folders=folders)

    @property
    def content_type(self) -> str:
        return header(self.response_headers, "content-type") or ""

    def time_of(self, offset: int) -> float | None:
        """Return the time, in milliseconds, at which the response had arrived up to `offset`."""
        if not self.chunks:
            return None
        return self.chunks[min(bisect_left(self.chunks, (offset,)), len(self.chunks) - 1)][1]
