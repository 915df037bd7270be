"""This patch lets an ASGI application answer a flow.

A response that an addon makes is sent whole. An application can pace it, break it off, keep the
client waiting or speak on a WebSocket, and all on the client's own connection.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass

from mitmproxy import http
from mitmproxy.flow import Error
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers.http import DropStream, HttpStream, SendHttp, _events, _hooks

from tracer.proxy.framed import FramedSocket, is_upgrade
from tracer.proxy.patches.bursts import SHORTCUT, Shortcut
from tracer.server.asgi import Event, Receive, Send

log = logging.getLogger(__name__)

type Work = Callable[[], Awaitable[None]]
type Relay = Callable[[bytes], Iterable[bytes | Work]]
"""A relay takes a chunk, empty at the end, and gives what to send and what to wait for between."""
type FlowApp = Callable[[Event, Receive, Send], Awaitable[object]]
"""A flow's application answers it, or returns something true to send it upstream after all."""

APP = "tracer_answering"
_RELAY = "tracer_relay"


def answer_with(flow: http.HTTPFlow, app: FlowApp) -> None:
    """Have `app` answer: in `request`, for the upstream; in `responseheaders`, once that ends."""
    vars(flow)[APP] = app


def relay_with(flow: http.HTTPFlow, relay: Relay | None, shortcut: Shortcut | None = None) -> None:
    """Relay a response as mitmproxy's `stream` does, but let it wait without holding up others."""
    vars(flow)[_RELAY] = relay, shortcut


class _Answer:
    """An answer runs the application, and holds its side of the connection."""

    def __init__(self, app: FlowApp, flow: http.HTTPFlow) -> None:
        self.sent: list[Event] = []
        self.received: asyncio.Queue[Event] = asyncio.Queue()
        self.socket = FramedSocket(flow.request) if is_upgrade(flow.request) else None
        self._news = asyncio.Event()
        self._app, self._method = app, flow.request.method
        self._task: asyncio.Task[None] | None = None

    async def _send(self, event: Event) -> None:
        self.sent += self.socket.as_http(event) if self.socket else [event]
        self._news.set()

    async def _run(self) -> None:
        scope: Event = {"type": "http", "method": self._method, "headers": []}
        if self.socket:
            scope = {"type": "websocket", "subprotocols": self.socket.subprotocols, "headers": []}
            self.received.put_nowait({"type": "websocket.connect"})
        onward = None
        try:
            onward = await self._app(scope, self.received.get, self._send)
        except Exception as error:
            log.error("A request could not be answered, because of %s.", type(error).__name__)
        self.sent.append({"type": "onward" if onward else "ended"})
        self._news.set()

    async def wait(self) -> None:
        self._task = self._task or asyncio.create_task(self._run())
        await self._news.wait()
        self._news.clear()


@dataclass
class TracerWaitHook(commands.StartHook):
    """A layer cannot await anything itself, so this hook completes when `work` does."""

    work: Work


class AnswersFlows:
    """An addon that calls `answer_with` must inherit this."""

    async def tracer_wait(self, work: Work) -> None:
        await work()


