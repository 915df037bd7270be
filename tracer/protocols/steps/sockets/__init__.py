"""This package finds the turns of a WebSocket or a subscription. Each protocol has a reader."""

from tracer.model import jsonio
from tracer.model.exchange import Exchange
from tracer.protocols import gemini_live
from tracer.protocols.codec import Call
from tracer.protocols.openai_responses.stream import ENDINGS
from tracer.protocols.steps.sockets import gemini, graphql, openai
from tracer.protocols.steps.sockets.reader import Reader
from tracer.protocols.wire.frames import Frame
from tracer.protocols.wire.sockets import SocketMessage

_BY_PATH: dict[tuple[str, ...], type[Reader]] = {
    ("/responses",): openai.Responses,
    ("/realtime",): openai.Realtime,
    gemini_live.PATHS: gemini.Live,
}
_ENDINGS = (
    *(f'"{kind}"'.encode() for kind in (*ENDINGS, "turnComplete", "toolCall")),
    *(b"RUN_FINISHED", b"RUN_ERROR", b"RunFinished", b"RunError"),
)


def reader_for(call: Call, exchange: Exchange) -> Reader | None:
    """Return the reader, if any, for `exchange`: a socket, or a stream that no codec knows."""
    for ends, kind in _BY_PATH.items() if exchange.http_status == 101 else ():
        # AppSync's subscriptions are at /graphql/realtime.
        if call.path.endswith(ends) and "/graphql/" not in call.path:
            return kind(call, exchange.uid)
    if graphql.MARK.search(exchange.response_body):
        return graphql.Subscriptions(call, exchange.uid)
    return None


def read_all(reader: Reader, frames: list[Frame], is_socket: bool) -> Reader:
    messages = [
        SocketMessage.of(frame) if is_socket else SocketMessage(False, "t", frame.data, frame.at_ms)
        for frame in frames
    ]
    for message in messages:
        # Gemini sends its JSON in binary messages.
        if isinstance(event := jsonio.loads_or_none(message.data), dict):
            reader.read(message, event)
    if messages:
        reader.end(messages[-1])
    return reader


def may_end_a_turn(message: SocketMessage) -> bool:
    return not message.from_client and any(map(message.data.__contains__, _ENDINGS))
