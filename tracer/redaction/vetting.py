"""Telling, at little cost, that more of a stream holds no secret and no start of one."""

from tracer.model.events import PartDelta, PartStart
from tracer.model.fold import STREAMED_FIELD
from tracer.protocols.codec import StreamDecoder
from tracer.protocols.decoding.step import Step
from tracer.protocols.framing.frames import Framer
from tracer.protocols.framing.sniffing import SNIFF_BYTES
from tracer.redaction.redactor import Redaction

_TAIL = 48
"""Of a text that ended in no start of a secret, no more than this can become one."""


class Vetting:
    def __init__(self, redaction: Redaction, framer: Framer, decoder: StreamDecoder) -> None:
        self._redaction, self._framer, self._decoder = redaction, framer, decoder
        self._tails: dict[tuple[int, int], str] = {}
        self._read = 0

    @classmethod
    def of(cls, redaction: Redaction, step: Step) -> "Vetting | None":
        begun = len(step.exchange.response_body) >= SNIFF_BYTES and not step.is_socket
        if not (step.codec and begun and (framer := step.framer())):
            return None
        return cls(redaction, framer, step.codec.stream_decoder())

    def more(self, body: bytearray) -> bytes | None:
        """The whole frames that are new in `body`, or None if they need a real redaction."""
        new = bytes(body[self._read :])
        self._read += len(new)
        frames = self._framer.feed(new)
        texts: dict[tuple[int, int], str] = {}
        for event in (event for frame in frames for event in self._decoder.feed(frame)):
            if isinstance(event, PartStart):
                text = getattr(event.part, STREAMED_FIELD.get(type(event.part), ""), "")
            elif isinstance(event, PartDelta):
                text = event.text
            elif event.type == "error":
                return None  # Shorter secrets are masked in an error.
            else:
                continue
            part = event.choice, event.index
            texts[part] = texts.get(part, self._tails.get(part, "")) + text
        raw = b"".join(frame.raw for frame in frames)
        self._tails |= {part: text[-_TAIL:] for part, text in texts.items()}
        return None if self._redaction.may_hide_a_start(raw, [*texts.values()]) else raw
