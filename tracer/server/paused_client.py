"""This module keeps a client waiting during a pause, without letting it time out."""

import re
import time

from tracer.model.exchange import header
from tracer.model.jsonio import loads_or_none
from tracer.model.messages import Error
from tracer.protocols.codec import decode_error
from tracer.protocols.edits.responses import error_frames
from tracer.protocols.steps.step import Step
from tracer.replay.player import Paused
from tracer.replay.reply import Reply
from tracer.server.asgi import Event, Receive, Send, hangs_up_within, response_body, response_start
from tracer.server.responses import send_reply
from tracer.sessions.recorder import Onward

_POLL_SECONDS = 0.03
_LONGEST_SILENCE = 120
_SILENCE_FOR_STRANGERS = 0.75
_PATIENT = re.compile(r"^(curl/|Go-http-client/|undici$|node$)|runtime/node")
"""These clients wait minutes for a status, and a limit of the user's is for the whole call."""
_SKIPS_INTERIMS = re.compile("python", re.IGNORECASE)
"""Python's HTTP libraries all skip a 100 Continue that they did not ask for. Node's does not."""
_MOST_INTERIMS = 98
"""Newer releases of `http.client` give up at the hundredth."""


def _user_agent(incoming: Step) -> str:
    return header(incoming.exchange.request_headers, "user-agent") or ""


def _patience(incoming: Step) -> float:
    """Return how long a client may go without a byte. The official SDKs say how long they wait."""
    for name in ("x-stainless-read-timeout", "x-stainless-timeout"):
        said = header(incoming.exchange.request_headers, name) or ""
        if said.replace(".", "", 1).isdecimal():
            return min(float(said) / 3, _LONGEST_SILENCE)
    return _LONGEST_SILENCE if _PATIENT.search(_user_agent(incoming)) else _SILENCE_FOR_STRANGERS


class PausedClient:
    """Before the client's patience ends, it is sent something that means nothing.

    That is 100 Continue for as long as the client takes it, which leaves the status open. After
    that it is status 200 and filler, and an error can only be told inside the stream, or by
    dropping the connection.
    """

    def __init__(self, paused: Paused[Reply | Onward], is_http11: bool) -> None:
        self._paused, self._incoming, self._pause = paused, paused.incoming, paused.pause
        skips = is_http11 and _SKIPS_INTERIMS.search(_user_agent(self._incoming))
        self._interims_left = _MOST_INTERIMS if skips else 0

    @property
    def started(self) -> bool:
        return self._pause.has_status

    async def hold(self, receive: Receive, send: Send) -> Onward | None:
        """Wait for the decision and carry it out, or return it if that is for the proxy to do."""
        due = time.monotonic() + (patience := _patience(self._incoming))
        while not self._pause.decision.done():
            if await hangs_up_within(_POLL_SECONDS, receive):
                self._paused.release()
                return None
            if time.monotonic() >= due:
                await self._keep_alive(send)
                due = time.monotonic() + (min(patience, 10) if self.started else patience)
        outcome = self._paused.resume(self._pause.decision.result())
        if isinstance(outcome, Onward):
            return outcome
        await self.send_reply(outcome, receive, send)
        return None

    async def send_reply(self, reply: Reply, receive: Receive, send: Send) -> None:
        async def go_on(event: Event) -> None:
            if not (self.started and event["type"] == "http.response.start"):
                await send(event)

        if not (self.started and reply.status >= 400):
            await send_reply(reply, receive, go_on)
        elif frames := self._late_error(reply.body):
            await send(response_body(frames))

    async def _keep_alive(self, send: Send) -> None:
        if self._interims_left:
            self._interims_left -= 1
            await send(response_start(100, []))
            return
        codec, request = self._incoming.codec, self._incoming.request
        assert codec and request
        kind = codec.stream_content_type(request) if request.stream else "application/json"
        filler = b" " if "json" in kind else b": paused\n\n" if kind == "text/event-stream" else b""
        if filler and not self.started and self._pause.claim_status():
            await send(response_start(200, [("content-type", kind)]))
        if self.started:
            await send(response_body(filler, more=True))

    def _late_error(self, body: bytes) -> bytes | None:
        """Turn an error's body into the end of the stream that has begun, if it has such a form."""
        codec, request = self._incoming.codec, self._incoming.request
        if not (codec and codec.encodes and request and request.stream):
            return None
        error = Error(message=decode_error(loads_or_none(body)).message)
        return b"".join(error_frames(codec, request, error, opening=True))
