"""These readers find the turns of Responses and Realtime sockets, asked in Responses' JSON.

On a Responses socket, each lane (`stream_id`) is paired with its own answers. A warm-up (`generate:
false`) counts in tokens and cost but makes no run.
"""

from collections import defaultdict, deque

from tracer.model import jsonio
from tracer.model.jsonio import Json, JsonObject
from tracer.protocols.codec import Call
from tracer.protocols.openai_responses.stream import ENDINGS
from tracer.protocols.parts.fields import Fields, kind_of
from tracer.protocols.steps.socket_events import TURN_STARTS
from tracer.protocols.steps.sockets.reader import Reader, Turn
from tracer.protocols.wire.sockets import SocketMessage

_SESSION_FIELDS = ("model", "instructions", "tools", "tool_choice")


class Responses(Reader):
    """Each `response.create` holds a whole request. Those of one lane are answered in order."""

    def __init__(self, handshake: Call, name: str) -> None:
        super().__init__(handshake, name)
        self._lanes: defaultdict[str, deque[Turn]] = defaultdict(deque)
        self._warm_ups: dict[str, JsonObject] = {}

    def read(self, message: SocketMessage, event: JsonObject) -> None:
        kind, waiting = kind_of(event), self._lanes[kind_of(event, "stream_id")]
        if message.from_client and kind == TURN_STARTS:
            self.turns.append(Turn(self._request(event), message.at_ms or 0))
            waiting.append(self.turns[-1])
        elif waiting and not message.from_client:
            turn, answer = waiting[0], kind_of(event.get("response"), "id")
            turn.events.append(message)
            if answer and turn.request.get("generate") is False:
                self._warm_ups[answer] = turn.request
            if kind in (*ENDINGS, "error"):
                waiting.popleft().ended = True

    def _request(self, event: JsonObject) -> JsonObject:
        """Make a turn's request. A warm-up is no step, so the turn after it takes its input."""
        request = {key: value for key, value in event.items() if key != "type"} | {"stream": True}
        if warm_up := self._warm_ups.get(kind_of(event, "previous_response_id")):
            del request["previous_response_id"]
            held = {"previous_response_id": warm_up.get("previous_response_id")}
            return jsonio.merge(request, held) | {"input": _input(warm_up) + _input(event)}
        return request


def _input(request: JsonObject) -> list[Json]:
    text = kind_of(request, "input")
    return [{"role": "user", "content": text}] if text else Fields(request).items("input")


class Realtime(Reader):
    """The server holds the conversation, and may start a turn by itself when speech stops."""

    def __init__(self, handshake: Call, name: str) -> None:
        super().__init__(handshake, name)
        self._session: JsonObject = {"model": handshake.query.get("model")}
        self._items: list[Json] = []
        self._spoken: dict[str, JsonObject] = {}
        self._asked: tuple[JsonObject, float | None] | None = None
        self._by_id: dict[str, Turn] = {}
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
        elif kind == TURN_STARTS:
            self._asked = fields.object("response") or {}, message.at_ms
        elif kind.startswith("response.") and not message.from_client:
            named = kind_of(event, "response_id") or kind_of(event.get("response"), "id")
            self._answer(message, kind, named)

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
            self.turns.append(Turn(request, asked_at or 0))
            self._by_id[response_id] = self.turns[-1]
            self._items, self._asked, self._latest_id = [], None, response_id
        turn = self._by_id.get(response_id or self._latest_id or "")
        if turn and not kind.endswith("audio.delta"):
            turn.events.append(message)
            turn.ended = turn.ended or kind in ENDINGS

    def is_ready(self, turn: Turn) -> bool:
        """Say whether a turn is final. The user's transcript may come after the answer to it."""
        waiting = '{"type":"input_audio"}' in jsonio.dumps(turn.request["input"])
        return turn.ended and (turn is not self.turns[-1] or not waiting)


def _chosen(fields: JsonObject | None) -> JsonObject:
    return {key: value for key, value in (fields or {}).items() if key in _SESSION_FIELDS}
