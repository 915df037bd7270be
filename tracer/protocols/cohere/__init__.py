"""This codec speaks version 2 of Cohere's chat API, whose messages and tools are as OpenAI's."""

from tracer.protocols.codec import Call, Codec
from tracer.protocols.cohere import decode, encode
from tracer.protocols.openai_chat import decode as chat
from tracer.protocols.parts.options import Spelling


class Cohere(Codec):
    name = "cohere"
    last_frame_marks = (b"message-end",)
    spellings = (
        Spelling("temperature", "temperature"),
        Spelling("top_p", "p"),
        Spelling("max_tokens", "max_tokens"),
        Spelling("stop", "stop_sequences"),
        Spelling("must_call", "tool_choice", "REQUIRED"),
        Spelling("must_not_call", "tool_choice", "NONE"),
        Spelling("json_output", "response_format.type", "json_object"),
        Spelling(
            "output_schema",
            "response_format.json_schema",
            beside={"response_format.type": "json_object"},
        ),
    )

    decode_request = staticmethod(chat.request)
    decode_body = staticmethod(decode.body)
    stream_decoder = staticmethod(decode.Stream)
    encode_request = staticmethod(encode.request)
    encode_response = staticmethod(encode.response)
    encode_stream = staticmethod(encode.stream)
    encode_error = staticmethod(encode.error)

    def recognises(self, call: Call) -> bool:
        return call.posts("/v2/chat", "messages")
