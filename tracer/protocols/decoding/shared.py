"""Decoding a body that shares its history with others, each stretch of the history once."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property

from tracer.model.jsonio import JsonObject
from tracer.model.messages import Message, Request, Tool
from tracer.model.sharing import FEWEST_ITEMS, Piece, SharedBody, same_start
from tracer.protocols.anthropic import Anthropic
from tracer.protocols.anthropic.hosted import AnthropicOnBedrock, AnthropicOnVertex
from tracer.protocols.bedrock_converse import BedrockConverse
from tracer.protocols.codec import Call, Codec
from tracer.protocols.gemini import Gemini, GeminiArray
from tracer.protocols.ollama import Ollama
from tracer.protocols.openai_chat import OpenAIChat
from tracer.protocols.openai_responses import OpenAIResponses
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
_RESULTS = ("function_call_output", "custom_tool_call_output")


class SharedCall(Call):
    def __init__(self, method: str, url: str, shared: SharedBody) -> None:
        self._empty = Call.of(method, url, b"")
        self.method, self.path, self.query = method, self._empty.path, self._empty.query
        self.shared = shared

    @property
    def raw(self) -> bytes:  # type: ignore[override]
        return bytes(self.shared)

    @cached_property
    def body(self) -> JsonObject:
        return self.shared.parsed()

    def _with(self, body: JsonObject) -> Call:
        call = replace(self._empty)
        call.body = body
        return call

    def codec(self) -> Codec | None:
        """The start of a history is enough to tell the codecs that read it by stretches."""
        opening = [piece.value for piece in self.shared.pieces[:FEWEST_ITEMS]]
        codec = codec_for(self._with(self.shared.rest | {self.shared.key: opening}))
        return codec if codec and type(codec) in _BY_STRETCHES else codec_for(self)

    def decoded_by(self, codec: Codec) -> Request:
        shared = self.shared
        # Who ran a shell is told by its call, which may lie any way back.
        if _BY_STRETCHES.get(type(codec)) != shared.key or b'"shell_call_output"' in shared:
            return codec.decode_request(self)

        @cache
        def decode(stretch: tuple[Piece, ...]) -> Request:
            return codec.decode_request(self._with({key: [piece.value for piece in stretch]}))

        key, known = shared.key, shared.pool.derived
        decode = known.setdefault((codec, key), decode)
        history = known.setdefault((codec, shared.pieces[FEWEST_ITEMS - 1]), _History())
        history.move_to(shared.pieces, decode)
        bare = codec.decode_request(self._with(shared.rest))
        return bare.model_copy(
            update={
                "messages": bare.messages + history.messages,
                "tools": bare.tools + history.tools,
            }
        )


class _History:
    """The latest history of one conversation, decoded."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.tools: list[Tool] = []
        self._pieces: list[Piece] = []
        self._ends = [(0, 0, 0)]
        """How many pieces, messages and tools there were after each whole stretch."""

    def move_to(self, pieces: list[Piece], decode: Callable[[tuple[Piece, ...]], Request]) -> None:
        kept = same_start(self._pieces, pieces)
        del self._ends[bisect_left(self._ends, (kept + 1,)) :]
        start, messages, tools = self._ends[-1]
        del self.messages[messages:], self.tools[tools:]
        self._pieces = pieces
        for end, piece in enumerate(pieces[start:], start + 1):
            closes = piece.value.get("role") in _APPLICATION or piece.value.get("type") in _RESULTS
            if closes or end == len(pieces):
                part = decode(tuple(pieces[start:end]))
                # Only the opening of a conversation brings tools.
                if part.tools and all(each.role in ("system", "user") for each in self.messages):
                    self.tools += part.tools
                self.messages += part.messages
                if closes:
                    self._ends.append((start := end, len(self.messages), len(self.tools)))
