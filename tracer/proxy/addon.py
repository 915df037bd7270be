"""The mitmproxy addon: a forward proxy and a gateway on one port."""

import logging
import re
import time
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from mitmproxy import connection, http
from mitmproxy.addons.upstream_auth import parse_upstream_auth
from mitmproxy.proxy import layer

from tracer.errors import FormatError
from tracer.model.compression import decompress
from tracer.model.exchange import Exchange, Headers
from tracer.protocols.providers import is_api_path, provider_at
from tracer.protocols.step import Step
from tracer.proxy import failures
from tracer.proxy.capture import Capture, Sink
from tracer.redaction.redactor import Redactor
from tracer.replay.app import TICKET, ReplayApp
from tracer.replay.control import PREFIX
from tracer.replay.library import host_of
from tracer.replay.player import Player
from tracer.replay.reply import MARK, Reply, refusal
from tracer.replay.routes import Routes

log = logging.getLogger(__name__)

_PROXY_REQUEST = re.compile(rb"CONNECT |\S+ [a-zA-Z]+://|\x16\x03")
_LOOPBACK = ("127.0.0.1", "localhost", "::1")


@dataclass
class Replaying:
    app: ReplayApp
    port: int


class Addon:
    def __init__(self, routes: Routes, redactor: Redactor, sink: Sink | None = None) -> None:
        self.sink = sink
        self.replaying: Replaying | None = None
        self._routes = routes
        self._redactor = redactor
        self._captures: dict[str, Capture] = {}
        self._is_gateway: dict[str, bool] = {}
        self._model_hosts: set[str] = set()

    def next_layer(self, data: layer.NextLayer) -> None:
        # By the time of the request hook, mitmproxy has made the two ways in look alike.
        if start := data.data_client():
            self._is_gateway.setdefault(data.context.client.id, not _PROXY_REQUEST.match(start))

    def client_disconnected(self, client: connection.Client) -> None:
        self._is_gateway.pop(client.id, None)

    def request(self, flow: http.HTTPFlow) -> None:
        try:
            self._route(flow)
        except Exception as error:
            log.error("A request could not be handled, because of %s.", type(error).__name__)
            # mitmproxy would send it on, which is right only where nothing is being replayed.
            if self.replaying:
                self._reply(flow, refusal(None, 500, "Tracer failed on this request.", "fault"))

    def _route(self, flow: http.HTTPFlow) -> None:
        request, own = flow.request, flow.client_conn.sockname
        gateway = self._is_gateway.get(flow.client_conn.id, False) or (
            request.port == own[1] and request.host in (*_LOOPBACK, own[0])
        )
        url = self._routes.upstream(request.path) if gateway else request.url
        request.headers.pop("proxy-authorization", None)
        request.headers.pop("proxy-connection", None)
        step = Step(_exchange(request, url or f"http://gateway{request.path}"))
        for name in [name for name in request.headers if name.lower().startswith("x-tracer-")]:
            del request.headers[name]
        if gateway and self.replaying and request.path.startswith(PREFIX):
            control, path = self.replaying.app.control, request.path.partition("?")[0]
            self._reply(flow, control.handle(request.method, path, step.exchange.request_body))
            return
        if not (gateway or self._is_ours(step)):
            return
        decision = self._player.answer(step, by_proxy=not gateway) if self._player else None
        if isinstance(decision, Reply):
            self._reply(flow, decision)
        elif url is None:
            self._reply(
                flow, refusal(step.codec, 404, self._routes.nowhere(request.path), "no_upstream")
            )
        else:
            if gateway:
                _redirect(request, url)
            if decision:
                flow.metadata[MARK] = "live"
                if decision.body:
                    request.content = decision.body
            if self.sink:
                self._captures[flow.id] = Capture(step, self._redactor, self.sink)

    @property
    def _player(self) -> Player | None:
        return self.replaying.app.deck.player if self.replaying else None

    def _is_ours(self, step: Step) -> bool:
        """Whether traffic that came by proxy is recorded or replayed, and not just passed on."""
        host, player = host_of(step), self._player
        if step.codec:
            self._model_hosts.add(host)
            return True
        return (
            host in self._model_hosts
            or host in self._routes.hosts()
            or provider_at(urlsplit(step.exchange.url).hostname) is not None
            or is_api_path(step.call.path)
            or bool(player and host in player.library.hosts)
        )

    def _reply(self, flow: http.HTTPFlow, reply: Reply) -> None:
        if reply.is_instant or self.replaying is None:
            fields = [(name.encode(), value.encode()) for name, value in reply.headers]
            flow.response = http.Response.make(reply.status, reply.body, fields)
            return
        flow.request.headers[TICKET] = self.replaying.app.ticket_for(reply)
        flow.request.content = b""
        flow.request.url = f"http://127.0.0.1:{self.replaying.port}/"

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        assert flow.response
        flow.response.stream = True
        if capture := self._captures.get(flow.id):
            capture.begin(flow.response.status_code, _headers(flow.response))
            flow.response.stream = capture.relay
        if MARK in flow.metadata:
            flow.response.headers[MARK] = flow.metadata[MARK]

    def response(self, flow: http.HTTPFlow) -> None:
        if capture := self._captures.pop(flow.id, None):
            # Another addon may have made the response, which then was not streamed.
            if flow.response and flow.response.raw_content:
                list(capture.relay(flow.response.raw_content))
            capture.finish("closed")

    def error(self, flow: http.HTTPFlow) -> None:
        capture = self._captures.get(flow.id)
        if capture is None:
            return
        cause = flow.error.msg if flow.error else "unknown cause"
        if failures.client_hung_up(flow):
            capture.finish("cancelled")
        elif flow.response:
            capture.finish("broken", f"The upstream broke off: {cause}")
        else:
            reply = failures.bad_gateway(cause)
            capture.begin(reply.status, reply.headers)
            list(capture.relay(reply.body))
            capture.finish("closed")
        del self._captures[flow.id]

    def wait_until_idle(self) -> None:
        """From another thread: give the flows of a client that has just gone a moment to end."""
        for _ in range(100):
            if self._captures:
                time.sleep(0.003)

    def done(self) -> None:
        while self._captures:
            _, capture = self._captures.popitem()
            capture.finish("broken", "Tracer was stopped while this was open.")


def _headers(message: http.Message) -> Headers:
    return [(n.decode("latin-1"), v.decode("latin-1")) for n, v in message.headers.fields]


def _exchange(request: http.Request, url: str) -> Exchange:
    body, note = b"", None
    try:
        body = decompress(request.raw_content or b"", request.headers.get("content-encoding"))
    except FormatError as error:
        note = f"The request is not kept: {error}."
    return Exchange(
        started_at=time.time(),
        method=request.method,
        url=url,
        request_headers=[pair for pair in _headers(request) if pair[0].lower() != "host"],
        request_body=body,
        note=note,
    )


def _redirect(request: http.Request, url: str) -> None:
    parts = urlsplit(url)
    request.url = url
    if parts.username:
        login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        request.headers["authorization"] = parse_upstream_auth(login)
