"""Fewer system calls for a fast stream, with no added wait.

One read from a provider may hold dozens of events, and mitmproxy writes each by itself. Here the
first two writes, which may be the headers and the first event, go out at once. The rest go together
before the event loop does anything else.
"""

import asyncio
from typing import Any

from mitmproxy import connection
from mitmproxy.addons.proxyserver import Proxyserver

_UNBATCHED_WRITES = 2


class _BatchingWriter:
    def __init__(self, writer: Any) -> None:
        self._writer = writer
        self._writes = 0
        self._pending: list[bytes] = []
        self.is_closing = writer.is_closing

    def write(self, data: bytes) -> None:
        self._writes += 1
        if self._writes == 1:
            asyncio.get_running_loop().call_soon(self._flush)
        if self._writes <= _UNBATCHED_WRITES:
            self._writer.write(data)
        else:
            self._pending.append(data)

    def _flush(self) -> None:
        pending, self._pending, self._writes = self._pending, [], 0
        if pending and not self._writer.is_closing():
            self._writer.write(b"".join(pending))

    def __getattr__(self, name: str) -> Any:
        """Whatever else is done to the connection, such as closing it, comes after the writes."""
        self._flush()
        return getattr(self._writer, name)


class Batching:
    def __init__(self, server: Proxyserver) -> None:
        self._server = server

    def client_connected(self, client: connection.Client) -> None:
        transport: Any = self._server.connections[client.id].transports[client]
        transport.writer = _BatchingWriter(transport.writer)
