"""This module serves MCP over Streamable HTTP, and over the older transport with its one stream.

Headers are not stored, nor is a 401 or 403 if the same call then succeeds. A long random part of
the URL's path is masked as a secret, unless it is a UUID. A redirect that only adds or drops the
last slash is followed here, so that the call is recorded once, under the URL that the client used.
"""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urljoin, urlsplit

from tracer.model import jsonio
from tracer.model.exchange import Ending, Exchange, Headers
from tracer.protocols import json_rpc
from tracer.protocols.wire.frames import Frame, sse
from tracer.server.asgi import Receive, Send, hangs_up_within, response_body, response_start
from tracer.server.tools import upstream
from tracer.server.tools.link import Call, Link
from tracer.server.tools.upstream import SESSION_ID, RealServer
from tracer.sessions.recorder import Onward
from tracer.upstreams import NOWHERE

_OURS = "tracer-"
LINK = "tracer_link"
_STREAM = [("content-type", "text/event-stream"), ("cache-control", "no-cache")]
_MOST_WAITING = 10_000


class Connection:
    """A connection holds a link, and the stream on which its server speaks outside any request."""

    def __init__(self, link: Link, old_style: bool = False) -> None:
        self.link, self.old_style = link, old_style
        self.real = RealServer(link.url, old_style, self._hear)
        self.is_ours = False
        """The client has its session id or its endpoint from Tracer."""
        self.as_http: Callable[[int, Headers], Onward] = lambda status, headers: Onward()
        """This starts to record the stream, if that turns out not to be MCP's."""
        self.stream: asyncio.Queue[bytes | None] = asyncio.Queue(_MOST_WAITING)

    async def _hear(self, raw: bytes) -> None:
        if await self.link.from_server(raw):
            self.say(sse(raw, "message"))

    def say(self, frame: bytes | None) -> None:
        with suppress(asyncio.QueueFull):
            self.stream.put_nowait(frame)

    def close(self) -> None:
        self.link.close()
        self.real.close()
        self.say(None)


