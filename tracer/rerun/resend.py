"""Sending one recorded request again."""

import logging
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from tracer.errors import TracerError
from tracer.model import jsonio
from tracer.model.events import Event
from tracer.model.exchange import Ending, Exchange, milliseconds_since
from tracer.model.jsonio import JsonObject
from tracer.protocols.codec import StreamDecoder
from tracer.protocols.decoding.step import Step
from tracer.protocols.framing.frames import Frame, Framer
from tracer.protocols.framing.sniffing import SNIFF_BYTES
from tracer.redaction.redactor import PLACEHOLDER, Redactor
from tracer.rerun.variant import variant_of
from tracer.settings import database_path, load_settings
from tracer.store.refs import resolve
from tracer.store.store import open_writer
from tracer.store.writer import SessionRow

log = logging.getLogger(__name__)


_TIMEOUT = httpx.Timeout(None, connect=30)


def resend(
    exchange: str,
    *,
    db: str | Path | None = None,
    model: str | None = None,
    upstream: str | None = None,
    protocol: str | None = None,
    edit: Callable[[JsonObject], JsonObject] | None = None,
) -> Iterator[Event]:
    """Send a recorded request, such as `"e12"`, again, and yield its answer's events as they come.

    `upstream` is a URL or a provider's name. `edit` is given the body that is about to be sent, and
    returns the one to send. The answer is stored as a variant beside the original.
    """
    settings = load_settings()
    with open_writer(database_path(db)) as writer:
        ref = resolve(writer.db, exchange)
        original = Step(writer.wire.read(ref.id)) if ref.kind == "exchange" else None
        if not (original and original.request and original.exchange.method == "POST"):
            raise TracerError(
                f"{exchange} is not one model call over HTTP. Name a step, such as e12."
            )
        url, body, headers = variant_of(writer, ref.id, settings, model, upstream, protocol)
        raw = jsonio.dump_bytes(edit(body) if edit else body)
        if PLACEHOLDER.search(raw.decode()):
            log.warning("The request holds masked values, which are sent as their placeholders.")
        sent = Exchange(
            started_at=time.time(),
            url=url,
            request_headers=list(headers.items()),
            request_body=raw,
            origin=original.exchange.uid,
        )
        query = "select s.* from sessions s join exchanges e on e.session_id = s.id where e.id = ?"
        session = SessionRow.model_validate(writer.db.row(query, ref.id))

        def store(step: Step) -> None:
            with writer.transaction():
                writer.save(session, Redactor(settings).redact(step))

        yield from _send(Step(sent), store)


class _Listener:
    """Decodes an answer while it arrives, if it is a stream."""

    def __init__(self, begun: Step) -> None:
        self.begun = begun
        self.body = bytearray()
        self.chunks: list[tuple[int, float]] = []
        self._stream: tuple[Framer, StreamDecoder] | None = None

    def hear(self, piece: bytes, at_ms: float) -> list[Event]:
        unsniffed = len(self.body) < SNIFF_BYTES
        self.body += piece
        self.chunks.append((len(self.body), at_ms))
        if unsniffed and len(self.body) >= SNIFF_BYTES and self.begun.codec:
            piece = bytes(self.body)
            if framer := self.begun.replace(response_body=piece).framer():
                self._stream = framer, self.begun.codec.stream_decoder()
        return self._decode(self._stream[0].feed(piece)) if self._stream else []

    def rest(self, whole: Step) -> list[Event]:
        """The events that `hear` has not given."""
        if self._stream is None:
            return whole.events
        return self._decode(self._stream[0].close()) + self._stream[1].close()

    def _decode(self, frames: list[Frame]) -> list[Event]:
        assert self._stream
        for frame in frames:
            frame.at_ms = self.chunks[-1][1]
        return [event for frame in frames for event in self._stream[1].feed(frame)]


def _send(asked: Step, store: Callable[[Step], None]) -> Iterator[Event]:
    sent, listener, began = asked.exchange, _Listener(asked), time.monotonic()
    ending: Ending = "cancelled"
    note = None
    try:
        with httpx.stream(
            "POST",
            sent.url,
            headers=sent.request_headers,
            content=sent.request_body,
            timeout=_TIMEOUT,
        ) as live:
            headers = live.headers.multi_items()
            listener.begun = asked.replace(http_status=live.status_code, response_headers=headers)
            for piece in live.iter_bytes():
                yield from listener.hear(piece, milliseconds_since(began))
        ending = "closed"
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        ending, note = "broken", f"{type(error).__name__}: {error}"
        host = urlsplit(sent.url).hostname
        raise TracerError(f"The request to {host} failed with {note}") from None
    finally:
        step = listener.begun.replace(
            response_body=bytes(listener.body),
            chunks=listener.chunks,
            duration_ms=milliseconds_since(began),
            ending=ending,
            note=note,
        )
        store(step)
    yield from listener.rest(step)
