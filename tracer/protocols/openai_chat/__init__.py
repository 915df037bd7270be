"""OpenAI Chat Completions, and the many dialects that copy it."""

from tracer.protocols.codec import Call, Codec
from tracer.protocols.fields import kind_of
from tracer.protocols.openai_chat import decode, encode

OPENAI_BOOKKEEPING = frozenset(
    {
        "metadata",
        "prompt_cache_key",
        "prompt_cache_options",
        "prompt_cache_retention",
        "safety_identifier",
        "store",
        "stream_options",
        "user",
    }
)


class OpenAIChat(Codec):
    name = "openai-chat"
    ignored_parameters = OPENAI_BOOKKEEPING
    ignored_fields = frozenset({"cache_control", "prompt_cache_breakpoint"})
    last_frame_marks = (b"[DONE]", b'"error"')

    decode_request = staticmethod(decode.request)
    decode_body = staticmethod(decode.body)
    encode_request = staticmethod(encode.request)
    encode_response = staticmethod(encode.response)
    encode_stream = staticmethod(encode.stream)

    def recognises(self, call: Call) -> bool:
        if call.posts("/chat/completions", "messages"):
            return True
        # Writer serves this protocol at /v1/chat, where Cohere's takes `message` instead.
        messages = call.body["messages"] if call.posts("/v1/chat", "messages") else None
        return isinstance(messages, list) and any(kind_of(item, "role") for item in messages)

    def stream_decoder(self) -> decode.Stream:
        return decode.Stream()
