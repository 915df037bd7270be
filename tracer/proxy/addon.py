"""The mitmproxy addon: a forward proxy and a gateway on one port."""

import logging
import os
import time
from urllib.parse import urlsplit

from mitmproxy import http

from tracer.errors import FormatError
from tracer.formats.flows import body_of, headers_of
from tracer.matching.library import host_of
from tracer.model.exchange import Ending, Exchange
from tracer.protocols.decoding.step import Step
from tracer.protocols.framing.sockets import SocketMessage
from tracer.proxy.connections import Connections
from tracer.proxy.corporate import CorporateProxy, basic_login
from tracer.proxy.patches import failures
from tracer.redaction.redactor import Redactor
from tracer.replay.player import Player
from tracer.replay.reply import MARK, Reply, refusal
from tracer.replay.verdict import tally
from tracer.server.access import Access
from tracer.server.app import TICKET, ReplayApp
from tracer.server.control import PREFIX
from tracer.sessions.scope import Scope
from tracer.settings import Settings
from tracer.store.capture import Capture, Captures, Sink
from tracer.upstreams import Routes

log = logging.getLogger(__name__)

_ABNORMAL_CLOSE = 1006
_CORS = "tracer-cors"


class Addon(Connections):
    def __init__(
        self,
        routes: Routes,
        settings: Settings,
        sink: Sink | None = None,
        app: ReplayApp | None = None,
    ) -> None:
        super().__init__(Scope(settings), CorporateProxy(os.environ))
        self.routes = routes
        self.sink = sink
        self.app = app
        self._access = Access(settings)
        self.captures = Captures()
        self._redactor = Redactor(settings)

    @property
    def _player(self) -> Player | None:
        return self.app.deck.player if self.app else None

    def is_offline(self) -> bool:
        return self._player is not None and not self._player.live

    def request(self, flow: http.HTTPFlow) -> None:
        try:
            if reply := self._route(flow):
                self._reply(flow, reply)
        except Exception as error:
            log.error("A request could not be handled, because of %s.", type(error).__name__)
            # mitmproxy would send it on, which is right only where nothing is being replayed.
            if self._player:
                self._reply(flow, refusal(None, 500, "Tracer failed on this request.", "fault"))
        self.corporate.steer(flow, self.is_tunnelled(flow))

    def _route(self, flow: http.HTTPFlow) -> Reply | None:
        """Our own reply, or None once the flow is ready to go upstream."""
        request, gateway, player = flow.request, self.is_for_the_gateway(flow), self._player
        request.headers.pop("proxy-authorization", None)
        request.headers.pop("proxy-connection", None)
        if not gateway and self.scope.ignored.hold(request.host, request.port):
            return None
        if gateway:
            headers = headers_of(request)
            flow.metadata[_CORS] = self._access.cors(headers)
            if reply := self._access.reply(request.method, headers, flow.client_conn.sockname[0]):
                return reply
        url = self.routes.upstream(request.path) if gateway else request.url
        step, problem = _read(request, url or f"http://gateway{request.path}")
        if gateway and self.app and request.path.startswith(PREFIX):
            return self.app.control.handle(
                request.method, step.call.path, step.exchange.request_body
            )
        if not (gateway or self._covers(step, request)):
            if player and self.scope.block:
                return player.block(step)
            tally(self.scope.passed, host_of(step))
            return None
        if problem and player and not player.live:
            return player.refuse(problem)
        decision = player.answer(step, by_proxy=not gateway) if player else None
        if isinstance(decision, Reply):
            return decision
        if url is None:
            return refusal(step.codec, 404, self.routes.nowhere(request.path), "no_upstream")
        if gateway:
            _redirect(request, url)
        if decision:
            flow.metadata[MARK] = "live"
            if decision.body:
                request.content = decision.body
        if self.sink:
            self.captures.open(flow.id, Capture(step, self._redactor, self.sink))
        return None

    def _covers(self, step: Step, request: http.Request) -> bool:
        known = self.routes.hosts() | (self._player.library.hosts if self._player else set())
        return self.scope.covers(step, request.host, request.port) or host_of(step) in known

    def _reply(self, flow: http.HTTPFlow, reply: Reply) -> None:
        if reply.is_instant or self.app is None:
            fields = [(name.encode(), value.encode()) for name, value in reply.headers]
            flow.response = http.Response.make(reply.status, reply.body, fields)
            return
        flow.request.headers[TICKET] = self.app.ticket_for(reply)
        flow.request.headers.pop("content-encoding", None)
        flow.request.content = b""
        flow.request.url = f"http://127.0.0.1:{self.replay_port}/"

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        assert flow.response
        flow.response.stream = True
        if capture := self.captures.get(flow.id):
            capture.begin(flow.response.status_code, headers_of(flow.response))
            flow.response.stream = capture.relay
        flow.response.headers.update(flow.metadata.get(_CORS, ()))
        if MARK in flow.metadata:
            flow.response.headers[MARK] = flow.metadata[MARK]

    def response(self, flow: http.HTTPFlow) -> None:
        capture = self.captures.get(flow.id)
        if capture and not flow.websocket:
            # Another addon may have made the response, which then was not streamed.
            if flow.response and flow.response.raw_content:
                list(capture.relay(flow.response.raw_content))
            self._close(flow, "closed")

    def _close(self, flow: http.HTTPFlow, ending: Ending, note: str | None = None) -> None:
        self.captures.close(flow.id, ending, note)
        # A flow lingers until the garbage collector comes, and must not keep its capture so long.
        if flow.response:
            flow.response.stream = True

    def error(self, flow: http.HTTPFlow) -> None:
        if (capture := self.captures.get(flow.id)) is None:
            return
        cause = flow.error.msg if flow.error else "unknown cause"
        if failures.client_hung_up(flow):
            self._close(flow, "cancelled")
        elif flow.response:
            self._close(flow, "broken", f"The upstream broke off: {cause}")
        else:
            reply = failures.bad_gateway(cause)
            capture.begin(reply.status, reply.headers)
            list(capture.relay(reply.body))
            self._close(flow, "closed")

    def websocket_message(self, flow: http.HTTPFlow) -> None:
        assert flow.websocket
        # mitmproxy would keep every message for as long as the socket lives.
        del flow.websocket.messages[:-1]
        if capture := self.captures.get(flow.id):
            [sent] = flow.websocket.messages
            capture.hear(
                SocketMessage(sent.from_client, "t" if sent.is_text else "b", sent.content)
            )

    def websocket_end(self, flow: http.HTTPFlow) -> None:
        socket = flow.websocket
        if not (socket and (capture := self.captures.get(flow.id))):
            return
        by_client = bool(socket.closed_by_client)
        if socket.close_code != _ABNORMAL_CLOSE:
            said = f"{socket.close_code} {socket.close_reason or ''}".strip()
            capture.hear(SocketMessage(by_client, "c", said.encode()))
            self._close(flow, "closed")
        else:
            self._close(flow, "cancelled" if by_client else "broken")

    def done(self) -> None:
        self.captures.close_all()


def _read(request: http.Request, url: str) -> tuple[Step, FormatError | None]:
    """The request as the client sent it. Tracer's own headers then go no further."""
    body, problem = b"", None
    try:
        body = body_of(request)
    except FormatError as error:
        problem = error
    exchange = Exchange(
        started_at=time.time(),
        method=request.method,
        url=url,
        request_headers=[pair for pair in headers_of(request) if pair[0].lower() != "host"],
        request_body=body,
        note=f"The request is not kept: {problem}." if problem else None,
    )
    for name, _ in exchange.request_headers:
        if name.lower().startswith("x-tracer-"):
            request.headers.pop(name, None)
    return Step(exchange), problem


def _redirect(request: http.Request, url: str) -> None:
    request.url = url
    if login := basic_login(urlsplit(url)):
        request.headers["authorization"] = login
