"""This patch adds to HTTP/2: upstreams without TLS, graceful ends, and calls in both ways."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from mitmproxy import connection, http
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers.http import GetHttpConnection, HttpClient, SendHttp, _events, _hooks
from mitmproxy.proxy.layers.http._http_h2 import BufferedH2Connection
from mitmproxy.proxy.mode_servers import ProxyConnectionHandler

from tracer.proxy.patches.asgi_answers import APP, AnsweringStream

_WITHOUT_TLS = "tracer_h2c"
_MAY_CONVERSE = "tracer_may_converse"
_CONVERSES = "tracer_converses"
_LAYER = "tracer_layer"
_INSTEAD = "tracer_instead"
_MOST_CONNECTIONS = 1000
_SILENCE = 0.5
"""A client that has sent a message and is then silent for so many seconds awaits an answer."""

type Surplus = Callable[[bytes], int]
"""Such a function counts a body's bytes past its first message, or below 0 those that it lacks."""


def speak_http2(flow: http.HTTPFlow) -> None:
    """Say that a flow's upstream speaks HTTP/2, which without TLS nothing else could tell."""
    vars(flow.client_conn).setdefault(_WITHOUT_TLS, set()).add(
        (flow.request.host, flow.request.port)
    )


def may_converse(
    flow: http.HTTPFlow, surplus: Surplus = lambda body: 0, surely: bool = False
) -> None:
    """Say, once its headers have come, that a request may go on after it has had an answer."""
    vars(flow)[_MAY_CONVERSE] = surplus, surely


def converses(flow: http.HTTPFlow) -> bool:
    """Say whether the `request` hook has come before the request's messages."""
    return _CONVERSES in vars(flow)


def fail_with(flow: http.HTTPFlow, headers: list[tuple[str, str]]) -> None:
    """Have the client get only these headers, in place of mitmproxy's page about an error."""
    vars(flow)[_INSTEAD] = headers


class Upstream(HttpClient):
    def _handle_event(self, event: events.Event) -> CommandGenerator[None]:
        server: connection.Server = self.context.server
        if not server.tls and server.address in vars(self.context.client).get(_WITHOUT_TLS, ()):
            server.alpn = b"h2"
        yield from super()._handle_event(event)
        vars(server)[_LAYER] = getattr(self, "child_layer", None)


class Draining(BufferedH2Connection):
    """A peer that says goodbye in good order still awaits its open streams, which h2 would cut.

    AWS's client does so as soon as it has the headers of an answer.
    """

    is_draining = False

    def _receive_goaway_frame(self, frame: Any) -> Any:
        if frame.error_code or not (self.open_inbound_streams or self.open_outbound_streams):
            return super()._receive_goaway_frame(frame)
        self.is_draining = True
        return [], []


class UsableConnection(GetHttpConnection):
    def connection_spec_matches(self, connection: connection.Connection) -> bool:
        protocol = getattr(vars(connection).get(_LAYER), "h2_conn", None)
        return super().connection_spec_matches(connection) and not (
            protocol and protocol.is_draining
        )


class Handler(ProxyConnectionHandler):
    def __init__(self, *given: Any) -> None:
        super().__init__(*given)  # type: ignore[no-untyped-call]
        # Each stream to an HTTP/1 upstream takes a connection, and mitmproxy would allow five.
        self.max_conns = defaultdict(lambda: asyncio.Semaphore(_MOST_CONNECTIONS))

    async def handle_connection(self, connection: connection.Connection) -> None:
        """mitmproxy leaves a socket open if it is told to close it while an event waits its turn.

        Node does not exit until the other side has closed a session to which it said goodbye.
        """
        writer = self.transports[connection].writer
        try:
            await super().handle_connection(connection)
        finally:
            if writer:
                writer.close()


class ConversingStream(AnsweringStream):
    """mitmproxy reads a whole request before it asks the addon, and some never end unanswered."""

    _heard = True
    """The client has sent something since the last look."""

    def state_wait_for_request_headers(
        self, event: _events.RequestHeaders
    ) -> CommandGenerator[None]:
        yield from super().state_wait_for_request_headers(event)
        if self._is_undecided and vars(self.flow)[_MAY_CONVERSE][1]:
            yield from self._converse()
        elif self._is_undecided:
            yield commands.RequestWakeup(_SILENCE)

    @property
    def _is_undecided(self) -> bool:
        is_reading = self.client_state == self.state_consume_request_body
        return is_reading and _MAY_CONVERSE in vars(self.flow) and self.flow.live

    def _handle_event(self, event: events.Event) -> CommandGenerator[None]:
        if isinstance(event, events.Wakeup):
            heard, self._heard = self._heard, False
            if self._is_undecided and not heard and self._surplus >= 0:
                yield from self._converse()
            elif self._is_undecided:
                yield commands.RequestWakeup(_SILENCE)
            return
        self._heard = True
        if (
            isinstance(event, _events.RequestEndOfMessage)
            and self._is_undecided
            and self._surplus > 0
        ):
            yield from self._converse()
        yield from super()._handle_event(event)

    @property
    def _surplus(self) -> int:
        surplus: Surplus = vars(self.flow)[_MAY_CONVERSE][0]
        return surplus(bytes(self.request_body_buf))

    def _converse(self) -> CommandGenerator[None]:
        held, self.client_state = bytes(self.request_body_buf), self.state_errored
        self.request_body_buf.clear()
        vars(self.flow)[_CONVERSES], self.flow.request.data.content = True, b""
        yield _hooks.HttpRequestHook(self.flow)
        if (yield from self.check_killed(True)):
            return
        if APP in vars(self.flow):
            yield self._begin()
        else:
            self.client_state = self.state_done
            yield from self.start_request_stream()
        if held:
            yield from super()._handle_event(_events.RequestData(self.stream_id, held))

    def handle_protocol_error(self, event: Any) -> CommandGenerator[None]:
        for command in super().handle_protocol_error(event):
            is_told = isinstance(command, SendHttp) and command.connection == self.context.client
            if is_told and (headers := vars(self.flow).get(_INSTEAD)):
                response = http.Response.make(200, b"", dict(headers))
                del response.headers["content-length"]
                yield self._to_client(_events.ResponseHeaders, response, True)
            else:
                yield command
