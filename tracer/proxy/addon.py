"""The mitmproxy addon serves a forward proxy and a gateway on one port."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

from mitmproxy import http

from tracer import open_files
from tracer.errors import FormatError, NoSessionError
from tracer.formats.flows import body_of, headers_of
from tracer.model.body import Body
from tracer.model.exchange import Ending, Headers, decoded_headers
from tracer.network import basic_login
from tracer.protocols.headers import is_grpc
from tracer.protocols.steps.step import Step
from tracer.protocols.wire.sockets import SocketMessage
from tracer.proxy.connections import ORIGIN, STREAMS, Connections
from tracer.proxy.corporate import CorporateProxy
from tracer.proxy.http2 import respond_in_http2
from tracer.proxy.patches import failures, http2
from tracer.proxy.patches.asgi_answers import AnswersFlows, Work, answer_with, relay_with
from tracer.replay.player import Paused
from tracer.replay.reply import MARK, REFUSED, Reply, recorded_reply, refusal
from tracer.replay.sockets.peers import Peer
from tracer.server.asgi import Event, Receive, Send, adding_headers
from tracer.server.gateway import SESSION_HEADER, Gateway
from tracer.server.paused_client import PausedClient
from tracer.server.request import Incoming
from tracer.server.responses import respond, send_reply
from tracer.sessions.recorder import Onward
from tracer.store.live.relay import Relay

if TYPE_CHECKING:
    from tracer.proxy.grpc_flows import GrpcFlow

log = logging.getLogger(__name__)

_ABNORMAL_CLOSE = 1006
_GRPC = "tracer_grpc"
_OF_A_DETOUR = (ORIGIN, STREAMS)

type Pieces = Callable[[bytes], Iterator[bytes | Callable[[], None]]]


@dataclass
class _Relayed:
    """This is what the addon remembers of a flow on its way upstream."""

    onward: Onward
    cors: Headers
    paused: PausedClient | None
    reply: Reply | None = None
    """The client gets this reply, if there is one, instead of the upstream's answer."""
    pieces: Pieces | None = None
    """Once the response has begun, this takes its chunks for the capture."""


