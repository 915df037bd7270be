"""A JVM reads neither proxy variables nor PEM files, so these options send it through Tracer."""

import os
import re
import shutil
import ssl
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, pkcs12
from cryptography.x509 import load_der_x509_certificate

from tracer.network import certificates_in
from tracer.proxy import trust

_OURS = re.compile(r" ?-Dtracer\.options=begin .* -Dtracer\.options=end")
_CERTIFICATE = re.compile(rb"\x30\x82(..)\x30\x82..\xa0\x03\x02\x01\x02", re.DOTALL)


def tool_options(
    proxy: str, direct: Iterable[str], bundle: Path, environment: Mapping[str, str]
) -> str:
    """Return the value for JAVA_TOOL_OPTIONS. Java reaches the hosts in `direct` by itself."""
    others, address = _OURS.sub("", environment.get("JAVA_TOOL_OPTIONS", "")), urlsplit(proxy)
    store = _store(bundle, others, environment.get("JAVA_HOME"), environment.get("PATH"))
    properties = {
        "tracer.options": "begin",
        "http.proxyHost": address.hostname,
        "http.proxyPort": address.port or 80,
        "https.proxyHost": address.hostname,
        "https.proxyPort": address.port or 80,
        # Only an empty list makes Java use the proxy for loopback too.
        "http.nonProxyHosts": "|".join(direct),
        "javax.net.ssl.trustStore": f'"{store}"',
        "javax.net.ssl.trustStorePassword": "",
    }
    ours = " ".join(f"-D{name}={value}" for name, value in properties.items())
    return f"{others} {ours} -Dtracer.options=end".strip()


def _property(name: str, options: str) -> str:
    values = re.findall(rf"""-D{re.escape(name)}=("[^"]*"|'[^']*'|\S*)""", options)
    return str(values[-1]).strip("\"'") if values else ""


@cache
def _store(bundle: Path, options: str, java_home: str | None, path: str | None) -> Path:
    """Return a trust store with the roots of `bundle`, and those that Java trusts today."""
    home = java_home or Path(os.path.realpath(shutil.which("java", path=path) or "")).parent.parent
    usual = Path(home, "lib", "security", "cacerts")
    roots = []
    for pem in certificates_in([str(bundle)]):
        with suppress(ValueError):
            roots.append(ssl.PEM_cert_to_DER_cert(pem.decode()))
    with suppress(OSError, ValueError):
        own = Path(_property("javax.net.ssl.trustStore", options) or usual).read_bytes()
        roots += _roots_in(own, _property("javax.net.ssl.trustStorePassword", options))
    return trust.keep(bundle.parent, b"".join(roots), ".p12", lambda: _as_store(roots))


def _roots_in(store: bytes, password: str) -> list[bytes]:
    """Return a store's roots, which JKS, and PKCS #12 with no password, hold in the clear."""
    if found := list(_CERTIFICATE.finditer(store)):
        return [store[each.start() : each.start() + 4 + int.from_bytes(each[1])] for each in found]
    entries = pkcs12.load_pkcs12(store, password.encode() or b"changeit").additional_certs
    return [entry.certificate.public_bytes(Encoding.DER) for entry in entries]


def _as_store(roots: list[bytes]) -> bytes:
    entries = []
    for number, root in enumerate(dict.fromkeys(roots)):
        # Some roots that systems trust break the standard, and are warned of or refused.
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):
            certificate = load_der_x509_certificate(root)
            entries.append(pkcs12.PKCS12Certificate(certificate, b"%d" % number))
    return pkcs12.serialize_java_truststore(entries, NoEncryption())
