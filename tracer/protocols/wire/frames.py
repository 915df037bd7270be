"""A framer cuts a stream into frames. Bytes may arrive cut anywhere, and each lands in a frame."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass

from tracer.model import jsonio
from tracer.model.jsonio import Json


@dataclass(slots=True)
class Frame:
    raw: bytes
    data: bytes = b""
    """The data is the frame's payload. A comment or a keep-alive has none."""
    name: str | None = None
    at_ms: float | None = None


class Framer(ABC):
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
        """Return whatever is left, as a last frame that may be cut short."""
        rest = bytes(self._buffer)
        self._buffer.clear()
        return [self.parse(rest)] if rest else []

    @abstractmethod
    def _find_end(self, start: int) -> int | None:
        """Return the end of the frame at `start`. `_scanned` saves looking at a byte twice."""

    @abstractmethod
    def parse(self, raw: bytes) -> Frame: ...

    def start_before(self, body: bytes | bytearray, position: int) -> int:
        """Return where some frame of `body` starts, at or before `position`."""
        return 0

    def with_data(self, frame: Frame, data: bytes) -> bytes:
        """Return the bytes of `frame` with another payload."""
        return frame.raw.replace(frame.data, data, 1)


class ServerSentEvents(Framer):
    # Only CR and LF end a line. A CR that ends the buffer may be the first half of a CRLF.
    _BLANK_LINE = re.compile(rb"[\r\n](?:(?<=\r)\n)?+(?:\r?\n|\r(?=[^\n]))")
    _USUAL = re.compile(rb"(?:event: ([\w.-]++)\n)?data: (.*+)\n\n")
    _carriage_returns = False

    def feed(self, data: bytes) -> list[Frame]:
        self._carriage_returns = self._carriage_returns or b"\r" in data
        if not (self._carriage_returns or self._buffer):
            *whole, data = data.split(b"\n\n")
            return [self.parse(raw + b"\n\n") for raw in whole] + super().feed(data)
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
        if not self._carriage_returns and (usual := self._USUAL.fullmatch(raw)):
            return Frame(raw, usual[2], usual[1].decode() if usual[1] else None)
        name, data = None, []
        for line in raw.removeprefix(b"\xef\xbb\xbf").splitlines():
            if line.startswith(b"data:"):
                data.append(line[5:].removeprefix(b" "))
            elif line.startswith(b"event:"):
                name = line[6:].strip().decode(errors="replace")
        return Frame(raw, b"\n".join(data), name)

    def start_before(self, body: bytes | bytearray, position: int) -> int:
        found = body.rfind(b"\n\n", 0, position)
        return found + 2 if found >= 0 else 0

    def with_data(self, frame: Frame, data: bytes) -> bytes:
        if frame.data in frame.raw:
            return super().with_data(frame, data)
        return sse(data.replace(b"\n", b"\ndata: "), frame.name)


def sse(payload: Json, name: str | None = None) -> bytes:
    data = payload if isinstance(payload, bytes) else jsonio.dump_bytes(payload)
    return (b"event: %s\n" % name.encode() if name else b"") + b"data: " + data + b"\n\n"


def json_line(payload: Json) -> bytes:
    return jsonio.dump_bytes(payload) + b"\n"


class JsonLines(Framer):
    def _find_end(self, start: int) -> int | None:
        found = self._buffer.find(b"\n", self._scanned)
        self._scanned = len(self._buffer)
        return found + 1 if found >= 0 else None

    def parse(self, raw: bytes) -> Frame:
        return Frame(raw, raw.strip())


class JsonArray(Framer):
    """A frame is one object of an array, and starts with the bracket or comma before it."""

    _OUTSIDE = re.compile(rb'["{}]')
    _REST_OF_STRING = re.compile(rb'(?:[^"\\]++|\\.)*+("?)', re.DOTALL)
    _depth = 0
    _in_string = False

    def _find_end(self, start: int) -> int | None:
        while found := (self._REST_OF_STRING if self._in_string else self._OUTSIDE).search(
            self._buffer, self._scanned
        ):
            self._scanned = found.end()
            if self._in_string and not found[1]:
                return None
            if self._in_string or found[0] == b'"':
                self._in_string = not self._in_string
            else:
                self._depth += 1 if found[0] == b"{" else -1
                if self._depth == 0:
                    return found.end()
        self._scanned = len(self._buffer)
        return None

    def parse(self, raw: bytes) -> Frame:
        return Frame(raw, raw[raw.find(b"{") :] if b"{" in raw else b"")
