"""A plain replay starts sooner without mitmproxy, which it loads for the first client of HTTP/2."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from tracer.server.app import offline_app
from tracer.server.gateway import Gateway
from tracer.server.listeners import pour, serve_app


@asynccontextmanager
async def serve_gateway(gateway: Gateway, host: str, port: int) -> AsyncIterator[int]:
    ports: list[int] = []

    async def take_over(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        from tracer.proxy.server import serve_proxy

        async with starting:
            if not ports:
                ports.append(
                    await servers.enter_async_context(serve_proxy(gateway, "127.0.0.1", 0))
                )
        answers, requests = await asyncio.open_connection("127.0.0.1", ports[0])
        with suppress(asyncio.CancelledError):
            await asyncio.gather(pour(reader, requests), pour(answers, writer))

    starting = asyncio.Lock()
    async with (
        AsyncExitStack() as servers,
        serve_app(offline_app(gateway), host, port, take_over) as bound,
    ):
        yield bound
