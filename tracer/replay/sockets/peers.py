"""The ends of a WebSocket, as a replay sees them."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import Protocol

from tracer.protocols.steps.step import Step
from tracer.protocols.wire.sockets import SocketMessage


class Peer(Protocol):
    """One end of a socket."""

    async def receive(self) -> SocketMessage:
        """Its next message. The last is a close."""

    async def send(self, message: SocketMessage) -> None: ...


type Hear = Callable[[SocketMessage], None]
type CaptureSocket = Callable[[Step], AbstractContextManager[Hear]]
"""Takes a handshake, and records the socket that it is then told of."""
type Connect = Callable[[Step], AbstractAsyncContextManager[Peer]]
"""Sends a handshake upstream, or raises `TracerError`."""


class Speaker(Protocol):
    """What Tracer says on a socket that it has accepted."""

    subprotocol: str | None

    async def play(self, client: Peer, connect: Connect | None) -> None: ...
