"""This codec speaks OpenAI Chat Completions, and the many dialects that copy it."""

from collections.abc import Hashable

from tracer.model.messages import Request
from tracer.protocols.codec import Call, Codec
from tracer.protocols.openai_chat import decode, encode, stream
from tracer.protocols.parts.fields import kind_of
from tracer.protocols.parts.options import SAMPLING, Spelling

OPENAI_BOOKKEEPING = frozenset(
    {
        "metadata",
        "prompt_cache_key",
        "prompt_cache_options.mode",
        "prompt_cache_options.prewarm=false",
        "prompt_cache_options.ttl",
        "prompt_cache_retention",
        "safety_identifier",
        "store",
        "stream_options.include_obfuscation",
        "stream_options.include_usage",
        "user",
    }
)


class OpenAIChat(Codec):
    name = "openai-chat"
    ignored_parameters = OPENAI_BOOKKEEPING
    cache_markers = frozenset({"cache_control", "prompt_cache_breakpoint"})
    defaults = frozenset(
        {
            "tool_choice=auto",
            "parallel_tool_calls=true",
            "service_tier=auto",
            "n=1",
            "frequency_penalty=0",
            "presence_penalty=0",
            "logprobs=false",
            "logit_bias={}",
            "stop=[]",
            'modalities=["text"]',
            "response_format.type=text",
        }
    )
    last_frame_marks = (b"[DONE]", b'"error"')
    spellings = (
        *SAMPLING,
        Spelling("max_tokens", "max_completion_tokens"),
        Spelling("max_tokens", "max_tokens"),
        Spelling("stop", "stop"),
        Spelling("must_call", "tool_choice", "required"),
        Spelling("must_call", "tool_choice", "any"),
        Spelling("must_not_call", "tool_choice", "none"),
        Spelling(
            "forced_tool", "tool_choice.function.name", beside={"tool_choice.type": "function"}
        ),
        Spelling("forced_tool", "function_call.name"),
        Spelling("json_output", "response_format.type", "json_object"),
        Spelling(
            "output_schema",
            "response_format.json_schema.schema",
            beside={
                "response_format.type": "json_schema",
                "response_format.json_schema.name": "output",
            },
        ),
    )

    decode_request = staticmethod(decode.request)
    decode_body = staticmethod(decode.body)
    stream_decoder = staticmethod(stream.Stream)
    encode_request = staticmethod(encode.request)
    encode_response = staticmethod(encode.response)
    encode_stream = staticmethod(encode.stream)

    def recognises(self, call: Call) -> bool:
        if call.posts("/chat/completions", "messages"):
            return True
        # Writer serves this protocol at /v1/chat, where Cohere's takes `message` instead, and
        # Databricks and SageMaker at an endpoint's /invocations.
        path = "/invocations" if "endpoints/" in call.path else "/v1/chat"
        messages = call.body["messages"] if call.posts(path, "messages") else None
        return isinstance(messages, list) and any(kind_of(item, "role") for item in messages)

    def delivery(self, request: Request) -> Hashable:
        return request.stream, request.stream and encode.wants_usage(request)
