"""A line is the connection of one call, which another thread may cut."""

import socket
import threading
from contextlib import suppress
from typing import Any

from tracer.model.exchange import Ending


class Line:
    """Closing a connection would not wake the thread that reads it, so its socket is shut down."""

    def __init__(self) -> None:
        self.cut_as: tuple[Ending, str | None] | None = None
        """Once the line is cut, this holds the ending and the note for its exchange."""
        self._socket: socket.socket | None = None
        self._lock = threading.Lock()

    def trace(self, event: str, info: dict[str, Any]) -> None:
        """Follow httpx as it connects. The socket is copied, since TLS takes the original over."""
        if event.endswith("connect_tcp.complete"):
            with self._lock:
                self._socket = info["return_value"].get_extra_info("socket").dup()
            if self.cut_as:
                self.cut(*self.cut_as)

    def cut(self, ending: Ending, note: str | None = None) -> None:
        with self._lock, suppress(OSError):
            self.cut_as = self.cut_as or (ending, note)
            if self._socket:
                self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        with self._lock:
            if self._socket:
                self._socket.close()
