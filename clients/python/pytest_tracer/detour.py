"""A detour leads to a session even the requests of clients that ignore Tracer's variables.

A client that was built before the test has read its variables already, and some never read them.
So the lowest layer of each common HTTP library is pointed at the proxy. A request goes there as
plain HTTP with its whole URL, which needs no certificate.

Tracer also loads this file by itself into the Pythons that it wraps. So it imports nothing of the
plugin, and keeps to Python 3.8.
"""

from __future__ import annotations

import errno
import socket
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from fnmatch import fnmatchcase
from functools import lru_cache
from importlib import import_module
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary, WeakSet

_HEADER = "X-Tracer-Session"
_CODE = "X-Tracer-Code"
_REFUSED = "X-Tracer-Refused"
"""With this header, Tracer says when the upstream refused, so that the very error can be raised."""
_USUAL_PORTS = {"http": 80, "https": 443}


@lru_cache
def _trusting(bundle: str) -> Any:
    import ssl

    return ssl.create_default_context(cafile=bundle)


def among(patterns: list[str], host: str, port: object) -> bool:
    names = (host.lower(), f"{host.lower()}:{port}")
    return any(fnmatchcase(name, pattern) for pattern in patterns for name in names)


def _whole(scheme: str, host: str, port: int | None, target: str) -> str:
    if not target.startswith("/"):
        return target
    host = f"[{host}]" if ":" in host else host
    return f"{scheme}://{host}{'' if port in (None, _USUAL_PORTS[scheme]) else f':{port}'}{target}"


def _far_end(link: Any) -> tuple[str, int]:
    return link._tunnel_host or link.host, link._tunnel_port or link.port


def _cause(refusal: bytes) -> str:
    return str(import_module("json").loads(refusal)["error"]["message"])


