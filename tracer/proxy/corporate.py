"""Tracer's own connections go through any proxy that the environment or the system names."""

from collections.abc import Callable, Mapping
from urllib.parse import urlsplit

from mitmproxy import connection, http
from mitmproxy.net import server_spec

from tracer.errors import TracerError
from tracer.network import Proxies, basic_login


def _spec(url: str) -> server_spec.ServerSpec:
    return server_spec.parse(_without_login(url), "http")


def _without_login(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


class CorporateProxy(Proxies):
    def __init__(
        self, named: Mapping[str, str], exempt: Callable[[str], object] | None = None
    ) -> None:
        super().__init__(named, exempt)
        for scheme, url in self.urls.items():
            try:
                _spec(url)
            except ValueError:
                place = "The system" if exempt else f"{scheme.upper()}_PROXY or ALL_PROXY"
                raise TracerError(
                    f"{place} names no http or https proxy, and Tracer can go through no other "
                    f"kind.{' Set NO_PROXY=* to do without it.' if exempt else ''}"
                ) from None

    @property
    def mode(self) -> str:
        """Return mitmproxy's mode. Only upstream mode tunnels and forwards as a proxy expects."""
        return next((f"upstream:{_without_login(url)}" for url in self.urls.values()), "regular")

    def steer(self, flow: http.HTTPFlow, tunnelled: bool) -> None:
        """Send a request through the proxy for its scheme, or directly where it is exempt."""
        if not self.urls:
            return
        request = flow.request
        url = self.for_url(request.url)
        if flow.server_conn.via != (via := _spec(url) if url else None):
            flow.server_conn = connection.Server(address=(request.host, request.port), via=via)
        if request.is_http2:  # It always goes in a tunnel.
            return
        forwarded = url is not None and request.scheme == "http" and not tunnelled
        request.authority = request.host_header or request.host if forwarded else ""
        if url and forwarded and (login := basic_login(url)):
            request.headers["proxy-authorization"] = login

    def log_in(self, flow: http.HTTPFlow) -> None:
        """Add the proxy's login to a CONNECT that mitmproxy sends to it."""
        if login := next(filter(None, map(basic_login, self.urls.values())), None):
            flow.request.headers["proxy-authorization"] = login
