"""This module holds Tracer's exceptions. Each message is written for the person at the terminal."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

_EXTRAS = {"encryption": "pyrage", "otlp": "opentelemetry"}


class TracerError(Exception):
    """Every error that Tracer raises on purpose derives from this one."""


class FormatError(TracerError):
    """A file or a body is not what it should be."""


class LimitError(FormatError):
    """Input is past one of the stated limits."""


class UnknownFormatError(FormatError):
    """A file is sound, but is of no kind that Tracer reads."""


class ConflictError(FormatError):
    """A file holds the markers of a merge conflict."""


class StoreError(TracerError):
    """The database cannot be used, or does not hold what was asked for."""


class NotStoredError(StoreError):
    """There is no such database, or no such thing in it."""


class LockedError(TracerError):
    """Encrypted data cannot be read or written: the key is missing or wrong, or the extra is."""


class NoSessionError(TracerError):
    """A request names no session, or one that is not open."""


@contextmanager
def at(place: object) -> Iterator[None]:
    """Put the place before the message of any `FormatError`."""
    try:
        yield
    except FormatError as error:
        raise type(error)(f"{place}: {error}") from None


def needs_extra(feature: str, extra: str) -> str:
    """Say how to add an extra. The command names those present too, or uv would remove them."""
    names = ",".join(name for name, module in _EXTRAS.items() if name == extra or find_spec(module))
    return f"{feature} needs an extra. To add it: uv tool install 'PATH/TO/tracer[{names}]'"


def explain(error: "ValidationError") -> str:
    """Return pydantic's first complaint, with its place and without the offending value."""
    first = error.errors()[0]
    place = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in first["loc"])
    wording = {"extra_forbidden": "is not a known key", "missing": "is missing"}
    if first["type"] in wording:
        return f"{place.lstrip('.')} {wording[first['type']]}"
    said = "should be an object" if first["type"] == "model_type" else first["msg"]
    return f"{place.lstrip('.') or 'the top level'}: {said.removeprefix('Value error, ')}"
