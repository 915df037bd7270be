"""A relay passes an HTTP response or a socket on, and holds its end back until it is saved."""

from collections.abc import Callable, Iterator
from functools import partial

from tracer.errors import FormatError
from tracer.model.compression import Decompressor
from tracer.model.events import Event
from tracer.model.exchange import (
    DOWNLOAD,
    LARGEST_OUTSIDE,
    NOT_KEPT,
    TOO_LARGE,
    Headers,
    header,
    milliseconds_since,
)
from tracer.protocols.codec import StreamDecoder
from tracer.protocols.headers import TRAILER
from tracer.protocols.steps.sockets import may_end_a_turn
from tracer.protocols.steps.step import Step
from tracer.protocols.wire import eventstream
from tracer.protocols.wire.framers import SNIFF_BYTES
from tracer.protocols.wire.frames import Framer
from tracer.protocols.wire.sockets import SocketMessage
from tracer.redaction.redactor import Redactor
from tracer.store.live.capture import Capture, Sink

_LONGEST_MARK = 64
_LONGEST_SAVED_BY_TURN = 2 * 1024 * 1024


class Relay(Capture):
    """A relay finds where an answer ends. It never changes a byte, and raises for none."""

    def __init__(self, step: Step, redactor: Redactor, sink: Sink, capped: bool = False) -> None:
        """Start a relay. If it is `capped`, an answer past `LARGEST_OUTSIDE` is not kept."""
        super().__init__(step, redactor, sink)
        self._capped = capped
        self._decompressor: Decompressor | None = None
        self._unread: int | None = None
        self._framer: Framer | None = None
        self._fed = self._framed = 0
        self._suspect = self._is_plain = False
        self._decoding: tuple[Framer, StreamDecoder] | None = None
        self._decoded = 0

    def begin(self, status: int, headers: Headers) -> None:
        self.status, self._headers = status, headers
        # In binary frames the marks may be encoded, so those are always framed.
        self._suspect = eventstream.CONTENT_TYPE in (header(headers, "content-type") or "")
        self._is_plain = not header(headers, "content-encoding")
        length = header(headers, "content-length") or ""
        self._unread = int(length) if length.isdecimal() and status != 101 else None
        try:
            self._decompressor = Decompressor(header(headers, "content-encoding"))
        except FormatError as error:
            self._note = f"{NOT_KEPT}: {error}."

    def trail(self, trailers: Headers) -> None:
        self._headers = [*self._headers, *((TRAILER + n.lower(), value) for n, value in trailers)]

    def relay(self, data: bytes) -> Iterator[bytes]:
        """Pass a chunk on. The end of an answer is held until the exchange is safe on disk."""
        for piece in self.pieces(data):
            if isinstance(piece, bytes):
                yield piece
            else:
                piece()

    def pieces(self, data: bytes) -> Iterator[bytes | Callable[[], None]]:
        """Yield a chunk's bytes, and any save that the caller must run before passing on more."""
        try:
            held = self._take(data) if data else 0
        except Exception as error:
            # Whatever went wrong here, the application gets its bytes. The error itself is not
            # kept, since its traceback holds all that was decompressed.
            held, self._decompressor = 0, None
            cause = str(error) if isinstance(error, FormatError) else type(error).__name__
            is_a_download = cause == TOO_LARGE and self.step.is_read
            self._note = DOWNLOAD if is_a_download else f"{NOT_KEPT}: {cause}."
            self._body, self._chunks, self._framer = bytearray(), [], None
        if self._unread is not None and data:
            self._unread -= len(data)
            held = held or int(self._unread <= 0)
        passed, last = (data[:-held], data[-held:]) if held else (data, b"")
        if passed:
            yield passed
        if (last or not data) and (self.is_open or self._has_more):
            self._body = bytes(self._body)  # The saved step then needs no copy of its own.
            yield partial(self.finish, "closed")
        if last:
            yield last

    def takes_in_passing(self, data: bytes) -> bool:
        """Keep a chunk that cannot be the last, and say if so. Any other must go to `pieces`."""
        codec, body = self.step.codec, self._body
        if self._suspect or self._unread is not None or not (codec and self._is_plain):
            return False
        if codec.may_be_last(body[-_LONGEST_MARK:] + data):
            return False
        self._take(data)
        return True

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
            if self._capped and len(self._body) + len(plain) > LARGEST_OUTSIDE:
                raise FormatError(TOO_LARGE)
            self._body += plain
            self._chunks.append((len(self._body), milliseconds_since(self.began)))
            if last := self._from_last_frame(len(plain)):
                return min(last, len(data)) if plain is data else len(data)
        return 0

    def _from_last_frame(self, arrived: int) -> int:
        """Count the bytes from the start of the last event on, or return 0 if it has not come."""
        codec, body = self.step.codec, self._body
        if codec is None:
            return 0
        # Most chunks cannot be the last, and are passed on without being framed.
        recent = max(0, len(body) - arrived - _LONGEST_MARK)
        if not self._suspect:
            marks = (body.find(mark, recent) for mark in codec.last_frame_marks)
            recent = min((at for at in marks if at >= 0), default=-1)
            self._suspect = recent >= 0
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
        """Return the events since the last call, unredacted. Unstreamed ones come at the end."""
        may_begin = self._decoding is None and len(self._body) >= SNIFF_BYTES
        if may_begin and self.step.codec and (framer := self._start(self.step).framer()):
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
