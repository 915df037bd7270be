"""This module connects to a database file, through SQLCipher if the file is encrypted."""

import hashlib
import sqlite3
import sys
from pathlib import Path
from typing import Any

from tracer import keys
from tracer.formats.files import ENCRYPTED_DATABASE

PATIENCE_SECONDS = 60
PAGE_BYTES = 2048
"""Pages are small, as a commit encrypts some fifty. A file does not state its own page size."""
_SALT_BYTES = 16


def errors(*others: type[Exception], name: str = "Error") -> tuple[type[Exception], ...]:
    """Return `others` and each driver's exception called `name`, as SQLCipher has its own."""
    drivers = filter(None, (sqlite3, sys.modules.get("sqlcipher3")))
    return *others, *(getattr(driver, name) for driver in drivers)


def _salt(identity: Any) -> bytes:
    """Return a public salt that names the key, as SQLCipher cannot tell a wrong key from damage."""
    public = hashlib.sha256(str(identity.to_public()).encode()).digest()
    return (ENCRYPTED_DATABASE + public)[:_SALT_BYTES]


def raw_key(identity: Any) -> str:
    """Derive the key without stretching, which is slow and needless for a random identity."""
    key = hashlib.pbkdf2_hmac("sha256", str(identity).encode(), salt := _salt(identity), 1)
    return f"x'{key.hex()}{salt.hex()}'"


def key_of(path: Path, encrypt: bool) -> str | None:
    """Return a database's key, or None if it is in the clear. `encrypt` decides for a new one."""
    head = b""
    if path.is_file():
        with path.open("rb") as file:
            head = file.read(_SALT_BYTES)
    if not head and encrypt:
        keys.library("sqlcipher3")
        return raw_key(keys.identities("The setting `encrypt` is on")[0])
    if not head.startswith(ENCRYPTED_DATABASE):
        return None
    for identity in keys.identities(f"{path} is encrypted"):
        if _salt(identity) == head:
            return raw_key(identity)
    raise keys.wrong_key(path)


def connection_to(
    path: Path, key: str | None, query: str = "", driver: Any = sqlite3
) -> sqlite3.Connection:
    driver = keys.library("sqlcipher3") if key else driver
    connection: sqlite3.Connection = driver.connect(
        f"{path.absolute().as_uri()}?{query}",
        PATIENCE_SECONDS,
        isolation_level=None,
        check_same_thread=False,
        uri=True,
    )
    if key:
        connection.execute(f'pragma key = "{key}"')
        connection.execute(f"pragma cipher_page_size = {PAGE_BYTES}")
        connection.execute("pragma cipher_log_level = none")
        # Blanking a freed page means encrypting it again. What a user removes, `scrub` wipes.
        connection.execute("pragma secure_delete = fast")
    connection.execute("pragma temp_store = memory")
    return connection
