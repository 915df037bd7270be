"""This codec reads and writes Anthropic's Messages API."""

from collections.abc import Iterator
from itertools import dropwhile, takewhile

from tracer.model.canonical import without
from tracer.model.jsonio import merge
from tracer.model.messages import Request, Response
from tracer.protocols.anthropic import decode, encode
from tracer.protocols.codec import Call, Codec
from tracer.protocols.parts.options import SAMPLING, Spelling
from tracer.protocols.wire.frames import sse


class Anthropic(Codec):
    name = "anthropic"
    ignored_parameters = frozenset(
        {"cache_control", "metadata", "thread.type=continue", "thread.type=create"}
    )
    cache_markers = frozenset({"cache_control"})
    defaults = frozenset(
        {
            "tool_choice.type=auto",
            "tool_choice.disable_parallel_tool_use=false",
            "service_tier=auto",
            "stop_sequences=[]",
        }
    )
    last_frame_marks: tuple[bytes, ...] = (b"message_stop", b'"error"')
    holds_tools = True
    required_options = {"max_tokens": 4096}
    required_headers = {"anthropic-version": "2023-06-01"}
    overloaded_status = 529
    spellings = (
        *SAMPLING,
        Spelling("max_tokens", "max_tokens"),
        Spelling("stop", "stop_sequences"),
        Spelling("must_call", "tool_choice.type", "any"),
        Spelling("must_not_call", "tool_choice.type", "none"),
        Spelling("forced_tool", "tool_choice.name", beside={"tool_choice.type": "tool"}),
        Spelling(
            "output_schema",
            "output_config.format.schema",
            beside={"output_config.format.type": "json_schema"},
        ),
        Spelling("output_schema", "output_format.schema"),
    )

    decode_body = staticmethod(decode.body)
    stream_decoder = staticmethod(decode.Stream)
    decode_request = staticmethod(decode.request)
    encode_request = staticmethod(encode.request)
    encode_response = staticmethod(encode.response)
    encode_error = staticmethod(encode.error)

    def recognises(self, call: Call) -> bool:
        if not call.posts("/messages", "messages"):
            return False
        return any(key in call.body for key in ("model", "max_tokens", "thread"))

    def encode_stream(self, response: Response, request: Request) -> Iterator[bytes]:
        return (sse(event, event["type"]) for event in encode.events(response))

    def continued(self, held: Request, request: Request) -> Request:
        """Add a thread's history, with its system prompt and tools unless new ones are given."""
        own = list(takewhile(lambda message: message.role == "system", request.messages))
        earlier = dropwhile(lambda message: bool(own) and message.role == "system", held.messages)
        given = without(request.parameters, ["thread.type=continue"])
        threads = ({"thread": each.get("thread")} for each in (held.parameters, given))
        return request.replace(
            messages=[*own, *earlier, *request.messages[len(own) :]],
            tools=request.tools or held.tools,
            parameters=given | merge(*threads),
            previous_response_id=held.previous_response_id,
        )
