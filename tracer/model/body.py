"""The body of a request holds a resent history once, and makes its bytes when asked.

The bodies of a loop add up to the square of its length, and its distinct messages to little. So
each item of a history is interned as a `Piece`, and whatever is worked out from a piece, such as
its decoded message or that it holds no secret, is worked out once.
"""

import json
import re
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import Any

from tracer.errors import FormatError
from tracer.model import jsonio
from tracer.model.identity import ByIdentity
from tracer.model.jsonio import Json, JsonObject

HISTORIES = ("messages", "contents", "input")
FEWEST_ITEMS = 16
"""A shorter history is not worth interning."""

_POOL_BYTES = 4 * 1024 * 1024
_PIECE_OVERHEAD = 1000
_OPENING = re.compile(r"[ \t\r\n]*[{,][ \t\r\n]*(?=\")")
_COLON = re.compile(r"[ \t\r\n]*:[ \t\r\n]*")
_FIRST = re.compile(r"[ \t\r\n]*(?=\{)")
_NEXT = re.compile(r"[ \t\r\n]*,[ \t\r\n]*(?=\{)")
_scan = json.JSONDecoder().raw_decode
_raw = attrgetter("raw")


@dataclass(slots=True, eq=False)
class Piece:
    """A piece is an item of a history, with the comma and the white space before it."""

    raw: bytes
    value: JsonObject
    follower: "Piece | None" = None
    """This piece came next last time, and so will most likely come next again."""


class Pool:
    """The pool is the interner. When it has grown large, new bodies get a new one."""

    current: "Pool"

    def __init__(self) -> None:
        self.size = 0
        self.start = Piece(b"", {})
        self.lock = threading.RLock()
        self.derived: dict[Hashable, Any] = {}
        """Others keep here what they work out from the pieces, under `lock`."""
        self._pieces: dict[bytes, Piece] = {}
        self._edges: dict[tuple[bytes, bytes], tuple[bytes, bytes, JsonObject]] = {}

    @classmethod
    def with_room_for(cls, size: int) -> "Pool":
        """Return the current pool, or a new one if it is full. The old lasts while it is used."""
        if cls.current.size > _POOL_BYTES + 4 * size:
            cls.current = cls()
        return cls.current

    def piece(self, raw: bytes) -> Piece:
        if (piece := self._pieces.get(raw)) is None:
            # It is parsed as deep as it lies in a body, so that the same limit holds.
            [[value]] = jsonio.loads(b"[[%b]]" % raw.lstrip(b", \t\r\n"))
            if not isinstance(value, dict):
                raise FormatError("an item of the history is not an object")
            piece = self._pieces[raw] = Piece(raw, value)
            self.size += len(raw) + _PIECE_OVERHEAD
        return piece

    def body(self, key: str, head: bytes, pieces: list[Piece], tail: bytes) -> "Body":
        if (edges := self._edges.get((head, tail))) is None:
            # Of a key that stands twice, the last counts.
            if (rest := jsonio.loads(head + b"0" + tail))[key] != [0] or (
                jsonio.loads(head + tail)[key]
            ):
                raise FormatError("the body has two histories")
            edges = self._edges[head, tail] = head, tail, rest | {key: []}
            self.size += len(head) + len(tail) + _PIECE_OVERHEAD
        return Body(edges[0], pieces, edges[1], key, edges[2], self)

    def pieces_from(self, raw: bytes, text: str, at: int) -> tuple[list[Piece], int]:
        pieces: list[Piece] = []
        last = self.start
        while True:
            piece = last.follower
            if piece is None or not raw.startswith(piece.raw, at):
                if not (gap := (_NEXT if pieces else _FIRST).match(text, at)):
                    return pieces, at
                piece = last.follower = self.piece(raw[at : _scan(text, gap.end())[1]])
            pieces.append(last := piece)
            at += len(piece.raw)

    def holds(self, text: bytes, pieces: list[Piece]) -> bool:
        with self.lock:
            searched, holders = self.derived.setdefault(text, (set(), set()))
            searched.update(fresh := set(pieces) - searched)
            holders.update(piece for piece in fresh if text in piece.raw)
            return bool(holders) and not holders.isdisjoint(pieces)


Pool.current = Pool()


