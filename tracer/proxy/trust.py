"""The per-user certificate authority, and the bundles of roots that hold it."""

import hashlib
import re
import ssl
import tempfile
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

import certifi
from filelock import FileLock

from tracer.settings import private_folder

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


def authority_folder() -> Path:
    """mitmproxy's configuration folder, with the authority made on first use."""
    return _authority_in(private_folder() / "ca")


@cache
def _authority_in(folder: Path) -> Path:
    folder.mkdir(mode=0o700, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "mitmproxy-ca.pem").exists():
            from mitmproxy.certs import CertStore

            CertStore.create_store(folder, "mitmproxy", 2048, "Tracer", "Tracer local proxy")
    return folder


def existing_roots(environment: Mapping[str, str]) -> list[str]:
    """The files of the roots that the user's programs trust today."""
    files = [environment[name] for name in BUNDLE_VARIABLES if environment.get(name)]
    if not environment.get("SSL_CERT_FILE"):
        files += [certifi.where(), ssl.get_default_verify_paths().openssl_cafile]
    return files


@cache
def bundle(home: Path, *files: str) -> Path:
    """One file in `home` that holds each certificate of `files` once."""
    found: dict[bytes, bytes] = {}
    for name in dict.fromkeys(files):
        with suppress(OSError):  # A variable that names no file does not bother its other readers.
            for certificate in _CERTIFICATE.findall(Path(name).read_bytes()):
                found.setdefault(b"".join(certificate.split()), certificate)
    content = b"\n".join(found.values()) + b"\n" if found else Path(certifi.where()).read_bytes()
    path = home / f"roots-{hashlib.sha256(content).hexdigest()[:16]}.pem"
    with FileLock(path.parent / "lock"):
        if not path.exists() or path.stat().st_size != len(content):
            path.write_bytes(content)
    return path


def client_bundle(environment: Mapping[str, str]) -> Path:
    """These variables replace the trusted roots, so the bundle holds those as well as ours."""
    home = authority_folder()
    return bundle(home, *existing_roots(environment), str(home / "mitmproxy-ca-cert.pem"))


@cache
def as_folder(bundle: Path) -> Path:
    """A bundle in OpenSSL's folder form, from which a client reads only the root that it needs."""
    from OpenSSL import crypto

    folder = bundle.with_suffix("")
    with FileLock(bundle.parent / "lock"):
        if not folder.exists():
            draft, seen = Path(tempfile.mkdtemp(dir=bundle.parent)), Counter[int]()
            for certificate in _CERTIFICATE.findall(bundle.read_bytes()):
                name = crypto.load_certificate(crypto.FILETYPE_PEM, certificate).subject_name_hash()
                (draft / f"{name:08x}.{seen[name]}").write_bytes(certificate + b"\n")
                seen[name] += 1
            draft.rename(folder)
    return folder
