"""A GraphQL client on a socket names each operation anew, and pings by the clock."""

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
    """This class lists the ids of one client's operations, and knows each by its place."""

    def __init__(self) -> None:
        self.ids: list[Json] = []

    def place_of(self, event: JsonObject) -> int | None:
        """Return the place of the latest operation with the event's id, as ids may be reused."""
        places = (n for n in reversed(range(len(self.ids))) if self.ids[n] == event.get("id"))
        return next(places, None)

    def numbered(self, message: SocketMessage) -> SocketMessage:
        """Take the next message, and return it with its operation's place instead of the id."""
        event = event_of(message)
        if message.from_client and kind_of(event) in SUBSCRIBES and "id" in event:
            self.ids.append(event["id"])
        place = self.place_of(event)
        return message if place is None else _with_id(message, event, place)

    def is_a_farewell(self, message: SocketMessage) -> bool:
        """Say whether a message ends an operation. A client may skip it if the server is first."""
        event = event_of(message)
        return kind_of(event) in COMPLETES and self.place_of(event) is not None

    def renamed(self, message: SocketMessage, recorded: "Operations") -> SocketMessage:
        """Return a recorded server message with the id that this client gave its operation."""
        place = recorded.place_of(event := event_of(message))
        if place is None or place >= len(self.ids) or self.ids[place] == event["id"]:
            return message
        return _with_id(message, event, self.ids[place])


def _with_id(message: SocketMessage, event: JsonObject, name: Json) -> SocketMessage:
    return message._replace(data=jsonio.dump_bytes(event | {"id": name}))
