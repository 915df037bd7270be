"""Cutting a stream into frames. Bytes may arrive cut anywhere, and every byte lands in a frame."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass

from tracer.model import jsonio
from tracer.model.jsonio import Json


@dataclass(slots=True)
class Frame:
    raw: bytes
    data: bytes = b""
    """The payload. A comment or a keep-alive has none."""
    name: str | None = None
    at_ms: float | None = None


class Framer(ABC):
    content_type: str

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._scanned = 0

    def feed(self, data: bytes) -> list[Frame]:
        self._buffer += data
        frames = []
        start = 0
        while (end := self._find_end(start)) is not None:
            frames.append(self.parse(bytes(self._buffer[start:end])))
            start = self._scanned = end
        del self._buffer[:start]
        self._scanned -= start
        return frames

    def close(self) -> list[Frame]:
        """Whatever is left, as a last frame that may be cut short."""
        rest = bytes(self._buffer)
        self._buffer.clear()
        return [self.parse(rest)] if rest else []

    @abstractmethod
    def _find_end(self, start: int) -> int | None:
        """The end of the frame at `start`. `_scanned` saves looking at a byte twice."""

    @abstractmethod
    def parse(self, raw: bytes) -> Frame: ...

    def with_data(self, frame: Frame, data: bytes) -> bytes:
        """The bytes of `frame` with another payload."""
        return frame.raw.replace(frame.data, data, 1)


class ServerSentEvents(Framer):
    content_type = "text/event-stream"
    # Only CR and LF end a line. A CR that ends the buffer may be the first half of a CRLF.
    _BLANK_LINE = re.compile(rb"[\r\n](?:(?<=\r)\n)?+(?:\r?\n|\r(?=[^\n]))")
    _carriage_returns = False

    def feed(self, data: bytes) -> list[Frame]:
        self._carriage_returns = self._carriage_returns or b"\r" in data
        return super().feed(data)

    def _find_end(self, start: int) -> int | None:
        begin = max(start, self._scanned - 4)
        if not self._carriage_returns:
            if (found := self._buffer.find(b"\n\n", begin)) >= 0:
                return found + 2
        elif blank := self._BLANK_LINE.search(self._buffer, begin):
            return blank.end()
        self._scanned = len(self._buffer)
        return None

    def parse(self, raw: bytes) -> Frame:
        name, data = None, []
        for line in raw.removeprefix(b"\xef\xbb\xbf").splitlines():
            if line.startswith(b"data:"):
                data.append(line[5:].removeprefix(b" "))
            elif line.startswith(b"event:"):
                name = line[6:].strip().decode(errors="replace")
        return Frame(raw, b"\n".join(data), name)

    def with_data(self, frame: Frame, data: bytes) -> bytes:
        if frame.data in frame.raw:
            return super().with_data(frame, data)
        return sse(data.replace(b"\n", b"\ndata: "), frame.name)


def sse(payload: Json, name: str | None = None) -> bytes:
    data = payload if isinstance(payload, bytes) else jsonio.dump_bytes(payload)
    return (b"event: %s\n" % name.encode() if name else b"") + b"data: " + data + b"\n\n"


SNIFF_BYTES = 8


def framer_for(content_type: str, head: bytes) -> Framer | None:
    """The framer for a body that starts with `head`, or None for a whole body.

    The first bytes count for more than the label, which providers get wrong both ways.
    """
    start = head[:4096].lstrip(b"\xef\xbb\xbf \t\r\n")
    if start.startswith((b"data:", b"event:", b":", b"id:", b"retry:")):
        return ServerSentEvents()
    if "text/event-stream" in content_type and not start.startswith(b"{"):
        return ServerSentEvents()
    return None
