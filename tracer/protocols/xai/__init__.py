"""This codec speaks xAI's chat, which goes over gRPC."""

from tracer.model.messages import Request
from tracer.protocols.codec import Call, Codec
from tracer.protocols.gemini.encode import error
from tracer.protocols.parts.options import SAMPLING, Spelling
from tracer.protocols.xai import decode, encode


class Xai(Codec):
    name = "xai"
    over_http = "openai-chat", "xai"
    ignored_parameters = frozenset({"safety_identifier", "store_messages", "user"})
    defaults = frozenset({"n=1", "tool_choice.mode=TOOL_MODE_AUTO", "parallel_tool_calls=true"})
    last_frame_marks = (b"finish_reason", b'"error"')
    spellings = (
        *SAMPLING,
        Spelling("max_tokens", "max_tokens"),
        Spelling("stop", "stop"),
        Spelling("must_call", "tool_choice.mode", "TOOL_MODE_REQUIRED"),
        Spelling("must_not_call", "tool_choice.mode", "TOOL_MODE_NONE"),
        Spelling("forced_tool", "tool_choice.function_name"),
        Spelling("json_output", "response_format.format_type", "FORMAT_TYPE_JSON_OBJECT"),
        Spelling(
            "output_schema",
            "response_format.schema",
            beside={"response_format.format_type": "FORMAT_TYPE_JSON_SCHEMA"},
            as_text=True,
        ),
    )

    decode_request = staticmethod(decode.request)
    decode_body = staticmethod(decode.body)
    stream_decoder = staticmethod(decode.Stream)
    encode_request = staticmethod(encode.request)
    encode_response = staticmethod(encode.response)
    encode_stream = staticmethod(encode.stream)
    encode_error = staticmethod(error)

    def recognises(self, call: Call) -> bool:
        return call.posts((encode.METHOD, f"{encode.METHOD}Chunk"), "messages", "model")

    def stream_content_type(self, request: Request) -> str:
        return "application/x-ndjson"
