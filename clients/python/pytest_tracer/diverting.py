"""Sending the requests of clients that ignore Tracer's variables to a session all the same.

A client that was built before the test has read its variables already, and some never read them.
So for the length of a test, the lowest layer of each common HTTP library is pointed at the proxy.
A request goes there as plain HTTP with its whole URL, which needs no certificate.
"""

from __future__ import annotations

import http.client
import socket
import ssl
from collections.abc import Callable
from contextlib import ExitStack
from fnmatch import fnmatchcase
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

import pytest

from .views import View

_HEADER = "X-Tracer-Session"
_USUAL_PORTS = {"http": 80, "https": 443}
_PLAIN = (http.client.HTTPConnection, http.client.HTTPSConnection)


@cache
def _installed(name: str) -> ModuleType | None:
    try:
        return import_module(name)
    except ImportError:
        return None


@cache
def _trusting(bundle: str) -> ssl.SSLContext:
    return ssl.create_default_context(cafile=bundle)


def _among(patterns: list[str], host: str, port: object) -> bool:
    names = (host.lower(), f"{host.lower()}:{port}")
    return any(fnmatchcase(name, pattern) for pattern in patterns for name in names)


def _whole(scheme: str, host: str, port: int | None, target: str) -> str:
    if not target.startswith("/"):
        return target
    host = f"[{host}]" if ":" in host else host
    return f"{scheme}://{host}{'' if port in (None, _USUAL_PORTS[scheme]) else f':{port}'}{target}"


class Diversion:
    """In force from when it is made until `undo`."""

    def __init__(self, session: View, offline: bool) -> None:
        self.stopped: list[str] = []
        """The providers that some other library tried to reach by itself."""
        self._session, self._patch, self._open = session, pytest.MonkeyPatch(), ExitStack()
        proxy = urlsplit(session.url)
        self._address = (proxy.hostname or "", proxy.port or 80)
        self._divert_http_client()
        if offline:
            self._guard_look_ups()
        for name, divert in (
            ("httpcore", self._divert_httpcore),
            ("httpcore2", self._divert_httpcore),
            ("urllib3", self._divert_urllib3),
            ("aiohttp", self._divert_aiohttp),
        ):
            if module := _installed(name):
                divert(module)

    def undo(self) -> None:
        self._patch.undo()
        self._open.close()

    def _takes(self, url: str) -> bool:
        parts = urlsplit(url)
        port = parts.port or _USUAL_PORTS.get(parts.scheme)
        return not _among(self._session.ignored, parts.hostname or "", port)

    def _wrap(self, owner: object, name: str, make: Callable[[Any], Any]) -> None:
        self._patch.setattr(owner, name, make(getattr(owner, name)))

    def _divert_httpcore(self, core: ModuleType) -> None:
        """Under httpx, and so under the SDKs of OpenAI, Anthropic, Google and most others."""
        host, port = self._address[0].encode(), self._address[1]

        def diverted(pool: Any, request: Any) -> Any:
            old = request.url
            if getattr(pool, "_uds", None) or old.scheme not in (b"http", b"https"):
                return request
            url = _whole(old.scheme.decode(), old.host.decode(), old.port, old.target.decode())
            if not self._takes(url):
                return request
            return core.Request(
                request.method,
                core.URL(scheme=b"http", host=host, port=port, target=url.encode()),
                headers=[(_HEADER.encode(), self._session.id.encode()), *request.headers]
                if all(name.lower() != b"x-tracer-session" for name, _ in request.headers)
                else request.headers,
                content=request.stream,
                extensions={"timeout": request.extensions.get("timeout", {})},
            )

        def sending(original: Any) -> Any:
            def handle_request(self: Any, request: Any) -> Any:
                return original(self, diverted(self, request))

            return handle_request

        def sending_async(original: Any) -> Any:
            async def handle_async_request(self: Any, request: Any) -> Any:
                return await original(self, diverted(self, request))

            return handle_async_request

        def direct(kind: Any) -> Callable[[Any], Any]:
            """A pool that has a proxy of its own must not go through it to reach Tracer."""
            return lambda original: (
                lambda pool, origin: (
                    kind(origin)
                    if (origin.host, origin.port) == (host, port)
                    else original(pool, origin)
                )
            )

        self._wrap(core.ConnectionPool, "handle_request", sending)
        self._wrap(core.AsyncConnectionPool, "handle_async_request", sending_async)
        for prefix in ("", "Async"):
            for name in ("ConnectionPool", "HTTPProxy", "SOCKSProxy"):
                if hasattr(pool := getattr(core, prefix + name), "create_connection"):
                    self._wrap(
                        pool, "create_connection", direct(getattr(core, f"{prefix}HTTPConnection"))
                    )

    def _divert_urllib3(self, urllib3: ModuleType) -> None:
        """Under requests and boto3."""
        ours = self._open.enter_context(urllib3.HTTPConnectionPool(*self._address, maxsize=32))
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
            if pool is ours or not (usual and self._takes(whole)):
                return original(pool, method, url, body, headers, *more, **options)
            headers = {_HEADER: self._session.id, **(pool.headers if headers is None else headers)}
            options["assert_same_host"] = False
            return original(ours, method, whole, body, headers, *more, **options)

        self._patch.setattr(urllib3.HTTPConnectionPool, "urlopen", urlopen)

    def _divert_http_client(self) -> None:
        """Under urllib."""
        original = http.client.HTTPConnection.putrequest

        def putrequest(link: Any, method: str, url: str, *more: Any, **options: Any) -> None:
            if type(link) not in _PLAIN or (link.host, link.port) == self._address:
                return original(link, method, url, *more, **options)
            host, port = link._tunnel_host or link.host, link._tunnel_port or link.port
            whole = _whole("https" if type(link) is _PLAIN[1] else "http", host, port, url)
            if not self._takes(whole):
                return original(link, method, url, *more, **options)
            link.close()
            link.sock = socket.create_connection(self._address, link.timeout)
            self._open.callback(link.close)
            original(link, method, whole, *more, **options)
            link.putheader(_HEADER, self._session.id)
            return None

        self._patch.setattr(http.client.HTTPConnection, "putrequest", putrequest)

    def _divert_aiohttp(self, aiohttp: ModuleType) -> None:
        original, variables = aiohttp.ClientSession._request, self._session.env

        def request(session: Any, method: str, url: Any, **options: Any) -> Any:
            by_tcp = isinstance(session.connector, aiohttp.TCPConnector)
            if by_tcp and self._takes(str(session._build_url(url))):
                options |= {
                    "proxy": variables["HTTPS_PROXY"],
                    "ssl": _trusting(variables["SSL_CERT_FILE"]),
                }
            return original(session, method, url, **options)

        self._patch.setattr(aiohttp.ClientSession, "_request", request)

    def _guard_look_ups(self) -> None:
        original, session = socket.getaddrinfo, self._session

        def getaddrinfo(host: Any, port: Any, *more: Any, **options: Any) -> Any:
            name = host.decode() if isinstance(host, bytes) else host or ""
            if _among(session.providers, name, port) and not _among(session.ignored, name, port):
                self.stopped.append(name)
                raise socket.gaierror(f"Tracer stopped a live call to {name}")
            return original(host, port, *more, **options)

        self._patch.setattr(socket, "getaddrinfo", getaddrinfo)
