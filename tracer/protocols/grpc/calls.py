"""This module reads and writes the frames and the status of a gRPC call.

A status other than OK is kept as `{"error": {"status": "NOT_FOUND", ...}}`. A frame that is no
message is kept as `{"malformed": "..."}`, with a character for each byte, and is replayed as it
came. Trailers are kept among the headers, as `x-trailer-NAME`.

A call that streams its requests is kept like an unknown WebSocket. Python's client says which calls
those are. Any other's is known by a second message, or by half a second of silence before its end.
"""

import base64
from contextlib import suppress
from urllib.parse import quote, unquote

from tracer.errors import FormatError
from tracer.model import jsonio
from tracer.model.compression import decompress
from tracer.model.exchange import Headers, header
from tracer.model.jsonio import Json, JsonObject
from tracer.protocols.codec import decode_error
from tracer.protocols.grpc import messages
from tracer.protocols.grpc.schemas import Shape

MALFORMED = "malformed"
"""Under this key stands a frame that is no message, with one character for each of its bytes."""

# Each status of gRPC, in the order of their numbers, with the HTTP status that stands for it.
_STATUSES = {
    "OK": 200,
    "CANCELLED": 499,
    "UNKNOWN": 500,
    "INVALID_ARGUMENT": 400,
    "DEADLINE_EXCEEDED": 504,
    "NOT_FOUND": 404,
    "ALREADY_EXISTS": 409,
    "PERMISSION_DENIED": 403,
    "RESOURCE_EXHAUSTED": 429,
    "FAILED_PRECONDITION": 400,
    "ABORTED": 409,
    "OUT_OF_RANGE": 400,
    "UNIMPLEMENTED": 501,
    "INTERNAL": 500,
    "UNAVAILABLE": 503,
    "DATA_LOSS": 500,
    "UNAUTHENTICATED": 401,
}
_NAMES = [*_STATUSES]
_OF_HTTP = {status: name for name, status in reversed(_STATUSES.items())} | {500: "INTERNAL"}
OF_THE_STATUS = ("grpc-status", "grpc-message", "grpc-status-details-bin")
_LONGEST_MESSAGE = 6000
"""A client may refuse more than 8 KB of trailers."""


class Reader:
    """A reader takes the bytes that one side of a call sends, and gives their messages as JSON."""

    def __init__(self, shape: Shape, headers: Headers) -> None:
        self._shape, self._encoding = shape, header(headers, "grpc-encoding")
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[JsonObject]:
        self._buffer += data
        found, start = [], 0
        while (end := frame_end(self._buffer, start)) <= len(self._buffer):
            found.append(self._message(bytes(self._buffer[start:end])))
            start = end
        del self._buffer[:start]
        return found

    def close(self) -> list[JsonObject]:
        rest, self._buffer = self._buffer, bytearray()
        return [{MALFORMED: rest.decode("latin-1")}] if rest else []

    def _message(self, frame: bytes) -> JsonObject:
        try:
            if frame[0] > 1 or (frame[0] and not self._encoding):
                raise FormatError("its flag is unknown")
            data = decompress(frame[5:], self._encoding) if frame[0] else frame[5:]
            return messages.to_json(data, self._shape)
        except FormatError:
            return {MALFORMED: frame.decode("latin-1")}


def frame_end(data: bytes | bytearray, start: int = 0) -> int:
    """Return where the frame at `start` ends, which is past the data if it is not all there."""
    return start + 5 + int.from_bytes(data[start + 1 : start + 5])


def framed(message: Json, shape: Shape) -> bytes:
    if isinstance(raw := jsonio.dig(message, MALFORMED), str):
        return raw.encode("latin-1", "replace")
    data = messages.to_bytes(message, shape)
    return b"\0" + len(data).to_bytes(4) + data


def failure_in(trailers: Headers) -> JsonObject | None:
    """Return the error that a call ended in, or None if it ended well."""
    if (number := header(trailers, "grpc-status") or "") == "0":
        return None
    name = dict(enumerate(_NAMES)).get(int(number[:3]) if number.isdecimal() else -1, "UNKNOWN")
    said = unquote(header(trailers, "grpc-message") or "")
    error: JsonObject = {"code": _STATUSES[name], "message": said, "status": name}
    if details := header(trailers, "grpc-status-details-bin"):
        with suppress(FormatError, ValueError):
            error["details"] = messages.to_json(base64.b64decode(f"{details}=="))
    return {"error": error}


def status_of(failure: Json, http_status: int = 500) -> Headers:
    """Return the trailers that tell of an error in any provider's shape, or of none."""
    if failure is None:
        return [("grpc-status", "0")]
    error = decode_error(failure)
    usual = _OF_HTTP.get(http_status, "UNAVAILABLE" if http_status > 500 else "INVALID_ARGUMENT")
    number = _NAMES.index(error.type if error.type in _NAMES[1:] else usual)
    said = error.message.encode(errors="replace")
    while len(quoted := quote(said, safe=" !\"#$&'()*+,/:;<=>?@[\\]^`{|}")) > _LONGEST_MESSAGE:
        said = said[: len(said) * 3 // 4].decode(errors="ignore").encode() + "…".encode()
    trailers = [("grpc-status", str(number)), ("grpc-message", quoted.strip())]
    if isinstance(details := error.extra.get("details"), dict):
        packed = base64.b64encode(messages.to_bytes(details)).decode().rstrip("=")
        trailers.append(("grpc-status-details-bin", packed))
    return trailers
