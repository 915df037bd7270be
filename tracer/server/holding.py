"""Keeping a client waiting during a pause, without letting it time out."""

import time
from collections.abc import Callable

from tracer.model.exchange import Headers, decoded_headers, header
from tracer.model.jsonio import loads_or_none
from tracer.model.messages import Error
from tracer.protocols.codec import decode_error
from tracer.protocols.decoding.step import Step
from tracer.protocols.writing.encoding import error_frames
from tracer.replay.reply import Reply
from tracer.replay.stepper import Decision, Pause
from tracer.server.asgi import Event, Receive, Send, hangs_up_within, response_body, response_start
from tracer.server.sending import send_reply

_POLL_SECONDS = 0.03
_LONGEST_SILENCE = 120
_SILENCE_FOR_STRANGERS = 0.5
_NOT_FORWARDED = ("connection", "content-encoding", "content-length", "transfer-encoding")


def _forwarded(headers: Headers) -> Headers:
    return [(name, value) for name, value in headers if name.lower() not in _NOT_FORWARDED]


def _patience(incoming: Step) -> float:
    """How long the client may be left without a byte. The official SDKs say how long they wait."""
    for name in ("x-stainless-read-timeout", "x-stainless-timeout"):
        said = header(incoming.exchange.request_headers, name) or ""
        if said.replace(".", "", 1).isdecimal():
            return min(float(said) / 3, _LONGEST_SILENCE)
    return _SILENCE_FOR_STRANGERS


class Holding:
    """Before the client's patience ends, it is sent status 200 and then bytes that mean nothing.

    From then on an error can only be told inside the stream, or by dropping the connection.
    """

    def __init__(
        self,
        incoming: Step,
        pause: Pause,
        resume: Callable[[Decision], Reply | None],
        release: Callable[[], None],
        proxy: str | None,
    ) -> None:
        self._incoming, self._pause, self._proxy = incoming, pause, proxy
        self._resume, self._release = resume, release
        self._started = False

    async def __call__(self, scope: Event, receive: Receive, send: Send) -> None:
        due = time.monotonic() + (patience := _patience(self._incoming))
        while not self._pause.decision.done():
            if await hangs_up_within(_POLL_SECONDS, receive):
                return self._release()
            if time.monotonic() >= due:
                await self._keep_alive(send)
                due = time.monotonic() + min(patience, 10)

        async def go_on(event: Event) -> None:
            if not (self._started and event["type"] == "http.response.start"):
                await send(event)

        reply = self._resume(self._pause.decision.result())
        if reply is None:
            return await self._go_live(go_on)
        if self._started and reply.status >= 400:
            return await self._fail_late(reply.body, send)
        return await send_reply(reply, receive, go_on)

    async def _keep_alive(self, send: Send) -> None:
        codec, request = self._incoming.codec, self._incoming.request
        assert codec and request
        kind = codec.stream_content_type(request) if request.stream else "application/json"
        filler = b" " if "json" in kind else b": paused\n\n" if kind == "text/event-stream" else b""
        if filler and not self._started and (self._pause.step.exchange.http_status or 0) < 400:
            self._started = True
            await send(response_start(200, [("content-type", kind)]))
        if self._started:
            await send(response_body(filler, more=True))

    async def _fail_late(self, body: bytes, send: Send) -> None:
        codec, request = self._incoming.codec, self._incoming.request
        if codec and codec.encodes and request and request.stream:
            error = Error(message=decode_error(loads_or_none(body)).message)
            frames = error_frames(codec, request, error, opening=True)
            await send(response_body(b"".join(frames)))

    async def _go_live(self, send: Send) -> None:
        """Through our own proxy, which now takes everything upstream and records it."""
        import httpx

        exchange = self._incoming.exchange
        headers = _forwarded(exchange.request_headers)
        # The only certificate here is our own proxy's, which checks the upstream's.
        async with (
            httpx.AsyncClient(
                proxy=self._proxy, verify=False, trust_env=False, timeout=None
            ) as client,
            client.stream(
                exchange.method, exchange.url, headers=headers, content=exchange.request_body
            ) as live,
        ):
            if self._started and live.is_error:
                return await self._fail_late(await live.aread(), send)

            await send(
                response_start(live.status_code, _forwarded(decoded_headers(live.headers.raw)))
            )
            async for piece in live.aiter_bytes():
                await send(response_body(piece, more=True))
        return await send(response_body(b""))
