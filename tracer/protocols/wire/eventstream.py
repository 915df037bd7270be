"""This module reads and writes AWS's binary event stream."""

import base64
import struct
from contextlib import suppress
from zlib import crc32

from tracer.model import jsonio
from tracer.model.jsonio import JsonObject
from tracer.protocols.parts.fields import kind_of
from tracer.protocols.wire.frames import Frame, Framer

CONTENT_TYPE = "application/vnd.amazon.eventstream"
EXCEPTION = "exception "
"""The name of a frame that is an error starts with this."""

_PRELUDE = 12
_CHECKSUM = 4
_STRING = 7
_FIXED_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}


def _message(headers: bytes, payload: bytes) -> bytes:
    prelude = struct.pack(">II", _PRELUDE + len(headers) + len(payload) + _CHECKSUM, len(headers))
    body = prelude + crc32(prelude).to_bytes(4) + headers + payload
    return body + crc32(body).to_bytes(4)


def is_prelude(head: bytes) -> bool:
    return len(head) >= _PRELUDE and crc32(head[:8]).to_bytes(4) == head[8:_PRELUDE]


def _wrapped(data: bytes) -> bytes:
    return jsonio.dump_bytes({"bytes": base64.b64encode(data).decode()})


def event(name: str, payload: JsonObject, kind: str = "event") -> bytes:
    """Make a frame. The payload of one named `chunk` is wrapped, as Bedrock's `invoke` wraps it."""
    fields = {f":{kind}-type": name, ":content-type": "application/json", ":message-type": kind}
    headers = b"".join(
        bytes([len(key), *key.encode(), _STRING]) + len(value).to_bytes(2) + value.encode()
        for key, value in fields.items()
    )
    data = jsonio.dump_bytes(payload)
    return _message(headers, _wrapped(data) if name == "chunk" else data)


def exception(message: str) -> bytes:
    return event("internalServerException", {"message": message}, "exception")


def _read_headers(data: bytes) -> dict[bytes, str]:
    headers, position = {}, 0
    while position < len(data) - 1:
        name = data[position + 1 : (position := position + 1 + data[position])]
        size = _FIXED_SIZES.get(int.from_bytes(data[position : position + 1]))
        position += 1
        if size is None:
            size, position = int.from_bytes(data[position : position + 2]), position + 2
            headers[name] = data[position : position + size].decode(errors="replace")
        position += size
    return headers


class EventStream(Framer):
    def _find_end(self, start: int) -> int | None:
        length = int.from_bytes(self._buffer[start : start + 4])
        whole = _PRELUDE + _CHECKSUM <= length <= len(self._buffer) - start
        return start + length if whole else None

    def parse(self, raw: bytes) -> Frame:
        if len(raw) < _PRELUDE or int.from_bytes(raw[:4]) != len(raw):
            return Frame(raw)
        end = _PRELUDE + int.from_bytes(raw[4:8])
        headers, data = _read_headers(raw[_PRELUDE:end]), raw[end:-_CHECKSUM]
        if headers.get(b":message-type") == "error":
            data = jsonio.dump_bytes({"message": headers.get(b":error-message", "")})
        if problem := headers.get(b":exception-type") or headers.get(b":error-code"):
            return Frame(raw, data, EXCEPTION + problem)
        name = headers.get(b":event-type")
        if name == "chunk":
            with suppress(ValueError):
                data = base64.b64decode(kind_of(jsonio.loads_or_none(data), "bytes"))
        return Frame(raw, data, name)

    def with_data(self, frame: Frame, data: bytes) -> bytes:
        headers = frame.raw[_PRELUDE : _PRELUDE + int.from_bytes(frame.raw[4:8])]
        return _message(headers, _wrapped(data) if frame.name == "chunk" else data)
