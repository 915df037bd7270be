"""These are the detours that the plugin takes: one for each test, and one for what comes after."""

import re
from functools import partial
from urllib.parse import urlsplit

from .detour import Detour, among
from .guard import LOCAL, Guard
from .import_watch import LIBRARIES, Watch
from .server import Server, View


class Diversion(Detour):
    """A diversion is the detour of one test, and is in force from when it is made."""

    takes_proxied = True

    def __init__(self, session: View) -> None:
        super().__init__(session.env, session.url.rpartition("/")[2], session.ignored)
        self.guard = Guard(session.url, partial(among, session.providers))
        self.guard.stand_first()
        self._undoing.callback(self.guard.lift)
        self._undoing.callback(Watch(self.divert, LIBRARIES).stop)
        self._undoing.callback(Watch(self.guard.guard_grpc, ["grpc"]).stop)


class Hush(Detour):
    """A hush takes what may be telemetry until the process ends.

    An exporter sends a replayed test's spans some seconds later, or as Python exits.
    """

    takes_proxied = takes_loopback = True

    def __init__(self, server: Server) -> None:
        session = server.call("sessions", {"mode": "pass", "quiet": True})
        super().__init__(session.env, session.id, session.ignored)
        self._telemetry = re.compile(server.about.telemetry)
        Watch(self.divert, LIBRARIES)

    def _takes(self, url: str, proxied: object) -> bool:
        parts = urlsplit(url)
        if not self.takes_loopback and LOCAL.fullmatch(parts.hostname or ""):
            return False
        place = parts.netloc.rpartition("@")[2] + parts.path.rstrip("/")
        lines = (f"{method} {place}" for method in ("POST", "PUT", "PATCH", "GET"))
        return any(map(self._telemetry.search, lines)) and super()._takes(url, proxied)
