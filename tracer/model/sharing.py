"""Request bodies that hold a resent history once, and make their bytes only when asked.

The bodies of a loop add up to the square of its length, and its distinct messages to little.
"""

import json
import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress, count
from operator import attrgetter, is_not
from typing import Any

from tracer.errors import FormatError
from tracer.model import jsonio
from tracer.model.jsonio import Json, JsonObject

HISTORIES = ("messages", "contents", "input")
FEWEST_ITEMS = 16
"""A shorter history is not worth sharing."""

_OPENING = re.compile(r"[ \t\r\n]*[{,][ \t\r\n]*(?=\")")
_COLON = re.compile(r"[ \t\r\n]*:[ \t\r\n]*")
_FIRST = re.compile(r"[ \t\r\n]*(?=\{)")
_NEXT = re.compile(r"[ \t\r\n]*,[ \t\r\n]*(?=\{)")
_scan = json.JSONDecoder().raw_decode
_raw = attrgetter("raw")
_UNSTEADY = 4
"""The first items of a history, such as a system prompt, may change while the rest stays."""


def same_start[T](old: Sequence[T], new: Sequence[T]) -> int:
    """How many of their first items are the very same objects."""
    return next(compress(count(), map(is_not, old, new)), min(len(old), len(new)))


class ByIdentity[K, V]:
    """What `make` gives for an object, made once. It keeps the objects, so no id is used again."""

    def __init__(self, make: Callable[[K], V]) -> None:
        self._make = make
        self._made: dict[int, V] = {}
        self._kept: list[K] = []
        self._latest: dict[int, tuple[Sequence[K], list[V]]] = {}

    def _one(self, item: K) -> V:
        if id(item) not in self._made:
            self._made[id(item)] = self._make(item)
            self._kept.append(item)
        return self._made[id(item)]

    def each(self, items: Sequence[K]) -> list[V]:
        if len(items) <= 4 * _UNSTEADY:
            return [*map(self._one, items)]
        rest = items[_UNSTEADY:]
        before, made = self._latest.get(id(rest[0]), ([], []))
        del made[same_start(before, rest) :]
        made += map(self._one, rest[len(made) :])
        self._latest[id(rest[0])] = rest, made
        return [*map(self._one, items[:_UNSTEADY]), *made]


@dataclass(slots=True, eq=False)
class Piece:
    """An item of a history, with the comma and the white space before it."""

    raw: bytes
    value: JsonObject
    follower: "Piece | None" = None
    """What came after it last time, and so will most likely come again."""


@dataclass(eq=False, repr=False)
class SharedBody:
    pool: "Pool"
    key: str
    """The one that holds the history."""
    head: bytes
    pieces: list[Piece]
    tail: bytes
    rest: JsonObject = field(init=False)
    """The body with an empty history."""

    def __post_init__(self) -> None:
        self.rest = self.pool.parsed(self.head + self.tail)

    def __bytes__(self) -> bytes:
        return b"".join([self.head, *map(_raw, self.pieces), self.tail])

    def __len__(self) -> int:
        return self._size

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, bytes | SharedBody) or len(self) != len(other):
            return False
        return bytes(self) == bytes(other)

    def __reduce__(self) -> tuple[type[bytes], tuple[bytes]]:
        """A copy is plain bytes, and does not take the whole pool along."""
        return bytes, (bytes(self),)

    def __contains__(self, text: bytes) -> bool:
        """Text that runs from one item into the next is not found."""
        holders = self.pool.holders_of(text)
        found = bool(holders) and not holders.isdisjoint(self.pieces)
        return found or text in self.head or text in self.tail

    @cached_property
    def _size(self) -> int:
        return len(self.head) + sum(map(len, map(_raw, self.pieces))) + len(self.tail)

    def parsed(self) -> JsonObject:
        return self.rest | {self.key: [piece.value for piece in self.pieces]}

    def with_only(self, pieces: list[Piece]) -> bytes:
        listed = b",".join(piece.raw[piece.raw.index(b"{") :] for piece in pieces)
        return self.head + listed + self.tail


