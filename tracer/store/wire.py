"""The `wire_` tables hold the raw exchanges.

A request is compressed against an earlier one, as a rule its parent's, so a resent history costs
next to nothing and still comes back byte for byte.
"""

from itertools import accumulate
from operator import sub

from cachetools import LRUCache

from tracer.errors import StoreError
from tracer.formats import state
from tracer.model import jsonio
from tracer.model.compression import zstd
from tracer.model.exchange import Exchange
from tracer.model.prefixes import common_prefix
from tracer.store import boilerplate
from tracer.store.sqlite.database import Database

# Reading a request decompresses its whole chain of bases, so chains are cut.
_LONGEST_CHAIN = 256
_LONGEST_CHAIN_OF_STRANGERS = 16
_CACHED_BODIES = 64
_CACHED_BYTES = 16 * 1024 * 1024
_SHORTEST_BASE = 64
_FAR = 64 * 1024
_CONTINUES = b"\0"
"""This byte marks a request that starts as its base does, and the next four say for how long."""


def _prefix(base: bytes) -> tuple[zstd.ZstdDict, int] | None:
    return zstd.ZstdDict(base, is_raw=True).as_prefix if len(base) >= _SHORTEST_BASE else None


def _compress(body: bytes, base: bytes = b"", far: bool = False) -> bytes:
    option = zstd.CompressionParameter
    options: dict[int, int] = {option.compression_level: 1}
    if len(base) > _FAR:
        # The window must reach back over the whole base.
        options[option.window_log] = (len(base) + len(body)).bit_length()
        options[option.enable_long_distance_matching] = int(far)
    return zstd.compress(body, options=options, zstd_dict=_prefix(base))


def _decompress(blob: bytes, base: bytes = b"") -> bytes:
    options: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 30}
    try:
        return zstd.decompress(blob, _prefix(base), options)
    except zstd.ZstdError as error:
        raise StoreError(
            f"The database is damaged: a stored body does not read ({error})."
        ) from None


def _pack_request(body: bytes, base: bytes = b"") -> bytes:
    """Compress a request. A long start shared with its base is only counted, which is quicker."""
    shared = common_prefix(base, body)
    if shared < _FAR:
        return _compress(body, base, far=True)
    rest = _compress(body[shared:], base, far=len(base) - shared > _FAR)
    return _CONTINUES + shared.to_bytes(4) + rest


def _unpack_request(blob: bytes, base: bytes) -> bytes:
    if blob.startswith(_CONTINUES):
        return base[: int.from_bytes(blob[1:5])] + _decompress(blob[5:], base)
    return _decompress(blob, base)


def _pack_head(exchange: Exchange) -> bytes:
    elsewhere = {"uid", "request", "response_body", "chunks"}
    head = exchange.model_dump(exclude=elsewhere, exclude_defaults=True)
    # As differences, in bytes and in microseconds, these compress far better.
    ends = [end for end, _ in exchange.chunks]
    times = [round(at_ms * 1000) for _, at_ms in exchange.chunks]
    head["chunk_bytes"] = [*map(sub, ends, [0, *ends])]
    head["chunk_waits"] = [*map(sub, times, [0, *times])]
    return _compress(jsonio.dump_bytes(head), boilerplate.HEAD)


def _room_for(body: bytes) -> int:
    """Weigh a body for the cache, so that small ones are limited in number and any one fits."""
    return min(max(len(body), _CACHED_BYTES // _CACHED_BODIES), _CACHED_BYTES)


class Wire:
    def __init__(self, db: Database, requests: str = "wire_requests") -> None:
        """Use `db`, and read the bodies of requests from the table that `requests` names."""
        self._db, self._requests = db, requests
        self._bodies: LRUCache[int, bytes] = LRUCache(_CACHED_BYTES, _room_for)

    def forget(self) -> None:
        """Drop the cached bodies, because after a rollback their ids will go to other bodies."""
        self._bodies.clear()

    def add(
        self, exchange_id: int, exchange: Exchange, parent: int | None, latest: int | None
    ) -> None:
        base_id = parent or latest
        query = "select depth + 1 from wire_requests where exchange_id = ?"
        depth = self._db.value(query, base_id) or 0
        if not 0 < depth < (_LONGEST_CHAIN if parent else _LONGEST_CHAIN_OF_STRANGERS):
            base_id, depth = None, 0
        request = exchange.request_body
        body = _pack_request(request, self.request_body(base_id) if base_id else b"")
        self._db.insert(
            "wire_requests", exchange_id=exchange_id, base_id=base_id, depth=depth, body=body
        )
        self._bodies[exchange_id] = request
        self.update(exchange_id, exchange)

    def update(self, exchange_id: int, exchange: Exchange) -> None:
        """Replace all but the request's body."""
        head, body = _pack_head(exchange), _compress(exchange.response_body, boilerplate.BODY)
        self._db.execute("replace into wire_responses values (?, ?, ?)", exchange_id, head, body)

    def detach(self, exchange_id: int, doomed: set[int]) -> None:
        """Make a request whole in itself, if its base is about to be deleted."""
        query = "select base_id from wire_requests where exchange_id = ?"
        if self._db.value(query, exchange_id) in doomed:
            whole = _pack_request(self.request_body(exchange_id))
            self._db.update("wire_requests", exchange_id, base_id=None, depth=0, body=whole)

    def read(self, exchange_id: int) -> Exchange:
        query = """select uid, head, body from wire_responses join exchanges on id = exchange_id
            where id = ?"""
        uid, packed, response = self._db.execute(query, exchange_id).fetchone()
        head = jsonio.loads(_decompress(packed, boilerplate.HEAD))
        ends, waits = accumulate(head.pop("chunk_bytes")), accumulate(head.pop("chunk_waits"))
        chunks = [(end, wait / 1000) for end, wait in zip(ends, waits, strict=True)]
        asked, answer = self.request_body(exchange_id), _decompress(response, boilerplate.BODY)
        exchange = Exchange(
            **head, uid=uid, chunks=chunks, request_body=asked, response_body=answer
        )
        return state.from_headers(exchange)

    def request_body(self, exchange_id: int) -> bytes:
        blobs = []
        current: int | None = exchange_id
        while current is not None and current not in self._bodies:
            query = f"select base_id, body from {self._requests} where exchange_id = ?"
            current, blob = self._db.execute(query, current).fetchone()
            blobs.append(blob)
        body = b"" if current is None else self._bodies[current]
        for blob in reversed(blobs):
            body = _unpack_request(blob, body)
        self._bodies[exchange_id] = body
        return body
