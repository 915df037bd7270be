"""The per-user certificate authority, and the bundles of roots that hold it."""

import hashlib
import tempfile
from collections import Counter
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import certifi
from filelock import FileLock

from tracer.network import certificates_in, existing_roots
from tracer.settings import private_folder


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


@cache
def bundle(home: Path, *places: str) -> Path:
    """One file in `home` that holds each certificate of these files and folders once."""
    found = certificates_in(places) or certificates_in([certifi.where()])
    return keep(home, b"\n".join(found) + b"\n", ".pem")


def keep(home: Path, content: bytes, suffix: str) -> Path:
    """A file of roots in `home`, named for its content."""
    path = home / f"roots-{hashlib.sha256(content).hexdigest()[:16]}{suffix}"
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
            for certificate in certificates_in([str(bundle)]):
                name = crypto.load_certificate(crypto.FILETYPE_PEM, certificate).subject_name_hash()
                (draft / f"{name:08x}.{seen[name]}").write_bytes(certificate + b"\n")
                seen[name] += 1
            draft.rename(folder)
    return folder
