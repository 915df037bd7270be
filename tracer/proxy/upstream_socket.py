"""Tracer opens a WebSocket of its own to the upstream when a replayed socket goes live."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

from websockets import ConnectionClosed, WebSocketException
from websockets.asyncio.client import ClientConnection, connect

from tracer.errors import TracerError
from tracer.model.jsonio import MAX_BODY_BYTES
from tracer.network import trust_for
from tracer.protocols.steps.step import Step
from tracer.protocols.wire.sockets import SocketMessage
from tracer.proxy.corporate import CorporateProxy
from tracer.replay.sockets.peers import Peer

_OF_THE_HANDSHAKE = ("connection", "upgrade", "sec-websocket-", "x-tracer-")


class _Upstream:
    def __init__(self, connection: ClientConnection) -> None:
        self._connection = connection

    async def receive(self) -> SocketMessage:
        try:
            said = await self._connection.recv()
        except ConnectionClosed:
            ending = f"{self._connection.close_code} {self._connection.close_reason or ''}"
            return SocketMessage(False, "c", ending.strip().encode())
        if isinstance(said, str):
            return SocketMessage(False, "t", said.encode())
        return SocketMessage(False, "b", said)

    async def send(self, message: SocketMessage) -> None:
        with suppress(ConnectionClosed):  # `receive` tells of that.
            await self._connection.send(message.data, text=message.kind == "t")


@asynccontextmanager
async def dial(corporate: CorporateProxy, handshake: Step) -> AsyncIterator[Peer]:
    url, headers = urlsplit(handshake.exchange.url), handshake.exchange.request_headers
    secure = url.scheme == "https"
    offered = ",".join(value for name, value in headers if name.lower() == "sec-websocket-protocol")
    kept = [pair for pair in headers if not pair[0].lower().startswith(_OF_THE_HANDSHAKE)]
    proxy = corporate.for_url(handshake.exchange.url)
    to_the_proxy: dict[str, Any] = {"proxy_ssl": roots} if (roots := trust_for(proxy)) else {}
    try:
        connection = await connect(
            url._replace(scheme="wss" if secure else "ws").geturl(),
            additional_headers=kept,
            subprotocols=offered.replace(",", " ").split() or None,  # type: ignore[arg-type]
            user_agent_header=None,
            proxy=proxy,
            ssl=trust_for(handshake.exchange.url),
            **to_the_proxy,
            max_size=MAX_BODY_BYTES,
            ping_interval=None,
        )
    except (OSError, WebSocketException) as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"status {status}" if status else type(error).__name__
        raise TracerError(f"the upstream did not accept the socket: {cause}") from None
    async with connection:
        yield _Upstream(connection)
