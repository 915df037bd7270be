"""A door is the proxy of a test's browser. It names the session in requests to the application.

It decrypts and records nothing, so the browser needs no certificate, and other sites see what they
would see without it. Each connection carries one request, so that no body need be read.
"""

import asyncio
import re
from contextlib import ExitStack, closing, suppress

from tracer.errors import NoSessionError
from tracer.model.hosts import is_local, target_of
from tracer.network import Proxies, basic_login, trust_for
from tracer.server.listeners import listen, pour
from tracer.sessions.registry import Sessions
from tracer.sessions.scope import is_of_a_browser_itself

_END = b"\r\n\r\n"
_LARGEST_HEAD = 1 << 20
_OF_THE_WAY = re.compile(rb"(?im)^(proxy-connection|x-tracer-session):.*\n")
_KEEPS_ALIVE = re.compile(rb"(?im)^connection:.*\n")
_UPGRADES = re.compile(rb"(?im)^upgrade:")
_REFUSAL = b"HTTP/1.1 403 Tracer keeps this run offline\r\nContent-Length: 0" + _END

type Reader = asyncio.StreamReader
type Writer = asyncio.StreamWriter


def _with(head: bytes, line: bytes) -> bytes:
    return head[:-2] + line + _END


def _closing(head: bytes) -> bytes:
    if (_UPGRADES.search(head) and not head.startswith(b"HTTP/")) or re.match(rb"HTTP/\S+ 1", head):
        return head
    return _with(_KEEPS_ALIVE.sub(b"", head), b"Connection: close")


class Door:
    """A door serves whichever session has `channel`. `via` is the browser's own proxy."""

    def __init__(self, sessions: Sessions, channel: str, via: str | None) -> None:
        self._sessions, self._channel, self._via = sessions, channel, via
        self._proxies = Proxies.read()

    async def open(self) -> int:
        bound = listen("127.0.0.1", 0)
        self._server = await asyncio.start_server(self._serve, sock=bound, limit=_LARGEST_HEAD)
        return int(bound.getsockname()[1])

    def _lets_out(self, host: str, port: int) -> bool:
        """Say whether the browser may reach another site, and tell the session that it has."""
        with suppress(NoSessionError):
            session = self._sessions.find(self._channel)
            return is_of_a_browser_itself(host) or session.side_calls.lets_a_page_reach(host, port)
        return True

    def _marked(self, head: bytes, target: tuple[str, int]) -> bytes:
        head, id = _OF_THE_WAY.sub(b"", head), self._sessions.carried(self._channel, target)
        return _closing(_with(head, f"X-Tracer-Session: {id}".encode()) if id else head)

    async def _serve(self, reader: Reader, writer: Writer) -> None:
        failures = OSError, EOFError, ValueError, asyncio.LimitOverrunError, asyncio.CancelledError
        with suppress(*failures), closing(writer), ExitStack() as stack:
            head = await reader.readuntil(_END)
            method, url, _ = head.decode("latin-1").split(" ", 2)
            is_tunnel = method == "CONNECT"
            whole = f"https://{url}" if is_tunnel else url
            target, via = target_of(whole), None
            if not (is_local(target[0]) or self._sessions.is_an_app(target)):
                if not self._lets_out(*target):
                    writer.write(_REFUSAL)
                    return
                via = self._via or self._proxies.for_url(whole)
            host, port = target_of(via) if via else target
            host = "localhost" if host.endswith(".localhost") else host
            answers, onward = await asyncio.open_connection(host, port, ssl=trust_for(via))
            stack.callback(onward.close)
            if via and (login := basic_login(via)):
                head = _with(head, b"Proxy-Authorization: " + login)
            elif not via and not is_tunnel:
                head = re.sub(rb"^(\S+ )\w+://[^/ ]*", rb"\1", head)
            if is_tunnel and not via:
                writer.write(b"HTTP/1.1 200 OK" + _END)
                # A WebSocket comes through a tunnel, even without TLS.
                head = await reader.readexactly(1) if self._sessions.is_an_app(target) else b""
                is_tunnel = not head.isupper()
                head += b"" if is_tunnel else await reader.readuntil(_END)
            onward.write(head if is_tunnel else self._marked(head, target))
            await asyncio.gather(
                pour(reader, onward), pour(answers, writer, None if is_tunnel else _closing)
            )