@dataclass(eq=False, repr=False)
class Body:
    """A body's bytes are `head`, its pieces and `tail`. One with no long history is all head."""

    head: bytes = b""
    pieces: list[Piece] = field(default_factory=list)
    tail: bytes = b""
    key: str = ""
    """The history is the list under this key."""
    rest: JsonObject = field(default_factory=dict)
    """This is the parsed body with an empty history, where there are pieces."""
    pool: Pool | None = None

    @classmethod
    def of(cls, raw: "bytes | Body") -> "Body":
        if isinstance(raw, Body):
            return raw
        if not _has_enough_objects(raw):
            return cls(raw)
        try:
            # In Latin-1 the structure reads the same, and a position in the text is one in `raw`.
            text, pool = raw.decode("latin-1"), Pool.with_room_for(len(raw))
            key, start = _history_in(text)
            pieces, end = pool.pieces_from(raw, text, start)
            if len(pieces) >= FEWEST_ITEMS:
                return pool.body(key, raw[:start], pieces, raw[end:])
        except (FormatError, ValueError, RecursionError):
            pass
        return cls(raw)

    def __bytes__(self) -> bytes:
        return b"".join(self.parts) if self.pieces else self.head

    def __repr__(self) -> str:
        return f"Body({bytes(self)!r})"

    def __len__(self) -> int:
        return self._size

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Body) and (self is other or self.parts == other.parts)

    def __hash__(self) -> int:
        return hash((self.head, self._size, *map(_raw, self.pieces[-2:])))

    def __reduce__(self) -> tuple[Callable[[bytes], "Body"], tuple[bytes]]:
        """Copy or pickle only the bytes, so that a copy does not take the whole pool along."""
        return Body.of, (bytes(self),)

    def __contains__(self, text: bytes) -> bool:
        """Say whether the body holds `text`. Text that runs across two items is not found."""
        found = text in self.head or text in self.tail
        return found or (self.pool is not None and self.pool.holds(text, self.pieces))

    @property
    def parts(self) -> list[bytes]:
        """Return the body's bytes in parts, none of which ends inside a JSON string."""
        return [self.head, *map(_raw, self.pieces), self.tail]

    @cached_property
    def _size(self) -> int:
        return sum(map(len, self.parts))

    def parsed(self) -> Json:
        """Return the parsed body. Other bodies share its items, so nobody may change it."""
        if not self.pieces:
            return jsonio.loads(self.head)
        return self.rest | {self.key: [piece.value for piece in self.pieces]}


class Dumper:
    """A dumper gives the bytes of `jsonio.dump_bytes`, and writes each item only once."""

    def __init__(self) -> None:
        self._pool = pool = Pool.with_room_for(0)
        self._later = ByIdentity[Json, Piece](
            lambda item: pool.piece(b"," + jsonio.dump_bytes(item))
        )

    def __call__(self, body: JsonObject) -> Body:
        key = next((key for key in body if key in HISTORIES and isinstance(body[key], list)), None)
        if key is None or len(items := body[key]) < FEWEST_ITEMS:
            return Body(jsonio.dump_bytes(body))
        fields, after = [*body.items()], [*body].index(key) + 1
        head = jsonio.dump_bytes(dict(fields[:after]) | {key: []})[:-2]
        tail = (b"]," if fields[after:] else b"]") + jsonio.dump_bytes(dict(fields[after:]))[1:]
        try:
            pieces = [self._pool.piece(jsonio.dump_bytes(items[0])), *self._later.each(items[1:])]
            return self._pool.body(key, head, pieces, tail)
        except FormatError:
            return Body(jsonio.dump_bytes(body))


def _has_enough_objects(raw: bytes) -> bool:
    """Say whether a body has the braces for a long history, without counting them all."""
    at = -1
    return all((at := raw.find(b"{", at + 1)) >= 0 for _ in range(FEWEST_ITEMS))


def _history_in(text: str) -> tuple[str, int]:
    """Return the key of the history in a body's text, and where its items start."""
    at = 0
    while opening := _OPENING.match(text, at):
        key: Json
        key, at = _scan(text, opening.end())
        if not (colon := _COLON.match(text, at)):
            break
        if key in HISTORIES and text.startswith("[", colon.end()):
            return key, colon.end() + 1
        at = _scan(text, colon.end())[1]
    raise FormatError("the body has no history")
