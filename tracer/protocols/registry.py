"""The registry knows which codecs exist, and which one speaks a given request."""

from collections.abc import Iterator
from functools import cache
from importlib.metadata import entry_points

from tracer.errors import TracerError
from tracer.protocols.ag_ui import AgUi
from tracer.protocols.anthropic import Anthropic
from tracer.protocols.anthropic.hosted import AnthropicOnBedrock, AnthropicOnVertex
from tracer.protocols.bedrock_converse import BedrockConverse
from tracer.protocols.codec import Call, Codec
from tracer.protocols.cohere import Cohere
from tracer.protocols.cohere.v1 import CohereV1
from tracer.protocols.completions import Completions
from tracer.protocols.embeddings import Embeddings
from tracer.protocols.gemini import Gemini, GeminiArray
from tracer.protocols.gemini.code_assist import CodeAssist
from tracer.protocols.gemini.over_grpc import GeminiOverGrpc
from tracer.protocols.gemini_interactions import GeminiInteractions
from tracer.protocols.gemini_live import GeminiLive
from tracer.protocols.ollama import Ollama, OllamaGenerate
from tracer.protocols.openai_chat import OpenAIChat
from tracer.protocols.openai_realtime import OpenAIRealtime
from tracer.protocols.openai_responses import OpenAIResponses
from tracer.protocols.openai_responses.warm_up import WarmUp
from tracer.protocols.xai import Xai

# The first that recognises a call has it.
BUILT_IN: tuple[Codec, ...] = (
    OpenAIChat(),
    WarmUp(),
    OpenAIResponses(),
    Anthropic(),
    AnthropicOnBedrock(),
    AnthropicOnVertex(),
    GeminiArray(),
    Gemini(),
    CodeAssist(),
    GeminiOverGrpc(),
    Xai(),
    BedrockConverse(),
    Ollama(),
    OllamaGenerate(),
    Cohere(),
    CohereV1(),
    GeminiInteractions(),
    OpenAIRealtime(),
    GeminiLive(),
    Completions(),
    Embeddings(),
    AgUi(),
)


@cache
def _installed() -> list[Codec]:
    return [entry.load()() for entry in entry_points(group="tracer.protocols")]


def codecs() -> Iterator[Codec]:
    """Yield the built-in codecs, then those of installed packages, which are slow to look for."""
    yield from BUILT_IN
    yield from _installed()


def codec_for(call: Call) -> Codec | None:
    return next((codec for codec in codecs() if codec.recognises(call)), None)


def codec_named(name: str) -> Codec:
    """Return the plainest codec of a protocol: one that is no variant of another."""
    named = [codec for codec in codecs() if codec.name == name]
    if not named:
        known = ", ".join(dict.fromkeys(codec.name for codec in codecs()))
        raise TracerError(f"There is no protocol {name!r}. The protocols are: {known}.")
    return min(named, key=lambda codec: len(type(codec).__mro__))
