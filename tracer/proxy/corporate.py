"""A proxy that was already in the environment, which Tracer's own connections go through."""

from collections.abc import Mapping
from urllib.parse import SplitResult, unquote, urlsplit

from mitmproxy import connection, http
from mitmproxy.addons.upstream_auth import parse_upstream_auth
from mitmproxy.net import server_spec

from tracer.errors import TracerError
from tracer.network import is_exempt
from tracer.server.access import is_loopback


def basic_login(url: SplitResult) -> bytes | None:
    login = f"{unquote(url.username or '')}:{unquote(url.password or '')}"
    return parse_upstream_auth(login) if url.username else None


def _spec(url: SplitResult) -> server_spec.ServerSpec:
    return server_spec.parse(f"{url.scheme}://{url.netloc.rpartition('@')[2]}", "http")


class CorporateProxy:
    def __init__(self, environment: Mapping[str, str], own_port: int = 0) -> None:
        """The environment may name this very server, as it does after `tracer env`."""

        def setting(name: str) -> str:
            return (environment.get(name) or environment.get(name.upper()) or "").strip()

        self._no_proxy = setting("no_proxy")
        self._urls: dict[str, SplitResult] = {}
        for scheme in ("https", "http"):
            if value := setting(f"{scheme}_proxy") or setting("all_proxy"):
                try:
                    self._urls[scheme] = urlsplit(value if "://" in value else f"http://{value}")
                    _spec(self._urls[scheme])
                except ValueError:
                    raise TracerError(
                        f"{scheme.upper()}_PROXY or ALL_PROXY names no http or https proxy, "
                        "and Tracer can go through no other kind."
                    ) from None
                if self._urls[scheme].port == own_port and is_loopback(
                    self._urls[scheme].hostname or ""
                ):
                    del self._urls[scheme]

    @property
    def mode(self) -> str:
        """mitmproxy's mode. Only in upstream mode does it tunnel and forward as a proxy expects."""
        urls = (f"upstream:{u.scheme}://{u.netloc.rpartition('@')[2]}" for u in self._urls.values())
        return next(urls, "regular")

    def is_bypassed(self, host: str, port: int) -> bool:
        return is_loopback(host) or is_exempt(host, port, self._no_proxy)

    def url_for(self, scheme: str, host: str, port: int) -> SplitResult | None:
        return None if self.is_bypassed(host, port) else self._urls.get(scheme)

    def steer(self, flow: http.HTTPFlow, tunnelled: bool) -> None:
        """Send a request through the proxy for its scheme, or directly where it is exempt."""
        if not self._urls:
            return
        request = flow.request
        url = self.url_for(request.scheme, request.host, request.port)
        if flow.server_conn.via != (via := _spec(url) if url else None):
            flow.server_conn = connection.Server(address=(request.host, request.port), via=via)
        forwarded = url is not None and request.scheme == "http" and not tunnelled
        request.authority = request.host_header or request.host if forwarded else ""
        if url and forwarded and (login := basic_login(url)):
            request.headers["proxy-authorization"] = login

    def log_in(self, flow: http.HTTPFlow) -> None:
        """For a CONNECT that mitmproxy sends to the proxy."""
        if login := next(filter(None, map(basic_login, self._urls.values())), None):
            flow.request.headers["proxy-authorization"] = login
