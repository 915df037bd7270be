"""Each turn of a socket or a subscription becomes an exchange, so that turns link into runs."""

from collections.abc import Container
from itertools import accumulate

from tracer.model import jsonio
from tracer.protocols.steps.sockets.reader import Turn
from tracer.protocols.steps.step import Step
from tracer.protocols.wire.frames import sse
from tracer.protocols.wire.sockets import TURN


def turns_of(socket: Step, known: Container[str] = ()) -> list[Step]:
    """Return a socket's turns whose uids are not `known`: while it is open, only finished ones."""
    if (reader := socket.read_turns()) is None:
        return []
    return [
        _as_step(socket, uid, turn)
        for number, turn in enumerate(reader.turns, 1)
        if (uid := f"{socket.exchange.uid}-{number}") not in known
        if socket.exchange.ending != "open" or reader.is_ready(turn)
    ]


def _as_step(socket: Step, uid: str, turn: Turn) -> Step:
    frames = [sse(each.data.replace(b"\n", b" ").replace(b"\r", b" ")) for each in turn.events]
    times = [round(max(0, (message.at_ms or 0) - turn.began_ms), 1) for message in turn.events]
    cut = "broken" if socket.exchange.ending == "broken" and not turn.cancelled else "cancelled"
    return socket.replace(
        uid=uid,
        started_at=socket.exchange.started_at + turn.began_ms / 1000,
        method=TURN,
        request_body=jsonio.dump_bytes(turn.request),
        http_status=200,
        response_headers=[("content-type", "text/event-stream")],
        response_body=b"".join(frames),
        chunks=list(zip(accumulate(map(len, frames)), times, strict=True)) if any(times) else [],
        duration_ms=max(times, default=0) or None,
        ending="closed" if turn.ended and not turn.cancelled else cut,
    )