class HttpWay:
    """This way serves one HTTP request of the client's, and answers the messages in it."""

    def __init__(
        self,
        request: Exchange,
        connection: Connection,
        own_port: int,
        remember: Callable[[str], None],
    ) -> None:
        self._request, self._connection, self._own_port = request, connection, own_port
        self._remember = remember
        self._send: Send
        self._started = self._ended = self._is_batch = self._opens = False

    async def serve(self, receive: Receive, send: Send) -> None:
        self._send = send
        doing = {"POST": self._post, "GET": self._get}.get(self._request.method, self._delete)
        work = asyncio.create_task(doing())
        leaving = asyncio.create_task(hangs_up_within(None, receive))
        await asyncio.wait([work, leaving], return_when=asyncio.FIRST_COMPLETED)
        leaving.cancel()
        # A call goes on after its answer, or after the 202 of the older transport.
        if not (self._ended or work.done()):
            work.cancel()
        with suppress(asyncio.CancelledError):
            await work

    async def _start(self, status: int, headers: Headers) -> None:
        if not self._started:
            self._started = True
            await self._send(response_start(status, headers))

    async def _write(self, data: bytes, more: bool = True) -> None:
        if not self._ended:
            self._ended = not more
            await self._send(response_body(data, more))

    async def _post(self) -> None:
        raw, link = self._request.request_body, self._connection.link
        batch = json_rpc.parse(raw)
        self._is_batch = raw.lstrip()[:1] == b"["
        self._opens = any(message.get("method") == "initialize" for message in batch)
        if self._connection.old_style and self._connection.is_ours:
            await self._accept()
        pairs = [(each, jsonio.dump_bytes(each) if self._is_batch else raw) for each in batch]
        await asyncio.gather(*(link.from_client(message, own, self) for message, own in pairs))
        await self._accept()

    async def _accept(self, status: int = 202) -> None:
        await self._start(status, [("content-length", "0")])
        await self._write(b"", more=False)

    def _own_headers(self) -> Headers:
        if not self._opens:
            return []
        self._connection.is_ours = True
        self._remember(name := _OURS + secrets.token_hex(16))
        return [(SESSION_ID, name)]

    async def answer(self, raw: bytes, status: int | None = None) -> None:
        if self._connection.old_style:
            await self._accept()
            return await self.follow(raw)
        if status and not (self._started or self._is_batch):
            kind = "application/json" if json_rpc.parse(raw) else "text/plain"
            headers = [("content-type", kind), ("content-length", str(len(raw)))]
            await self._start(status, [*headers, *(self._own_headers() if status < 400 else ())])
            return await self._write(raw, more=False)
        if not self._started:
            await self._start(200, [*_STREAM, *self._own_headers()])
        return await self._write(_event(raw), more=status is None or self._is_batch)

    async def decline(self, call: Call, status: int, raw: bytes, location: str | None) -> None:
        if self._started or self._is_batch:
            return await self.answer(json_rpc.refusal(call.request, f"HTTP {status}"), 200)
        headers = [("content-type", "text/plain"), *([("location", location)] if location else ())]
        return await self._relay_whole(raw, status, headers, None)

    async def follow(self, raw: bytes) -> None:
        self._connection.say(_event(raw))

    async def crash(self, code: int) -> None:
        self._connection.close()

    def _headers(self, own_message: bool = False) -> Headers:
        connection, headers = self._connection, self._request.request_headers
        if not connection.is_ours:
            return headers
        dropped = (SESSION_ID, "mcp-method", "mcp-name") if own_message else (SESSION_ID,)
        real = [(SESSION_ID, connection.real.session_id)] if connection.real.session_id else []
        return [*(pair for pair in headers if pair[0].lower() not in dropped), *real]

    async def _address(self) -> str:
        if not self._connection.is_ours:
            return self._request.url
        return await self._connection.real.address(self._headers(), self._own_port)

    async def tell(self, raw: bytes) -> None:
        connection, [message] = self._connection, json_rpc.parse(raw)
        real, headers = connection.real, self._headers(own_message=True)
        if message.get("method") == "initialize":
            headers = [pair for pair in headers if pair[0].lower() != "mcp-protocol-version"]
        try:
            url = await self._address()
            async with upstream.sent("POST", url, headers, raw, self._own_port) as reply:
                real.session_id = reply.headers.get(SESSION_ID) or real.session_id
                if upstream.is_stream(reply):
                    async for frame in upstream.events(reply):
                        await connection.link.from_server(frame.data)
                elif json_rpc.parse(await reply.aread()):
                    await connection.link.from_server(reply.content)
                waits = connection.old_style and reply.is_success
        except upstream.Failure:
            waits = False
        if not waits:
            connection.link.give_up_on(message)
        if message.get("method") == "notifications/initialized":
            real.listen(self._headers(own_message=True), self._own_port)

    async def forward(self, raw: bytes, call: Call | None) -> None:
        connection, live = self._connection, call.live if call else None
        try:
            if urlsplit(self._request.url).hostname == NOWHERE:
                raise upstream.Failure("no upstream is known for this path")
            url, method = await self._address(), self._request.method
            async with upstream.sent(method, url, self._headers(), raw, self._own_port) as reply:
                headers = upstream.end_to_end(reply.headers.multi_items())
                if connection.is_ours:
                    headers = [pair for pair in headers if pair[0] != SESSION_ID]
                elif name := reply.headers.get(SESSION_ID):
                    self._remember(name)
                if live and reply.status_code >= 300:
                    live.status = reply.status_code
                    if reply.has_redirect_location:
                        live.log({"redirect": reply.headers["location"]})
                if upstream.is_stream(reply) and reply.is_success:
                    await self._start(reply.status_code, headers)
                    async for frame in upstream.events(reply):
                        await self._relay(frame, call)
                else:
                    await self._relay_whole(await reply.aread(), reply.status_code, headers, call)
        except upstream.Failure as error:
            said = f"Tracer could not reach the MCP server: {type(error).__name__}".encode()
            if live and not self._started:
                live.status = 502
            await self._relay_whole(said, 502, [("content-type", "text/plain")], call, "broken")
        except asyncio.CancelledError:
            if live:
                live.finish("cancelled")
            raise
        self._end(call, "closed")
        if not self._is_batch:
            await self._write(b"", more=False)

    def _end(self, call: Call | None, ending: Ending) -> None:
        if call and call.live and (not self._connection.old_style or call.live.status >= 300):
            call.live.finish(ending)

    async def _relay(self, frame: Frame, call: Call | None) -> None:
        if not frame.data or await self._connection.link.from_server(frame.data, call):
            await self._write(frame.raw)

    async def _relay_whole(
        self, body: bytes, status: int, headers: Headers, call: Call | None, end: Ending = "closed"
    ) -> None:
        if call and (status >= 300 or json_rpc.parse(body)):
            await self._connection.link.from_server(body, call)
        self._end(call, end)
        if not (self._started or self._is_batch):
            await self._start(status, [*headers, ("content-length", str(len(body)))])
            await self._write(body, more=False)
        elif json_rpc.parse(body):
            await self.answer(body, status)
        elif call and status >= 300:
            await self.answer(json_rpc.refusal(call.request, f"HTTP {status}"), 200)

    async def _get(self) -> None:
        connection, listening = self._connection, None
        try:
            if not connection.is_ours:
                listening = asyncio.create_task(self._pipe())
            else:
                await self._start(200, _STREAM)
            if connection.is_ours and connection.old_style:
                self._remember(name := _OURS + secrets.token_hex(16))
                await self._write(sse(f"?{LINK}={name}".encode(), "endpoint"))
            while (frame := await connection.stream.get()) is not None:
                if self._started:
                    await self._write(frame)
            await self._write(b"", more=False)
        finally:
            if listening:
                listening.cancel()
            if connection.old_style:
                connection.close()

    async def _pipe(self) -> None:
        """Relay the real server's stream. Only its first event says if it is MCP's older one."""
        connection, request = self._connection, self._request
        speaks_mcp, plain = not connection.old_style, None
        ending: Ending = "cancelled"
        try:
            url, headers = request.url, request.request_headers
            likely = speaks_mcp or upstream.looks_old_style(url)
            async with upstream.sent("GET", url, headers, b"", self._own_port, likely) as reply:
                headers = upstream.end_to_end(reply.headers.multi_items())
                await self._start(reply.status_code, headers)
                async for frame in upstream.events(reply):
                    if frame.name == "endpoint" and not speaks_mcp:
                        speaks_mcp = True
                        self._remember(urljoin(request.url, frame.data.decode(errors="replace")))
                        await self._write(frame.raw)
                    elif speaks_mcp and reply.is_success:
                        await self._relay(frame, None)
                    else:
                        if plain is None and frame.data and not speaks_mcp:
                            plain = connection.as_http(reply.status_code, headers)
                        if plain and plain.capture:
                            list(plain.capture.relay(frame.raw))
                        await self._write(frame.raw)
            ending = "closed"
        except upstream.Failure:
            ending = "broken"
            self._ended = self._started  # The client's connection breaks off too.
            await self._start(502, [("content-length", "0")])
        finally:
            if plain:
                plain.close(ending)
        connection.say(None)

    async def _delete(self) -> None:
        if self._connection.link.is_live:
            await self.forward(b"", None)
        await self._accept(200)
        self._connection.close()


def _event(raw: bytes) -> bytes:
    return sse(raw.replace(b"\n", b"\ndata: "), "message")
