"""This module makes placeholders for secrets. It never writes anything but its hashing key."""

import hmac
import os
import re
import tempfile
from contextlib import suppress
from functools import cached_property

from tracer.model import jsonio
from tracer.settings import private_folder, usual_folder

PLACEHOLDER = re.compile(r"\[REDACTED:[0-9a-f]{12}\]")
BARE = "REDACTED"
"""Stored files may hold this word where a header, a query's field or a JSON field was masked."""
ANY_MASK = re.compile(rf'{PLACEHOLDER.pattern}|(?<![^"=]){BARE}(?![^"&\\])')

_KEY_FILE = "masking.key"
_MOST_REMEMBERED = 50_000
_MOST_ECHOES = 500


def is_mask(value: object) -> bool:
    return isinstance(value, str) and bool(ANY_MASK.fullmatch(value))


class Masks:
    """Masks give equal values equal placeholders, and different values different ones.

    A placeholder is a hash under a key that only this user has, since anyone could otherwise try
    short passwords against it. So two placeholders can be compared only if one key made both. A
    password's placeholder ends in a check of its own start, by which that key knows it again.
    """

    def __init__(self) -> None:
        self._placeholders: dict[str, str] = {}
        self.originals: dict[str, str] = {}
        """Each placeholder that was put into a text is mapped here to its value."""
        self.echoes: tuple[str, ...] = ()
        """These secrets, of which only the latest are kept, are masked wherever they turn up."""
        self.ambient: set[str] = set()
        """These credentials come with a machine. CI may have one dummy for them all."""

    @cached_property
    def _key(self) -> bytes:
        try:
            # A key that is in a read-only home still counts.
            if (usual := usual_folder()) and os.path.exists(path := usual / _KEY_FILE):
                return path.read_bytes()
            path = private_folder() / _KEY_FILE
            if not path.exists():
                with tempfile.NamedTemporaryFile(dir=path.parent, buffering=0) as fresh:
                    fresh.write(os.urandom(32))
                    with suppress(FileExistsError):
                        os.link(fresh.name, path)
            return path.read_bytes()
        except OSError:
            return _KEY_OF_THIS_PROCESS

    def _hash(self, text: str) -> str:
        return hmac.digest(self._key, jsonio.to_bytes(text), "sha256").hex()

    def placeholder(self, value: str, password: bool = False) -> str:
        if known := self._placeholders.get(value):
            return known
        digits = self._hash(value)[:12]
        if password and value not in self.ambient:
            digits = digits[:7] + self._hash(f"\0{digits[:7]}")[:5]
        return f"[REDACTED:{digits}]"

    def knows(self, value: str) -> bool:
        return value in self._placeholders

    def is_password(self, mask: str) -> bool:
        """Say whether this user's key made `mask`, of a password from outside the environment."""
        digits = mask[-13:-1]
        return digits[7:] == self._hash(f"\0{digits[:7]}")[:5]

    def remember(self, value: str, password: bool = False, echo: bool = False) -> None:
        """Remember a secret, which keeps its first placeholder under any later name."""
        if password or echo:
            self._keep(value, self.placeholder(value, password))
        if echo and value not in self.echoes:
            self.echoes = (*self.echoes[-_MOST_ECHOES:], value)

    def mask(self, value: str) -> str:
        placeholder = self.placeholder(value)
        if self._keep(value, placeholder):
            self.originals[placeholder] = value
        return placeholder

    def _keep(self, value: str, placeholder: str) -> bool:
        has_room = len(self._placeholders) < _MOST_REMEMBERED
        if has_room:
            self._placeholders[value] = placeholder
        return has_room

    def adopt_one(self, placeholder: str, value: str, echo: bool) -> None:
        self._keep(value, placeholder)
        self.remember(value, echo=echo)

    def adopt(self, other: "Masks") -> None:
        """Mask as `other` did, which has read a file that holds secrets in the clear."""
        for placeholder, value in other.originals.items():
            self.adopt_one(placeholder, value, value in other.echoes)


# With no private folder that can be written, placeholders are like those of another machine.
_KEY_OF_THIS_PROCESS = os.urandom(32)