class Pool:
    """The pieces of the bodies of one source. A body that it cannot share stays plain bytes."""

    def __init__(self) -> None:
        self._pieces: dict[bytes, Piece] = {}
        self._edges: dict[bytes, bytes] = {}
        self._parsed: dict[bytes, JsonObject] = {}
        self._holders: dict[bytes, tuple[int, set[Piece]]] = {}
        self._in_order: list[Piece] = []
        self._start = Piece(b"", {})
        self._later = ByIdentity[Json, Piece](
            lambda item: self._piece(b"," + jsonio.dump_bytes(item))
        )
        self.derived: dict[Hashable, Any] = {}
        """For what others work out from the pieces."""

    def _piece(self, raw: bytes) -> Piece:
        if (piece := self._pieces.get(raw)) is None:
            # As deep as it lies in a body, so that the same limit holds.
            [[value]] = jsonio.loads(b"[[%b]]" % raw.lstrip(b", \t\r\n"))
            if not isinstance(value, dict):
                raise FormatError("an item of the history is not an object")
            piece = self._pieces[raw] = Piece(raw, value)
            self._in_order.append(piece)
        return piece

    def _body(self, key: str, head: bytes, pieces: list[Piece], tail: bytes) -> SharedBody:
        head, tail = (self._edges.setdefault(edge, edge) for edge in (head, tail))
        return SharedBody(self, key, head, pieces, tail)

    def parsed(self, raw: bytes) -> JsonObject:
        if raw not in self._parsed:
            self._parsed[raw] = jsonio.loads(raw)
        return self._parsed[raw]

    def holders_of(self, text: bytes) -> set[Piece]:
        searched, holders = self._holders.get(text, (0, set()))
        holders.update(piece for piece in self._in_order[searched:] if text in piece.raw)
        self._holders[text] = len(self._in_order), holders
        return holders

    def dump(self, body: JsonObject) -> bytes | SharedBody:
        """The bytes of `jsonio.dump_bytes`. Items that are the same object are written once."""
        key = history_key(body)
        if key is None or len(items := body[key]) < FEWEST_ITEMS:
            return jsonio.dump_bytes(body)
        fields, after = [*body.items()], [*body].index(key) + 1
        head = jsonio.dump_bytes(dict(fields[:after]) | {key: []})[:-2]
        tail = jsonio.dump_bytes(dict(fields[after:]))[1:]
        try:
            pieces = [self._piece(jsonio.dump_bytes(items[0])), *self._later.each(items[1:])]
            return self._body(key, head, pieces, (b"]," if fields[after:] else b"]") + tail)
        except FormatError:
            return jsonio.dump_bytes(body)

    def share(self, raw: bytes) -> bytes | SharedBody:
        """The same bytes, however they are spelt."""
        if raw.count(b"{", 0, 1 << 16) < FEWEST_ITEMS and len(raw) < 1 << 16:
            return raw
        try:
            # In Latin-1 the structure reads the same, and a position in the text is one in `raw`.
            text = raw.decode("latin-1")
            key, start = _history_in(text)
            pieces, end = self._pieces_from(raw, text, start)
            if len(pieces) < FEWEST_ITEMS:
                return raw
            body = self._body(key, raw[:start], pieces, raw[end:])
            # Of a key that stands twice, the last counts.
            marked = jsonio.loads(body.head + b"0" + body.tail)
        except (FormatError, ValueError, RecursionError):
            return raw
        return body if marked[key] == [0] and body.rest[key] == [] else raw

    def _pieces_from(self, raw: bytes, text: str, at: int) -> tuple[list[Piece], int]:
        pieces: list[Piece] = []
        last = self._start
        while True:
            piece = last.follower
            if piece is None or not raw.startswith(piece.raw, at):
                if not (gap := (_NEXT if pieces else _FIRST).match(text, at)):
                    return pieces, at
                piece = last.follower = self._piece(raw[at : _scan(text, gap.end())[1]])
            pieces.append(last := piece)
            at += len(piece.raw)


def history_key(body: JsonObject) -> str | None:
    return next((key for key in body if key in HISTORIES and isinstance(body[key], list)), None)


def _history_in(text: str) -> tuple[str, int]:
    """Its key, and where its items start."""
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
