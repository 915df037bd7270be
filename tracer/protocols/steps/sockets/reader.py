"""A reader finds the turns among a socket's messages."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from tracer.model import jsonio
from tracer.model.jsonio import JsonObject
from tracer.protocols.codec import Call
from tracer.protocols.wire.sockets import SocketMessage


@dataclass
class Turn:
    request: JsonObject
    """The request is what the client had said by then, as the protocol's codec takes it."""
    began_ms: float
    events: list[SocketMessage] = field(default_factory=list)
    ended: bool = False
    cancelled: bool = False
    """The client ended the turn, and went on with the socket."""


def holding(message: SocketMessage, event: JsonObject) -> SocketMessage:
    return message._replace(data=jsonio.dump_bytes(event))


class Reader(ABC):
    """A reader is given each message of one socket that holds a JSON object."""

    def __init__(self, handshake: Call, name: str) -> None:
        self.name = name
        self.turns: list[Turn] = []

    @abstractmethod
    def read(self, message: SocketMessage, event: JsonObject) -> None: ...

    def end(self, last: SocketMessage) -> None:  # noqa: B027
        """Take note of the last message so far, which may be a close."""

    def is_ready(self, turn: Turn) -> bool:
        """Say whether nothing that the socket says later will change this turn."""
        return turn.ended
