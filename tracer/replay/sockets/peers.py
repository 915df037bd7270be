"""These interfaces describe the ends of a WebSocket, as a replay sees them."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import Protocol

from tracer.protocols.steps.step import Step
from tracer.protocols.wire.sockets import SocketMessage


class Peer(Protocol):
    """A peer is one end of a socket."""

    async def receive(self) -> SocketMessage:
        """Return the peer's next message. The last is a close."""

    async def send(self, message: SocketMessage) -> None: ...


type Hear = Callable[[SocketMessage], None]
type CaptureSocket = Callable[[Step], AbstractContextManager[Hear]]
"""Such a function takes a handshake, and records the socket that it is then told of."""
type Connect = Callable[[Step], AbstractAsyncContextManager[Peer]]
"""Such a function sends a handshake upstream, or raises `TracerError`."""


class Speaker(Protocol):
    """A speaker says Tracer's part on a socket that Tracer has accepted."""

    subprotocol: str | None

    async def play(self, client: Peer, connect: Connect | None) -> None: ...
