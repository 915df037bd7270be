"""A replayed exchange, for those who keep one."""

import uuid
from dataclasses import dataclass, replace

from tracer.matching.library import Entry
from tracer.protocols.edits.responses import with_response_of
from tracer.protocols.steps.step import Step
from tracer.replay.sockets.player import SocketReplay


@dataclass(eq=False)
class Served:
    """The request in here is the client's own, and is not yet redacted."""

    incoming: Step
    answer: Step
    sound: Step
    """The answer before any fault."""
    entry: Entry | None
    how: str
    """As in the X-Tracer-Replay header."""
    socket: SocketReplay | None = None

    def so_far(self) -> "Served | None":
        """A socket may yet drift, end early, or go live and so be a replay no more."""
        if self.socket is None:
            return self
        script = self.socket.script
        if self.socket.went_live:
            return None
        if self.how == "exact" and script.is_as_recorded:
            return replace(self, answer=script.entry.step, entry=script.entry)
        played = script.transcript(script.entry.step)
        return Served(self.incoming, played, played, script.entry, "tolerated")

    @property
    def step(self) -> Step:
        """The request with the answer that it got."""
        return with_response_of(self.incoming, self.answer)

    def as_instant(self) -> Step:
        """With the times that it took here, and marked as replayed, so that it costs nothing."""
        exchange = self.incoming.exchange
        origin = self.entry.step.exchange.uid if self.entry else None
        return self.step.replace(
            uid=uuid.uuid4().hex if origin == exchange.uid else exchange.uid,
            chunks=[],
            duration_ms=None,
            replayed=self.how if self.answer is self.sound else "fault",
            origin=origin,
        )
