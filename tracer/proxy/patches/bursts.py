"""This patch takes the chunks that one read brings through mitmproxy's layers together.

A fast stream brings dozens of events at a time, and the trip through the layers costs more for each
than recording it does. Nothing waits for a later read, and the client gets the same chunks.
A slow stream brings one chunk in each read, which may go round the layers altogether.
"""

import re
from collections.abc import Callable, Iterable
from itertools import accumulate, pairwise
from typing import Any

from h11._readers import ChunkedReader
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers.http._base import HttpEvent, ReceiveHttp
from mitmproxy.proxy.layers.http._events import ResponseData
from mitmproxy.proxy.layers.http._http1 import Http1Server

from tracer.proxy.patches.http1 import LenientClient

type Shortcut = Callable[[bytes], bool]
"""A shortcut says whether it has taken a chunk, which then goes straight to the client."""

SHORTCUT = "tracer_shortcut"
"""A response holds its shortcut in this attribute, for as long as the shortcut may be used."""
_CHUNK_HEAD = re.compile(rb"([1-9a-fA-F][0-9a-fA-F]{0,7})\r\n")
_NEXT_CHUNK_HEAD = re.compile(rb"\r\n" + _CHUNK_HEAD.pattern)


class _Burst(bytes):
    ends: list[int]
    """Each of the burst's chunks ends at one of these offsets."""

    def __getitem__(self, key: Any) -> Any:
        """Index the burst as bytes, but let a slice keep the boundaries of its chunks."""
        part = super().__getitem__(key)
        if not isinstance(key, slice):
            return part
        start = key.indices(len(self))[0]
        return _burst(part, [end - start for end in self.ends])


def _burst(data: bytes, ends: Iterable[int]) -> _Burst:
    burst = _Burst(data)
    burst.ends = [end for end in ends if 0 < end < len(data)] + [len(data)]
    return burst


class BurstReader(LenientClient):
    def _handle_event(self, event: events.Event) -> CommandGenerator[None]:
        shortcut = self.response and vars(self.response).get(SHORTCUT)
        if shortcut and isinstance(event, events.DataReceived) and self.is_between_chunks:
            data, head = event.data, _CHUNK_HEAD.match(event.data)
            whole = head and len(data) == head.end() + int(head[1], 16) + 2 and data[-2:] == b"\r\n"
            if head and whole and shortcut(data[head.end() : -2]):
                yield commands.SendData(self.context.client, data)
                return
        yield from super()._handle_event(event)

    def read_body(self, event: events.Event) -> CommandGenerator[None]:
        for command in super().read_body(event):
            read = command.event if isinstance(command, ReceiveHttp) else None
            if isinstance(read, ResponseData) and (more := self._take_whole_chunks()):
                chunks = [read.data, *more]
                read.data = _burst(b"".join(chunks), accumulate(map(len, chunks)))
            yield command

    def _take_whole_chunks(self) -> list[bytes]:
        """Take the chunks after the one just read. As with that, the last one's CRLF is left."""
        data = bytes(self.buf) if isinstance(self.body_reader, ChunkedReader) else b""
        chunks, taken = [], 0
        while head := _NEXT_CHUNK_HEAD.match(data, taken):
            if (end := head.end() + int(head[1], 16)) > len(data):
                break
            chunks.append(data[head.end() : end])
            taken = end
        self.buf.maybe_extract_at_most(taken)
        return chunks


class BurstWriter(Http1Server):
    def send(self, event: HttpEvent) -> CommandGenerator[None]:
        if not (isinstance(event, ResponseData) and isinstance(event.data, _Burst)):
            yield from super().send(event)
            return
        # Only a chunked response is read in several pieces at a time.
        data = b"".join([event.data])  # Plain bytes, which are quicker to cut.
        spans = pairwise([0, *event.data.ends])
        chunks = [b"%x\r\n%b\r\n" % (end - start, data[start:end]) for start, end in spans]
        yield commands.SendData(self.conn, b"".join(chunks))