class Addon(Connections, AnswersFlows):
    """The addon carries out what the gateway decides for each flow, and decides nothing itself."""

    def __init__(
        self, gateway: Gateway, corporate: CorporateProxy, shows_flows: bool = False
    ) -> None:
        """Set up the addon. `shows_flows` keeps flows whole, as a user's own mitmproxy needs."""
        super().__init__(gateway, corporate)
        self._shows_flows = shows_flows
        self._relayed: dict[str, _Relayed] = {}

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        if flow.request.is_http2 and is_grpc(headers_of(flow.request)):
            from tracer.proxy.grpc_flows import GrpcFlow  # Few runs need its library.

            vars(flow)[_GRPC] = GrpcFlow(flow)
        elif flow.request.is_http2 and "content-length" not in flow.request.headers:
            http2.may_converse(flow)

    async def request(self, flow: http.HTTPFlow) -> None:
        if REFUSED in flow.metadata:  # A request that streams comes here again at its end.
            return
        try:
            request = self._incoming(flow)
            outcome, cors = await self.gateway.decide(request), self.gateway.cors(request)
        except Exception as error:
            log.error("A request could not be handled, because of %s.", type(error).__name__)
            outcome, cors = refusal(None, 500, "Tracer failed on this request.", "fault"), []
            # A fault of ours must not break a call that is only being recorded.
            with suppress(NoSessionError):
                if self.gateway.find(None).player is None:
                    outcome = Onward()
        if isinstance(outcome, Reply):
            self._let_go(flow)
        if isinstance(outcome, Onward):
            self._send_on(flow, _Relayed(outcome, cors, None))
        elif isinstance(outcome, Paused):
            client = PausedClient(outcome, flow.request.is_http11)
            answer_with(flow, partial(self._hold, flow, client, cors))
        elif (grpc := _grpc_of(flow)) and outcome.failure != "dropped":
            answer_with(flow, partial(grpc.respond, outcome))
        elif outcome.failure and not _is_told(flow, outcome):
            flow.kill()
        elif flow.request.is_http2:
            answer_with(flow, partial(respond_in_http2, outcome))
        elif outcome.is_instant or outcome.failure:
            fields = [(name.encode(), value.encode()) for name, value in outcome.headers + cors]
            flow.response = http.Response.make(outcome.status, outcome.body, fields)
            flow.response.headers.update(
                pair for pair in outcome.headers if pair[0] == "content-length"
            )
        else:
            app = partial(respond, outcome, connect=self._dial)
            answer_with(flow, lambda scope, get, send: app(scope, get, adding_headers(send, cors)))

    def _dial(self, handshake: Step) -> AbstractAsyncContextManager[Peer]:
        from tracer.proxy.upstream_socket import dial  # Few runs need its library.

        return dial(self.corporate, handshake)

    def _incoming(self, flow: http.HTTPFlow) -> Incoming:
        """Return the request as the client sent it, and take Tracer's own headers off the flow."""
        flow.metadata[REFUSED] = REFUSED in flow.request.headers
        request, to_gateway = flow.request, self.is_for_the_gateway(flow)
        target = request.path if to_gateway else request.url
        own = flow.client_conn.sockname[:2]
        onward = None if to_gateway else (request.host, request.port)
        headers, login = headers_of(request), self.login_of(flow)
        if request.is_http2:
            headers = [
                *(p for p in headers if not p[0].startswith(_OF_A_DETOUR)),
                ("host", request.authority),
            ]
        incoming = Incoming(request.method, target, headers, Body(), own, onward, login)
        incoming.is_two_way = http2.converses(flow) and not _grpc_of(flow)
        for name in list(request.headers):
            if name.lower().startswith(("x-tracer-", "proxy-authorization", "proxy-connection")):
                request.headers.pop(name, None)
        try:
            incoming.body = Body.of(
                grpc.request() if (grpc := _grpc_of(flow)) else body_of(request)
            )
        except FormatError as error:
            incoming.problem = error.with_traceback(None)  # That holds what was decompressed.
        return incoming

    async def _hold(
        self,
        flow: http.HTTPFlow,
        paused: PausedClient,
        cors: Headers,
        scope: Event,
        receive: Receive,
        send: Send,
    ) -> bool:
        send = grpc.writer(send) if (grpc := _grpc_of(flow)) else adding_headers(send, cors)
        if onward := await paused.hold(receive, send):
            if paused.started:
                flow.request.headers["accept-encoding"] = "identity"
            self._send_on(flow, _Relayed(onward, cors, paused))
        return onward is not None

    def _send_on(self, flow: http.HTTPFlow, relayed: _Relayed) -> None:
        request, onward = flow.request, relayed.onward
        if onward.carries:
            request.headers[SESSION_HEADER] = onward.carries
        if onward.url:
            request.url = onward.url
            if login := basic_login(onward.url):
                request.headers["authorization"] = login
        if grpc := _grpc_of(flow):
            grpc.send_on(onward)
        elif onward.live and onward.live.body:
            request.content = onward.live.body
        if request.is_http2 and (grpc or not onward.url):
            http2.speak_http2(flow)
        self._relayed[flow.id] = relayed
        self.clear(flow)

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        assert flow.response
        flow.response.stream = True
        if (relayed := self._relayed.get(flow.id)) is None:
            return
        capture, live, paused = relayed.onward.capture, relayed.onward.live, relayed.paused
        if capture and (grpc := _grpc_of(flow)) and grpc.taps(flow.response):
            relayed.pieces = grpc.pieces
            relay_with(flow, partial(_relay, capture, relayed.pieces))
        elif capture:
            capture.begin(flow.response.status_code, headers_of(flow.response))
            relayed.pieces = (
                partial(_with_trailers, capture, flow.response)
                if flow.request.is_http2
                else capture.pieces
            )
            relay_with(flow, partial(_relay, capture, relayed.pieces), capture.takes_in_passing)
        flow.response.headers.update([*relayed.cors, *([(MARK, "live")] if live else [])])
        too_late = paused and paused.started and flow.response.status_code >= 400
        if flow.response.status_code == 403 and (advice := relayed.onward.if_forbidden):
            log.warning("%s", advice)
            flow.response.stream = False
            reply = refusal(capture.step.codec if capture else None, 403, advice, "signed")
            answer_with(flow, partial(respond, reply))
        elif (live and live.fail) or too_late:
            flow.response.stream = False
            answer_with(flow, partial(_answer_instead, flow.response, relayed, _grpc_of(flow)))

    async def response(self, flow: http.HTTPFlow) -> None:
        if flow.id in self._relayed and not flow.websocket:
            # A response that was held back, or that another addon made, was not streamed.
            pieces = self._relayed[flow.id].pieces
            held = flow.response and flow.response.raw_content
            if pieces and held is not None:
                for piece in chain(pieces(held) if held else (), pieces(b"")):
                    if callable(piece):
                        piece()
            await self._close(flow, "closed")

    async def _close(self, flow: http.HTTPFlow, ending: Ending, note: str | None = None) -> None:
        relayed = self._relayed.pop(flow.id)
        capture = relayed.onward.capture
        if capture and capture.would_block:
            await asyncio.to_thread(capture.finish, ending, note)
        relayed.reply = relayed.onward.close(ending, note)
        self._let_go(flow)

    def _let_go(self, flow: http.HTTPFlow) -> None:
        """Free what a flow holds, since the flow lingers until the garbage collector comes."""
        relay_with(flow, None)
        if not self._shows_flows:
            flow.request.raw_content = b""

    async def error(self, flow: http.HTTPFlow) -> None:
        if (relayed := self._relayed.get(flow.id)) is None:
            return
        cause = flow.error.msg if flow.error else "unknown cause"
        grpc = _grpc_of(flow)
        if failures.client_hung_up(flow) or (grpc and grpc.is_past_its_deadline):
            if not flow.response:
                relayed.onward.on_failure("the client gave up waiting")
            await self._close(flow, "cancelled")
        elif flow.response:
            await self._close(flow, "broken", f"The upstream broke off: {cause}")
        else:
            open_files.notice(cause)
            relayed.onward.on_failure(cause)
            reply = failures.bad_gateway(cause)
            if grpc and reply.failure == "refused":
                grpc.refuse(reply)
            elif not _is_told(flow, reply) and flow.killable:
                flow.kill()
            if capture := relayed.onward.capture:
                capture.begin(reply.status, reply.headers[:1])
                list(capture.relay(reply.body))
            await self._close(flow, "closed")

    def _hear(self, flow: http.HTTPFlow, message: SocketMessage) -> None:
        if (relayed := self._relayed.get(flow.id)) and relayed.onward.capture:
            relayed.onward.capture.hear(message)

    def websocket_message(self, flow: http.HTTPFlow) -> None:
        assert flow.websocket
        # mitmproxy would keep every message for as long as the socket lives.
        del flow.websocket.messages[:-1]
        [sent] = flow.websocket.messages
        message = SocketMessage(sent.from_client, "t" if sent.is_text else "b", sent.content)
        self._hear(flow, message)

    async def websocket_end(self, flow: http.HTTPFlow) -> None:
        if not ((socket := flow.websocket) and flow.id in self._relayed):
            return
        by_client = bool(socket.closed_by_client)
        if socket.close_code != _ABNORMAL_CLOSE:
            said = f"{socket.close_code} {socket.close_reason or ''}".strip()
            self._hear(flow, SocketMessage(by_client, "c", said.encode()))
            await self._close(flow, "closed")
        else:
            await self._close(flow, "cancelled" if by_client else "broken")


