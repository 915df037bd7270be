"""Which codecs exist, and which one speaks a given request."""

from collections.abc import Iterator
from functools import cache
from importlib.metadata import entry_points

from tracer.errors import TracerError
from tracer.protocols.anthropic import Anthropic
from tracer.protocols.codec import Call, Codec
from tracer.protocols.openai_chat import OpenAIChat
from tracer.protocols.openai_responses import OpenAIResponses

BUILT_IN: tuple[Codec, ...] = (OpenAIChat(), OpenAIResponses(), Anthropic())


@cache
def _installed() -> list[Codec]:
    return [entry.load()() for entry in entry_points(group="tracer.protocols")]


def codecs() -> Iterator[Codec]:
    """The built-in codecs, then those of installed packages, which are slow to look for."""
    yield from BUILT_IN
    yield from _installed()


def codec_for(call: Call) -> Codec | None:
    return next((codec for codec in codecs() if codec.recognises(call)), None)


def codec_named(name: str) -> Codec:
    if found := next((codec for codec in codecs() if codec.name == name), None):
        return found
    known = ", ".join(codec.name for codec in codecs())
    raise TracerError(f"There is no protocol {name!r}. The protocols are: {known}.")