class Detour:
    """A detour leads libraries to the Tracer that `variables` name, until `undo` is called."""

    takes_proxied = False
    """This says whether the detour also takes a request that is on its way to a proxy."""
    keeps_alive = True
    """Without this, an async pool keeps no connection, so a client can outlive its event loop."""
    code: Callable[[], str] = staticmethod(str)
    """This gives the program's lines that a call comes from, for a request that Tracer reads."""

    def __init__(self, variables: Mapping[str, str], name: str, ignored: list[str]) -> None:
        self._variables, self._own, self._ignored = variables, name, ignored
        self._carried: Callable[[], str | None] = lambda: None
        proxy = urlsplit(variables["TRACER_URL"])
        self._address = (proxy.hostname or "", proxy.port or 80)
        self._undoing = ExitStack()
        self._opened: WeakSet[Any] = WeakSet()

    @classmethod
    def of_a_process(
        cls,
        variables: Mapping[str, str],
        carried: Callable[[], str | None],
        code: Callable[[], str],
    ) -> Detour:
        """`carried` names the session of the request that the process is serving, if any."""
        name = urlsplit(variables["TRACER_URL"]).path.rpartition("/")[2]
        detour = cls(variables, name, variables.get("TRACER_IGNORED_HOSTS", "").split(","))
        detour._carried, detour.code = carried, code
        return detour

    @property
    def _name(self) -> str:
        return self._carried() or self._own

    def divert(self, library: ModuleType) -> None:
        ways = {
            "http.client": self._divert_http_client,
            "httpcore": self._divert_httpcore,
            "httpcore2": self._divert_httpcore,
            "urllib3": self._divert_urllib3,
            "aiohttp": self._divert_aiohttp,
        }
        ways[library.__name__](library)

    def undo(self) -> None:
        self._undoing.close()
        for each in list(self._opened):
            each.close()

    def _takes(self, url: str, proxied: object) -> bool:
        if proxied and not (self.takes_proxied or self._carried()):
            return False
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port or _USUAL_PORTS.get(parts.scheme)
        return (host, port) == self._address or not among(self._ignored, host, port)

    def _replace(self, owner: object, name: str, new: object) -> None:
        self._undoing.callback(setattr, owner, name, getattr(owner, name))
        setattr(owner, name, new)

    def _divert_httpcore(self, core: ModuleType) -> None:
        """Divert httpcore, and so httpx and the SDKs of OpenAI, Anthropic, Google and others."""
        host, port = self._address[0].encode(), self._address[1]
        send = core.ConnectionPool.handle_request
        send_async = core.AsyncConnectionPool.handle_async_request

        def with_notes(request: Any) -> list[tuple[bytes, bytes]]:
            notes = {_REFUSED: "tell", _CODE: self.code()}
            return [*request.headers, *((n.encode(), v.encode()) for n, v in notes.items() if v)]

        def diverted(pool: Any, request: Any) -> Any:
            old = request.url
            if getattr(pool, "_uds", None) or old.scheme not in (b"http", b"https"):
                return request
            url = _whole(old.scheme.decode(), old.host.decode(), old.port, old.target.decode())
            proxy = getattr(pool, "_proxy_url", None) or getattr(pool, "_proxy", None)
            via = (proxy.host, proxy.port) if proxy and hasattr(proxy, "host") else None
            if not self._takes(url, proxy or not old.target.startswith(b"/")):
                if via == (host, port) and self._takes(url, None):
                    request.headers = with_notes(request)
                return request
            headers = with_notes(request)
            if all(name.lower() != b"x-tracer-session" for name, _ in headers):
                headers = [(_HEADER.encode(), self._name.encode()), *headers]
            if not self.keeps_alive and isinstance(pool, core.AsyncConnectionPool):
                alive = (b"Connection", b"keep-alive")
                headers = [(alive[0], b"close") if pair == alive else pair for pair in headers]
            to = core.URL(scheme=b"http", host=host, port=port, target=url.encode())
            own = {"timeout": request.extensions.get("timeout", {})}
            content = request.stream
            return core.Request(
                request.method, to, headers=headers, content=content, extensions=own
            )

        def is_refusal(response: Any) -> bool:
            return response.status == 502 and _REFUSED.lower().encode() in dict(response.headers)

        def handle_request(pool: Any, request: Any) -> Any:
            if is_refusal(response := send(pool, diverted(pool, request))):
                with closing(response):
                    raise core.ConnectError(_cause(response.read()))
            return response

        async def handle_async_request(pool: Any, request: Any) -> Any:
            if is_refusal(response := await send_async(pool, diverted(pool, request))):
                said = await response.aread()
                await response.aclose()
                raise core.ConnectError(_cause(said))
            return response

        def direct(original: Any, connection: Any) -> Any:
            """Make a pool connect straight to Tracer, even if it has a proxy of its own."""

            def create_connection(pool: Any, origin: Any) -> Any:
                is_ours = (origin.host, origin.port) == (host, port)
                return connection(origin) if is_ours else original(pool, origin)

            return create_connection

        self._replace(core.ConnectionPool, "handle_request", handle_request)
        self._replace(core.AsyncConnectionPool, "handle_async_request", handle_async_request)
        for prefix in ("", "Async"):
            for name in ("ConnectionPool", "HTTPProxy", "SOCKSProxy"):
                if hasattr(pool := getattr(core, prefix + name), "create_connection"):
                    ours = direct(pool.create_connection, getattr(core, f"{prefix}HTTPConnection"))
                    self._replace(pool, "create_connection", ours)

    def _divert_urllib3(self, urllib3: ModuleType) -> None:
        """Divert urllib3, which lies under requests and boto3."""
        ours = type("PoolToTracer", (urllib3.HTTPConnectionPool,), {"__module__": __name__})
        # One for each of the application's, whose timeouts it takes and whose life it shares.
        twins: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()
        original = urllib3.HTTPConnectionPool.urlopen

        def urlopen(
            pool: Any,
            method: str,
            url: str,
            body: Any = None,
            headers: Any = None,
            *more: Any,
            **options: Any,
        ) -> Any:
            # Any other class of pool has a transport of its own, such as Docker's socket.
            usual = type(pool).__module__.startswith(("urllib3", "botocore"))
            whole = _whole(pool.scheme, pool.host, pool.port, url)
            if not (usual and self._takes(whole, pool.proxy or whole == url)):
                return original(pool, method, url, body, headers, *more, **options)
            if pool not in twins:
                twins[pool] = ours(
                    *self._address, timeout=pool.timeout, retries=pool.retries, maxsize=32
                )
                self._opened.add(twins[pool])
            headers = {_HEADER: self._name, **(pool.headers if headers is None else headers)}
            options["assert_same_host"] = False
            return original(twins[pool], method, whole, body, headers, *more, **options)

        self._replace(urllib3.HTTPConnectionPool, "urlopen", urlopen)

    def _divert_http_client(self, client: ModuleType) -> None:
        """Divert `http.client`, which lies under urllib."""
        original = client.HTTPConnection.putrequest
        schemes = {client.HTTPConnection: "http", getattr(client, "HTTPSConnection", None): "https"}

        def putrequest(link: Any, method: str, url: str, *more: Any, **options: Any) -> None:
            is_led = lead(link, method, url, *more, **options)
            is_tunnelled = link._tunnel_host and among(self._ignored, *_far_end(link))
            is_read = is_led or ((link.host, link.port) == self._address and not is_tunnelled)
            if is_read and (code := self.code()):
                link.putheader(_CODE, code)

        def lead(link: Any, method: str, url: str, *more: Any, **options: Any) -> bool:
            """Begin a request, and say whether it now goes to Tracer in place of its own host."""
            is_plain, is_ours = type(link) in schemes, (link.host, link.port) == self._address
            whole = _whole(schemes.get(type(link), "http"), *_far_end(link), url or "/")
            is_led = (
                is_plain and not is_ours and self._takes(whole, link._tunnel_host or whole == url)
            )
            if is_led:
                link.close()
                link.sock = socket.create_connection(self._address, link.timeout)
                self._opened.add(link)
            original(link, method, whole if is_led else url, *more, **options)
            if is_led or (is_plain and is_ours):
                if session := self._name if is_led else self._carried():
                    link.putheader(_HEADER, session)
                link.putheader(_REFUSED, "tell")
            return is_led

        def getresponse(link: Any, usual: Any = client.HTTPConnection.getresponse) -> Any:
            response = usual(link)
            if not (response.status == 502 and response.getheader(_REFUSED)):
                return response
            with closing(link), response:
                refused = ConnectionRefusedError(errno.ECONNREFUSED, _cause(response.read()))
            # urllib wraps only an error that comes before this point.
            is_urllibs = sys._getframe(1).f_globals.get("__name__") == "urllib.request"
            raise import_module("urllib.error").URLError(refused) if is_urllibs else refused

        self._replace(client.HTTPConnection, "getresponse", getresponse)
        self._replace(client.HTTPConnection, "putrequest", putrequest)

    def _divert_aiohttp(self, aiohttp: ModuleType) -> None:
        original, (host, port) = aiohttp.ClientSession._request, self._address
        address = _whole("http", host, port, "/")

        def request(session: Any, method: str, url: Any, **options: Any) -> Any:
            whole = str(session._build_url(url) if hasattr(session, "_build_url") else url)
            proxied = options.get("proxy") or getattr(session, "_default_proxy", None)
            if isinstance(session.connector, aiohttp.TCPConnector) and self._takes(whole, proxied):
                for older_than_ssl in ("verify_ssl", "ssl_context", "fingerprint"):
                    options.pop(older_than_ssl, None)
                if whole.startswith("ws:"):  # A proxy knows this scheme only as http.
                    url = import_module("yarl").URL(f"http{whole[2:]}", encoded=True)
                proxy = address.replace("//", f"//{self._name}:tracer@", 1)
                options.update(proxy=proxy, ssl=_trusting(self._variables["REQUESTS_CA_BUNDLE"]))
            return original(session, method, url, **options)

        # Each hop of a redirect is sent by itself, and one may go to an ignored host.
        def send(hop: Any, *more: Any, **options: Any) -> Any:
            is_read = hop.proxy and (hop.proxy.host, hop.proxy.port) == self._address
            if is_read and self._takes(str(hop.url), None) and (code := self.code()):
                hop.headers[_CODE] = code
            return usual(hop, *more, **options)

        self._replace(aiohttp.ClientSession, "_request", request)
        usual: Any = getattr(aiohttp.ClientRequest, "send", None)
        if usual:
            self._replace(aiohttp.ClientRequest, "send", send)
