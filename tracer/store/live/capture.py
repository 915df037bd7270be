"""A capture holds the copy of one live exchange, from its request to its end."""

import logging
import threading
import time
from collections.abc import Callable

from tracer.model.exchange import Ending, Headers, milliseconds_since
from tracer.protocols.steps.step import Step
from tracer.redaction.redactor import Redaction, Redactor

log = logging.getLogger(__name__)

_LARGE = 512 * 1024
"""Saving an exchange of more bytes takes long enough for another client to notice."""

type Sink = Callable[[Step], None]
"""A sink takes a redacted step. It may get the same exchange again, with more of its response."""


class Capture:
    """A capture gives the sink redacted copies of an exchange as that grows. It never raises.

    Whoever relays the exchange calls `finish` before the client can have its end.
    """

    def __init__(self, step: Step, redactor: Redactor, sink: Sink) -> None:
        self.step, self.began = step, time.monotonic()
        self.status: int | None = None
        self.saved: Step | None = None
        """This is the step that the sink was given when the exchange ended."""
        self.is_open = True
        self.was_saved_open = False
        self.redaction, self._sink = Redaction(redactor), sink
        self._redacted: Step | None = None
        self._headers: Headers = []
        self._body: bytes | bytearray = bytearray()
        self._chunks: list[tuple[int, float]] = []
        self._note = step.exchange.note
        self._saving = threading.Lock()
        self._saved_at: tuple[int | None, int, int] | None = None

    @property
    def _extent(self) -> tuple[int | None, int, int]:
        return self.status, len(self._headers), len(self._body)

    @property
    def _has_more(self) -> bool:
        return self._saved_at != self._extent

    @property
    def would_block(self) -> bool:
        """Say whether `finish` would take long, or wait for a save in another thread."""
        is_large = len(self._body) + len(self.step.exchange.request) > _LARGE
        return self._saving.locked() or (is_large and (self.is_open or self._has_more))

    def save_so_far(self) -> None:
        with self._saving:
            if self.is_open and self._has_more:
                self._save("open")
                self.was_saved_open = True

    def finish(self, ending: Ending, note: str | None = None) -> None:
        """Save the exchange as ended. A later call saves it again only if more has arrived."""
        with self._saving:
            if self.is_open or self._has_more:
                self._save(ending if self.is_open else "closed", note)
                self.is_open = False

    def _start(self, asked: Step) -> Step:
        """Return the step with enough of its response to tell how that is framed."""
        head = bytes(self._body[:4096])
        return asked.replace(
            http_status=self.status, response_headers=self._headers, response_body=head
        )

    def _so_far(self, asked: Step, ending: Ending, note: str | None = None) -> Step:
        # Nothing is kept of half an answer that has no frames, so a large one is not copied.
        is_wanted = ending != "open" or len(self._body) <= _LARGE or self._start(asked).streamed
        return asked.replace(
            http_status=self.status,
            response_headers=self._headers,
            response_body=bytes(self._body) if is_wanted else b"",
            chunks=list(self._chunks),
            duration_ms=milliseconds_since(self.began),
            ending=ending,
            note=self._note or note,
        )

    def _save(self, ending: Ending, note: str | None = None) -> None:
        self._saved_at = self._extent
        try:
            if self._redacted is None:
                self._redacted = self.redaction.request(self.step)
                _ = self._redacted.request  # It is decoded here, so that each save finds it done.
            step = self.redaction.response(self._so_far(self._redacted, ending, note))
            # An open stream's decoded events would be most of the memory that it takes.
            self.saved = None if ending == "open" else step
            self._sink(step)
        except Exception as error:
            # The message might quote the traffic, so only its type is shown.
            log.error("An exchange was NOT recorded, because of %s.", type(error).__name__)
