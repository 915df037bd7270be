"""A WebSocket's messages, in both directions, are kept as the response body of its handshake.

Each is `<sender><kind><length> <payload>` and a newline: `>` is the client and `<` the server,
and the kind is `t` for text, `b` for binary or `c` for a close with its code. So whatever stores,
times, redacts or exports a stream does the same for a socket.
"""

import re
from typing import NamedTuple

from tracer.protocols.wire.frames import Frame, Framer

TURN = "WS"
"""An exchange that stands for one turn of a socket has this method."""

_HEAD = re.compile(rb"([<>][tbc])(\d{1,10}) ")


class SocketMessage(NamedTuple):
    from_client: bool
    kind: str
    data: bytes
    at_ms: float | None = None

    @classmethod
    def of(cls, frame: Frame) -> "SocketMessage":
        name = frame.name or "<b"
        return cls(name[0] == ">", name[1], frame.data, frame.at_ms)

    def to_bytes(self) -> bytes:
        head = f"{'>' if self.from_client else '<'}{self.kind}{len(self.data)} "
        return head.encode() + self.data + b"\n"


class SocketMessages(Framer):
    def _find_end(self, start: int) -> int | None:
        head = _HEAD.match(self._buffer, start)
        end = head.end() + int(head[2]) + 1 if head else None
        return end if end and end <= len(self._buffer) else None

    def parse(self, raw: bytes) -> Frame:
        head = _HEAD.match(raw)
        return Frame(raw, raw[head.end() : -1], head[1].decode()) if head else Frame(raw)

    def with_data(self, frame: Frame, data: bytes) -> bytes:
        return SocketMessage.of(frame)._replace(data=data).to_bytes()


def socket_body(messages: list[SocketMessage]) -> tuple[bytes, list[tuple[int, float]]]:
    """Return the response body and the chunks that hold these messages."""
    body, chunks = bytearray(), []
    for message in messages:
        body += message.to_bytes()
        chunks.append((len(body), message.at_ms or 0))
    return bytes(body), chunks
