"""This module says who may use Tracer's servers. Web pages reach loopback, so it is not enough."""

import hmac
import os
import re
import secrets
from fnmatch import fnmatchcase
from functools import lru_cache

from tracer.errors import TracerError
from tracer.model.exchange import Headers, header
from tracer.model.hosts import is_loopback
from tracer.replay.reply import Reply, refusal
from tracer.settings import Settings

SESSION_PATH = "/_session/"
NO_TOKEN = "This server needs the token that it printed at its start. Use the whole printed URL."


def token_for(host: str) -> str | None:
    """Return the token that a server on this address asks of each request, or None on loopback."""
    return None if is_loopback(host) else chosen_token() or secrets.token_hex(24)


def chosen_token() -> str | None:
    token = os.environ.get("TRACER_TOKEN") or None
    if token and not re.fullmatch(r"[\w.~-]+", token, re.ASCII):
        raise TracerError(
            "TRACER_TOKEN stands in URLs, so it can hold only letters, digits and -_.~"
        )
    return token


def is_token(given: str | None, token: str) -> bool:
    return hmac.compare_digest((given or "").encode(errors="replace"), token.encode())


def bearer_of(headers: Headers) -> str:
    return (header(headers, "authorization") or "").partition(" ")[2].strip()


def urls_of(address: str, name: str | None) -> tuple[str, str]:
    """Return the URLs of the gateway and the proxy, with a session's name or a server's token."""
    if name is None:
        return address, address
    return f"{address}{SESSION_PATH}{name}", address.replace("://", f"://{name}:tracer@")


@lru_cache(maxsize=64)
def _name(authority: str) -> str:
    return re.sub(r":\d*$", "", authority.lower()).strip("[]")


class Access:
    """This check refuses a foreign Host or Origin, unless the settings name it."""

    def __init__(self, settings: Settings) -> None:
        self._hosts = [_name(host) for host in settings.allow_hosts]
        self._origins = [origin.lower().rstrip("/") for origin in settings.allow_origins]

    def _allows_origin(self, origin: str) -> bool:
        return any(fnmatchcase(origin.lower(), allowed) for allowed in self._origins)

    def reply(self, method: str, headers: Headers, own_address: str) -> Reply | None:
        """Return Tracer's own reply if a request is refused, or is only a browser's preflight."""
        if reason := self._refusal(headers, own_address):
            return refusal(None, 403, reason, "forbidden")
        return Reply(200, []) if method == "OPTIONS" and self.cors(headers) else None

    def _refusal(self, headers: Headers, own_address: str) -> str | None:
        """Say why a request is refused, if it is. `own_address` is the one the client reached."""
        host, origin = header(headers, "host") or "localhost", header(headers, "origin")
        name = _name(host)
        known = is_loopback(name) or name in (own_address, "0.0.0.0")
        if not (known or any(fnmatchcase(name, allowed) for allowed in self._hosts)):
            return f"The host {name[:100]!r} is not in Tracer's setting allow_hosts."
        if origin is None:
            # A link may be followed from anywhere, but another site's page may not fetch or embed.
            foreign = header(headers, "sec-fetch-site") in ("cross-site", "same-site")
            if foreign and header(headers, "sec-fetch-dest") != "document":
                return "Tracer does not answer requests from other sites."
        elif origin.partition("://")[2].lower() != host.lower() and not self._allows_origin(origin):
            return f"The origin {origin[:100]!r} is not in Tracer's setting allow_origins."
        return None

    def cors(self, headers: Headers) -> Headers:
        """Return the headers that let a page of an allowed origin read our response."""
        origin = header(headers, "origin")
        if origin is None or not self._allows_origin(origin):
            return []
        asked = header(headers, "access-control-request-headers")
        return [
            ("access-control-allow-origin", origin),
            ("access-control-allow-methods", "*"),
            ("access-control-allow-headers", asked or "*"),
            ("access-control-expose-headers", "*"),
            ("vary", "origin"),
        ]
