"""This codec reads and writes OpenAI's Responses API."""

import re

from tracer.model.messages import Request
from tracer.protocols.codec import Call, Codec
from tracer.protocols.openai_chat import OPENAI_BOOKKEEPING, OpenAIChat
from tracer.protocols.openai_responses import decode, encode, stream
from tracer.protocols.parts.options import SAMPLING, Spelling
from tracer.protocols.wire.sockets import TURN

_ONE_RESPONSE = re.compile(r"/v1/responses/[^/]+$|/responses/resp_[^/]+$")


class OpenAIResponses(Codec):
    name = "openai-responses"
    ignored_parameters = OPENAI_BOOKKEEPING | {"client_metadata"}
    defaults = frozenset(
        {
            "tool_choice=auto",
            "parallel_tool_calls=true",
            "service_tier=auto",
            "background=false",
            "include=[]",
            "text.format.type=text",
            "truncation=disabled",
        }
    )
    ignored_fields = frozenset({"id", "instructions", "item.id", "logprobs", "status=completed"})
    cache_markers = OpenAIChat.cache_markers
    last_frame_marks = (b"response.completed", b"response.incomplete", b"failed", b'"error"')
    # Left out, this is true here, which it is in no other protocol.
    required_tool_fields = {"strict": False}
    spellings = (
        *SAMPLING,
        Spelling("max_tokens", "max_output_tokens"),
        Spelling("must_call", "tool_choice", "required"),
        Spelling("must_not_call", "tool_choice", "none"),
        Spelling("forced_tool", "tool_choice.name", beside={"tool_choice.type": "function"}),
        Spelling("json_output", "text.format.type", "json_object"),
        Spelling(
            "output_schema",
            "text.format.schema",
            beside={"text.format.type": "json_schema", "text.format.name": "output"},
        ),
    )

    decode_request = staticmethod(decode.request)
    decode_body = staticmethod(decode.body)
    stream_decoder = staticmethod(stream.Stream)
    standalone = staticmethod(encode.standalone)
    encode_request = staticmethod(encode.request)
    encode_response = staticmethod(encode.response)
    encode_stream = staticmethod(encode.stream)

    def recognises(self, call: Call) -> bool:
        if call.posts("/responses", "input", "prompt", "previous_response_id", "conversation"):
            return True
        return self.is_poll(call) or (call.method == TURN and call.path.endswith("/responses"))

    def is_poll(self, call: Call) -> bool:
        return call.method == "GET" and _ONE_RESPONSE.search(call.path) is not None

    def continued(self, held: Request, request: Request) -> Request:
        """Add the held history, less its instructions. This request's own stand first."""
        own = [message for message in request.messages if "instructions" in message.extra]
        both = held.messages + request.messages
        messages = own + [message for message in both if "instructions" not in message.extra]
        tools = decode.own_tools(request) + decode.additional_tools(messages)
        whole = super().continued(held, request)
        return whole.replace(messages=messages, tools=tools)
