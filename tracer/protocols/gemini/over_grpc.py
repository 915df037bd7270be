"""Over gRPC, Gemini's messages are those of its JSON API, and name the model themselves."""

import re
from collections.abc import Hashable, Iterator

from tracer.model.jsonio import JsonObject
from tracer.model.messages import Request, Response
from tracer.protocols.codec import Call
from tracer.protocols.gemini import Gemini, decode, encode
from tracer.protocols.grpc.schemas import STUDIO, VERTEX
from tracer.protocols.wire.frames import json_line

_METHOD = re.compile(rf"(?:{VERTEX}|{STUDIO})(Stream)?GenerateContent$")


class GeminiOverGrpc(Gemini):
    over_http = "gemini", "gemini"

    def recognises(self, call: Call) -> bool:
        return call.posts("GenerateContent", "contents") and bool(_METHOD.search(call.path))

    def decode_request(self, call: Call) -> Request:
        body = dict(call.body)
        model = str(body.pop("model", "")).rpartition("/")[2]
        stream = call.path.endswith("/StreamGenerateContent")
        return decode.request(call.with_body(body)).replace(model=model, stream=stream)

    def delivery(self, request: Request) -> Hashable:
        return "gRPC", request.stream

    def encode_request(self, request: Request) -> tuple[str, JsonObject]:
        method = "StreamGenerateContent" if request.stream else "GenerateContent"
        body = {"model": f"models/{request.model}", **encode.request(request)}
        return f"/google.ai.generativelanguage.v1beta.GenerativeService/{method}", body

    def encode_stream(self, response: Response, request: Request) -> Iterator[bytes]:
        return map(json_line, encode.chunks(response))

    def stream_content_type(self, request: Request) -> str:
        return "application/x-ndjson"
