"""What the environment says about Tracer's own connections: NO_PROXY, and the trusted roots."""

import os
import re
import ssl
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from ipaddress import ip_address, ip_network
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass_environment  # type: ignore[attr-defined]

import certifi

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


def is_exempt(host: str, port: int, no_proxy: str) -> bool:
    """Whether NO_PROXY lists a host. A range holds addresses only: no name is looked up for it."""
    for entry in no_proxy.split(","):
        with suppress(ValueError):
            if ip_address(host) in ip_network(re.sub(r"[][\s]", "", entry), strict=False):
                return True
    authority = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    return bool(proxy_bypass_environment(authority, {"no": no_proxy}))


def proxy_for(url: str) -> str | None:
    """httpx would choose one itself, but it misreads the ranges in NO_PROXY."""
    proxies, parts = getproxies(), urlsplit(url)
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    port = parts.port or (443 if parts.scheme == "https" else 80)
    if not proxy or is_exempt(parts.hostname or "", port, proxies.get("no", "")):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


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
    """The files and folders of the roots that the user's programs trust today."""
    places = [environment[name] for name in BUNDLE_VARIABLES if environment.get(name)]
    if not environment.get("SSL_CERT_FILE"):
        places += [certifi.where(), ssl.get_default_verify_paths().openssl_cafile]
    return [*places, *filter(None, environment.get("SSL_CERT_DIR", "").split(os.pathsep))]


def certificates_in(places: Iterable[str]) -> list[bytes]:
    """Each certificate of these files and folders once, as PEM."""
    found: dict[bytes, bytes] = {}
    for content in _contents(places):
        for certificate in _CERTIFICATE.findall(content):
            found.setdefault(b"".join(certificate.split()), certificate)
    return list(found.values())


def _contents(places: Iterable[str]) -> Iterator[bytes]:
    for place in map(Path, dict.fromkeys(places)):
        for file in sorted(place.glob("*")) if os.path.isdir(place) else [place]:
            with suppress(OSError):  # A variable that names no file does not bother other readers.
                yield file.read_bytes()
