"""GraphQL over a socket: its client names each operation anew, and pings by the clock."""

from tracer.model import jsonio
from tracer.model.exchange import header
from tracer.model.jsonio import Json, JsonObject
from tracer.protocols.parts.fields import kind_of
from tracer.protocols.steps.socket_events import event_of
from tracer.protocols.steps.sockets.graphql import COMPLETES, SUBSCRIBES
from tracer.protocols.steps.step import Step
from tracer.protocols.wire.sockets import SocketMessage

_SUBPROTOCOLS = ("graphql-transport-ws", "graphql-ws")


def speaks_graphql(socket: Step) -> bool:
    return header(socket.exchange.response_headers, "sec-websocket-protocol") in _SUBPROTOCOLS


def is_heartbeat(message: SocketMessage) -> bool:
    return kind_of(event_of(message)) in ("ping", "pong")


def pong_for(message: SocketMessage) -> list[SocketMessage]:
    event = event_of(message)
    pong = SocketMessage(False, "t", jsonio.dump_bytes(event | {"type": "pong"}))
    return [pong] if kind_of(event) == "ping" else []


class Operations:
    """The ids of one client's operations. An operation is known by its place among them."""

    def __init__(self) -> None:
        self.ids: list[Json] = []

    def place_of(self, event: JsonObject) -> int | None:
        """An id may be used again once its operation is over, so the latest has it."""
        places = (n for n in reversed(range(len(self.ids))) if self.ids[n] == event.get("id"))
        return next(places, None)

    def numbered(self, message: SocketMessage) -> SocketMessage:
        """The next message, with its operation's place for an id."""
        event = event_of(message)
        if message.from_client and kind_of(event) in SUBSCRIBES and "id" in event:
            self.ids.append(event["id"])
        place = self.place_of(event)
        return message if place is None else _with_id(message, event, place)

    def is_a_farewell(self, message: SocketMessage) -> bool:
        """Whether a client sends one may depend on whether the server's came first."""
        event = event_of(message)
        return kind_of(event) in COMPLETES and self.place_of(event) is not None

    def renamed(self, message: SocketMessage, recorded: "Operations") -> SocketMessage:
        """A recorded message of the server, with the id that this client gave its operation."""
        place = recorded.place_of(event := event_of(message))
        if place is None or place >= len(self.ids) or self.ids[place] == event["id"]:
            return message
        return _with_id(message, event, self.ids[place])


def _with_id(message: SocketMessage, event: JsonObject, name: Json) -> SocketMessage:
    return message._replace(data=jsonio.dump_bytes(event | {"id": name}))