def _is_told(flow: http.HTTPFlow, reply: Reply) -> bool:
    """Say whether the client makes the very error of a reply. Any other has its connection cut."""
    return reply.failure == "refused" and bool(flow.metadata.get(REFUSED))


def _grpc_of(flow: http.HTTPFlow) -> "GrpcFlow | None":
    return vars(flow).get(_GRPC)


def _with_trailers(
    capture: Relay, response: http.Response, data: bytes
) -> Iterator[bytes | Callable[[], None]]:
    if not data and response.trailers:
        capture.trail(decoded_headers(response.trailers.fields))
    return capture.pieces(data)


def _relay(capture: Relay, pieces: Pieces, data: bytes) -> Iterator[bytes | Work]:
    """Yield a chunk's pieces. Only a slow save gets a thread, which costs more than a small one."""
    for piece in pieces(data):
        if isinstance(piece, bytes):
            yield piece
        elif capture.would_block:
            yield partial(asyncio.to_thread, piece)
        else:
            piece()


async def _answer_instead(
    upstream: http.Response,
    relayed: _Relayed,
    grpc: "GrpcFlow | None",
    scope: Event,
    receive: Receive,
    send: Send,
) -> None:
    if grpc and (capture := relayed.onward.capture) and capture.saved:
        return await grpc.respond(
            relayed.reply or recorded_reply(capture.saved), scope, receive, send
        )
    reply = relayed.reply or Reply(upstream.status_code, [], [(0, body_of(upstream))])
    writer = relayed.paused.send_reply if relayed.paused else send_reply
    return await writer(reply, receive, adding_headers(send, relayed.cors))
