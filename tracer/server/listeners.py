"""This module runs servers beside the main thread, which is left to a wrapped command or a test."""

import asyncio
import os
import socket
import sys
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import (
    AbstractAsyncContextManager,
    asynccontextmanager,
    closing,
    contextmanager,
    suppress,
)
from typing import Any, cast

from tracer import open_files
from tracer.errors import TracerError
from tracer.model.jsonio import MAX_BODY_BYTES

type TakeOver = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]

_NOT_HTTP1 = (b"PRI * HTTP/2", b"\x16\x03")


def cannot_listen(host: str, port: int, error: BaseException | None) -> TracerError:
    cause = getattr(error, "errno", None)
    said = os.strerror(cause) if cause and cause > 0 else getattr(error, "strerror", error)
    return TracerError(
        f"Cannot listen on {host}:{port}: {said}. Choose another with --port or --host."
    )


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        bound = socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, TypeError) as error:
        raise cannot_listen(host, port, error) from None
    # Not every event loop sets this, and without it small events wait 40 ms for an acknowledgement.
    bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return bound


def address(host: str, port: int) -> str:
    """Return the URL at which a client on this machine finds a server that is bound to `host`."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


async def pour(
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
    edit_head: Callable[[bytes], bytes] | None = None,
) -> None:
    """Copy one direction of a connection until either side ends it, and then close the writer."""
    with closing(writer), suppress(OSError, RuntimeError, EOFError, asyncio.LimitOverrunError):
        if edit_head:
            writer.write(edit_head(await reader.readuntil(b"\r\n\r\n")))
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()


def _websocket_protocol(**connection: Any) -> Any:
    """Load the WebSocket protocol only for a socket, as it is a twentieth of a replay's start."""
    from uvicorn.protocols.websockets.wsproto_impl import WSProtocol

    return WSProtocol(**connection)


def _handing_over(others: TakeOver) -> type[asyncio.Protocol]:
    from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

    class Protocol(HttpToolsProtocol):
        _is_new = True

        def data_received(self, data: bytes) -> None:
            is_new, self._is_new = self._is_new, False
            if not (is_new and data.startswith(_NOT_HTTP1)):
                return super().data_received(data)
            self.connections.discard(self)
            streams = asyncio.StreamReaderProtocol(reader := asyncio.StreamReader(), others)
            self.transport.set_protocol(streams)
            streams.connection_made(self.transport)
            return reader.feed_data(data)

    return Protocol


@asynccontextmanager
async def serve_app(
    app: Any, host: str = "127.0.0.1", port: int = 0, others: TakeOver | None = None
) -> AsyncIterator[int]:
    """Serve an ASGI application, and give its port. `others` gets each client of HTTP/2 or TLS."""
    import uvicorn  # The proxy starts without it.

    config = uvicorn.Config(
        app,
        interface="asgi3",
        http=_handing_over(others) if others else "auto",
        lifespan="off",
        ws=cast("Any", _websocket_protocol),
        ws_max_size=MAX_BODY_BYTES,
        ws_ping_interval=None,
        log_config=None,
        log_level="critical",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        # A client that reuses a connection just as the server closes it sees an error.
        timeout_keep_alive=3600,
    )
    server = uvicorn.Server(config)
    with listen(host, port) as bound:
        serving = asyncio.create_task(server.serve([bound]))
        while not server.started:
            if (await asyncio.wait([serving], timeout=0.001))[0]:
                raise cannot_listen(host, port, serving.exception())
        try:
            yield bound.getsockname()[1]
        finally:
            serving.cancel()
            # This closes the connections at once, and would then wait for open streams to end.
            with suppress(TimeoutError):
                await asyncio.wait_for(server.shutdown(), 0.005)


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()


@contextmanager
def in_background[T](make: Callable[[], AbstractAsyncContextManager[T]]) -> Iterator[T]:
    """Enter an asynchronous context in a thread of its own, and leave it with this one.

    Every server starts here, so this also makes room for its connections.
    """
    open_files.raise_limit()
    entered: Future[T] = Future()
    leave: Future[None] = Future()

    async def hold() -> None:
        try:
            async with make() as value:
                entered.set_result(value)
                await asyncio.wrap_future(leave)
        except BaseException as error:
            if entered.done():
                raise
            entered.set_exception(error)

    thread = threading.Thread(
        target=lambda: asyncio.run(hold(), loop_factory=_new_loop), daemon=True
    )
    thread.start()
    try:
        yield entered.result()
    finally:
        leave.set_result(None)
        thread.join()
