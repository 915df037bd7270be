"""Collecting responses while they pass through."""

import logging
import threading
import time
from collections.abc import Callable, Iterator

from tracer.errors import FormatError
from tracer.model.compression import Decompressor
from tracer.model.events import Event
from tracer.model.exchange import STOPPED, Ending, Headers, header, milliseconds_since
from tracer.protocols.codec import StreamDecoder
from tracer.protocols.decoding.sockets import may_end_a_turn
from tracer.protocols.decoding.step import Step
from tracer.protocols.framing import eventstream
from tracer.protocols.framing.frames import Framer
from tracer.protocols.framing.sniffing import SNIFF_BYTES
from tracer.protocols.framing.sockets import SocketMessage
from tracer.redaction.redactor import Redaction, Redactor

log = logging.getLogger(__name__)

_LONGEST_MARK = 64
_TICK_SECONDS = 0.05
_SNAPSHOT_SECONDS = 0.2
_QUIET_SECONDS = 2
_LONGEST_SAVED_BY_TURN = 2 * 1024 * 1024

type Sink = Callable[[Step], None]
"""Takes a redacted step. It may be given the same exchange again, with more of its response."""


class Capture:
    """One exchange on its way. It never raises for what it is given, and never changes a byte.

    The sink has the whole exchange before the client can have its end.
    """

    def __init__(self, step: Step, redactor: Redactor, sink: Sink) -> None:
        self.step = step
        self.saved: Step | None = None
        """What the sink was given at the end."""
        self._redaction = Redaction(redactor)
        self._sink = sink
        self._redacted: Step | None = None
        self._began = time.monotonic()
        self._status: int | None = None
        self._headers: Headers = []
        self._body = bytearray()
        self._chunks: list[tuple[int, float]] = []
        self._note = step.exchange.note
        self._decompressor: Decompressor | None = None
        self._unread: int | None = None
        self._framer: Framer | None = None
        self._fed = self._framed = 0
        self._suspect = False
        self._decoding: tuple[Framer, StreamDecoder] | None = None
        self._decoded = 0
        self._saving = threading.Lock()
        self._snapshot_due = self._began + _TICK_SECONDS
        self._snapshot_progress: object = None
        self._saved_bytes: int | None = None
        """How much of the body was saved as a finished answer, if it has been."""

    def begin(self, status: int, headers: Headers) -> None:
        self._status, self._headers = status, headers
        # In binary frames the marks may be encoded, so those are always framed.
        self._suspect = eventstream.CONTENT_TYPE in (header(headers, "content-type") or "")
        length = header(headers, "content-length") or ""
        self._unread = int(length) if length.isdecimal() and status != 101 else None
        try:
            self._decompressor = Decompressor(header(headers, "content-encoding"))
        except FormatError as error:
            self._note = f"The response is not kept: {error}."

    def relay(self, data: bytes) -> Iterator[bytes]:
        """Pass a chunk on. The end of an answer is held until the exchange is safe on disk."""
        try:
            held = self._take(data) if data else 0
        except Exception as error:
            # Whatever went wrong here, the application gets its bytes.
            held, self._decompressor = 0, None
            cause = error if isinstance(error, FormatError) else type(error).__name__
            self._note = f"The response is not kept: {cause}."
            self._body, self._chunks, self._framer = bytearray(), [], None
        passed, last = (data[:-held], data[-held:]) if held else (data, b"")
        if passed:
            yield passed
        if last or not data:
            self.finish("closed")
        if last:
            yield last

    def hear(self, message: SocketMessage) -> None:
        """Keep a socket's message, which is passed on only after this."""
        if self._note is None:
            try:
                self._take(message.to_bytes())
            except FormatError as error:
                self._note = f"The rest of the socket is not kept: {error}."
            # Each save writes the whole socket, so a long one is left to the snapshots.
            if len(self._body) <= _LONGEST_SAVED_BY_TURN and may_end_a_turn(message):
                self._save_so_far()

    def _take(self, data: bytes) -> int:
        """Keep a chunk, and say how many of its last bytes would show the client the end."""
        held = 0
        if self._decompressor and (plain := self._decompressor.feed(data)):
            self._body += plain
            self._chunks.append((len(self._body), milliseconds_since(self._began)))
            if last := self._from_last_frame(len(plain)):
                held = min(last, len(data)) if plain is data else len(data)
        if self._unread is not None:
            self._unread -= len(data)
            held = held or int(self._unread <= 0)
        return held

    def _from_last_frame(self, arrived: int) -> int:
        """The bytes from the start of the last event on, if it has just come."""
        codec, body = self.step.codec, self._body
        if codec is None:
            return 0
        # Most chunks cannot be the last, and are passed on without being framed.
        recent = max(0, len(body) - arrived - _LONGEST_MARK)
        self._suspect = self._suspect or codec.may_be_last(body[recent:])
        if not self._suspect or len(body) < SNIFF_BYTES:
            return 0
        if self._framer is None:
            content_type = header(self._headers, "content-type") or ""
            self._framer = codec.framer(content_type, bytes(body[:4096]))
            if self._framer is None:
                return 0
            self._fed = self._framed = self._framer.start_before(body, recent)
        frames, self._fed = self._framer.feed(bytes(body[self._fed :])), len(body)
        for frame in frames:
            self._framed += len(frame.raw)
            if codec.is_last(frame):
                return len(body) - self._framed + len(frame.raw)
        return 0

    def new_events(self, ended: bool = False) -> list[Event]:
        """The answer's events since the last call, unredacted. A whole answer's come at its end."""
        if self._decoding is None and self.step.codec and len(self._body) >= SNIFF_BYTES:
            first = self.step.replace(http_status=self._status, response_headers=self._headers)
            if framer := first.replace(response_body=bytes(self._body[:4096])).framer():
                self._decoding = framer, self.step.codec.stream_decoder()
        if self._decoding is None:
            return self._so_far(self.step, "closed").events if ended else []
        framer, decoder = self._decoding
        frames = framer.feed(bytes(self._body[self._decoded :])) + (framer.close() if ended else [])
        self._decoded = len(self._body)
        for frame in frames:
            frame.at_ms = self._chunks[-1][1] if self._chunks else None
        events = [event for frame in frames for event in decoder.feed(frame)]
        return events + (decoder.close() if ended else [])

    def finish(self, ending: Ending, note: str | None = None) -> None:
        """Save the exchange. Once its answer has ended, only more bytes are a reason to again."""
        with self._saving:
            if self._saved_bytes is None or self._saved_bytes < len(self._body):
                ending = ending if self._saved_bytes is None else "closed"
                self._saved_bytes = len(self._body)
                self._save(ending, note)

    def snapshot(self) -> None:
        """From another thread: save an open exchange as far as it has got, if that is due."""
        now, progress = time.monotonic(), (self._status, len(self._body))
        if now < self._snapshot_due or progress == self._snapshot_progress:
            return
        self._save_so_far()
        # A snapshot costs more as the stream grows, so long streams get fewer.
        done = time.monotonic()
        self._snapshot_due = done + max(_SNAPSHOT_SECONDS, 20 * (done - now))
        self._snapshot_progress = progress

    def _save_so_far(self) -> None:
        with self._saving:
            if self._saved_bytes is None:
                self._save("open")

    def _so_far(self, asked: Step, ending: Ending, note: str | None = None) -> Step:
        return asked.replace(
            http_status=self._status,
            response_headers=self._headers,
            response_body=bytes(self._body),
            chunks=list(self._chunks),
            duration_ms=milliseconds_since(self._began),
            ending=ending,
            note=self._note or note,
        )

    def _save(self, ending: Ending, note: str | None = None) -> None:
        try:
            if self._redacted is None:
                self._redacted = self._redaction.request(self.step)
                _ = self._redacted.request  # Decoded here, so that each later save finds it done.
            step = self._redaction.response(self._so_far(self._redacted, ending, note))
            # An open stream's decoded events would be most of the memory that it takes.
            self.saved = None if ending == "open" else step
            self._sink(step)
        except Exception as error:
            # The message might quote the traffic, so only its type is shown.
            log.error("An exchange was NOT recorded, because of %s.", type(error).__name__)


class Captures:
    """Open exchanges. A thread saves them as they grow, to be watched and to outlive a crash."""

    def __init__(self) -> None:
        self._open: set[Capture] = set()
        self._mutex = threading.Lock()
        self._watching = False

    def __bool__(self) -> bool:
        return bool(self._open)

    def add(self, capture: Capture) -> None:
        with self._mutex:
            self._open.add(capture)
            if not self._watching:
                self._watching = True
                threading.Thread(target=self._take_snapshots, daemon=True).start()

    def discard(self, capture: Capture) -> None:
        self._open.discard(capture)

    def close_all(self) -> None:
        for capture in self._open.copy():
            capture.finish("broken", STOPPED)
            self.discard(capture)

    def wait_until_idle(self) -> None:
        """From another thread: give the flows of a client that has just gone a moment to end."""
        for _ in range(100):
            if self._open:
                time.sleep(0.003)

    def _take_snapshots(self) -> None:
        busy_at = time.monotonic()
        while True:
            time.sleep(_TICK_SECONDS)
            for capture in self._open.copy():
                capture.snapshot()
                busy_at = time.monotonic()
            with self._mutex:
                if not self._open and time.monotonic() > busy_at + _QUIET_SECONDS:
                    self._watching = False
                    return
