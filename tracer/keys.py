"""This module finds the user's age identities. The first one writes, and each of them reads."""

import os
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any

from tracer.errors import LockedError, needs_extra
from tracer.utf8 import read_text

_VARIABLES = ("TRACER_KEY", "TRACER_KEY_FILE")
_taken: dict[str, str] = {}
_older: list[Any] = []


def hide_from_children() -> None:
    """Move the key out of the environment, which every command that Tracer runs inherits."""
    _taken.update({name: os.environ.pop(name) for name in _VARIABLES if name in os.environ})


def library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise LockedError(needs_extra("Encryption", "encryption")) from None


@lru_cache(maxsize=8)
def _parsed(text: str, where: str) -> list[Any]:
    """Return the age identities in `text`, which is secret, so no message may quote it."""
    age = library("pyrage")
    lines = (line.strip().strip("\"'") for line in text.splitlines())
    try:
        found = [age.x25519.Identity.from_str(key) for key in lines if key and key[0] != "#"]
    except (age.IdentityError, UnicodeError):
        found = []
    if not found:
        raise LockedError(f"{where} holds no age identity, which starts with AGE-SECRET-KEY-1.")
    return found


def _in_file(path: str, where: str) -> list[Any]:
    try:
        return _parsed(read_text(Path(path).expanduser(), where), where)
    except (OSError, ValueError) as error:
        # The path is not shown, since people paste the key itself in its place.
        cause = getattr(error, "strerror", "it is no path")
        raise LockedError(f"{where} cannot be read: {cause}.") from None


def also_read_with(path: str | None) -> None:
    _older[:] = _in_file(path, "The file of the old key") if path else []


def identities(why: str) -> list[Any]:
    """Return the user's identities. `why` starts the error's message if there is no key."""
    library("pyrage")
    key, file = (os.environ.get(name) or _taken.get(name) for name in _VARIABLES)
    if not (key or file):
        raise LockedError(
            f"{why}, and there is no key. Put it in TRACER_KEY, or name its file in "
            "TRACER_KEY_FILE. `tracer keygen` makes a new one."
        )
    given = _parsed(key, "TRACER_KEY") if key else []
    return given + (_in_file(file, "The file that TRACER_KEY_FILE names") if file else []) + _older


def wrong_key(path: Path) -> LockedError:
    own = identities("")[0].to_public()
    yours = f"yours, whose public key is {own}"
    return LockedError(f"{path} is encrypted for another key than {yours}.")
