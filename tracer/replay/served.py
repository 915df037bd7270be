"""This module describes a replayed exchange, for the code that keeps one."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from tracer.matching.entries import Entry
from tracer.protocols.edits.responses import with_response_of
from tracer.protocols.steps.step import Step
from tracer.replay.sockets.player import SocketReplay


@dataclass(eq=False)
class Served:
    """A served exchange holds the client's own request, which is not yet redacted."""

    incoming: Step
    answer: Step
    sound: Step
    """This is the answer as it was before any fault."""
    entry: Entry | None
    how: str
    """This says how the answer was served, as the X-Tracer-Replay header does."""
    socket: SocketReplay | None = None
    sent_at: Mapping[Entry, float] = field(default_factory=dict)
    """This says when each entry's answer went out."""

    def so_far(self) -> "Served | None":
        """Return the exchange so far, as a socket may drift or end early. One gone live is None."""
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
        """Return the request with the answer that it got."""
        return with_response_of(self.incoming, self.answer)

    def as_instant(self) -> Step:
        """Return the step as an instant one, marked as replayed so that it costs nothing."""
        exchange = self.incoming.exchange
        origin = self.entry.step.exchange.uid if self.entry else None
        return self.step.replace(
            uid=uuid.uuid4().hex if origin == exchange.uid else exchange.uid,
            chunks=[],
            duration_ms=None,
            replayed=self.how if self.answer is self.sound else "fault",
            origin=origin,
        )
