"""The turns of a WebSocket, each as an exchange of its own, so that they link into runs.

A turn's request is what the client had said by then, in the JSON of the Responses API. Its response
is the server's events of that turn.
"""

from dataclasses import dataclass, field
from itertools import accumulate, takewhile

from tracer.model import jsonio
from tracer.model.jsonio import Json, JsonObject
from tracer.protocols.decoding.socket_events import has_turns
from tracer.protocols.decoding.step import Step
from tracer.protocols.framing.frames import sse
from tracer.protocols.framing.sockets import TURN, SocketMessage
from tracer.protocols.parts.fields import Fields, kind_of

_ENDINGS = ("response.done", "response.completed", "response.incomplete", "response.failed")
_SESSION_FIELDS = ("model", "instructions", "tools", "tool_choice")


@dataclass
class _Turn:
    request: JsonObject
    began_ms: float
    events: list[SocketMessage] = field(default_factory=list)
    ended: bool = False


class _Responses:
    """Each `response.create` holds a whole request, and the server answers them in order."""

    def __init__(self) -> None:
        self.turns: list[_Turn] = []

    def read(self, message: SocketMessage, event: JsonObject) -> None:
        kind = kind_of(event)
        if message.from_client and kind == "response.create":
            request = {key: value for key, value in event.items() if key != "type"}
            self.turns.append(_Turn({**request, "stream": True}, message.at_ms or 0))
        elif not message.from_client and (
            turn := next((t for t in self.turns if not t.ended), None)
        ):
            turn.events.append(message)
            turn.ended = kind in (*_ENDINGS, "error")

    def is_ready(self, turn: _Turn) -> bool:
        return turn.ended


class _Realtime(_Responses):
    """The server holds the conversation, and may start a turn by itself when speech stops."""

    def __init__(self, model: str | None) -> None:
        super().__init__()
        self._session: JsonObject = {"model": model}
        self._items: list[Json] = []
        self._spoken: dict[str, JsonObject] = {}
        self._asked: tuple[JsonObject, float | None] | None = None
        self._by_id: dict[str, _Turn] = {}
        self._latest_id: str | None = None

    def read(self, message: SocketMessage, event: JsonObject) -> None:
        kind, fields = kind_of(event), Fields(event)
        if kind in ("session.update", "session.created", "session.updated"):
            self._session = jsonio.merge(self._session, _chosen(fields.object("session")))
        elif kind == "conversation.item.create":
            self._items.append(fields.take("item"))
        elif kind == "input_audio_buffer.committed":
            self._speech(kind_of(event, "item_id"))
        elif kind == "conversation.item.input_audio_transcription.completed":
            self._speech(kind_of(event, "item_id"))["transcript"] = kind_of(event, "transcript")
        elif kind == "response.create":
            self._asked = fields.object("response") or {}, message.at_ms
        elif kind.startswith("response.") and not message.from_client:
            self._answer(
                message, kind, kind_of(event, "response_id") or kind_of(event.get("response"), "id")
            )

    def _speech(self, item_id: str) -> JsonObject:
        if item_id not in self._spoken:
            self._spoken[item_id] = {"type": "input_audio"}
            self._items.append({"role": "user", "content": [self._spoken[item_id]]})
        return self._spoken[item_id]

    def _answer(self, message: SocketMessage, kind: str, response_id: str) -> None:
        if kind == "response.created":
            own, asked_at = self._asked or ({}, message.at_ms)
            held = {"input": self._items, "previous_response_id": self._latest_id, "stream": True}
            request = jsonio.merge(self._session, held | _chosen(own))
            self.turns.append(_Turn(request, asked_at or 0))
            self._by_id[response_id] = self.turns[-1]
            self._items, self._asked, self._latest_id = [], None, response_id
        turn = self._by_id.get(response_id or self._latest_id or "")
        if turn and not kind.endswith("audio.delta"):
            turn.events.append(message)
            turn.ended = turn.ended or kind in _ENDINGS

    def is_ready(self, turn: _Turn) -> bool:
        """The transcript of what the user said may come after the answer to it."""
        waiting = '{"type":"input_audio"}' in jsonio.dumps(turn.request["input"])
        return turn.ended and (turn is not self.turns[-1] or not waiting)


def _chosen(fields: JsonObject | None) -> JsonObject:
    return {key: value for key, value in (fields or {}).items() if key in _SESSION_FIELDS}


def may_end_a_turn(message: SocketMessage) -> bool:
    return not message.from_client and any(
        f'"{kind}"'.encode() in message.data for kind in _ENDINGS
    )


def turns_of(socket: Step) -> list[Step]:
    """The turns of a Responses or Realtime socket. While it is open, only the finished ones."""
    path, exchange = socket.call.path, socket.exchange
    if not (socket.is_socket and has_turns(path)):
        return []
    reader = (
        _Realtime(socket.call.query.get("model")) if path.endswith("/realtime") else _Responses()
    )
    for message in map(SocketMessage.of, socket.frames):
        if message.kind == "t" and isinstance(event := jsonio.loads_or_none(message.data), dict):
            reader.read(message, event)
    shown = takewhile(lambda turn: exchange.ending != "open" or reader.is_ready(turn), reader.turns)
    return [_as_step(socket, number, turn) for number, turn in enumerate(shown, 1)]


def _as_step(socket: Step, number: int, turn: _Turn) -> Step:
    frames = [
        sse(message.data.replace(b"\n", b" ").replace(b"\r", b" ")) for message in turn.events
    ]
    times = [round(max(0, (message.at_ms or 0) - turn.began_ms), 1) for message in turn.events]
    cut = "broken" if socket.exchange.ending == "broken" else "cancelled"
    return socket.replace(
        uid=f"{socket.exchange.uid}-{number}",
        started_at=socket.exchange.started_at + turn.began_ms / 1000,
        method=TURN,
        request_body=jsonio.dump_bytes(turn.request),
        http_status=200,
        response_headers=[("content-type", "text/event-stream")],
        response_body=b"".join(frames),
        chunks=list(zip(accumulate(map(len, frames)), times, strict=True)) if any(times) else [],
        duration_ms=max(times, default=0) or None,
        ending="closed" if turn.ended else cut,
    )
