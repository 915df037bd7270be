"""This module undoes HTTP content codings a chunk at a time, and never past the size limit."""

import sys
import zlib
from collections.abc import Callable

import brotli

from tracer.errors import FormatError, LimitError
from tracer.model.jsonio import MAX_BODY_BYTES, TOO_LARGE

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

GZIP_MAGIC = b"\x1f\x8b"
_AS_THEY_ARE = ("identity", "aws-chunked")
_PIECE = 64 * 1024
"""Output comes in pieces, or a library takes blocks of many megabytes that the allocator keeps."""

__all__ = ["GZIP_MAGIC", "Decompressor", "decompress", "zstd"]

type _Stage = Callable[[bytes, int], bytes]
"""A stage takes the next bytes and the most that it may give back, and undoes one coding."""


class _Members:
    """This stage undoes gzip, deflate or zstd, where one compressed member may follow another."""

    def __init__(self, coding: str) -> None:
        self._coding = coding
        self._member: zlib._Decompress | zstd.ZstdDecompressor | None = None

    def __call__(self, data: bytes, most: int) -> bytes:
        # zlib copies the input that is left at each call, so a piece is no smaller than the input.
        output, size = bytearray(), max(_PIECE, len(data))
        while data and len(output) < most:
            if self._member is None or self._member.eof:
                self._member = self._open(data[0])
            member, filled = self._member, True
            while filled and not member.eof and len(output) < most:
                output += (piece := member.decompress(data, min(size, most - len(output))))
                filled = len(piece) == size
                data = getattr(member, "unconsumed_tail", b"")  # zstd keeps its own.
            data = member.unused_data
        return bytes(output)

    def _open(self, first_byte: int) -> "zlib._Decompress | zstd.ZstdDecompressor":
        if self._coding == "zstd":
            return zstd.ZstdDecompressor()
        # Servers send "deflate" both with zlib's wrapper and without.
        bare = self._coding == "deflate" and first_byte & 0x0F != 8
        return zlib.decompressobj(-15 if bare else 47)


def _stage(coding: str) -> _Stage:
    if coding == "br":
        stream = brotli.Decompressor()
        return lambda data, most: bytes(stream.process(data, output_buffer_limit=most))
    if coding in ("gzip", "x-gzip", "deflate", "zstd"):
        return _Members(coding)
    raise FormatError(f"the content encoding {coding!r} is not one that Tracer reads")


class Decompressor:
    def __init__(self, content_encoding: str | None) -> None:
        codings = (content_encoding or "").lower().replace(",", " ").split()
        self._stages = [_stage(name) for name in reversed(codings) if name not in _AS_THEY_ARE]
        self._room = MAX_BODY_BYTES

    def feed(self, data: bytes) -> bytes:
        for stage in self._stages:
            try:
                data = stage(data, self._room + 1)
            except (zlib.error, brotli.error, zstd.ZstdError) as error:
                raise FormatError(f"a body does not decompress: {error}") from None
            if len(data) > self._room:
                break
        self._room -= len(data)
        if self._room < 0:
            raise LimitError(TOO_LARGE)
        return data


def decompress(body: bytes, content_encoding: str | None) -> bytes:
    return Decompressor(content_encoding).feed(body)
