"""This module keeps the per-user certificate authority, and the bundles of roots that hold it."""

import hashlib
import tempfile
from collections import Counter
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path

import certifi
from filelock import FileLock

from tracer.formats.atomic import replace_file
from tracer.network import certificates_in, existing_roots, system_roots
from tracer.settings import private_folder


def authority_folder() -> Path:
    """Return mitmproxy's configuration folder, and make the authority in it on first use."""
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
    """Return one file in `home` that holds each certificate of these files and folders once."""
    found = certificates_in(places) or certificates_in([certifi.where()])
    content = b"\n".join(found) + b"\n"
    return keep(home, content, ".pem", lambda: content)


def keep(home: Path, roots: bytes, suffix: str, make: Callable[[], bytes]) -> Path:
    """Give the file in `home` that is named for these roots. `make` gives its content, once."""
    path = home / f"roots-{hashlib.sha256(roots).hexdigest()[:16]}{suffix}"
    if not path.exists():
        replace_file(path, make())
    return path


def client_bundle(environment: Mapping[str, str]) -> Path:
    """Return a bundle of our root and those trusted today, which a client's variables replace."""
    home, places = authority_folder(), existing_roots(environment)
    if roots := b"\n".join(system_roots(environment)):
        places.append(str(keep(home, roots, ".pem", lambda: roots)))
    return bundle(home, *places, str(home / "mitmproxy-ca-cert.pem"))


@cache
def as_folder(bundle: Path) -> Path:
    """Return a bundle as an OpenSSL folder, from which a client reads only the root it needs."""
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
