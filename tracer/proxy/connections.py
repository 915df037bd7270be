"""This part of the addon deals with connections, before any request is read."""

import base64
import re
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from mitmproxy import connection, http, tls
from mitmproxy.proxy import layer, layers, server_hooks
from mitmproxy.proxy.layers.http import HTTPMode

from tracer.errors import NoSessionError
from tracer.model.hosts import is_loopback, target_of
from tracer.proxy.corporate import CorporateProxy
from tracer.replay.tally import tally
from tracer.server.gateway import Gateway, without_token
from tracer.sessions.scope import is_of_a_browser_itself
from tracer.sessions.session import Session

_PROXY_REQUEST = re.compile(rb"CONNECT |\S+ [a-zA-Z]+://|\x16\x03")
_WHOLE_URL = re.compile(rb"\S+ https?://")
_HTTP2 = b"PRI * HTTP/2.0"
ORIGIN = "x-tracer-origin"
"""HTTP/2 has no request for a proxy, so a detour says with this header where one was going."""
STREAMS = "x-tracer-streams"
"""A client of gRPC that knows says with this header that it streams its requests."""


class _Tunnel(NamedTuple):
    host: str
    port: int
    login: str | None


def _login(request: http.Request) -> str | None:
    with suppress(ValueError):
        encoded = request.headers.get("proxy-authorization", "").partition(" ")[2]
        return base64.b64decode(encoded).decode().partition(":")[0] or None
    return None


def _is_ours(host: str, port: int, client: connection.Client) -> bool:
    own_host, own_port, *_ = client.sockname
    return port == own_port and (is_loopback(host) or host == own_host)


class Connections:
    def __init__(self, gateway: Gateway, corporate: CorporateProxy) -> None:
        self.gateway = gateway
        self.corporate = corporate
        self._direct: dict[str, bool] = {}
        self._tunnels: dict[str, _Tunnel] = {}
        self._cleared: set[str] = set()
        """Each of these clients has made a request that its session has let go upstream."""

    def login_of(self, flow: http.HTTPFlow) -> str | None:
        tunnel = self._tunnels.get(flow.client_conn.id)
        return tunnel.login if tunnel else _login(flow.request)

    def clear(self, flow: http.HTTPFlow) -> None:
        self._cleared.add(flow.client_conn.id)
        self.corporate.steer(flow, flow.client_conn.id in self._tunnels)

    def _session(self, tunnel: _Tunnel) -> Session | None:
        with suppress(NoSessionError):
            return self.gateway.find(tunnel.login)
        return None

    def is_for_the_gateway(self, flow: http.HTTPFlow) -> bool:
        request = flow.request
        if request.is_http2 and (origin := request.headers.get(ORIGIN)):
            request.data.host, request.data.port = target_of(origin)
            request.scheme = urlsplit(origin).scheme
            return False
        if request.is_http2:
            tunnel = self._tunnels.get(flow.client_conn.id)
            return tunnel is None or _is_ours(*tunnel[:2], flow.client_conn)
        to_us = _is_ours(flow.request.host, flow.request.port, flow.client_conn)
        return self._direct.get(flow.client_conn.id, False) or to_us

    def http_connect(self, flow: http.HTTPFlow) -> None:
        request = flow.request
        if self.gateway.admits(login := _login(request)):
            self._tunnels[flow.client_conn.id] = _Tunnel(request.host, request.port, login)
        else:
            reply = without_token(by_proxy=True)
            flow.response = http.Response.make(reply.status, reply.body, dict(reply.headers))

    def http_connect_upstream(self, flow: http.HTTPFlow) -> None:
        self.corporate.log_in(flow)

    def next_layer(self, data: layer.NextLayer) -> None:
        client = data.context.client.id
        # By the time of the request hook, mitmproxy has made the two ways in look alike.
        if start := data.data_client():
            self._direct.setdefault(client, not _PROXY_REQUEST.match(start))
        if (tunnel := self._tunnels.get(client)) is None:
            if start.startswith(_HTTP2):
                data.context.client.alpn = b"h2"
                data.layer = layers.HttpLayer(data.context, HTTPMode.regular)
            return
        if _is_ours(*tunnel[:2], data.context.client) and _WHOLE_URL.match(start):
            # The preload has diverted a request that the client's own agent then sent by proxy.
            data.context.server = connection.Server(address=None)
            data.layer = layers.HttpLayer(data.context, HTTPMode.regular)
        elif (session := self._session(tunnel)) and session.scope.ignored.hold(*tunnel[:2]):
            if self.corporate.is_bypassed(*tunnel[:2]):
                data.context.server = connection.Server(address=tunnel[:2])
            data.layer = layers.TCPLayer(data.context, ignore=True)
        elif start.startswith(_HTTP2):
            data.context.client.alpn = b"h2"
            data.layer = layers.HttpLayer(data.context, HTTPMode.transparent)

    def tls_clienthello(self, data: tls.ClientHelloData) -> None:
        """Speak HTTP/2 to a client that speaks nothing else. HTTP/1 costs less for the others."""
        offered, client = data.client_hello.alpn_protocols, data.context.client
        if not offered or any(name.startswith(b"http/1") for name in offered):
            return
        tunnel = self._tunnels.get(client.id)
        session = self._session(tunnel) if tunnel and not _is_ours(*tunnel[:2], client) else None
        # A program's own server has a certificate that only the program trusts.
        is_its_own = tunnel and session and session.scope.is_the_programs_own(*tunnel[:2])
        if b"h2" in offered and not is_its_own:
            client.alpn = b"h2"
        elif tunnel:
            data.ignore_connection = True

    def tls_start_server(self, data: tls.TlsData) -> None:
        if data.context.client.alpn == b"h2" and not data.conn.alpn_offers:
            data.conn.alpn_offers = (b"h2", b"http/1.1")

    def tls_failed_client(self, data: tls.TlsData) -> None:
        tunnel = self._tunnels.get(data.context.client.id)
        session = self._session(tunnel) if tunnel else None
        if tunnel and session and not is_of_a_browser_itself(tunnel.host):
            tally(session.scope.distrusting, tunnel.host)

    def server_connect(self, data: server_hooks.ServerConnectionHookData) -> None:
        """Have the session judge a connection whose requests Tracer cannot read."""
        if data.client.id in self._cleared or not (tunnel := self._tunnels.get(data.client.id)):
            return
        if (session := self._session(tunnel)) is None:
            data.server.error = "This connection belongs to no open session."
        else:
            host = f"[{tunnel.host}]" if ":" in tunnel.host else tunnel.host
            way = "another protocol than HTTP"
            data.server.error = session.side_calls.stops(f"https://{host}:{tunnel.port}", way)

    def client_disconnected(self, client: connection.Client) -> None:
        self._direct.pop(client.id, None)
        self._tunnels.pop(client.id, None)
        self._cleared.discard(client.id)
