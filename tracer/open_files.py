"""Each call takes two sockets, and macOS starts a process with room for only 256 open files."""

import errno
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

_WANTED = (65_536, 10_240)
"""macOS refuses "unlimited", and some of its versions anything above the second number."""


def _limits() -> tuple[int, int]:
    """Return the soft and the hard limit. Windows has none for sockets."""
    if sys.platform == "win32":
        return sys.maxsize, sys.maxsize
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    return (sys.maxsize if soft < 0 else soft), (sys.maxsize if hard < 0 else hard)


def _set(soft: int) -> None:
    if sys.platform != "win32" and soft != _limits()[0]:
        import resource

        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


@cache
def _given() -> int:
    return _limits()[0]


def raise_limit() -> None:
    _given()
    for wanted in _WANTED:
        soft, hard = _limits()
        _set(max(soft, min(wanted, hard)))


@contextmanager
def limit_as_given() -> Iterator[None]:
    """Let a program that starts in here inherit the limit that it would have without Tracer."""
    raised = _limits()[0]
    _set(_given())
    try:
        yield
    finally:
        _set(raised)


def notice(failure: object) -> None:
    """Name the limit, once, if it is what an error or its message tells of."""
    if os.strerror(errno.EMFILE) in str(failure) and sys.platform != "win32":
        _complain()


@cache
def _complain() -> None:
    logging.getLogger(__name__).error(
        "Tracer has reached its limit of %d open files, so calls may fail or go unrecorded. "
        "Raise the hard limit (`ulimit -Hn`), or make fewer calls at once.",
        _limits()[0],
    )
