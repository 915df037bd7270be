"""Finding the turns of a WebSocket. Each protocol has a reader."""

from tracer.model import jsonio
from tracer.protocols.codec import Call
from tracer.protocols.decoding.sockets import openai
from tracer.protocols.decoding.sockets.reader import Reader
from tracer.protocols.framing.frames import Frame
from tracer.protocols.framing.sockets import SocketMessage

_BY_PATH: dict[str, type[Reader]] = {"/responses": openai.Responses, "/realtime": openai.Realtime}


def read_socket(handshake: Call, frames: list[Frame]) -> Reader | None:
    kind = next((kind for end, kind in _BY_PATH.items() if handshake.path.endswith(end)), None)
    if kind is None:
        return None
    reader = kind(handshake)
    for message in map(SocketMessage.of, frames):
        if message.kind == "t" and isinstance(event := jsonio.loads_or_none(message.data), dict):
            reader.read(message, event)
    return reader


def may_end_a_turn(message: SocketMessage) -> bool:
    return not message.from_client and any(
        f'"{kind}"'.encode() in message.data for kind in openai.ENDINGS
    )
