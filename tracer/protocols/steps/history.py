"""This module decodes a request, and each stretch of an interned history only once."""

from bisect import bisect_left
from collections.abc import Callable
from functools import cache

from tracer.model.body import FEWEST_ITEMS, Piece
from tracer.model.identity import same_start
from tracer.model.messages import Message, Request, Tool
from tracer.protocols.anthropic import Anthropic
from tracer.protocols.anthropic.hosted import AnthropicOnBedrock, AnthropicOnVertex
from tracer.protocols.bedrock_converse import BedrockConverse
from tracer.protocols.codec import Call, Codec
from tracer.protocols.gemini import Gemini, GeminiArray
from tracer.protocols.ollama import Ollama
from tracer.protocols.openai_chat import OpenAIChat
from tracer.protocols.openai_responses import OpenAIResponses
from tracer.protocols.openai_responses.decode import RESULTS
from tracer.protocols.registry import codec_for

# These put a history last among the messages, and read what follows a turn of the application's
# without looking back. Any other codec is given each body whole.
_BY_STRETCHES: dict[type[Codec], str] = {
    Anthropic: "messages",
    AnthropicOnBedrock: "messages",
    AnthropicOnVertex: "messages",
    BedrockConverse: "messages",
    Gemini: "contents",
    GeminiArray: "contents",
    Ollama: "messages",
    OpenAIChat: "messages",
    OpenAIResponses: "input",
}
_APPLICATION = ("user", "tool", "system", "developer", "function")


def codec_of(call: Call) -> Codec | None:
    """Find a call's codec. The start of a history is enough for those that read it by stretches."""
    if opening := [piece.value for piece in call.held.pieces[:FEWEST_ITEMS]]:
        codec = codec_for(call.with_body(call.held.rest | {call.held.key: opening}))
        if codec and type(codec) in _BY_STRETCHES:
            return codec
    return codec_for(call)


def request_of(codec: Codec, call: Call) -> Request:
    body, key = call.held, _BY_STRETCHES.get(type(codec))
    # Who ran a shell is told by its call, which may lie any way back.
    if not body.pool or key != body.key or b'"shell_call_output"' in body:
        return codec.decode_request(call)
    bare, known = call.with_body(body.rest), body.pool.derived

    @cache
    def decode(stretch: tuple[Piece, ...]) -> Request:
        return codec.decode_request(bare.with_body({key: [piece.value for piece in stretch]}))

    request = codec.decode_request(bare)
    with body.pool.lock:
        history = known.setdefault((codec, body.pieces[FEWEST_ITEMS - 1]), _History())
        history.move_to(body.pieces, known.setdefault(codec, decode))
        messages, tools = request.messages + history.messages, request.tools + history.tools
    return request.replace(messages=messages, tools=tools)


class _History:
    """This holds the latest history of one conversation, decoded."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.tools: list[Tool] = []
        self._pieces: list[Piece] = []
        self._ends = [(0, 0, 0)]
        """Each entry counts the pieces, messages and tools there were after a whole stretch."""

    def move_to(self, pieces: list[Piece], decode: Callable[[tuple[Piece, ...]], Request]) -> None:
        kept = same_start(self._pieces, pieces)
        del self._ends[bisect_left(self._ends, (kept + 1,)) :]
        start, messages, tools = self._ends[-1]
        del self.messages[messages:], self.tools[tools:]
        self._pieces = pieces
        for end, piece in enumerate(pieces[start:], start + 1):
            closes = piece.value.get("role") in _APPLICATION or piece.value.get("type") in RESULTS
            if closes or end == len(pieces):
                part = decode(tuple(pieces[start:end]))
                # Only the opening of a conversation brings tools.
                if part.tools and all(each.role in ("system", "user") for each in self.messages):
                    self.tools += part.tools
                self.messages += part.messages
                if closes:
                    self._ends.append((start := end, len(self.messages), len(self.tools)))
