"""These codecs read and write Gemini's generateContent, on AI Studio and on Vertex."""

from collections.abc import Iterator

from tracer.model.jsonio import JsonObject, dump_bytes
from tracer.model.messages import Request, Response
from tracer.protocols.codec import Call, Codec
from tracer.protocols.gemini import decode, encode, stream
from tracer.protocols.parts.options import Spelling
from tracer.protocols.wire.framers import first_bytes
from tracer.protocols.wire.frames import Framer, JsonArray, sse

_MODE = "toolConfig.functionCallingConfig.mode"
_JSON = {"generationConfig.responseMimeType": "application/json"}


class Gemini(Codec):
    name = "gemini"
    ignored_parameters = frozenset({"labels"})
    defaults = frozenset(
        {
            "generationConfig.candidateCount=1",
            "generationConfig.responseMimeType=text/plain",
            "generationConfig.stopSequences=[]",
            "safetySettings=[]",
            "toolConfig.functionCallingConfig.mode=AUTO",
        }
    )
    last_frame_marks = (b"finishReason", b"blockReason", b'"error"')
    spellings = (
        Spelling("temperature", "generationConfig.temperature"),
        Spelling("top_p", "generationConfig.topP"),
        Spelling("max_tokens", "generationConfig.maxOutputTokens"),
        Spelling("stop", "generationConfig.stopSequences"),
        Spelling("must_call", _MODE, "ANY"),
        Spelling("must_not_call", _MODE, "NONE"),
        Spelling(
            "forced_tool",
            "toolConfig.functionCallingConfig.allowedFunctionNames",
            beside={_MODE: "ANY"},
            listed=True,
        ),
        Spelling("json_output", "generationConfig.responseMimeType", "application/json"),
        Spelling("output_schema", "generationConfig.responseJsonSchema", beside=_JSON),
        Spelling("output_schema", "generationConfig.responseSchema"),
    )

    decode_request = staticmethod(decode.request)
    decode_body = staticmethod(stream.body)
    stream_decoder = staticmethod(stream.Stream)
    encode_response = staticmethod(encode.response)
    encode_error = staticmethod(encode.error)

    def recognises(self, call: Call) -> bool:
        return call.posts((":generateContent", ":streamGenerateContent"), "contents")

    def framer(self, content_type: str, head: bytes) -> Framer | None:
        if first_bytes(head).startswith(b"["):
            return JsonArray()
        return super().framer(content_type, head)

    def encode_request(self, request: Request) -> tuple[str, JsonObject]:
        action = "streamGenerateContent?alt=sse" if request.stream else "generateContent"
        return f"/v1beta/models/{request.model}:{action}", encode.request(request)

    def encode_stream(self, response: Response, request: Request) -> Iterator[bytes]:
        return map(sse, encode.chunks(response))


class GeminiArray(Gemini):
    """Without `alt=sse`, the chunks come as the elements of one JSON array."""

    def recognises(self, call: Call) -> bool:
        sse_asked = "sse" in (call.query.get("alt"), call.query.get("$alt"))
        return not sse_asked and call.posts(":streamGenerateContent", "contents")

    def encode_request(self, request: Request) -> tuple[str, JsonObject]:
        path, body = super().encode_request(request)
        return path.removesuffix("?alt=sse"), body

    def encode_stream(self, response: Response, request: Request) -> Iterator[bytes]:
        for number, chunk in enumerate(encode.chunks(response)):
            yield (b",\r\n" if number else b"[") + dump_bytes(chunk)
        yield b"]"

    def stream_content_type(self, request: Request) -> str:
        return "application/json"
