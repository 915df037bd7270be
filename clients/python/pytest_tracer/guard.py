"""A guard has Tracer judge each connection that no detour can lead there, before it is made.

Tracer also loads this file by itself into the Pythons that it wraps. So it imports nothing of the
plugin, and keeps to Python 3.8.
"""

from __future__ import annotations

import _socket
import json
import re
import socket
from collections.abc import Callable
from contextlib import closing, suppress
from functools import lru_cache, partial
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

_SOCKET, _LOOK_UP = socket.socket, socket.getaddrinfo
LOCAL = re.compile(r"|(.*\.)?localhost|(::ffff:)?127(\.\d+){3}|::1?|0\.0\.0\.0")
_BY_A_SOCKET = "a socket of its own"


def connected(address: tuple[str, int], timeout: float) -> socket.socket:
    """Connect to Tracer, whatever guards or mocks the module `socket` just now."""
    family, kind, _, _, found = _socket.getaddrinfo(*address, 0, socket.SOCK_STREAM)[0]
    link = _SOCKET(family, kind)
    link.settimeout(timeout)
    try:
        _socket.socket.connect(link, found)
    except OSError:
        link.close()
        raise
    return link


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value or "")


class Guard:
    """A guard asks the session at `url`. The hosts that `is_sure` picks are not even looked up."""

    def __init__(self, url: str, is_sure: Callable[[str, object], bool] | None = None) -> None:
        parts = urlsplit(url)
        self._address, self._own = (parts.hostname or "", parts.port or 80), parts.path
        self.carried: Callable[[], str | None] = lambda: None
        self._is_sure = is_sure
        self._names: dict[tuple[str, int], str] = {}
        self._originals: dict[tuple[Any, str], Any] = {}

    @property
    def _path(self) -> str:
        return f"/_session/{name}" if (name := self.carried()) else self._own

    def _post(self, route: str, body: str) -> Any:
        head = f"POST {self._path}/_tracer/{route} HTTP/1.0\r\nHost: localhost"
        with closing(connected(self._address, 120)) as link:
            link.sendall(f"{head}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
            reply = b"".join(iter(lambda: link.recv(65536), b""))
        return json.loads(reply.partition(b"\r\n\r\n")[2])

    def announce_servers(self) -> None:
        """Tell Tracer of each port that is served, so that requests to it name their test."""

        def announcing(original: Any) -> Any:
            def bind(link: socket.socket, address: Any) -> None:
                original(link, address)
                if self._own and isinstance(address, tuple) and link.type == socket.SOCK_STREAM:
                    with suppress(OSError, ValueError):
                        self._post(f"apps/{link.getsockname()[1]}", "")

            return bind

        self._wrap(_SOCKET, "bind", announcing)

    def ask(self, url: str, way: str, can_be_led: bool = False) -> bool:
        """Raise if a call must not be made, and say whether it is to be led to Tracer."""
        answer = self._post(
            "direct", json.dumps({"url": url, "way": way, "can_be_led": can_be_led})
        )
        if stop := answer.get("stop") or answer.get("error", {}).get("message"):
            raise PermissionError(f"Tracer: {stop}")
        return bool(answer.get("lead"))

    def _judge(self, host: str, port: object, is_sure: bool = False) -> None:
        is_here = LOCAL.fullmatch(host) or host in (self._address[0], socket.gethostname())
        if is_sure or not is_here:
            host = f"[{host}]" if ":" in host else host
            self.ask(f"https://{host}:{port if str(port).isdigit() else 443}", _BY_A_SOCKET)

    def _look_up(self, original: Any) -> Any:
        def getaddrinfo(host: Any, port: Any, *more: Any, **options: Any) -> Any:
            if (name := _text(host), port) == self._address:
                return _LOOK_UP(host, port, *more, **options)
            if self._is_sure and self._is_sure(name, port):
                self._judge(name, port or 443, is_sure=True)
            try:
                found = original(host, port, *more, **options)
            except socket.gaierror:
                if port:  # Without a network, a test must still fail as it would with one.
                    self._judge(name, port)
                raise
            self._names.update({each[4][:2]: name for each in found})
            return found

        return getaddrinfo

    def _connect(self, original: Any, plain: Any) -> Any:
        def connect(link: socket.socket, address: Any) -> Any:
            if isinstance(address, tuple) and link.type == socket.SOCK_STREAM:
                if address[:2] == self._address:
                    return plain(link, address)
                self._judge(self._names.get(address[:2]) or _text(address[0]), address[1])
            return original(link, address)

        return connect

    def _past(self, forbidding: Any) -> Any:
        """Return a class of socket that reaches Tracer, where `forbidding` refuses to make any."""
        try:
            forbidding().close()
            return forbidding
        except Exception:
            tracer = self._address

        class Socket(_SOCKET):  # type: ignore[misc,valid-type]
            def connect(self, address: Any) -> None:
                if address[:2] != tracer:
                    forbidding(self.family, self.type).close()
                super().connect(address)

        return Socket

    def _wrap(self, owner: Any, name: str, wrap: Callable[[Any], Any]) -> None:
        found = getattr(owner, name)
        if getattr(found, "of_tracer", None) is not self and (new := wrap(found)) is not found:
            self._originals.setdefault((owner, name), _SOCKET if name == "socket" else found)
            new.of_tracer = self
            setattr(owner, name, new)

    def stand_first(self) -> None:
        """Guard sockets, ahead of any other guard, which then sees all but the calls to Tracer."""
        self._wrap(socket, "getaddrinfo", self._look_up)
        self._wrap(_SOCKET, "connect", lambda it: self._connect(it, _socket.socket.connect))
        self._wrap(_SOCKET, "connect_ex", lambda it: self._connect(it, _socket.socket.connect_ex))
        if socket.socket is not _SOCKET:
            self._wrap(socket, "socket", self._past)

    def lift(self, only_sockets: bool = False) -> None:
        for (owner, name), original in self._originals.items():
            is_ours = getattr(getattr(owner, name), "of_tracer", None) is self
            if is_ours and (owner in (socket, _SOCKET) or not only_sockets):
                setattr(owner, name, original)

    def guard_uvloop(self, uvloop: ModuleType) -> None:
        """Guard the loop's own methods, since it looks names up and connects in C."""

        def looking_up(original: Any) -> Any:
            async def getaddrinfo(loop: Any, host: Any, port: Any, **options: Any) -> Any:
                hints = [options.get(name, 0) for name in ("family", "type", "proto", "flags")]
                return await loop.run_in_executor(None, socket.getaddrinfo, host, port, *hints)

            return getaddrinfo

        def connecting(original: Any) -> Any:
            async def connect(
                loop: Any, factory: Any, host: Any = None, port: Any = None, **options: Any
            ) -> Any:
                self._judge(self._names.get((host, port)) or _text(host), port)
                return await original(loop, factory, host, port, **options)

            return connect

        self._wrap(uvloop.Loop, "getaddrinfo", looking_up)
        self._wrap(uvloop.Loop, "create_connection", connecting)

    def guard_grpc(self, grpc: ModuleType, channels: Any, code: Callable[[], str]) -> None:
        """Guard each call, since gRPC connects in C, and a channel may be older than the test."""

        def notes() -> dict[str, str]:
            return {"x-tracer-session": self._path.rpartition("/")[2], "x-tracer-code": code()}

        for kind, name in channels.ways_to_call(grpc):
            self._wrap(kind, name, partial(channels.leading, self.ask, self._address, notes))
        for kind, name in channels.ways_to_wait(grpc):
            self._wrap(kind, name, partial(channels.waiting, self.ask, self._address))


_guard_of = lru_cache(maxsize=None)(Guard)


def guard_a_process(url: str, library: ModuleType, load: Callable[[str], ModuleType]) -> None:
    """Guard one library of a process that Tracer wraps. `load` gives the plugin's other files."""
    guard = _guard_of(url)
    guard.carried = load("carrier").carried if "/_session/" in url else lambda: None
    if library is socket:
        guard.stand_first()
        guard.announce_servers()
    elif library.__name__ == "uvloop":
        guard.guard_uvloop(library)
    else:
        (channels := load("channels")).note_channels(library)
        guard.guard_grpc(library, channels, load("frames").code)
