"""The environment and the system name the proxies and the roots for Tracer's own connections."""

import os
import re
import ssl
import sys
import urllib.request
from base64 import b64encode
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import TYPE_CHECKING, Self
from urllib.parse import unquote, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import certifi

from tracer.model.hosts import is_loopback, target_of

if TYPE_CHECKING:
    import httpx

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
_SYSTEM_SETTINGS = {"win32": "registry", "darwin": "macosx_sysconf"}
"""These systems keep proxies and roots of their own. urllib names its readers by these words."""


def is_this_server(url: str, own_port: int) -> bool:
    """Say whether a URL names Tracer itself, as a variable's does after `tracer env`."""
    address = re.sub(r"^\w+://(?:[^/]*@)?|/.*", "", url)
    return address.endswith(f":{own_port}") and is_loopback(address)


def basic_login(address: str) -> bytes | None:
    url = urlsplit(address)
    login = f"{unquote(url.username or '')}:{unquote(url.password or '')}"
    return b"Basic " + b64encode(login.encode()) if url.username else None


class Proxies:
    """These are the proxies for each scheme. httpx would misread the ranges in NO_PROXY.

    `named` has the form of `urllib.request.getproxies()`. Where it comes from the system's
    settings, `exempt` says which hosts those leave out.
    """

    def __init__(
        self, named: Mapping[str, str], exempt: Callable[[str], object] | None = None
    ) -> None:
        # urllib may look a name up to answer, so each is asked about once.
        self._no_proxy, self._exempt = named.get("no", "").strip(), exempt and cache(exempt)
        self.urls: dict[str, str] = {}
        for scheme in ("https", "http"):
            if value := named.get(scheme, "").strip() or named.get("all", "").strip():
                self.urls[scheme] = value if "://" in value else f"http://{value}"

    @classmethod
    def read(cls, own_port: int = 0) -> Self:
        """Find what a program would find without Tracer: the variables, or else the system's."""

        def others(named: Mapping[str, str]) -> dict[str, str]:
            return {key: url for key, url in named.items() if not is_this_server(url, own_port)}

        variables = urllib.request.getproxies_environment()
        named = others(variables)
        # Any variable hides the system's settings from urllib, and so would those of `tracer env`.
        are_ours = named != variables and not named.keys() & {"http", "https", "all", "no"}
        if (system := _SYSTEM_SETTINGS.get(sys.platform)) and (are_ours or not variables):
            readers = vars(urllib.request)
            return cls(others(readers[f"getproxies_{system}"]()), readers[f"proxy_bypass_{system}"])
        return cls(named)

    def is_bypassed(self, host: str, port: int) -> bool:
        """Say whether a host skips the proxy. A range in NO_PROXY holds only addresses."""
        if is_loopback(host):
            return True
        name = f"[{host}]" if ":" in host else host
        if self._exempt and self.urls:
            return bool(self._exempt(name))
        for entry in self._no_proxy.split(","):
            with suppress(ValueError):
                if ip_address(host) in ip_network(re.sub(r"[][\s]", "", entry), strict=False):
                    return True
        return bool(proxy_bypass_environment(f"{name}:{port}", {"no": self._no_proxy}))

    def for_url(self, url: str) -> str | None:
        return None if self.is_bypassed(*target_of(url)) else self.urls.get(urlsplit(url).scheme)


def proxy_for(url: str, own_port: int = 0) -> "httpx.Proxy | None":
    import httpx

    if (via := Proxies.read(own_port).for_url(url)) is None:
        return None
    return httpx.Proxy(via, ssl_context=trust_for(via))


def trust_for(url: str | None) -> ssl.SSLContext | None:
    """Return the context for a URL that needs TLS."""
    return trusting() if url and urlsplit(url).scheme == "https" else None


def trusting() -> ssl.SSLContext:
    return _shared_context(_trusts_the_system(os.environ), *existing_roots(os.environ))


def new_context() -> ssl.SSLContext:
    """Return a context like that of `trusting`, which the caller may change."""
    return _context(_trusts_the_system(os.environ), *existing_roots(os.environ))


def _trusts_the_system(environment: Mapping[str, str]) -> bool:
    """Say whether the system's store counts. As in the SDKs, SSL_CERT_FILE takes its place.

    On Linux that store is among the files, which truststore would load again for each connection.
    """
    return sys.platform in _SYSTEM_SETTINGS and not environment.get("SSL_CERT_FILE")


def _context(with_system: bool, *places: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if with_system:
        import truststore

        context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for certificate in certificates_in(places):
        with suppress(ssl.SSLError):
            context.load_verify_locations(cadata=certificate.decode("ascii", "ignore"))
    return context


_shared_context = cache(_context)


def existing_roots(environment: Mapping[str, str]) -> list[str]:
    """Return the files and folders of the roots that the user's programs trust today."""
    places = [environment[name] for name in BUNDLE_VARIABLES if environment.get(name)]
    if not environment.get("SSL_CERT_FILE"):
        usual = ssl.get_default_verify_paths()
        has_file = os.path.isfile(usual.openssl_cafile)
        places += [certifi.where(), usual.openssl_cafile if has_file else usual.openssl_capath]
    return [*places, *filter(None, environment.get("SSL_CERT_DIR", "").split(os.pathsep))]


def system_roots(environment: Mapping[str, str]) -> list[bytes]:
    """Return the roots in the store of Windows or macOS as PEM, for a program that reads a file."""
    found: list[bytes] = []
    if not _trusts_the_system(environment):
        return found
    if sys.platform == "win32":
        with suppress(PermissionError):
            for root, encoding, uses in ssl.enum_certificates("ROOT"):
                is_for_servers = uses is True or ssl.Purpose.SERVER_AUTH.oid in (uses or ())
                if encoding == "x509_asn" and is_for_servers:
                    found.append(root)
    elif sys.platform == "darwin":
        import wassima

        found = wassima.root_der_certificates()
    return [ssl.DER_cert_to_PEM_cert(root).strip().encode() for root in sorted(found)]


def certificates_in(places: Iterable[str]) -> list[bytes]:
    """Return each certificate of these files and folders once, as PEM."""
    found: dict[bytes, bytes] = {}
    for place in map(Path, dict.fromkeys(places)):
        for file in sorted(place.glob("*")) if os.path.isdir(place) else [place]:
            with suppress(OSError):  # A variable that names no file does not bother other readers.
                for certificate in _CERTIFICATE.findall(file.read_bytes()):
                    found.setdefault(b"".join(certificate.split()), certificate)
    return list(found.values())
