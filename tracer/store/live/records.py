"""This module packs a record of a session's log into bytes, and unpacks it again."""

import struct
from collections.abc import Iterator
from pathlib import Path

from tracer.formats import age_files, state
from tracer.model import jsonio
from tracer.model.exchange import Exchange
from tracer.store.writer import SessionRow

_LENGTH = struct.Struct("!I")


def packed(exchange: Exchange, session: SessionRow) -> list[bytes]:
    """Return the parts of a record, which are a line of JSON and then the two bodies."""
    head = {
        "session": dict(session),
        "exchange": exchange.model_dump(exclude={"request", "response_body"}),
        "request_bytes": len(exchange.request),
    }
    return [jsonio.dump_bytes(head), b"\n", *exchange.request.parts, exchange.response_body]


def unpacked(content: bytes) -> tuple[SessionRow, Exchange]:
    line, _, bodies = content.partition(b"\n")
    size = (head := jsonio.loads(line))["request_bytes"]
    exchange = Exchange(**head["exchange"], request_body=bodies[:size], response_body=bodies[size:])
    return SessionRow(**head["session"]), state.from_headers(exchange)


def _items(data: bytes) -> Iterator[bytes]:
    """Yield the items, each stored after its length, except a last one that a crash cut short."""
    end = 0
    while (start := end + _LENGTH.size) <= len(data):
        if (end := start + _LENGTH.unpack_from(data, end)[0]) <= len(data):
            yield data[start:end]


def open_streams(path: Path) -> Iterator[tuple[SessionRow, Exchange]]:
    """Yield the open streams of an older log, whose one file has a uid, a record and more bytes."""
    wholes: dict[bytes, list[bytes]] = {}
    for content in _items(path.read_bytes() if path.exists() else b""):
        items = _items(age_files.opened(content, path))
        for uid, whole, more in zip(items, items, items, strict=True):
            wholes[uid] = [whole] if whole else wholes.get(uid, [])
            wholes[uid] += [more] if wholes[uid] else []
    return (unpacked(b"".join(pieces)) for pieces in wholes.values() if pieces)
