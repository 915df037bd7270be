"""The addon leaves to this class all that is particular to a flow of gRPC."""

import math
import re
import time
from collections.abc import Callable, Iterator

from mitmproxy import http

from tracer.formats.flows import headers_of
from tracer.model import jsonio
from tracer.model.exchange import decoded_headers
from tracer.protocols.grpc.calls import MALFORMED, Reader, frame_end, framed, status_of
from tracer.protocols.grpc.schemas import UNKNOWN, method_at
from tracer.protocols.headers import is_grpc
from tracer.proxy.connections import STREAMS
from tracer.proxy.grpc_replies import GRPC, Writer, converse
from tracer.proxy.grpc_taps import ConversationTap, Tap
from tracer.proxy.http2 import respond_in_http2
from tracer.proxy.patches import http2
from tracer.replay.reply import Reply
from tracer.replay.sockets.player import SocketReplay
from tracer.server.asgi import Event, Receive, Send
from tracer.sessions.recorder import Onward

_UNITS = {"H": 3600, "M": 60, "S": 1, "m": 1e-3, "u": 1e-6, "n": 1e-9}


def _surplus(body: bytes) -> int:
    return len(body) - frame_end(body) if body else 0


class GrpcFlow:
    def __init__(self, flow: http.HTTPFlow) -> None:
        self._flow, self._asked = flow, headers_of(flow.request)
        self._method = method_at(flow.request.path)
        self._tap: Tap | None = None
        if self._method.request is UNKNOWN:
            http2.may_converse(flow, _surplus, surely=STREAMS in flow.request.headers)

    @property
    def is_past_its_deadline(self) -> bool:
        """Say whether the client's time is up. The server knows it too, and may hang up first."""
        request = self._flow.request
        given = re.fullmatch(r"(\d{1,9})([HMSmun])", request.headers.get("grpc-timeout", ""))
        seconds = int(given[1]) * _UNITS[given[2]] if given else math.inf
        return time.time() - request.timestamp_start > seconds - 0.05

    def request(self) -> bytes:
        if not (raw := self._flow.request.raw_content):
            return b""
        reader = Reader(self._method.request, self._asked)
        found = reader.feed(raw) + reader.close()
        return jsonio.dump_bytes({MALFORMED: raw.decode("latin-1")} if found[1:] else found[0])

    def writer(self, send: Send, reply: Reply | None = None) -> Send:
        return Writer(self._method, send, reply)

    async def respond(self, reply: Reply, scope: Event, receive: Receive, send: Send) -> None:
        if isinstance(reply.socket, SocketReplay):
            return await converse(reply.socket, self._method, self._asked, receive, send)
        if reply.failure == "refused":
            reply = Reply(reply.status, [], reply.pieces)
        return await respond_in_http2(reply, scope, receive, self.writer(send, reply))

    def send_on(self, onward: Onward) -> None:
        request = self._flow.request
        if onward.live and onward.live.body:
            request.raw_content = framed(jsonio.loads(onward.live.body), self._method.request)
        if onward.capture and http2.converses(self._flow):
            self._tap = tap = ConversationTap(onward.capture, self._method, self._asked)
            request.stream = tap.hear
        elif onward.capture:
            self._tap = Tap(onward.capture, self._method)

    def taps(self, response: http.Response) -> bool:
        """Say whether the answer is one of gRPC. Something in between may answer in plain HTTP."""
        if not (self._tap and is_grpc(headers := headers_of(response))):
            return False
        self._tap.begin(headers)
        return True

    def pieces(self, data: bytes) -> Iterator[bytes | Callable[[], None]]:
        """Yield a chunk and the saves to wait for, as a relay does."""
        assert self._tap and self._flow.response
        if data:
            yield from self._tap.feed(data)
            yield data
        else:
            trailers = self._flow.response.trailers
            yield from self._tap.end(decoded_headers(trailers.fields) if trailers else None)

    def refuse(self, reply: Reply) -> None:
        http2.fail_with(self._flow, [GRPC, *status_of(jsonio.loads(reply.body), reply.status)])
