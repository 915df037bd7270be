"""The environment names the proxies and the trusted roots for Tracer's own connections."""

import os
import re
import ssl
from base64 import b64encode
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from ipaddress import ip_address, ip_network
from pathlib import Path
from urllib.parse import unquote, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import certifi

from tracer.model.hosts import is_loopback, target_of

BUNDLE_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "AWS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "CODEX_CA_CERTIFICATE",
    "GIT_SSL_CAINFO",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "HTTPLIB2_CA_CERTS",
    "PIP_CERT",
)
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")


def is_this_server(url: str, own_port: int) -> bool:
    """Say whether a URL names Tracer itself, as a variable's does after `tracer env`."""
    address = re.sub(r"^\w+://(?:[^/]*@)?|/.*", "", url)
    return address.endswith(f":{own_port}") and is_loopback(address)


def basic_login(address: str) -> bytes | None:
    url = urlsplit(address)
    login = f"{unquote(url.username or '')}:{unquote(url.password or '')}"
    return b"Basic " + b64encode(login.encode()) if url.username else None


class Proxies:
    """These are the proxies that variables name. httpx would misread the ranges in NO_PROXY."""

    def __init__(self, environment: Mapping[str, str], own_port: int = 0) -> None:
        def setting(name: str) -> str:
            return (environment.get(name) or environment.get(name.upper()) or "").strip()

        self._no_proxy = setting("no_proxy")
        self.urls: dict[str, str] = {}
        for scheme in ("https", "http"):
            value = setting(f"{scheme}_proxy") or setting("all_proxy")
            if value and not is_this_server(value, own_port):
                self.urls[scheme] = value if "://" in value else f"http://{value}"

    def is_bypassed(self, host: str, port: int) -> bool:
        """Say whether a host skips the proxy. No name is looked up to see if a range holds it."""
        for entry in self._no_proxy.split(","):
            with suppress(ValueError):
                if ip_address(host) in ip_network(re.sub(r"[][\s]", "", entry), strict=False):
                    return True
        authority = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        return bool(proxy_bypass_environment(authority, {"no": self._no_proxy}))

    def for_url(self, url: str) -> str | None:
        return None if self.is_bypassed(*target_of(url)) else self.urls.get(urlsplit(url).scheme)


def proxy_for(url: str, own_port: int = 0) -> str | None:
    return Proxies(os.environ, own_port).for_url(url)


def trusting() -> ssl.SSLContext:
    return _context(*existing_roots(os.environ))


@cache
def _context(*places: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for certificate in certificates_in(places):
        with suppress(ssl.SSLError):
            context.load_verify_locations(cadata=certificate.decode("ascii", "ignore"))
    return context


def existing_roots(environment: Mapping[str, str]) -> list[str]:
    """Return the files and folders of the roots that the user's programs trust today."""
    places = [environment[name] for name in BUNDLE_VARIABLES if environment.get(name)]
    if not environment.get("SSL_CERT_FILE"):
        places += [certifi.where(), ssl.get_default_verify_paths().openssl_cafile]
    return [*places, *filter(None, environment.get("SSL_CERT_DIR", "").split(os.pathsep))]


def certificates_in(places: Iterable[str]) -> list[bytes]:
    """Return each certificate of these files and folders once, as PEM."""
    found: dict[bytes, bytes] = {}
    for place in map(Path, dict.fromkeys(places)):
        for file in sorted(place.glob("*")) if os.path.isdir(place) else [place]:
            with suppress(OSError):  # A variable that names no file does not bother other readers.
                for certificate in _CERTIFICATE.findall(file.read_bytes()):
                    found.setdefault(b"".join(certificate.split()), certificate)
    return list(found.values())
