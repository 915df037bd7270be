"""This module tells the machine that Tracer runs on from all others."""

import re
from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import urlsplit


@lru_cache(maxsize=256)
def is_loopback(host: str) -> bool:
    """Say whether `host`, a name or an address with or without a port, is this machine."""
    host = re.sub(r"^\[(.*)\](?::\d+)?$|^([^:]*):\d+$", r"\1\2", host)
    try:
        return ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def is_local(host: str) -> bool:
    """Say whether a call to `host` stays on this machine, as one to 0.0.0.0 does too."""
    return is_loopback(host) or bool(re.fullmatch(r"(0\.0\.0\.0|\[?::\]?)(:\d+)?", host))


def target_of(url: str) -> tuple[str, int]:
    """Return the host and the port that a URL leads to."""
    parts = urlsplit(url)
    return parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
