"""A log of the streams that are open, for when there are too many to save each in the database.

It is only ever read after a crash. Each record holds what many streams gained.
"""

import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from tracer.formats import sealing
from tracer.model import jsonio
from tracer.model.exchange import Exchange
from tracer.settings import Settings

PER_RECORD = 32
"""A record is copied several times as it is made, so a larger one raises the peak of memory."""
_LENGTH = struct.Struct("!I")


class Backup(NamedTuple):
    uid: str
    exchange: Exchange | None
    """All of it so far, or None where `more` continues an earlier backup."""
    more: bytes


def packed(exchange: Exchange, **head: object) -> bytes:
    """A line of JSON and then the two bodies."""
    head["exchange"] = exchange.model_dump(exclude={"request_body", "response_body"})
    head["request_bytes"] = len(exchange.request_body)
    return jsonio.dump_bytes(head) + b"\n" + exchange.request_body + exchange.response_body


def unpacked(content: bytes) -> tuple[Exchange, jsonio.JsonObject]:
    line, _, bodies = content.partition(b"\n")
    size = (head := jsonio.loads(line))["request_bytes"]
    return Exchange(
        **head["exchange"], request_body=bodies[:size], response_body=bodies[size:]
    ), head


def _joined(items: list[bytes]) -> bytes:
    return b"".join(_LENGTH.pack(len(item)) + item for item in items)


def _items(data: bytes) -> Iterator[bytes]:
    """A crash may have cut the last one short."""
    end = 0
    while (start := end + _LENGTH.size) <= len(data):
        if (end := start + _LENGTH.unpack_from(data, end)[0]) <= len(data):
            yield data[start:end]


def record(backups: Iterable[Backup], sealed: bool, **head: object) -> bytes:
    content = _joined(
        [
            item
            for uid, exchange, more in backups
            for item in (uid.encode(), packed(exchange, **head) if exchange else b"", more)
        ]
    )
    return _joined([sealing.encrypted(content, Settings()) if sealed else content])


def read(log: Path) -> Iterator[tuple[Exchange, jsonio.JsonObject]]:
    wholes: dict[bytes, list[bytes]] = {}
    for content in _items(log.read_bytes()):
        items = _items(sealing.opened(content, log))
        for uid, whole, more in zip(items, items, items, strict=True):
            wholes[uid] = [whole] if whole else wholes.get(uid, [])
            wholes[uid] += [more] if wholes[uid] else []
    return (unpacked(b"".join(pieces)) for pieces in wholes.values() if pieces)
