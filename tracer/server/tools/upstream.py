"""This module makes Tracer the HTTP client of a real MCP server."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from urllib.parse import urljoin, urlsplit

import httpx

from tracer.model.exchange import Headers
from tracer.network import proxy_for, trusting
from tracer.protocols.wire.frames import Frame, ServerSentEvents

SESSION_ID = "mcp-session-id"
Failure = httpx.HTTPError

_OF_ONE_HOP = ("host", "connection", "content-length", "content-encoding", "transfer-encoding")
_TIMEOUT = httpx.Timeout(None, connect=30).as_dict()


def end_to_end(headers: Headers) -> Headers:
    lasting = (pair for pair in headers if pair[0].lower() not in _OF_ONE_HOP)
    return [pair for pair in lasting if not pair[0].lower().startswith("x-tracer-")]


@asynccontextmanager
async def sent(
    method: str, url: str, headers: Headers, body: bytes, own_port: int, is_mcp: bool = True
) -> AsyncIterator[httpx.Response]:
    """Send a request on a connection of its own, with no header added, and give the response.

    Many servers redirect each request from /mcp to /mcp/. That is one server and one call, so it is
    followed here. Any other redirect is the client's to follow.
    """
    plain = [pair for pair in end_to_end(headers) if pair[0].lower() != "accept-encoding"]
    fields = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in plain]
    request = httpx.Request(
        method, url, headers=fields, content=body, extensions={"timeout": _TIMEOUT}
    )
    if request.url.username:
        login = httpx.BasicAuth(request.url.username, request.url.password)
        request = next(login.auth_flow(request))
    proxy = proxy_for(url, own_port)
    roots = trusting() if request.url.scheme == "https" else False
    async with httpx.AsyncHTTPTransport(verify=roots, proxy=proxy) as transport:
        response = await transport.handle_async_request(request)
        if is_mcp and (moved := _with_other_slash(request.url, response)):
            await response.aclose()
            request.url = moved
            response = await transport.handle_async_request(request)
        response.request = request
        try:
            yield response
        finally:
            await response.aclose()


def _with_other_slash(url: httpx.URL, response: httpx.Response) -> httpx.URL | None:
    if response.status_code not in (307, 308):
        return None
    path, mark, query = url.raw_path.partition(b"?")
    other = url.copy_with(raw_path=(path[:-1] if path[-1:] == b"/" else path + b"/") + mark + query)
    plain = str(other.copy_with(userinfo=b""))
    return other if urljoin(plain, response.headers.get("location", "?")) == plain else None


def looks_old_style(url: str) -> bool:
    return urlsplit(url).path.rstrip("/").endswith("sse")


def is_stream(response: httpx.Response) -> bool:
    return "text/event-stream" in response.headers.get("content-type", "")


async def events(response: httpx.Response) -> AsyncIterator[Frame]:
    framer = ServerSentEvents()
    async for data in response.aiter_bytes():
        for frame in framer.feed(data):
            yield frame
    for frame in framer.close():
        yield frame


class RealServer:
    """Tracer makes its own handshake with this server, since the client's came from a recording.

    `hear` is given each message that comes back.
    """

    def __init__(self, url: str, old_style: bool, hear: Callable[[bytes], Awaitable[None]]) -> None:
        self.url = url
        self.session_id: str | None = None
        self._old_style, self._hear = old_style, hear
        self._listening: asyncio.Task[None] | None = None
        self._endpoint: asyncio.Future[str] | None = None

    async def address(self, headers: Headers, own_port: int) -> str:
        """Return the URL for messages. The older transport names it at the start of its stream."""
        if not self._old_style:
            return self.url
        if self._endpoint is None:
            self._endpoint = asyncio.Future()
            self.listen(headers, own_port)
        return await asyncio.shield(self._endpoint)

    def listen(self, headers: Headers, own_port: int) -> None:
        wanted = [h for h in headers if h[0].lower() not in ("accept", "content-type")]
        wanted.append(("accept", "text/event-stream"))
        self._listening = self._listening or asyncio.create_task(self._listen(wanted, own_port))

    async def _listen(self, headers: Headers, own_port: int) -> None:
        endpoint = self._endpoint
        with suppress(Failure):
            async with sent("GET", self.url, headers, b"", own_port) as response:
                async for frame in events(response):
                    if frame.name == "endpoint" and endpoint and not endpoint.done():
                        named = httpx.URL(urljoin(self.url, frame.data.decode(errors="replace")))
                        # The client's credentials go along, so it must be the same server.
                        if named.netloc != response.request.url.netloc:
                            break
                        endpoint.set_result(str(named))
                    elif frame.data:
                        await self._hear(frame.data)
        if endpoint and not endpoint.done():
            endpoint.set_exception(httpx.ConnectError("the server named no endpoint"))

    def close(self) -> None:
        if self._listening:
            self._listening.cancel()
