"""These are the detours that the plugin takes: one for each test, and one for what comes after.

A thread that a replayed test leaves running is stopped at its next outside call, unless an unmarked
test is running just then. An unmarked test's own telemetry to loopback goes through.
"""

import re
from collections.abc import Callable
from functools import partial
from urllib.parse import urlsplit

from . import channels, frames
from .detour import Detour, among
from .guard import LOCAL, Guard
from .import_watch import LIBRARIES, Watch
from .server import Server, View


class Diversion(Detour):
    """A diversion is the detour of one test, and is in force from when it is made."""

    takes_proxied = True
    code = staticmethod(frames.code)

    def __init__(self, session: View, is_a_replay: bool) -> None:
        super().__init__(session.env, session.url.rpartition("/")[2], session.ignored)
        self.keeps_alive = not is_a_replay
        self.guard = Guard(session.url, partial(among, session.providers))
        self.guard.stand_first()
        self._undoing.callback(self.guard.lift)
        guard_grpc = partial(self.guard.guard_grpc, channels=channels, code=frames.code)
        self._undoing.callback(Watch(self.divert, LIBRARIES).stop)
        self._undoing.callback(Watch(guard_grpc, ["grpc"]).stop)
        self._undoing.callback(Watch(self.guard.guard_uvloop, ["uvloop"]).stop)


class Hush(Detour):
    """A hush takes what may be telemetry until the process ends, and stops what `is_stray`.

    An exporter sends a replayed test's spans some seconds later, or as Python exits.
    """

    takes_proxied = takes_loopback = True

    def __init__(self, server: Server, is_stray: Callable[[], bool]) -> None:
        self._is_stray = is_stray
        session = server.call("sessions", {"mode": "pass", "quiet": True})
        super().__init__(session.env, session.id, session.ignored)
        self._telemetry = re.compile(server.about.telemetry)
        Watch(self.divert, LIBRARIES)

    def _takes(self, url: str, proxied: object) -> bool:
        parts = urlsplit(url)
        is_local = LOCAL.fullmatch(parts.hostname or "")
        if (is_local and not self.takes_loopback) or not super()._takes(url, proxied):
            return False
        place = parts.netloc.rpartition("@")[2] + parts.path.rstrip("/")
        lines = (f"{method} {place}" for method in ("POST", "PUT", "PATCH", "GET"))
        if any(map(self._telemetry.search, lines)):
            return True
        if not is_local and self._is_stray():
            raise PermissionError(f"Tracer: a call to {parts.hostname} came after its test's end.")
        return False
