"""This patch drops the parts of HTTP/1 at which mitmproxy stops and leaves the client waiting."""

import re

import h11
from h11._readers import ChunkedReader
from h11._receivebuffer import ReceiveBuffer
from mitmproxy.proxy import events
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers.http._http1 import Http1Client

_INTERIM = re.compile(rb"HTTP/1\.[01] 1(?!01)\d\d")


class _WithoutTrailers(ChunkedReader):
    def __call__(self, buf: ReceiveBuffer) -> h11.Data | h11.EndOfMessage | None:
        event = super().__call__(buf)
        return h11.EndOfMessage() if isinstance(event, h11.EndOfMessage) else event


class LenientClient(Http1Client):
    @property
    def is_between_chunks(self) -> bool:
        reader = self.body_reader
        if self.buf or self.response_done or not isinstance(reader, ChunkedReader):
            return False
        return not (reader._bytes_in_chunk or reader._bytes_to_discard or reader._reading_trailer)

    def read_headers(self, event: events.ConnectionEvent) -> CommandGenerator[None]:
        while _INTERIM.match(bytes(self.buf)) and self.buf.maybe_extract_lines():
            pass
        return super().read_headers(event)

    def read_body(self, event: events.Event) -> CommandGenerator[None]:
        if type(self.body_reader) is ChunkedReader:
            self.body_reader = _WithoutTrailers()
        return super().read_body(event)