class AnsweringStream(HttpStream):
    _answer: _Answer | None = None
    _started = False
    """The client has had the head of a response."""
    _gone = False
    """Nothing more can be sent: the response has ended, or the client has left."""

    def make_server_connection(self) -> CommandGenerator[bool]:
        if APP not in vars(self.flow):
            return (yield from super().make_server_connection())
        yield self._begin()
        return False

    def start_response_stream(self) -> CommandGenerator[None]:
        if self._started:
            self.server_state = self.state_stream_response_body
        else:
            yield from super().start_response_stream()

    def state_stream_response_body(self, event: events.Event) -> CommandGenerator[None]:
        relay, shortcut = vars(self.flow).get(_RELAY, (None, None))
        if relay and not isinstance(event, _events.ResponseTrailers):
            for piece in relay(getattr(event, "data", b"")):
                if isinstance(piece, bytes):
                    yield self._to_client(_events.ResponseData, piece)
                else:
                    yield TracerWaitHook(piece)
            if isinstance(event, _events.ResponseData):
                # The client reads the upstream's own framing, and no other event waits its turn.
                plain = not self._started and self.flow.request.is_http11
                if plain and not self._paused_event_queue:
                    vars(self.flow.response)[SHORTCUT] = shortcut
                return
        yield from super().state_stream_response_body(event)

    def send_response(self, already_streamed: bool = False) -> CommandGenerator[None]:
        if APP not in vars(self.flow):
            yield from super().send_response(already_streamed or self._started)
            return
        yield _hooks.HttpResponseHook(self.flow)
        self.server_state = self.state_done
        yield self._begin()

    def _begin(self) -> TracerWaitHook:
        self._answer = _Answer(vars(self.flow).pop(APP), self.flow)
        return self._waiting(self._answer)

    def _waiting(self, answer: _Answer) -> TracerWaitHook:
        hook = TracerWaitHook(answer.wait)
        # Naming the layer brings the completion back here, but lets the client's events in too.
        hook.blocking = self  # type: ignore[assignment]
        return hook

    def _handle_event(self, event: events.Event) -> CommandGenerator[None]:
        if (flow := getattr(self, "flow", None)) and flow.response:
            vars(flow.response).pop(SHORTCUT, None)
        if (answer := self._answer) is None:
            yield from super()._handle_event(event)
        elif isinstance(event, events.HookCompleted):
            yield from self._deliver(answer)
        elif isinstance(event, _events.RequestData) and answer.socket:
            for heard in answer.socket.hear(event.data):
                if heard["type"].startswith("websocket"):
                    answer.received.put_nowait(heard)
                else:
                    yield from self._write(heard)
        elif (
            isinstance(event, _events.RequestData | _events.RequestEndOfMessage)
            and self.flow.request.is_http2
            and not answer.socket
        ):
            data, more = getattr(event, "data", b""), isinstance(event, _events.RequestData)
            answer.received.put_nowait({"type": "http.request", "body": data, "more_body": more})
        elif not isinstance(event, _events.RequestTrailers):
            self._gone = True
            kind = "websocket" if answer.socket else "http"
            answer.received.put_nowait({"type": f"{kind}.disconnect"})

    def _deliver(self, answer: _Answer) -> CommandGenerator[None]:
        sent, answer.sent = answer.sent, []
        for event in sent:
            if event["type"] == "onward":
                yield from self._go_upstream()
                return
            if event["type"] == "ended":
                self.flow.live = False
                # The connection of a response that is left unfinished is dropped.
                if not self._gone:
                    yield self._to_client(_events.ResponseProtocolError, "", _events.ErrorCode.KILL)
                yield DropStream(self.stream_id)
                return
            yield from self._write(event)
        yield self._waiting(answer)

    def _to_client(self, kind: Callable[..., _events.HttpEvent], *fields: object) -> SendHttp:
        return SendHttp(kind(self.stream_id, *fields), self.context.client)

    def _write(self, event: Event) -> Iterator[SendHttp]:
        if self._gone:
            return
        if event["type"] == "http.response.cancel":
            self._gone = True
            yield self._to_client(_events.ResponseProtocolError, "", _events.ErrorCode.CANCEL)
            return
        if event["type"] == "http.response.trailers":
            self._gone, trailers = True, http.Headers(event["headers"])
            # gRPC tells a call that failed at once by a response of nothing but trailers.
            if self._started:
                yield self._to_client(_events.ResponseTrailers, trailers)
            else:
                yield self._to_client(
                    _events.ResponseHeaders, _response({**event, "status": 200}), True
                )
            return
        if event["type"] == "http.response.start":
            self._started = event["status"] != 100  # The real head is still to come.
            yield self._to_client(_events.ResponseHeaders, _response(event))
            if event["status"] == 101:
                yield self._to_client(_events.ResponseEndOfMessage)
            return
        if event["body"] and self.flow.request.method != "HEAD":
            yield self._to_client(_events.ResponseData, event["body"])
        if not event["more_body"]:
            self._gone = True
            yield self._to_client(_events.ResponseEndOfMessage)

    def _go_upstream(self) -> CommandGenerator[None]:
        self._answer, request = None, self.flow.request
        if self._gone:
            self.flow.error = Error("Client disconnected.")
            yield _hooks.HttpErrorHook(self.flow)
            yield DropStream(self.stream_id)
        elif (yield from self.make_server_connection()):
            for event in (
                _events.RequestHeaders(self.stream_id, request, False),
                _events.RequestData(self.stream_id, request.raw_content or b""),
                _events.RequestEndOfMessage(self.stream_id),
            ):
                yield SendHttp(event, self.context.server)


def _response(start: Event) -> http.Response:
    response = http.Response.make(start["status"])
    response.headers = http.Headers(start["headers"])
    if "content-length" not in response.headers and start["status"] >= 200:
        response.headers["transfer-encoding"] = "chunked"
    return response
