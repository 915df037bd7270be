"""The part of the addon that deals with connections, before any request is read."""

import re

from mitmproxy import connection, http, tls
from mitmproxy.proxy import layer, layers, server_hooks

from tracer.protocols.providers import provider_at
from tracer.proxy.corporate import CorporateProxy
from tracer.replay.verdict import tally
from tracer.server.access import is_loopback
from tracer.sessions.scope import Scope

_PROXY_REQUEST = re.compile(rb"CONNECT |\S+ [a-zA-Z]+://|\x16\x03")


class Connections:
    def __init__(self, scope: Scope, corporate: CorporateProxy) -> None:
        self.scope = scope
        self.corporate = corporate
        self.replay_port: int | None = None
        self._direct: dict[str, bool] = {}
        self._tunnels: dict[str, tuple[str, int]] = {}

    def is_offline(self) -> bool:
        """Whether no call to a provider may leave the machine."""
        raise NotImplementedError

    def is_for_the_gateway(self, flow: http.HTTPFlow) -> bool:
        request, (own_host, own_port, *_) = flow.request, flow.client_conn.sockname
        to_us = request.port == own_port and (is_loopback(request.host) or request.host == own_host)
        return self._direct.get(flow.client_conn.id, False) or to_us

    def is_tunnelled(self, flow: http.HTTPFlow) -> bool:
        return flow.client_conn.id in self._tunnels

    def http_connect(self, flow: http.HTTPFlow) -> None:
        self._tunnels[flow.client_conn.id] = flow.request.host, flow.request.port

    def http_connect_upstream(self, flow: http.HTTPFlow) -> None:
        self.corporate.log_in(flow)

    def next_layer(self, data: layer.NextLayer) -> None:
        client = data.context.client.id
        # By the time of the request hook, mitmproxy has made the two ways in look alike.
        if start := data.data_client():
            self._direct.setdefault(client, not _PROXY_REQUEST.match(start))
        if client in self._tunnels and self.scope.ignored.hold(*self._tunnels[client]):
            if self.corporate.is_bypassed(*self._tunnels[client]):
                data.context.server = connection.Server(address=self._tunnels[client])
            data.layer = layers.TCPLayer(data.context, ignore=True)

    def tls_clienthello(self, data: tls.ClientHelloData) -> None:
        """gRPC speaks nothing but HTTP/2, which this proxy does not offer."""
        offered = data.client_hello.alpn_protocols
        target = self._tunnels.get(data.context.client.id)
        if target and offered and not any(name.startswith(b"http/1") for name in offered):
            to_provider = provider_at(*target) is not None
            if to_provider:
                tally(self.scope.unreadable, target[0])
            data.ignore_connection = not (to_provider and self.is_offline())

    def tls_failed_client(self, data: tls.TlsData) -> None:
        target = self._tunnels.get(data.context.client.id)
        if target and target[0] not in self.scope.unreadable:
            tally(self.scope.distrusting, target[0])

    def server_connect(self, data: server_hooks.ServerConnectionHookData) -> None:
        """The last line of --block-network, for what is not HTTP and so never was a request."""
        if self.scope.block and self.is_offline() and data.server.address:
            host, port = self._tunnels.get(data.client.id, data.server.address[:2])
            our_own = data.server.address[:2] == ("127.0.0.1", self.replay_port)
            if not (our_own or self.scope.ignored.hold(host, port)):
                data.server.error = "Tracer blocks what is not recorded (--block-network)."

    def client_disconnected(self, client: connection.Client) -> None:
        self._direct.pop(client.id, None)
        self._tunnels.pop(client.id, None)
