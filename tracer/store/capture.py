"""Collecting responses while they pass through."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import ClassVar

from tracer.errors import FormatError
from tracer.model.compression import Decompressor
from tracer.model.events import Event
from tracer.model.exchange import NOT_KEPT, Ending, Headers, header, milliseconds_since
from tracer.protocols.codec import StreamDecoder
from tracer.protocols.decoding.sockets import may_end_a_turn
from tracer.protocols.decoding.step import Step
from tracer.protocols.framing import eventstream
from tracer.protocols.framing.frames import Framer
from tracer.protocols.framing.sniffing import SNIFF_BYTES
from tracer.protocols.framing.sockets import SocketMessage
from tracer.redaction.redactor import Redaction, Redactor
from tracer.redaction.vetting import Vetting
from tracer.store.backups import Backup

log = logging.getLogger(__name__)

_LONGEST_MARK = 64
_LARGE = 512 * 1024
"""Saving an exchange of more bytes takes long enough for another client to notice."""
_LONGEST_SAVED_BY_TURN = 2 * 1024 * 1024

type Sink = Callable[[Step], None]
"""Takes a redacted step. It may be given the same exchange again, with more of its response."""


class Capture:
    """One exchange on its way. It never raises for what it is given, and never changes a byte.

    The sink has the whole exchange before the client can have its end.
    """

    _saving_large: ClassVar[set["Capture"]] = set()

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
        self._suspect = self._is_plain = False
        self._decoding: tuple[Framer, StreamDecoder] | None = None
        self._decoded = 0
        self._saving = threading.Lock()
        self._vetting: Vetting | None = None
        self._saved_bytes: int | None = None
        """How much of the body was saved as a finished answer, if it has been."""

    def begin(self, status: int, headers: Headers) -> None:
        self._status, self._headers = status, headers
        # In binary frames the marks may be encoded, so those are always framed.
        self._suspect = eventstream.CONTENT_TYPE in (header(headers, "content-type") or "")
        self._is_plain = not header(headers, "content-encoding")
        length = header(headers, "content-length") or ""
        self._unread = int(length) if length.isdecimal() and status != 101 else None
        try:
            self._decompressor = Decompressor(header(headers, "content-encoding"))
        except FormatError as error:
            self._note = f"{NOT_KEPT}: {error}."

    def relay(self, data: bytes) -> Iterator[bytes]:
        """Pass a chunk on. The end of an answer is held until the exchange is safe on disk."""
        for piece in self.pieces(data):
            if isinstance(piece, bytes):
                yield piece
            else:
                piece()

    def pieces(self, data: bytes) -> Iterator[bytes | Callable[[], None]]:
        """The same, for a caller that does the saving itself, before it passes on what follows."""
        try:
            held = self._take(data) if data else 0
        except Exception as error:
            # Whatever went wrong here, the application gets its bytes. The error itself is not
            # kept, since its traceback holds all that was decompressed.
            held, self._decompressor = 0, None
            cause = str(error) if isinstance(error, FormatError) else type(error).__name__
            self._note = f"{NOT_KEPT}: {cause}."
            self._body, self._chunks, self._framer = bytearray(), [], None
        if self._unread is not None and data:
            self._unread -= len(data)
            held = held or int(self._unread <= 0)
        passed, last = (data[:-held], data[-held:]) if held else (data, b"")
        if passed:
            yield passed
        if (last or not data) and self._saved_bytes != len(self._body):
            yield partial(self.finish, "closed")
        if last:
            yield last

    def takes_in_passing(self, data: bytes) -> bool:
        """Keep a chunk that cannot be the last, if it is one. Otherwise it is for `pieces`."""
        codec, body = self.step.codec, self._body
        if self._suspect or self._unread is not None or not (codec and self._is_plain):
            return False
        if len(body) > _LARGE or codec.may_be_last(body[-_LONGEST_MARK:] + data):
            return False
        self._take(data)
        return True

    @property
    def _is_large(self) -> bool:
        return len(self._body) + len(self.step.exchange.request_body) > _LARGE

    @property
    def would_block(self) -> bool:
        """Whether `finish` would take long, or wait for another that does."""
        if self._saved_bytes == len(self._body):
            return self._saving.locked()
        return self._is_large or bool(self._saving_large)

    def hear(self, message: SocketMessage) -> None:
        """Keep a socket's message, which is passed on only after this."""
        if self._note is None:
            try:
                self._take(message.to_bytes())
            except FormatError as error:
                self._note = f"The rest of the socket is not kept: {error}."
            # Each save writes the whole socket, so a long one is left to the snapshots.
            if len(self._body) <= _LONGEST_SAVED_BY_TURN and may_end_a_turn(message):
                self.save_so_far()

    def _take(self, data: bytes) -> int:
        """Keep a chunk, and say how many of its last bytes belong to the stream's last event."""
        if self._decompressor and (plain := self._decompressor.feed(data)):
            self._body += plain
            self._chunks.append((len(self._body), milliseconds_since(self._began)))
            if last := self._from_last_frame(len(plain)):
                return min(last, len(data)) if plain is data else len(data)
        return 0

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

    @property
    def progress(self) -> tuple[int | None, int] | None:
        """It changes when there is more to save, and is None once all is saved."""
        return (self._status, len(self._body)) if self._saved_bytes is None else None

    def save_so_far(self) -> None:
        with self._saving:
            if self._saved_bytes is None:
                self._save("open")

    def back_up(self, anew: bool) -> Backup | None:
        """From another thread: what has come since the last call, or with `anew` all, redacted."""
        with self._saving, suppress(Exception):  # `finish` will meet the same fault, and tell it.
            if self._saved_bytes is not None:
                return None
            uid = self.step.exchange.uid
            if not anew and self._vetting and (more := self._vetting.more(self._body)) is not None:
                return Backup(uid, None, more)
            asked = self._so_far(self._request(), "open")
            self._vetting = Vetting.of(self._redaction, asked)
            if self._vetting and (more := self._vetting.more(self._body)) is not None:
                return Backup(
                    uid, self._redaction.response(asked.replace(response_body=b"")).exchange, more
                )
            self._vetting = None
            return Backup(uid, self._redaction.response(asked).exchange, b"")
        return None

    def _request(self) -> Step:
        if self._redacted is None:
            self._redacted = self._redaction.request(self.step)
        return self._redacted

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
        if self._is_large:
            self._saving_large.add(self)
        try:
            _ = self._request().request  # Decoded here, so that each later save finds it done.
            step = self._redaction.response(self._so_far(self._request(), ending, note))
            # An open stream's decoded events would be most of the memory that it takes.
            self.saved = None if ending == "open" else step
            self._sink(step)
            self._vetting = self._vetting if ending == "open" else None
        except Exception as error:
            # The message might quote the traffic, so only its type is shown.
            log.error("An exchange was NOT recorded, because of %s.", type(error).__name__)
        finally:
            self._saving_large.discard(self)
